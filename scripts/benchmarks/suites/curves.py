"""Curves of 200 samples whose indices are known: errors, coverage, and the time beside a single target's.

Every function has four inputs that act and one that does not, all uniform from 0 to 1. Settings may be chosen
on the tuning functions.
"""

import numpy as np
import pandas as pd
from scipy import stats

from nanova import NeuralANOVA
from scripts.benchmarks import internals
from scripts.benchmarks.measures import inside, rmse, timed_fit, warm_up
from scripts.benchmarks.problems.functions import partial_variances
from scripts.benchmarks.suite import Case, Measures, Suite, grid
from scripts.benchmarks.summaries import case_means

T = np.linspace(0, 1, 200)
FUNCTIONS = {
    "oscillator": lambda a, b, c, d: (1 + a) * np.exp(-(1 + 2 * b) * T) * np.cos((8 + 4 * c) * T) + d * T / 2,
    "growth": lambda a, b, c, d: (1 + a) / (1 + np.exp(-(8 + 8 * b) * (T - 0.3 - 0.3 * c))) + 0.2 * d,
    "wave": lambda a, b, c, d: (1 + a) * np.exp(-(1 + 2 * b) * T) * np.sin((10 + 20 * c) * T + d),
    "modes": lambda a, b, c, d: np.sin(6 * a) * T + b**2 * np.sin(6 * T) + 3 * c * d * T * (1 - T),
    "pulse": lambda a, b, c, d: (1 + a) * np.exp(-(((T - 0.4 - 0.2 * b) / (0.1 + 0.1 * c)) ** 2)) + d * T / 4,
    "dose": lambda a, b, c, d: (1 + a) * (np.exp(-(1 + 3 * b) * T) - np.exp(-(8 + 12 * c) * T)) / (1 + d),
    "cooling": lambda a, b, c, d: 10 * a + (60 + 30 * b - 10 * a) * np.exp(-5 * T * (0.5 + c) / (0.5 + d)),
}
HALVES = {"tuning": ("oscillator", "growth", "wave", "modes"), "reporting": ("pulse", "dose", "cooling")}
_INPUTS = ["a", "b", "c", "d", "idle"]
_LEAST_VARIANCE = 0.01  # Of a sample whose indices count, as a share of the largest.


def measure(function: str, n_rows: int, noise: float, seed: int) -> Measures:
    """Fit a curve, and for its time the sample with the most variance alone.

    The noise and the error are in a typical sample's standard deviations. Both times include the indices.
    """

    def curves(x: np.ndarray) -> np.ndarray:
        return FUNCTIONS[function](*x.T[:4, :, None])

    partial, variance = partial_variances(curves, n_inputs=4, n_nodes=16)
    partial = np.pad(partial, ((0, 0), (0, 1), (0, 0)))  # For the idle input.
    # By kind, input and sample. The indices of the whole curve come before those of its samples.
    truth = np.dstack([partial.sum(axis=2) / variance.sum(), partial / variance.clip(1e-300)])
    counted = np.r_[True, variance >= _LEAST_VARIANCE * variance.max()]
    scale = variance.mean() ** 0.5
    rng = np.random.default_rng(seed)

    def draw(count: int) -> tuple[pd.DataFrame, np.ndarray]:
        x = rng.random((count, len(_INPUTS)))
        return pd.DataFrame(x, columns=_INPUTS), curves(x) + noise * scale * rng.normal(size=(count, len(T)))

    x, y = draw(n_rows)
    x_test, y_test = draw(500)
    distributions = dict.fromkeys(_INPUTS, stats.uniform())
    warm_up()
    _, _, single = timed_fit(NeuralANOVA(distributions=distributions), x, y[:, variance.argmax()], x_test)
    model = NeuralANOVA(curve=True, distributions=distributions)
    predicted, indices, seconds = timed_fit(model, x, y, x_test)
    estimate, low, high = (
        indices[[f"first{end}", f"total{end}"]].to_numpy().reshape(-1, len(_INPUTS), 2).T
        for end in ("", "_low", "_high")
    )
    wall, single_wall = (times["fit_wall"] + times["sensitivity_wall"] for times in (seconds, single))
    return seconds | {
        "components": internals.n_components(model),
        "error": rmse(curves(x_test.to_numpy()), predicted) / scale,
        "index_error": np.abs(estimate - truth)[..., counted].max(),
        "indices_covered": inside(truth, low, high, slack=1e-4)[:, :4, counted].mean(),
        "index_width": (high - low)[:, :4, counted].mean(),
        "covered": inside(y_test, *model.predict_interval(x_test), slack=1e-9).mean(),
        "seconds": wall,
        "time / one target's": wall / single_wall,
    }


def _cases(functions: tuple[str, ...]) -> list[Case]:
    cases = grid(function=functions, n_rows=[200, 500, 2000], noise=[0.0, 0.05])
    return [case for case in cases if case["noise"] == 0 or case["n_rows"] == 500]


SUITES = {f"curves-{half}": Suite(_cases(HALVES[half]), measure, case_means, timed=True) for half in HALVES}
