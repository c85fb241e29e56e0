"""Curves of 200 samples whose indices are known: their errors, their bands, and the time beside one target's.

Every function has four inputs that act and one that does not, all uniform from 0 to 1. The true indices come
from Gauss's rule on a full grid. Settings may be chosen on the tuning functions alone.
"""

import argparse
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats
from tabulate import tabulate

from nanova import NeuralANOVA
from nanova.data.curves import NEGLIGIBLE_VARIANCE

T = np.linspace(0, 1, 200)
INPUTS = ["a", "b", "c", "d", "idle"]
FUNCTIONS: dict[str, dict[str, Callable[..., np.ndarray]]] = {
    "tuning": {
        "oscillator": lambda a, b, c, d: (
            (1 + a) * np.exp(-(1 + 2 * b) * T) * np.cos((8 + 4 * c) * T) + d * T / 2
        ),
        "growth": lambda a, b, c, d: (1 + a) / (1 + np.exp(-(8 + 8 * b) * (T - 0.3 - 0.3 * c))) + 0.2 * d,
        "wave": lambda a, b, c, d: (1 + a) * np.exp(-(1 + 2 * b) * T) * np.sin((10 + 20 * c) * T + d),
        "modes": lambda a, b, c, d: np.sin(6 * a) * T + b**2 * np.sin(6 * T) + 3 * c * d * T * (1 - T),
    },
    "reporting": {
        "pulse": lambda a, b, c, d: (
            (1 + a) * np.exp(-(((T - 0.4 - 0.2 * b) / (0.1 + 0.1 * c)) ** 2)) + d * T / 4
        ),
        "dose": lambda a, b, c, d: (1 + a) * (np.exp(-(1 + 3 * b) * T) - np.exp(-(8 + 12 * c) * T)) / (1 + d),
        "cooling": lambda a, b, c, d: (
            10 * a + (60 + 30 * b - 10 * a) * np.exp(-5 * T * (0.5 + c) / (0.5 + d))
        ),
    },
}


def exact(function: Callable[..., np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The variances behind the first-order and total indices, by kind, input and sample; and the whole."""
    nodes, masses = np.polynomial.legendre.leggauss(16)
    values = function(*np.meshgrid(*[(nodes + 1) / 2] * 4, [0], indexing="ij", sparse=True)[:4])

    def mean(table: np.ndarray, axes: list[int]) -> np.ndarray:
        for k in axes:
            table = np.average(table, k, masses, keepdims=True) if table.shape[k] > 1 else table
        return table

    every = list(range(4))
    values = values - mean(values, every)
    first = [mean(mean(values, [j for j in every if j != k]) ** 2, every) for k in every]
    total = [mean((values - mean(values, [k])) ** 2, every) for k in every]
    parts = np.pad(np.reshape([first, total], (2, 4, -1)), ((0, 0), (0, 1), (0, 0)))
    return parts, mean(values**2, every).ravel()


def measure(function: Callable[..., np.ndarray], n_rows: int, noise: float, seed: int) -> dict[str, float]:
    """The one target is the sample with the most variance. Both times include the indices."""
    rng, (parts, variance) = np.random.default_rng(seed), exact(function)
    x = pd.DataFrame(rng.random((n_rows, len(INPUTS))), columns=INPUTS)
    y = function(*x.to_numpy().T[:4, :, None])
    y = y + noise * variance.mean() ** 0.5 * rng.normal(size=y.shape)
    laws, seconds = dict.fromkeys(INPUTS, stats.uniform()), []
    for curve, target in ((False, y[:, variance.argmax()]), (True, y)):
        started = time.perf_counter()
        table = (fit := NeuralANOVA(curve=curve, distributions=laws).fit(x, target)).sensitivity()
        seconds.append(time.perf_counter() - started)
    real = np.r_[True, variance >= NEGLIGIBLE_VARIANCE * variance.max()]
    truth = np.concatenate(
        [parts.sum(axis=2, keepdims=True) / variance.sum(), parts / variance.clip(1e-300)], axis=2
    )
    found, low, high = (
        table[[f"first{end}", f"total{end}"]].to_numpy().reshape(-1, len(INPUTS), 2).T
        for end in ("", "_low", "_high")
    )
    fresh = rng.random((500, len(INPUTS)))
    observed = function(*fresh.T[:4, :, None]) + noise * variance.mean() ** 0.5 * rng.normal(
        size=(500, len(T))
    )
    lowest, highest = fit.predict_interval(fresh)
    return {
        "components": len(fit._model.components),
        "largest error": np.abs(found - truth)[..., real].max(),
        "in the bands": ((low - 1e-4 <= truth) & (truth <= high + 1e-4))[:, :4, real].mean(),
        "their width": (high - low)[:, :4, real].mean(),
        "in the intervals": ((lowest - 1e-9 <= observed) & (observed <= highest + 1e-9)).mean(),
        "seconds": seconds[1],
        "time / one target's": seconds[1] / seconds[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser("make benchmark-curves ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    NeuralANOVA().fit(
        x := np.random.default_rng(0).random((20, 2)), x[:, 0]
    )  # So that no time is an import's.
    results = [
        {"function": name, "rows": n_rows, "noise": noise} | measure(function, n_rows, noise, arguments.seed)
        for suite in arguments.suites
        for name, function in FUNCTIONS[suite].items()
        for n_rows, noise in ((200, 0.0), (500, 0.0), (500, 0.05), (2000, 0.0))
    ]
    print(tabulate(results, "keys", "github", floatfmt=".3g"))


if __name__ == "__main__":
    main()
