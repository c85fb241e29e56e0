"""Peers that choose their runs one by one: AK-MCS for a probability, and Optuna for an optimum."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from scripts.benchmarks.problems.optimisation import DesignProblem
from scripts.benchmarks.problems.reliability import LimitState

_FIRST_RUNS = 12
_ALWAYS_TUNED = 40  # With more runs, the kernel is tuned anew after every fifth.
_POPULATION = 20_000
_EXPECTED_FAILURES = 400  # In the population that is imitated, for a coefficient of variation of 5%.


def ak_mcs(problem: LimitState, probability: float, seed: int) -> Iterator[tuple[int, float, bool]]:
    """Run AK-MCS (Echard et al. 2011) with the U criterion, on scikit-learn's Gaussian process.

    A population of 400 / `probability` points would not fit in memory. So it is thinned towards the centre,
    and weighted. The estimate is compared with the true function's on the same points, so it is charged no
    sampling error.

    Yields
    ------
    After each run: the number of runs, the estimate over the truth, and whether the stopping rule is met.
    """
    rng = np.random.default_rng(seed)
    n_inputs = len(problem.marginals)
    tails = np.exp(rng.uniform(np.log(probability / _EXPECTED_FAILURES), 0, _POPULATION))
    directions = rng.normal(size=(_POPULATION, n_inputs))
    radii = stats.chi(n_inputs).isf(tails)
    population = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    truth = tails @ (problem.at_scores(population) < 0)

    x = special.ndtri(stats.qmc.LatinHypercube(n_inputs, rng=rng).random(_FIRST_RUNS))
    y = problem.at_scores(x)
    default = ConstantKernel(1, (1e-3, 1e5)) * RBF(np.full(n_inputs, 3.0), (0.1, 1e3))
    is_run = np.zeros(_POPULATION, bool)
    while True:
        if len(y) <= _ALWAYS_TUNED or not len(y) % 5:
            gp = GaussianProcessRegressor(default, alpha=1e-8, normalize_y=True).fit(x, y)
        else:
            gp = GaussianProcessRegressor(gp.kernel_, alpha=1e-8, normalize_y=True, optimizer=None).fit(x, y)
        mean, std = gp.predict(population, return_std=True)
        u = np.where(is_run, np.inf, np.abs(mean) / std.clip(1e-300))
        yield len(y), float(tails @ (mean < 0) / truth), bool(u.min() >= 2 and (mean < 0).any())
        is_run[u.argmin()] = True
        x = np.vstack([x, population[u.argmin()]])
        y = np.r_[y, problem.at_scores(x[-1:])]


def optuna_gp(problem: DesignProblem, seed: int) -> pd.DataFrame:
    """Spend the budget with Optuna's `GPSampler`, which is told that runs are exact. Return the outputs."""
    import optuna  # Its results are cached, so it need not be installed.

    goals = ["f1", "f2"] if problem.reference else ["f"]
    runs = []

    def objective(trial: optuna.Trial) -> list[float]:
        inputs = {name: trial.suggest_float(name, *ends) for name, ends in problem.ranges.items()}
        runs.append(problem.simulate(**inputs))
        return [runs[-1][name] for name in goals]

    def constraints(trial: optuna.trial.FrozenTrial) -> list[float]:
        return [runs[trial.number][name] for name in problem.constraints]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.GPSampler(
        seed=seed, deterministic_objective=True, constraints_func=constraints if problem.constraints else None
    )
    optuna.create_study(directions=["minimize"] * len(goals), sampler=sampler).optimize(
        objective, problem.budget
    )
    return pd.DataFrame(runs)
