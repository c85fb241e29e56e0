"""The settings that a search or a plan may propose: on the rows' constraints, and combined like them.

Such settings lie along narrow ridges, which a search that moves one input at a time cannot follow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import Bounds, differential_evolution

from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, RowMask, Subset
from nanova.data.constraint import InputConstraint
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
_GENERATIONS = 250


@dataclass(frozen=True)
class FeasibleSet:
    """The settings of a `model` that keep to how its inputs go together. Without dependence, that is all."""

    model: Model

    def nearest(self, x: Points) -> Points:
        """Move points to settings, and onto the constraints as far as the ranges allow."""
        x = snap_to_settings(self.model, x)
        constraints = self.model.space.joint.constraints
        if not constraints:
            return x
        distributions = [entry.distribution for entry in self.model.inputs]
        low, high = np.transpose([(d.low, d.high) for d in distributions])
        is_continuous = np.array([not d.choices.size for d in distributions])

        def approach(x: Points, is_free: np.ndarray | bool, among: Sequence[InputConstraint]) -> Points:
            bounds = np.where(is_free, low, x), np.where(is_free, high, x)
            for _ in range(_MAX_STEPS):
                if max(each.violation(x, self._widths).max() for each in among) < _ROUND_OFF:
                    break
                for constraint in among:
                    x = constraint.approach(x, *bounds)
            return x

        # The continuous inputs make up for the rounding of the others, and then one of them for theirs.
        for is_free in (True, is_continuous):
            x = snap_to_settings(self.model, approach(x, is_free, constraints))
        for constraint in constraints:
            room = np.minimum(x - low, high - x) * is_continuous * np.isin(range(len(low)), constraint.inputs)
            x = approach(x, (np.arange(len(low)) == room.argmax(axis=1)[:, None]) & (room > 0), [constraint])
        return x

    def excess(self, x: Points) -> PerRow:
        """Measure how far each setting is from the set. It is 0 within it."""
        joint = self.model.space.joint
        excess = (self._violation(x) / _ON_CONSTRAINT - 1).clip(0)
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
            rule = " and ".join(equations) or "combinations like the rows'"
            raise InputError(f"Under these conditions, no setting keeps to {rule}. Widen them.")
        return x[is_inside]

    def _violation(self, x: Points) -> PerRow:
        space, widths = self.model.space, self._widths
        return np.max(
            [np.zeros(len(x)), *(each.violation(x, widths) for each in space.joint.constraints)], axis=0
        )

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
    """A search within the `FeasibleSet`.

    If the free search ends outside it, differential evolution takes over (Storn & Price 1997). Its steps are
    differences between points of the set, and so follow its ridges.
    """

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
        distributions = [entry.distribution for entry in self.model.inputs]
        low, high = np.transpose([(d.low, d.high) for d in distributions])
        # SciPy redraws a point that leaves the bounds. Within this margin it is moved to the range's end.
        margin = np.where(high > low, high - low, 1 + np.abs(high)) / 10

        def penalised(points: np.ndarray) -> PerRow:
            x = self.feasible.nearest(points.T)
            excess = self.feasible.excess(x)
            return np.where(excess > 0, np.inf, loss(self.model.component.evaluate(x)))

        result = differential_evolution(
            penalised,
            Bounds(low - margin, high + margin),
            strategy="currenttobest1bin",
            maxiter=_GENERATIONS,
            tol=0,
            atol=1e-7 * np.ptp(losses),
            recombination=1,
            rng=0,
            polish=False,
            init=starts,
            updating="deferred",
            vectorized=True,
        )
        return self._sort_distinct(self.feasible.among(np.vstack([result.population, starts[:1]])), loss)

    @property
    def _untied(self) -> list[int]:
        """The inputs that may move by themselves."""
        joint = self.model.space.joint
        tied = {*joint.inputs, *(k for constraint in joint.constraints for k in constraint.inputs)}
        return [k for k in range(len(self.model.inputs)) if k not in tied]
