"""The runs that a plan is to allow for. A model does not know its own rows, so a caller tells of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nanova.base.protocols import PerRow, Points
from nanova.data.subject_to import Limit, LinearLimit
from nanova.questions.design_problem import Goal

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
        Their targets by name, with NaN for a failure. It is empty if they are noisy.
    """

    pending: Points
    finished: Points
    results: Mapping[str, PerRow] = field(default_factory=dict)

    @property
    def all(self) -> Points:
        """The pending and the finished runs."""
        return np.vstack([self.pending, self.finished])


def cost_of(values: PerRow, goal: Goal) -> PerRow:
    """Compute how badly some values of a target meet its goal."""
    return values if goal == "min" else -values if isinstance(goal, str) else np.abs(values - goal)


def best_run(runs: pd.DataFrame, goals: Mapping[str, Goal], limits: Sequence[Limit]) -> pd.Series | None:
    """Return the best of an exact simulator's runs that keep to the limits, if a single run can show that."""
    linear = [limit for limit in limits if isinstance(limit, LinearLimit)]
    names = {*goals, *(name for limit in limits for name in limit.names)}
    if len(goals) != 1 or len(linear) < len(limits) or not names.issubset(runs):
        return None
    runs = runs.dropna(subset=list(names))
    for limit in linear:
        if not limit.is_equation:
            runs = runs[limit.excess(runs) <= _ROUND_OFF * abs(limit.bound)]
        else:
            runs = runs[np.isclose(limit.excess(runs) + limit.bound, limit.bound, 1e-6)]
    ((name, goal),) = goals.items()
    return runs.iloc[cost_of(runs[name].to_numpy(), goal).argmin()] if len(runs) else None
