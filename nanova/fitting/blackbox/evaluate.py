"""Evaluate a user's function or fitted model within a budget, allowing it to fail at some points."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.base.progress import progress_bar
from nanova.base.protocols import PerRow
from nanova.data.parsing.dataframes import as_pandas, convert_like

Function = Callable[[pd.DataFrame], Any]

_N_BATCHES = 16


def as_function(f: Any, X: Any) -> Function:
    """Wrap a black box as a function of a pandas table.

    Parameters
    ----------
    f
        A function of an array, or a fitted model with a `predict` method. A classifier gives the probability
        of its second class, or its score if it has no probabilities.
    X
        The user's rows, or None. If they are a table with named columns, a model gets one of the same type.
    """
    if hasattr(f, "predict"):
        predict = _classifier_output(f) if _is_classifier(f) else f.predict
        if isinstance(as_pandas(X), pd.DataFrame):
            return lambda points: predict(convert_like(X, points))
        takes_names = X is None and hasattr(f, "feature_names_in_")
        return predict if takes_names else lambda points: predict(_to_array(points))
    if callable(f):
        return lambda points: f(_to_array(points))
    raise InputError(
        f"f must be a function, or a fitted model with a predict method. It is a {type(f).__name__}."
    )


def output_name(f: Any) -> str:
    """Name what `as_function` returns for this black box, such as "f" or "P(f = yes)"."""
    if not _is_classifier(f):
        return "f"
    return f"{'P' if hasattr(f, 'predict_proba') else 'score'}(f = {f.classes_[1]})"


def _is_classifier(f: Any) -> bool:
    return hasattr(f, "classes_") and (hasattr(f, "predict_proba") or hasattr(f, "decision_function"))


def _classifier_output(f: Any) -> Function:
    if len(f.classes_) != 2 or np.ndim(f.classes_[0]):
        raise InputError(
            f"f has {len(f.classes_)} classes or outputs, and a clone has one output. Give a function for "
            "one class, such as lambda x: f.predict_proba(x)[:, 0]."
        )
    if hasattr(f, "predict_proba"):
        return lambda points: np.asarray(f.predict_proba(points))[:, 1]
    return f.decision_function


def _to_array(points: pd.DataFrame) -> np.ndarray:
    is_numeric = all(map(pd.api.types.is_numeric_dtype, points.dtypes))
    return points.to_numpy(float if is_numeric else object, copy=True)


@dataclass
class BlackBox:
    """A function, with an account of its evaluations.

    Attributes
    ----------
    function
        Takes a table of points, and returns a number for each.
    budget
        The most points that it may be given, over all calls.
    n_spent
        The points that it has been given, including those of any batch that raised.
    n_failed
        The points at which it gave no finite number.
    error
        The first exception that it raised.
    """

    function: Function
    budget: int
    n_spent: int = 0
    n_failed: int = 0
    error: Exception | None = None

    def accepts(self, points: pd.DataFrame) -> bool:
        """Try whether it gives a number at each point, with at most a tenth of the budget.

        A refusal here does not count as a failure.
        """
        points = points.iloc[: self.budget // 10]
        self.n_spent += len(points)
        try:
            return bool(np.isfinite(_to_numbers(self.function(points), len(points))).all())
        except Exception:  # A model may refuse an empty cell in any way.
            return False

    def evaluate(self, points: pd.DataFrame) -> PerRow:
        """Spend the rest of the budget on these points, which are as many as it allows.

        They go in batches. Once a batch has raised, they go one by one, and the last are never reached. The
        result is not finite at those, nor where the function failed.
        """
        y = np.full(len(points), np.nan)
        n_done = 0
        batch_size = ceil(len(points) / _N_BATCHES)
        with progress_bar(self.budget, "evaluating f", unit="point") as progress:
            while self.n_spent < self.budget:
                size = min(batch_size, self.budget - self.n_spent)
                self.n_spent += size
                try:
                    values = self.function(points.iloc[n_done : n_done + size])
                except Exception as error:  # A simulator may fail in any way.
                    self.error = self.error or error
                    if size > 1:
                        batch_size = 1
                        continue
                    values = np.nan
                y[n_done : n_done + size] = _to_numbers(values, size)
                n_done += size
                progress.update(self.n_spent - progress.n)
        self.n_failed = int((~np.isfinite(y[:n_done])).sum())
        return y

    def describe_failures(self) -> str:
        """Say how often the function failed, and how."""
        error = self.error
        cause = f"first with {type(error).__name__}: {error}" if error else "giving no finite number"
        return f"f failed at {self.n_failed} of {self.n_spent} evaluations, {cause}."


def _to_numbers(values: Any, n_points: int) -> PerRow:
    values = np.asarray(values)
    if values.dtype == object:  # None is a failure.
        values = np.asarray([np.nan if value is None else value for value in values.flat])
    if values.size != n_points or values.dtype.kind not in "fiub":
        raise InputError(
            f"f must return one number for each row. For {n_points} rows, it returned shape {values.shape} "
            f"and type {values.dtype}."
        )
    return values.ravel()
