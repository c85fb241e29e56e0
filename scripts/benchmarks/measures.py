"""Measures that several suites take: of cost, of accuracy, and of what a fit says of itself."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import nanova
from scripts.benchmarks import internals
from scripts.benchmarks.suite import Measures

THIRDS = ["covered_low", "covered_middle", "covered_high"]  # In each third of the predictions.
# The warnings which say that a table is not what it seems. On a clean table, each is a false alarm.
ALARMS = {
    *("clustered_errors", "clusters_held_out", "refitted_by_cluster", "informative_blank"),
    *("inapplicable_blank", "failed_region", "suspected_code", "extreme_regime", "copy_of_target"),
    *("constrained_inputs", "screening_design", "duplicate_rows"),
}


class Stopwatch:
    """Times steps. After `with stopwatch("fit"): ...`, `seconds` has "fit_cpu" and "fit_wall"."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, step: str) -> Iterator[None]:
        """Time the block. Its CPU time includes child processes that have ended, such as a fit's helper."""
        cpu_start = _cpu_seconds()
        wall_start = time.perf_counter()
        yield
        self.seconds[f"{step}_wall"] = time.perf_counter() - wall_start
        self.seconds[f"{step}_cpu"] = _cpu_seconds() - cpu_start


def peak_gb() -> float:
    """Return the peak memory of this process, plus that of its largest child."""
    peak = sum(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def rmse(observed: ArrayLike, predicted: ArrayLike) -> float:
    """Return the root mean squared error."""
    return np.sqrt(np.mean((np.asarray(predicted) - np.asarray(observed)) ** 2))


def inside(values: Any, low: Any, high: Any, slack: Any = 0.0) -> Any:
    """Return whether each value is within its interval, or within `slack` of it."""
    return (low - slack <= values) & (values <= high + slack)


def timed_fit(model: Any, x: Any, y: Any, x_test: Any) -> tuple[np.ndarray, pd.DataFrame, Measures]:
    """Fit one of nanova's estimators, and time its first uses.

    Returns
    -------
    predicted
        For `x_test`. A classifier gives its probabilities.
    indices
        The table of `sensitivity()`.
    seconds
        Those of a `Stopwatch`, for the steps "fit", "predict" and "sensitivity".
    """
    stopwatch = Stopwatch()
    with stopwatch("fit"):
        model.fit(x, y)
    with stopwatch("predict"):
        predicted = getattr(model, "predict_proba", model.predict)(x_test)
    with stopwatch("sensitivity"):
        indices = model.sensitivity()
    return predicted, indices, stopwatch.seconds


@cache
def warm_up() -> None:
    """Make a tiny fit, once in each process, so that later times include no imports."""
    x = np.random.default_rng(0).random((20, 2))
    timed_fit(nanova.NeuralANOVA(), x, x[:, 0], x)


def warning_measures(fit: Any) -> Measures:
    """Return whether a fit says that it has nothing to explain, and which of the `ALARMS` it raises."""
    codes = internals.warning_codes(fit)
    alarms = sorted(codes & ALARMS)
    return {"nothing_explained": "nothing_explained" in codes, "alarm": bool(alarms), "alarms": alarms}


def regression_measures(fit: Any, x_test: Any, y_test: ArrayLike, predicted: np.ndarray) -> Measures:
    """Compare a fit's predictions, reported RMSE and 90% intervals with fresh rows, in the target's units."""
    low, high = fit.predict_interval(x_test)
    covered = pd.Series(inside(np.asarray(y_test), low, high))
    third = pd.qcut(pd.Series(predicted).rank(method="first"), 3, THIRDS)
    error = rmse(y_test, predicted)
    return {
        "error": error,
        "reported": fit.rmse_,
        "fresh_r2": 1 - error**2 / np.var(y_test),
        "width": np.mean(high - low),
        "covered": covered.mean(),
        **covered.groupby(third).mean().to_dict(),
        **warning_measures(fit),
    }


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
