"""The Pareto front of several goals: the designs that cannot gain in one without losing in another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import Points, RowMask
from nanova.data.subject_to import LinearLimit
from nanova.io import limits
from nanova.questions.constrained_search import ConstrainedSearch, Costs, Tradeoff
from nanova.questions.design_problem import DesignProblem
from nanova.questions.limit_status import check_certainty, predict_sum, require_limits_met

MAX_DESIGNS = 200
_TIE_BREAK = 1e-3  # The weight of the goals that are not the largest, so that none is worse than need be.
_EFFORT = 0.25  # Of the search for a design between the front's ends, if some inputs are discrete.
_SAME_COST = 1e-6
_NOTABLE_ERROR = 0.03  # As a share of the front's extent.


@dataclass(frozen=True)
class Front:
    """The `designs` on the front of a `problem`, from the best for its first goal on, with `warnings`."""

    problem: DesignProblem
    designs: Points
    warnings: list[Diagnostic]

    @classmethod
    @threadpool_limits.wrap(1)
    def find(cls, problem: DesignProblem, n_designs: int) -> Self:
        """Find up to so many designs. There are fewer if the front has gaps, or the inputs few settings.

        Raises
        ------
        InfeasibleError
            If no setting keeps to the constraints.
        """
        if len(problem.goals) < 2:
            raise InputError(
                "A Pareto front needs two goals or more, such as {'mass': 'min', 'stress': 'min'}."
            )
        limits.check_run_count(n_designs, MAX_DESIGNS)
        searches, x = trace_front(ConstrainedSearch(problem), n_designs)
        margins = np.array(
            [search.measure(design[None])[1].max() for search, design in zip(searches, x, strict=True)]
        )
        kept = np.flatnonzero(margins <= max(margins.min(), _SAME_COST))
        costs = searches[0].measure(x[kept])[0]
        kept = kept[np.argsort(costs[:, 0])][is_efficient(costs[np.argsort(costs[:, 0])], _SAME_COST)]
        kept = kept[np.unique(np.linspace(0, len(kept) - 1, n_designs).round().astype(int))]

        # The ends and the middle stand for the rest. Each kind of warning is given once.
        warnings: dict[str, Diagnostic] = {}
        for n in dict.fromkeys(kept[[len(kept) // 2, 0, -1]].tolist()):
            statuses = require_limits_met(searches[n], x[n])
            for warning in [*problem.check_design(x[n]), *check_certainty(statuses)]:
                message = f"For design {kept.tolist().index(n) + 1} of the front: {warning}"
                warnings.setdefault(warning.code, Diagnostic(warning.code, message))
        front = cls(problem, x[kept], list(warnings.values()))
        front.warnings.extend(front._check_errors())
        return front

    @cached_property
    def errors(self) -> pd.DataFrame:
        """By design and goal, half the width of the 90% interval."""
        problem = replace(self.problem, spread=0)

        def half_widths(name: str) -> list[float]:
            return [
                np.ptp(predict_sum(problem, LinearLimit(name, {name: 1}, 0), x)) / 2 for x in self.designs
            ]

        return pd.DataFrame({name: half_widths(name) for name in problem.goals})

    def _check_errors(self) -> Iterator[Diagnostic]:
        table = self.problem.tabulate(self.designs)
        for name, error in self.errors.median().items():
            if error > _NOTABLE_ERROR * np.ptp(table[name]) > 0:
                yield Diagnostic(
                    "front_uncertain",
                    f"The front's {name!r} is typically known only to ± {error:.2g}, and the best of many "
                    "predictions tend to be too good. Confirm a design with a run.",
                )

    def to_frame(self) -> pd.DataFrame:
        """List each design's settings and predictions. Its `attrs` have the goals, errors and risks."""
        table = self.problem.tabulate(self.designs)
        table.attrs["goals"] = dict(self.problem.goals)
        table.attrs["crash_probability"] = self.problem.crash_probability(self.designs).tolist()
        table.attrs["errors"] = self.errors.to_dict("list")
        return table


def trace_front(
    search: ConstrainedSearch, n_designs: int, starts: Points | None = None, effort: float = 1
) -> tuple[list[ConstrainedSearch], Points]:
    """Find the best design for each goal alone, and others that are evenly spread between those.

    Returns
    -------
    For each design, the search whose scenarios fit it; and the designs. Some may be equal or dominated.
    """
    problem = search.problem
    n_goals = len(problem.goals)
    searches: list[ConstrainedSearch] = []
    found: list[np.ndarray] = []

    def add(tradeoff: Tradeoff, effort: float) -> None:
        known = [*found, *([] if starts is None else starts)]
        last, design = [search, *searches][-1].find_reliable(
            tradeoff, np.array(known) if known else None, effort, n_polished=1
        )
        searches.append(last)
        found.append(design)

    for weights in np.eye(n_goals):
        add(partial(_weighted, weights + _TIE_BREAK), effort)
    ends = search.measure(np.array(found))[0]
    extent = np.ptp(ends, axis=0).clip(_SAME_COST)
    for weights in spread_weights(n_designs, n_goals):
        if weights.max() < 1:
            add(partial(_beyond, weights @ ends, extent), 0 if problem.is_smooth else effort * _EFFORT)
    return searches, np.array(found)


def spread_weights(count: int, n_goals: int) -> Float[np.ndarray, "count goals"]:
    """Return weights that sum to 1 and are evenly spread, among them those of each goal alone."""
    if n_goals == 2:
        cuts = np.arange(1, count - 1)[:, None] / max(count - 1, 1)
    else:
        cuts = np.sort(scipy.stats.qmc.Halton(n_goals - 1, rng=0).random(max(count - n_goals, 0)))
    return np.vstack([np.eye(n_goals), np.diff(cuts, prepend=0, append=1)])


def is_efficient(costs: Costs, tolerance: float = 0) -> RowMask:
    """Tell which designs no other dominates. Of equal ones, that is the first."""
    is_no_better = (costs[:, None] >= costs - tolerance).all(axis=2)
    return ~(is_no_better & (~is_no_better.T | np.tri(len(costs), k=-1, dtype=bool))).any(axis=1)


def _weighted(weights: np.ndarray, costs: Costs) -> Costs:
    return (costs @ weights)[:, None]


def _beyond(point: np.ndarray, extent: np.ndarray, costs: Costs) -> Costs:
    gaps = (costs - point) / extent
    return gaps + _TIE_BREAK * gaps.sum(axis=1, keepdims=True)
