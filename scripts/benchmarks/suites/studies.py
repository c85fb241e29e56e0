"""Whole studies by `nanova.run`, beside peers: rare failures, constrained optima and Pareto fronts."""

import tempfile
from collections.abc import Callable

import numpy as np
import pandas as pd

import nanova
from scripts.benchmarks.peers.adaptive import ak_mcs, optuna_gp
from scripts.benchmarks.problems import optimisation, reliability
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import beside_peers, by_group

_BUDGETS = (10, 12, 15, 19, 24, 30, 38, 47, 60, 75, 95, 120, 150, 190, 240)
_NO_REGRET = 1e-6  # Any less counts as this.
_TOLERANCE = 0.1
_STAYS = 3  # An estimate must be within the tolerance at this many budgets in a row.


def measure_reliability(problem: str, method: str, seed: int) -> Measures:
    """Count the runs that it takes to come within 10% of the probability, and to stay there."""
    limit_state, truth = reliability.LIMIT_STATES[problem], reliability.true_probability(problem)
    if method == "AK-MCS":
        ratios, stops = {}, []
        for n_runs, ratio, may_stop in ak_mcs(limit_state, truth, seed):
            ratios[n_runs] = ratio
            stops += [n_runs] * may_stop
            needed = _runs_needed(lambda budget: ratios.get(budget, 0))
            if (stops and needed < _BUDGETS[-1]) or n_runs == _BUDGETS[-1]:
                return {"runs": needed, "stops_at": min(stops, default=n_runs)}

    covered = []
    with tempfile.TemporaryDirectory() as folder:

        def ratio_at(budget: int) -> float:
            arguments = limit_state.simulate, limit_state.distributions, budget
            fit = nanova.run(*arguments, goal="probability", below=0, out=folder, random_state=seed)
            value, low, high = fit.probability(below=0)
            covered.append(low <= truth <= high)
            return value / truth

        return {"runs": _runs_needed(ratio_at), "covered": np.mean(covered)}


def _runs_needed(ratio_at: Callable[[int], float]) -> int:
    """The first budget of a streak within the tolerance. Without one, it is the largest."""
    streak = []
    for budget in _BUDGETS:
        streak = [*streak, budget] if abs(ratio_at(budget) - 1) <= _TOLERANCE else []
        if len(streak) == _STAYS:
            return streak[0]
    return _BUDGETS[-1]


def summarise_reliability(runs: pd.DataFrame) -> Tables:
    """Tabulate geometric means of the runs, and the share of all budgets at which an interval held."""
    tables = {"runs to be within 10%": beside_peers(runs, "runs", ["problem"])}
    if "stops_at" in runs:
        own_rule = runs.assign(runs=runs.stops_at.fillna(runs.runs))
        tables["the same, with AK-MCS at its own stopping rule"] = beside_peers(own_rule, "runs", ["problem"])
    if "covered" in runs:
        tables["intervals"] = by_group(runs[runs.method == "nanova"], "problem", {"covered": "mean"})
    return tables


def _run(problem: optimisation.DesignProblem, seed: int) -> nanova.NeuralANOVA:
    goal = {"f1": "min", "f2": "min"} if problem.reference else {"f": "min"}
    return nanova.run(
        problem.simulate, problem.ranges, problem.budget, goal, subject_to=problem.limits, random_state=seed
    )


def measure_optimum(problem: str, method: str, seed: int) -> Measures:
    """Measure the best feasible run's regret, in standard deviations of the goal. Without one, it is 1.

    The optimum of nanova's last fit is judged too: how far it misses the minimum, and breaks the limits.
    """
    design_problem, minimum = optimisation.PROBLEMS[problem], optimisation.true_minimum(problem)
    sizes = design_problem.spread().std()

    def regret(runs: pd.DataFrame) -> float:
        return np.fmin(1, (design_problem.feasible(runs).f.min() - minimum) / sizes.f)

    if method == "Optuna":
        return {"regret": regret(optuna_gp(design_problem, seed))}
    fit = _run(design_problem, seed)
    optimum = fit.optimum("min", "f", design_problem.limits)[list(design_problem.ranges)]
    outputs = design_problem.simulate(**optimum)
    return {
        "regret": regret(fit.runs_),
        "miss": abs(outputs["f"] - minimum) / sizes.f,
        "violation": max(0, *(outputs[name] / sizes[name] for name in design_problem.constraints)),
    }


def summarise_optimum(runs: pd.DataFrame) -> Tables:
    """Tabulate geometric means of the regret, and medians for the fit's optimum."""
    tables = {"regret": beside_peers(runs.assign(regret=runs.regret.clip(_NO_REGRET)), "regret", ["problem"])}
    if "miss" in runs:
        own = runs[runs.method == "nanova"]
        tables["the fit's optimum"] = by_group(own, "problem", {"miss": "median", "violation": "median"})
    return tables


def measure_front(problem: str, method: str, seed: int) -> Measures:
    """Measure the area that the feasible runs dominate, up to the problem's reference point."""
    design_problem = optimisation.PROBLEMS[problem]
    runs = optuna_gp(design_problem, seed) if method == "Optuna" else _run(design_problem, seed).runs_
    runs = design_problem.feasible(runs).sort_values("f1")
    first, second = np.minimum(runs[["f1", "f2"]].to_numpy(), design_problem.reference).T
    heights = design_problem.reference[1] - np.minimum.accumulate(second)
    return {"hypervolume": np.diff(first, append=design_problem.reference[0]) @ heights}


def summarise_front(runs: pd.DataFrame) -> Tables:
    """Tabulate geometric means."""
    return {"hypervolume": beside_peers(runs, "hypervolume", ["problem"])}


_KINDS = {
    "reliability": (reliability.HALVES, "AK-MCS", measure_reliability, summarise_reliability),
    "optimum": (optimisation.CONSTRAINED, "Optuna", measure_optimum, summarise_optimum),
    "front": (optimisation.TWO_GOALS, "Optuna", measure_front, summarise_front),
}
SUITES = {
    f"studies-{half}-{kind}": Suite(
        grid(problem=problems, method=["nanova", peer]), measure, summarise, n_seeds=10, cached_peers=[peer]
    )
    for kind, (halves, peer, measure, summarise) in _KINDS.items()
    for half, problems in halves.items()
}
