"""The runs that a plan or an optimum allows for. A model does not know its rows, so it is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nanova.base.protocols import PerRow, Points
from nanova.data.screening.failures import read_settings
from nanova.model.noise import has_noise
from nanova.questions.design_problem import DesignProblem, cost_of

_ROUND_OFF = 1e-12  # As a share of a constraint's bound.


@dataclass(frozen=True)
class KnownRuns:
    """Runs, as rows of a model's inputs.

    Attributes
    ----------
    pending
        Those that are under way.
    finished
        Those that have ended. Only a study knows any.
    results
        Their targets by name, with NaN for a failure.
    """

    pending: Points
    finished: Points
    results: Mapping[str, PerRow] = field(default_factory=dict)

    @property
    def all(self) -> Points:
        """The pending and the finished runs."""
        return np.vstack([self.pending, self.finished])


def is_exact(problem: DesignProblem) -> bool:
    """Tell whether one run shows how good its design is: nothing is random, and there is no noise."""
    return not (problem.random or any(map(has_noise, problem.parts.values())))


def best_run(problem: DesignProblem, runs: pd.DataFrame) -> pd.Series | None:
    """Return the best run that keeps to the ranges and the constraints, if one goal says which that is."""
    if not (len(problem.goals) == 1 and is_exact(problem) and set(problem.parts).issubset(runs)):
        return None
    runs = runs.dropna(subset=list(problem.parts))
    is_kept = problem.feasible.allows(read_settings(runs, problem.model.columns))
    for limit in problem.inequalities:
        is_kept &= np.asarray(limit.excess(runs)) <= _ROUND_OFF * abs(limit.bound)
    ((name, goal),) = problem.goals.items()
    return (
        runs[is_kept].iloc[cost_of(runs[name][is_kept].to_numpy(), goal).argmin()] if is_kept.any() else None
    )
