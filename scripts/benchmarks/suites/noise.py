"""Intervals under uneven noise, and bounds on deterministic functions that have a jump or a kink.

Settings may be chosen on seeds from 1000 up.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from nanova import NeuralANOVA, design
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import by_group

_N_FRESH = 20_000
_NAMES = ["a", "b", "c", "d"]
# The noise's size, relative to the least. `a` has an effect on the mean too, and `d` has none.
_NOISE: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "even": lambda x: 3 + 0 * x.d,
    "ramp": lambda x: 1 + 5 * x.d,
    "step": lambda x: 1 + 5 * (x.d > 0.6),
    "valley": lambda x: 1 + 20 * (x.d - 0.5) ** 2,
    "with the mean": lambda x: 6**x.a,
}
_ROUGH: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "switch": lambda x: np.where(x.a * (1 + x.b) < 0.8, 1 + x.a, 2.5 + x.c - x.a / 2),
    "cliff": lambda x: (x.a + x.b) * (x.a + x.b < 1.2) + x.c / 4,
    "step": lambda x: (x.a < 0.6) * (1 + 2 * x.a) + x.b,
    "disc": lambda x: 2.0 * (np.hypot(x.a - 0.5, x.b - 0.5) < 0.3) + x.a + x.c / 2,
    "ridge": lambda x: 1 - 2 * np.abs(x.a - x.b) + x.c / 2,
    "cone": lambda x: 1 - np.sqrt((x.a - 0.4) ** 2 + (x.b - 0.6) ** 2 + (x.c - 0.5) ** 2),
    "weakest link": lambda x: np.minimum(np.minimum(2 * x.a, 1.5 - x.a + x.b / 2), 0.8 + x.c),
    "cusp": lambda x: x.b - np.sqrt(np.abs(x.a - 0.45)),
}
_FALSE_BY = 0.02  # A false bound is this share of the function's range below its maximum,
_TRUE_BY = 0.5  # and a generous true one this share above.


def measure_uneven(noise: str, n_rows: int, seed: int) -> Measures:
    """Measure the intervals' coverage in each fifth of the input that sets the noise."""
    rng = np.random.default_rng([seed, n_rows, *noise.encode()])
    x = pd.DataFrame(rng.random((n_rows + _N_FRESH, 4)), columns=_NAMES)
    sd = 0.05 * _NOISE[noise](x)
    y = 2 * x.a + np.sin(3 * x.b) + x.b * x.c + sd * rng.normal(size=len(x))
    fit = NeuralANOVA().fit(x[:n_rows], y[:n_rows])
    x, y, sd = x[n_rows:], y[n_rows:], sd[n_rows:]
    low, high = fit.predict_interval(x)
    fifths = ((low <= y) & (y <= high)).groupby(5 * x["a" if noise == "with the mean" else "d"] // 1).mean()
    measures = {"lowest": fifths.min(), "highest": fifths.max(), "in band": fifths.between(0.85, 0.95).mean()}
    return measures | {"width": np.mean(high - low) / (2 * 1.645 * sd.mean())}


def summarise_uneven(runs: pd.DataFrame) -> Tables:
    """Tabulate the means. The width is relative to that for a known function and noise."""
    how = dict.fromkeys(["lowest", "highest", "in band", "width"], "mean")
    return {
        f"coverage by fifths, {n:,} rows": by_group(rows, "noise", how) for n, rows in runs.groupby("n_rows")
    }


def measure_misfit(function: str, declared: str, seed: int) -> Measures:
    """Fit 200 runs, and check a bound that is just false and one that is generously true."""
    f = _ROUGH[function]
    runs = design(dict.fromkeys(_NAMES, (0, 1)), 200, seed)
    fit = NeuralANOVA(deterministic=declared == "deterministic").fit(runs, np.asarray(f(runs)))
    fresh = pd.DataFrame(np.random.default_rng(seed).random((10 * _N_FRESH, 4)), columns=_NAMES)
    y = np.asarray(f(fresh))
    limits = y.max() + np.ptp(y) * np.array([-_FALSE_BY, _TRUE_BY])
    false, true = fit.check([{"prediction": {"max": limit}} for limit in limits]).verdict

    # A point is near a jump or a kink if the function bends most there.
    fresh, y = fresh[:_N_FRESH], y[:_N_FRESH]
    steps = 0.04 * np.random.default_rng(0).normal(size=(8, 4))
    bends = sum(np.abs(np.asarray(f(fresh + step) + f(fresh - step)) - 2 * y) for step in steps)
    low, high = fit.predict_interval(fresh)
    is_covered = (low <= y) & (y <= high)
    near = is_covered[bends >= np.quantile(bends, 0.85)].mean()
    return {
        "false passes": false == "pass",
        "true passes": true == "pass",
        "covered": is_covered.mean(),
        "near": near,
    }


def summarise_misfit(runs: pd.DataFrame) -> Tables:
    """Tabulate the shares of passes, and the coverage in all and where the function bends most."""
    how = dict.fromkeys(["false passes", "true passes", "covered", "near"], "mean")
    return {f"bounds, {name}": by_group(rows, "function", how) for name, rows in runs.groupby("declared")}


_MISFIT = grid(function=list(_ROUGH), declared=["deterministic", "undeclared"])
SUITES = {
    "noise-uneven": Suite(
        grid(noise=list(_NOISE), n_rows=[400, 2000]), measure_uneven, summarise_uneven, n_seeds=4
    ),
    "noise-misfit": Suite(_MISFIT, measure_misfit, summarise_misfit, n_seeds=3),
}
