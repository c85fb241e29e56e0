"""One input of a fitted model: its scaling, its distribution, and the cost of an unseen value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points, RowMask
from nanova.data.column import Column, UnivariateDistribution
from nanova.data.dataset import Blank
from nanova.data.marginals import Quantiles, Range, declared_marginal
from nanova.model.input_distribution import InputDistribution
from nanova.model.marginal_grid import Grid, MapAxis, MarginalGrid

# All of these are in units of the training range, unless they say otherwise.
_MAX_DISTANCE = 1e6
_GRID_REACH = 0.1  # How far beyond the range a value still counts as near the grid.
_MIN_STD = 20  # The input's standard deviation counts as at least the range over this.
_WIDEST_GAP = 1 / 3  # A wider gap between two steps hides no more.
_STEP_TOLERANCE = 0.01  # Of the gap. A value that near a step is at the step.
_CURVATURE = 10  # Of an effect, in its own size. A parabola with its vertex in the range has about that.
_N_BINS = 20  # Values in one such part of the range count as one place.
_MIN_PLACES = 5  # Any effect is straight through two values, and any odd one through three.


class _ClippedScale(NamedTuple):
    scale: UnivariateDistribution
    low: float
    high: float

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return self.scale.cdf(values.clip(self.low, self.high))

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        return self.scale.icdf(probabilities)


@dataclass(frozen=True, eq=False)
class Input:
    """What a fitted model knows of one input.

    Attributes
    ----------
    column
        Its name, its unit, and a category's levels.
    scale
        Its `cdf` maps the input's units to the network's.
    low, high
        The range of the training values.
    mean
        The mean of the scaled training values. A network without terms gets it in place of a missing value.
    marginal
        The quantiles at which effects are shown, and the training rows near each.
    steps
        The training values of a number that has only a few. Otherwise it is empty.
    blank
        What an empty cell is read as, if it means something.
    distribution
        The distribution that terms and indices refer to.
    condition
        That distribution in words, if it is not the one in `marginal`.
    """

    column: Column
    scale: Range | Quantiles
    low: float
    high: float
    mean: float
    marginal: MarginalGrid
    steps: Float[np.ndarray, " steps"]
    blank: Blank | None
    distribution: InputDistribution
    condition: str | None = None

    @cached_property
    def effect_grid(self) -> MarginalGrid:
        """The points at which effects are shown under the condition, if any, and the rows near them."""
        if not self.condition:
            return self.marginal
        if not self.column.levels:
            stated = declared_marginal(self.distribution.table, self.clipped_scale)
            return self.marginal.regrid(stated, self.scale)
        choices = self.distribution.choices
        grid = Grid(choices, choices)
        rows = self.marginal.rows
        return MarginalGrid(grid, grid, None if rows is None else rows[choices.astype(int)])

    @property
    def map_axis(self) -> MapAxis:
        """The input as one axis of a pair's map."""
        return MapAxis(self.marginal.coarse, ordered=not self.column.levels)

    @property
    def blank_value(self) -> float | None:
        """The value beyond a number's range that stands for its blank, if there is one."""
        return self.blank.value if self.blank and self.blank.informative and not self.column.levels else None

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds within which real values are held, so that none comes near the blank's."""
        if self.blank_value is None:
            return -np.inf, np.inf
        return (self.low, np.inf) if self.blank_value < self.low else (-np.inf, self.high)

    @property
    def clipped_scale(self) -> UnivariateDistribution:
        """The scale of real values, which holds them within `limits`."""
        return _ClippedScale(self.scale, *self.limits)

    def to_scaled(self, values: PerRow) -> PerRow:
        """Map values from the input's units to the network's."""
        if self.blank_value is not None:
            values = np.where(values == self.blank_value, values, values.clip(*self.limits))
        return self.scale.cdf(values)

    def to_cells(self, x: Points, k: int) -> np.ndarray:
        """Write this input, column k of `x`, as cells: categories by name, counts whole, blanks empty."""
        values = cells = x[:, k]
        if self.column.levels:
            labels = [False, True] if self.column.levels == ("false", "true") else self.column.levels
            cells = np.array(labels, object)[values.astype(int)]
        elif self.distribution.is_discrete and not (values % 1).any():
            cells = values.astype(int)
        if not self.blank:
            return cells
        is_empty = self.blank.region.contains(x) & (values == self.blank.value)
        return np.where(is_empty, np.nan, cells) if is_empty.any() else cells

    def nearest_coarse_points(self, values: PerRow) -> tuple[Int[np.ndarray, " rows"], RowMask]:
        """Find the point of the coarse grid that is nearest to each value, and whether it is within reach."""
        grid = self.marginal.coarse
        slack = _GRID_REACH * (self.high - self.low)
        lowest = min(self.low - slack, grid.values[0])
        highest = max(self.high + slack, grid.values[-1])
        return grid.nearest(self.to_scaled(values)), (lowest <= values) & (values <= highest)

    def is_blank(self, values: PerRow) -> RowMask:
        """Tell which points of a grid stand for the blank, as far as rounding allows."""
        return np.abs(values - values.clip(*self.limits)) > 1e-9 * (self.high - self.low)

    def with_grid_snapped_to_blank(self) -> Self:
        """Return a copy in which any quantile between a number's values and its blank is at the blank."""
        blank = self.blank_value
        if blank is None:
            return self

        def snap(grid: Grid) -> Grid:
            values = np.where(self.is_blank(grid.values), blank, grid.values)
            return Grid(self.scale.cdf(values), values)

        marginal = MarginalGrid(snap(self.marginal.fine), snap(self.marginal.coarse), self.marginal.rows)
        return replace(self, marginal=marginal)

    def is_between_steps(self, values: PerRow) -> RowMask:
        """Tell which values lie between the few that the training rows have."""
        return self._bridge_variance(values) > 0 if self.steps.size else np.zeros(len(values), bool)

    def extrapolation_factor(self, values: PerRow) -> PerRow:
        """Compute the variance that values add by lying beyond the training values, or between their steps.

        It is in units of the variance of the input's effect. At d ranges beyond the training values, the
        effect may go on as steeply as it has on average, or bend, which gives (d · (1 + d) · range / std)².
        """
        width = self.high - self.low
        if self.column.levels or not width:
            return np.zeros(len(values))
        outside = np.nan_to_num(np.fmax(self.low - values, values - self.high), posinf=np.inf).clip(0)
        distance = np.minimum(outside, _MAX_DISTANCE * width) / width
        distance[values == self.blank_value] = 0
        beyond = (distance * (1 + distance) * width / self._std) ** 2
        return beyond + self._bridge_variance(values) if self.steps.size else beyond

    @cached_property
    def can_show_bend(self) -> bool:
        """Whether the training values lie in enough places to tell a line from a curve."""
        if self.marginal.rows is None:
            return False
        observed = self.marginal.fine.values[self.marginal.rows > 0]
        counts, _ = np.histogram(observed, _N_BINS, (self.low, self.high))
        n_places = len(self.steps) or np.count_nonzero(counts)
        return bool(n_places >= _MIN_PLACES)

    @cached_property
    def _std(self) -> float:
        return max(float(self.marginal.fine.values.std()), (self.high - self.low) / _MIN_STD)

    def _bridge_variance(self, values: PerRow) -> PerRow:
        """A Brownian bridge between the steps, with the variance (curvature · gap²)² · t · (1 − t).

        Like the error of any interpolation, its size goes with the square of the gap.
        """
        position = np.nan_to_num(np.interp(values, self.steps, range(len(self.steps))))
        step = np.minimum(position.astype(int), len(self.steps) - 2)
        t = position - step
        gap = np.minimum(np.diff(self.steps)[step] / np.ptp(self.steps), _WIDEST_GAP)
        is_between = abs(t - 0.5) < 0.5 - _STEP_TOLERANCE
        return (_CURVATURE * gap**2) ** 2 * t * (1 - t) * is_between
