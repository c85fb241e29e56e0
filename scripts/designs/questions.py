"""What a model of a simulator is asked: a rare event's probability, and the next runs."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import uniform

from nanova import NeuralANOVA, design
from nanova.questions.distribution import Limits, probability
from nanova.questions.suggest import suggest
from scripts.designs.functions import HALVES, Function
from scripts.designs.logs import measured
from scripts.designs.measures import EXACT, fitted, relative_error

_RARE = 0.01
_BRANIN_MINIMUM = 5 / (4 * np.pi)


def probabilities(half: str, seeds: list[int], folder: Path) -> pd.DataFrame:
    """Medians of the relative error and of the interval's width, over both tails and the seeds."""
    runs = measured(_of_tails, folder / "probabilities.csv", seed=seeds, function=HALVES[half])
    tails = pd.wide_to_long(runs, ["error", "width", "covered"], ["function", "seed"], "tail").reset_index()
    how = {"error": "median", "width": "median", "covered": "mean"}
    table = tails.groupby("function", sort=False).agg(how)
    table.loc["all"] = tails.agg(how)
    return table


def batches(half: str, seeds: list[int], folder: Path) -> pd.DataFrame:
    """Geometric means of the errors at 10 runs per input."""
    runs = measured(_of_batches, folder / "batches.csv", seed=seeds, function=HALVES[half])
    logs = (
        np.log(runs.set_index("function")[["suggested", "hypercube"]].clip(EXACT))
        .groupby(level=0, sort=False)
        .mean()
    )
    logs.loc["all"] = logs.mean()
    return np.exp(logs.assign(ratio=logs.suggested - logs.hypercube))


def branin(seeds: list[int], folder: Path) -> pd.DataFrame:
    """How far above the minimum the best run is, and the function at the model's optimum."""
    every = [2 * seed + odd for seed in seeds for odd in (0, 1)]
    return measured(_of_branin, folder / "branin.csv", seed=every).set_index("seed")


def _of_tails(function: str, seed: int) -> dict[str, float]:
    simulator, (lower, upper), result = Function(function), _limits(function), {}
    model = fitted(simulator, *simulator.design(20, seed))
    for n, limits in enumerate([Limits(None, lower), Limits(upper, None)]):
        (value,), (low,), (high,), *_ = probability(model, limits, noise=True)
        result |= {
            f"error{n}": abs(value / _RARE - 1),
            f"width{n}": (high - low) / _RARE,
            f"covered{n}": float(low <= _RARE <= high),
        }
    return result


def _of_batches(function: str, seed: int) -> dict[str, float]:
    """From 4 runs per input to 10 in three batches, beside one Latin hypercube of 10."""
    simulator = Function(function)
    (x, y), (fresh, truth) = simulator.design(4, seed), simulator.fresh()
    for _ in range(3):
        runs = suggest(fitted(simulator, x, y, once=True), 2 * x.shape[1], "indices")[0].to_numpy(float)
        x, y = np.vstack([x, runs]), np.r_[y, simulator(runs)]
    designs = {"suggested": (x, y), "hypercube": simulator.design(10, seed)}
    return {
        name: relative_error(fitted(simulator, *own, once=True).predict(fresh), truth)
        for name, own in designs.items()
    }


def _of_branin(seed: int) -> dict[str, float]:
    """A design of 10 runs, and six batches of 5."""
    warnings.simplefilter("ignore", UserWarning)
    runs = design(distributions := {"a": uniform(-5, 15), "b": uniform(0, 15)}, 10, seed)
    while len(runs) < 40:
        batch = NeuralANOVA(distributions=distributions).fit(runs, _branin(runs)).suggest(5, "min")
        runs = pd.concat([runs, batch], ignore_index=True)
    optimum = NeuralANOVA(distributions=distributions).fit(runs, _branin(runs)).optimum("min")
    return {"best run": _branin(runs).min() - _BRANIN_MINIMUM, "optimum": _branin(optimum) - _BRANIN_MINIMUM}


def _branin(x: pd.DataFrame | pd.Series) -> pd.Series:
    valley = x.b - 5.1 / (4 * np.pi**2) * x.a**2 + 5 / np.pi * x.a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x.a) + 10


@cache
def _limits(function: str) -> np.ndarray:
    return Function(function).quantiles([_RARE, 1 - _RARE])
