"""Questions to a model of a simulator: a rare event's probability, the next runs, and the optimum."""

import numpy as np
import pandas as pd
from scipy.stats import uniform

from nanova import NeuralANOVA, design
from scripts.benchmarks.problems.simulators import HALVES, Simulator, output_quantiles, relative_error
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import EXACT, by_group, case_means

_RARE = 0.01
_NEAR = 0.02
_BRANIN_MINIMUM = 5 / (4 * np.pi)


def measure_tails(function: str, seed: int) -> Measures:
    """Ask for the probability of passing the true 1% and 99% quantiles. Each measure has both tails."""
    simulator = Simulator(function)
    fit = NeuralANOVA(distributions=simulator.distributions).fit(*simulator.run_design(20, seed))
    lower, upper = output_quantiles(function, _RARE, 1 - _RARE)
    value, low, high = np.transpose([fit.probability(below=lower), fit.probability(above=upper)]) / _RARE
    return {"error": abs(value - 1), "width": high - low, "covered": (low <= 1) & (high >= 1)}


def summarise_tails(runs: pd.DataFrame) -> Tables:
    """Tabulate the median relative error and width, and the coverage, over both tails and the seeds."""
    how = {"error": "median", "width": "median", "covered": "mean"}
    tails = runs.explode(list(how)).astype(dict.fromkeys(how, float))
    return {"the probability of a rare event": by_group(tails, "function", how)}


def measure_batches(function: str, seed: int) -> Measures:
    """Go from 4 runs per input to 10 in three suggested batches, beside one Latin hypercube of 10."""
    simulator = Simulator(function)
    model = NeuralANOVA(distributions=simulator.distributions)
    x, y = simulator.run_design(4, seed)
    for _ in range(3):
        batch = model.fit(x, y).suggest(2 * simulator.n_inputs).to_numpy(float)
        x = np.vstack([x, batch])
        y = np.r_[y, simulator(batch)]
    x_test, y_test = simulator.run_test_points()
    designs = {"suggested": (x, y), "hypercube": simulator.run_design(10, seed)}
    return {name: relative_error(y_test, model.fit(*runs).predict(x_test)) for name, runs in designs.items()}


def summarise_batches(runs: pd.DataFrame) -> Tables:
    """Tabulate geometric means."""
    logs = np.log(runs[["suggested", "hypercube"]].clip(EXACT))
    logs["ratio"] = logs.suggested - logs.hypercube
    means = by_group(logs.join(runs.function), "function", dict.fromkeys(logs, "mean"))
    return {"relative error at 10 runs per input": np.exp(means)}


def measure_optimum(function: str, seed: int) -> Measures:
    """Minimise Branin's function, the only one, from a design of 10 runs in six batches of 5."""
    distributions = {"a": uniform(-5, 15), "b": uniform(0, 15)}
    model = NeuralANOVA(distributions=distributions)
    runs = design(distributions, 10, seed)
    while len(runs) < 40:
        batch = model.fit(runs, _branin(runs)).suggest(5, "min")
        runs = pd.concat([runs, batch], ignore_index=True)
    optimum = model.fit(runs, _branin(runs)).optimum("min")
    excess = {
        "best run": _branin(runs).min() - _BRANIN_MINIMUM,
        "optimum": _branin(optimum) - _BRANIN_MINIMUM,
    }
    return excess | {f"{name} within {_NEAR}": value <= _NEAR for name, value in excess.items()}


def _branin(x: pd.DataFrame | pd.Series) -> pd.Series:
    valley = x.b - 5.1 / (4 * np.pi**2) * x.a**2 + 5 / np.pi * x.a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x.a) + 10


SUITES = {"questions-optimum": Suite(grid(function=["Branin"]), measure_optimum, case_means, n_seeds=10)}
for half, functions in HALVES.items():
    cases = grid(function=functions)
    SUITES[f"questions-{half}-tails"] = Suite(cases, measure_tails, summarise_tails, n_seeds=5)
    SUITES[f"questions-{half}-batches"] = Suite(cases, measure_batches, summarise_batches, n_seeds=5)
