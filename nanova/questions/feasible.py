"""The settings that a search or a plan may propose: on the rows' constraints, and combined like them.

Such settings lie along narrow ridges, which a search that moves one input at a time cannot follow.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import Bounds, differential_evolution

from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, RowMask, Subset
from nanova.data.constraint import InputConstraint
from nanova.data.subject_to import LinearLimit
from nanova.model.model import Model
from nanova.questions.search import CoordinateSearch, Loss, snap_to_settings

_N_DRAWS = 2048
_MAX_STEPS = 20  # Toward the constraints.
_ROUND_OFF = 1e-12
_ON_CONSTRAINT = 1e-4  # As `InputConstraint.violation` measures it.
# A setting may be more anomalous than the median draw by this many times as much as the 95% quantile is,
_TAIL_FACTOR = 1.25
_MIN_ANOMALY_MARGIN = 4  # and at least by this much.
_MAX_RESIDUAL = 2.5  # Of any one input, given the others.
_MIN_OCCUPIED_SHARE = 0.05  # Of the draws.
_POPULATION = 96
_MIN_POPULATION = 8
_GENERATIONS = 250


@dataclass(frozen=True)
class FeasibleSet:
    """The settings that keep to how a model's inputs go together. Without dependence, that is all of them.

    Attributes
    ----------
    model
        Its ranges, and the constraints that hold in its rows, count.
    stated
        Further constraints among the inputs.
    held
        By input, a value that it always has.
    """

    model: Model
    stated: Sequence[LinearLimit] = ()
    held: Mapping[int, Any] = field(default_factory=dict)

    @cached_property
    def equations(self) -> list[InputConstraint]:
        """Those that are stated, and those of the rows that tie other inputs."""
        stated = [limit.among(self.model.columns) for limit in self.stated if limit.is_equation]
        tied = [set(each.inputs) for each in stated]
        return [
            *stated,
            *(each for each in self.model.space.joint.constraints if set(each.inputs) not in tied),
        ]

    @cached_property
    def bounds(self) -> Float[np.ndarray, "2 inputs"]:
        """The lowest and the highest setting of each input."""
        bounds = np.transpose(
            [(entry.distribution.low, entry.distribution.high) for entry in self.model.inputs]
        )
        bounds[:, list(self.held)] = list(self.held.values())
        return bounds

    @cached_property
    def is_continuous(self) -> Bool[np.ndarray, " inputs"]:
        """Which inputs can take any value in a range."""
        return np.less(*self.bounds) & [not entry.distribution.is_discrete for entry in self.model.inputs]

    def nearest(self, x: Points) -> Points:
        """Move points to settings, and onto the constraints as far as the ranges allow."""
        x = self._snap(x)
        if not (self.equations or self._inequalities):
            return x
        low, high = self.bounds

        def approach(x: Points, is_free: np.ndarray | bool, among: Sequence[InputConstraint]) -> Points:
            bounds = np.where(is_free, low, x), np.where(is_free, high, x)
            for _ in range(_MAX_STEPS):
                if self._violation(x, among).max() < _ROUND_OFF:
                    break
                for boundary in self._inequalities:
                    x = np.where(
                        boundary.excess(x, self._widths)[:, None] > 0, boundary.approach(x, *bounds), x
                    )
                for constraint in among:
                    x = constraint.approach(x, *bounds)
            return x

        # The continuous inputs make up for the rounding of the others, and then one of them for theirs.
        for is_free in (True, self.is_continuous):
            x = self._snap(approach(x, is_free, self.equations))
        for constraint in self.equations:
            is_in = self.is_continuous & np.isin(range(len(low)), constraint.inputs)
            room = np.minimum(x - low, high - x) * is_in
            x = approach(x, (np.arange(len(low)) == room.argmax(axis=1)[:, None]) & (room > 0), [constraint])
        return np.select([np.abs(x - end) < _ROUND_OFF * (high - low) for end in (low, high)], [low, high], x)

    def misses(self, x: Points) -> Float[np.ndarray, "rows equations"]:
        """Compute how far each row is to either side of each equation."""
        return np.reshape([each.excess(x, self._widths) for each in self.equations], (-1, len(x))).T

    def evolve(
        self, loss: Callable[[Points], PerRow], starts: Points, generations: int, atol: float
    ) -> Points:
        """Lower a loss within the set by differential evolution (Storn & Price 1997).

        Its steps are differences between points of the set, and so follow its ridges. It ends early if the
        losses differ by less than `atol`. The result is the last generation, with the best point first.
        """
        low, high = self.bounds
        # SciPy redraws a point that leaves the bounds. Within this margin it is moved to the range's end.
        margin = np.where(high > low, high - low, 1 + np.abs(high)) / 10

        def penalised(points: np.ndarray) -> PerRow:
            x = self.nearest(points.T)
            return np.where(self.contains(x), loss(x), np.inf)

        result = differential_evolution(
            penalised,
            Bounds(low - margin, high + margin),
            strategy="currenttobest1bin",
            maxiter=generations,
            tol=0,
            atol=atol,
            recombination=1,
            rng=0,
            polish=False,
            init=starts[np.resize(range(len(starts)), max(len(starts), _MIN_POPULATION))],
            updating="deferred",
            vectorized=True,
        )
        x = np.unique(self.among(np.vstack([result.population, starts[:1]])), axis=0)
        return x[np.argsort(loss(x), kind="stable")]

    def excess(self, x: Points) -> PerRow:
        """Measure how far each setting is from the set. It is 0 within it."""
        joint = self.model.space.joint
        excess = (self._violation(x, self.equations) / _ON_CONSTRAINT - 1).clip(0)
        if joint.layers:
            excess += (joint.anomaly_score(x) - self._max_anomaly).clip(0)
        for layer in joint.layers:
            excess += (layer.joint.largest_residual(x, layer.known) - self._max_residual).clip(0)
        if self._can_be_like_rows:
            excess += (joint.unlikeness(x) - 1).clip(0)
        return excess + self._n_unseen_pairs(x, self._occupied)

    def contains(self, x: Points) -> RowMask:
        """Tell which settings are in the set."""
        return self.excess(x) == 0

    def allows(self, x: Points) -> RowMask:
        """Tell which rows have settings within the ranges and the steps, and keep to the `stated`."""
        is_allowed = ((self.bounds[0] <= x) & (x <= self.bounds[1])).all(axis=1)
        x = np.where(is_allowed[:, None], x, self.bounds[0])
        is_on_step = (self.is_continuous | np.isclose(self._snap(x), x, 1e-9, 0)).all(axis=1)
        stated = [limit.among(self.model.columns) for limit in self.stated if limit.is_equation]
        return is_allowed & is_on_step & (self._violation(x, stated) <= _ON_CONSTRAINT)

    def among(self, x: Points) -> Points:
        """Return the `nearest` settings of these points that are in the set.

        Raises
        ------
        InputError
            If there is none.
        """
        x = self.nearest(x)
        is_inside = self.contains(x)
        if not is_inside.any():
            equations = [each.describe(self.model.columns) for each in self.model.space.joint.constraints]
            rule = (
                " and ".join(dict.fromkeys([*(limit.text for limit in self.stated), *equations]))
                or "combinations like the rows'"
            )
            raise InputError(f"Under these conditions, no setting keeps to {rule}. Widen them.")
        return x[is_inside]

    def _snap(self, x: Points) -> Points:
        x = snap_to_settings(self.model, x)
        x[:, list(self.held)] = list(self.held.values())
        return x

    def _violation(self, x: Points, equations: Sequence[InputConstraint]) -> PerRow:
        """An inequality may be passed by no more than round-off."""
        passed = (each.excess(x, self._widths) > _ROUND_OFF for each in self._inequalities)
        return np.max(
            [np.zeros(len(x)), *passed, *(each.violation(x, self._widths) for each in equations)], axis=0
        )

    @cached_property
    def _inequalities(self) -> list[InputConstraint]:
        return [limit.among(self.model.columns) for limit in self.stated if not limit.is_equation]

    def _n_unseen_pairs(self, x: Points, occupied: Mapping[Subset, np.ndarray]) -> PerRow:
        inputs = {k for pair in occupied for k in pair}
        points = {k: self.model.inputs[k].nearest_coarse_points(x[:, k])[0] for k in inputs}
        return sum((~cells[points[j], points[k]] for (j, k), cells in occupied.items()), np.zeros(len(x)))

    @cached_property
    def _occupied(self) -> dict[Subset, np.ndarray]:
        """Where each dependent pair has rows. A Gaussian's tails reach well beyond them.

        Parts of a constraint are exempt, as it is all their dependence. So are all pairs, if the
        conditions leave next to nothing there.
        """
        space = self.model.space
        joint = space.joint
        stated = {k for copula in joint.stated for k in copula.inputs}
        exempt = [stated, *(set(constraint.inputs) for constraint in joint.constraints)]
        pairs = [
            pair
            for pair in filter(joint.joins, space.dependent_pairs)
            if not any(each.issuperset(pair) for each in exempt)
        ]
        occupied = {pair: cells for pair in pairs if (cells := space.occupied_cells(pair)) is not None}
        is_possible = (
            occupied and np.mean(self._n_unseen_pairs(self._draws, occupied) == 0) >= _MIN_OCCUPIED_SHARE
        )
        return occupied if is_possible else {}

    @cached_property
    def _draws(self) -> Points:
        return self.nearest(self.model.space.sample(_N_DRAWS))

    @cached_property
    def _widths(self) -> np.ndarray:
        return np.ptp(self.model.space.ranges, axis=0)

    @cached_property
    def _can_be_like_rows(self) -> bool:
        """Whether the inputs are to be like the training rows as a whole. Conditions may rule that out."""
        joint = self.model.space.joint
        return bool(joint.layers and np.median(joint.unlikeness(self._draws)) <= 1)

    @cached_property
    def _max_residual(self) -> float:
        """Among many inputs, even a usual draw has one that is far out."""
        largest = [
            joint.largest_residual(self._draws, known) for joint, known in self.model.space.joint.layers
        ]
        return max(_MAX_RESIDUAL, float(np.median(np.max(largest, axis=0))))

    @cached_property
    def _max_anomaly(self) -> float:
        median, high = np.quantile(self.model.space.joint.anomaly_score(self._draws), [0.5, 0.95])
        return float(median + max(_TAIL_FACTOR * (high - median), _MIN_ANOMALY_MARGIN))


@dataclass(frozen=True)
class FeasibleSearch(CoordinateSearch):
    """A search within the `FeasibleSet`. If the free search ends outside it, evolution takes over."""

    @cached_property
    def feasible(self) -> FeasibleSet:
        """The set."""
        return FeasibleSet(self.model)

    @cached_property
    def random_points(self) -> Points:
        """Random settings within the set."""
        return self.feasible.among(super().random_points)

    def nearest_settings(self, x: Points) -> Points:
        """Move each point to the nearest settings that are on the constraints."""
        return self.feasible.nearest(x)

    def find_minima(self, loss: Loss) -> Points:
        """Find local minima of the loss within the set, the lowest first."""
        if not self.model.space.joint.constraints:
            minima = super().find_minima(loss)
            is_inside = self.feasible.contains(self.nearest_settings(minima))
            if is_inside[0]:
                return minima[is_inside]
        x = self._descend(self._evolve(loss), loss, self._untied)
        return self._sort_distinct(np.vstack([self.polish(x[0], loss), x]), loss)

    def polish(self, point: np.ndarray, loss: Loss) -> np.ndarray:
        """Polish a point, unless it would then leave the set."""
        polished = super().polish(point, loss)
        return polished if self.feasible.contains(self.nearest_settings(polished[None]))[0] else point

    def _evolve(self, loss: Loss) -> Points:
        """Return the points of the last generation that are in the set, the best first."""
        losses = loss(self.random_values)
        starts = self.random_points[np.resize(np.argsort(losses, kind="stable"), _POPULATION)]
        evaluate = self.model.component.evaluate
        return self.feasible.evolve(lambda x: loss(evaluate(x)), starts, _GENERATIONS, 1e-7 * np.ptp(losses))

    @property
    def _untied(self) -> list[int]:
        """The inputs that may move by themselves."""
        joint = self.model.space.joint
        tied = {*joint.inputs, *(k for constraint in joint.constraints for k in constraint.inputs)}
        return [k for k in range(len(self.model.inputs)) if k not in tied]
