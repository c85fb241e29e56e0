"""Whole studies by `nanova.run`, beside peers: rare failures, constrained optima and Pareto fronts."""

import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import uqtestfuns

import nanova
from scripts.benchmarks.peers.adaptive import ak_mcs, optuna_gp
from scripts.benchmarks.problems import optimisation, reliability
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import beside_peers, by_group

_BUDGETS = (10, 12, 15, 19, 24, 30, 38, 47, 60, 75, 95, 120, 150, 190, 240)
_NO_REGRET = 1e-6  # Any less counts as this.
_NO_PAUSE = 0.05  # Seconds. Runs that follow each other sooner are of one batch.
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

    nanova's `optimum` is judged too, with the runs and from the model alone. Its error is the larger of how
    far it misses the minimum and how far it breaks a limit.
    """
    design_problem, minimum = optimisation.PROBLEMS[problem], optimisation.true_minimum(problem)
    sizes = design_problem.spread().std()

    def regret(runs: pd.DataFrame) -> float:
        return np.fmin(1, (design_problem.feasible(runs).f.min() - minimum) / sizes.f)

    def error(fit: nanova.NeuralANOVA) -> float:
        try:
            optimum = fit.optimum("min", "f", design_problem.limits)
        except ValueError:  # The model finds nothing feasible.
            return 1
        outputs = design_problem.simulate(**optimum[list(design_problem.ranges)])
        outputs["f"] = abs(outputs["f"] - minimum)
        return max(value / sizes[name] for name, value in outputs.items())

    if method == "Optuna":
        return {"regret": regret(optuna_gp(design_problem, seed))}
    fit = _run(design_problem, seed)
    return {"regret": regret(fit.runs_), "with runs": error(fit), "model alone": error(fit.under({}))}


def summarise_optimum(runs: pd.DataFrame) -> Tables:
    """Tabulate geometric means of the regret, and medians of the optimum's error."""
    tables = {"regret": beside_peers(runs.assign(regret=runs.regret.clip(_NO_REGRET)), "regret", ["problem"])}
    if "with runs" in runs:
        medians = dict.fromkeys(["with runs", "model alone"], "median")
        tables["the error of optimum"] = by_group(runs[runs.method == "nanova"], "problem", medians)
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


def measure_planning(goal: str, seed: int) -> Measures:
    """Time the pauses between the batches of a study of 200 runs in 10 inputs, a few of which crash."""
    wing, starts = uqtestfuns.create("WingWeight"), []
    ranges = {each.name: (each.lower, each.upper) for each in wing.prob_input.marginals}

    def simulate(**inputs: float) -> dict[str, float] | None:
        starts.append(time.perf_counter())
        x = pd.Series(inputs)
        area, _, aspect, _, _, _, thickness, load, *_ = x
        outputs = {"mass": wing(x.to_numpy()[None]).item(), "stress": load * aspect / thickness / area**0.5}
        return None if aspect / thickness > 105 else outputs

    aims: dict[str, dict[str, Any]] = {
        "indices": {},
        "optimum": {"goal": {"mass": "min"}, "subject_to": ["stress <= 9"]},
        "front": {"goal": {"mass": "min", "stress": "min"}},
        "probability": {"goal": "probability", "target": "mass", "above": 430},
        "reliable optimum": {
            "goal": {"mass": "min"},
            "subject_to": ["P(stress > 20) <= 1e-3"],
            "random": list(ranges)[7:],
        },
    }
    nanova.run(simulate, ranges, 200, random_state=seed, **aims[goal])
    pauses = np.diff(starts)
    return {"median (s)": np.median(pauses[pauses > _NO_PAUSE]), "longest (s)": pauses.max()}


def summarise_planning(runs: pd.DataFrame) -> Tables:
    """Tabulate the times."""
    return {"between two batches": by_group(runs, "goal", {"median (s)": "median", "longest (s)": "max"})}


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
SUITES["studies-planning"] = Suite(
    grid(goal=["indices", "optimum", "front", "probability", "reliable optimum"]),
    measure_planning,
    summarise_planning,
    timed=True,
)
