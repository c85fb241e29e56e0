"""What a fitted model knows of one input, and how far it has to guess at a value that it has not seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column, UnivariateDistribution
from nanova.data.dataset import Blank
from nanova.data.marginals import Quantiles, Range, declared_marginal
from nanova.model.input_distribution import InputDistribution
from nanova.model.marginal_grid import Grid, MapAxis, MarginalGrid

_FURTHEST = 1e6  # In ranges.
_ROUNDING = 0.01  # Of the gap between two steps.
_NEAR = 0.1  # Of the range.
_BEND = 10  # An effect's curvature, in its own size. A parabola with its vertex in the range has about that.
_WIDEST_GAP = 1 / 3  # Of the range. Fewer steps than this leaves hide no more.


class _Clipped(NamedTuple):
    scale: UnivariateDistribution
    low: float
    high: float

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return self.scale.cdf(values.clip(self.low, self.high))

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        return self.scale.icdf(probabilities)


@dataclass(frozen=True, eq=False)
class Input:
    column: Column
    scale: Range | Quantiles
    low: float  # The training values' range.
    high: float
    mean: float  # Of the scaled training values. A baseline gets it in place of a missing input.
    loss: float  # The RMS change of a scaled prediction when this input is missing.
    marginal: MarginalGrid
    steps: Float[np.ndarray, " steps"]  # The training values of a number that has only a few.
    blank: Blank | None  # If an empty cell means something.
    distribution: InputDistribution  # What terms and indices refer to.
    condition: str | None = None  # The law in words, if it is not the one that `spread` shows.

    @cached_property
    def effect_grid(self) -> MarginalGrid:
        """The points at which effects are shown, and the rows near them."""
        if not self.condition:
            return self.marginal
        if self.column.levels:
            places = self.distribution.choices.astype(int)
            grid, rows = Grid(self.distribution.choices, self.distribution.choices), self.marginal.rows
            return MarginalGrid(grid, grid, None if rows is None else rows[places])
        return self.marginal.seen_at(
            declared_marginal(self.distribution.table, self.clipped_scale), self.scale
        )

    @property
    def clipped_scale(self) -> UnivariateDistribution:
        """The scale of real values, which holds them within `limits`."""
        return _Clipped(self.scale, *self.limits)

    @property
    def map_axis(self) -> MapAxis:
        return MapAxis(self.marginal.coarse, ordered=not self.column.levels)

    @property
    def blank_value(self) -> float | None:
        """The value beyond a number's range that stands for its blank, if there is one."""
        return self.blank.value if self.blank and self.blank.informative and not self.column.levels else None

    @property
    def limits(self) -> tuple[float, float]:
        """Real values are held within these, so that none comes near the blank's."""
        if (blank := self.blank_value) is None:
            return -np.inf, np.inf
        return (self.low, np.inf) if blank < self.low else (-np.inf, self.high)

    def scaled(self, values: PerRow) -> PerRow:
        if (blank := self.blank_value) is not None:
            values = np.where(values == blank, values, values.clip(*self.limits))
        return self.scale.cdf(values)

    def among_coarse(self, values: PerRow) -> tuple[Int[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
        """The nearest of the coarse points to each value, and whether it is within their reach."""
        grid, slack = self.marginal.coarse, _NEAR * (self.high - self.low)
        ends = min(self.low - slack, grid.values[0]), max(self.high + slack, grid.values[-1])
        return grid.nearest(self.scaled(values)), values == values.clip(*ends)

    def to_cells(self, x: Points, k: int) -> np.ndarray:
        """This input, the k-th, as cells of a table: categories by name, counts whole, and blanks empty."""
        values, levels = x[:, k], self.column.levels
        if levels:
            cells = np.array([False, True] if levels == ("false", "true") else levels, object)[
                values.astype(int)
            ]
        else:
            cells = (
                values.astype(int) if self.distribution.choices.size and not (values % 1).any() else values
            )
        if self.blank and (empty := self.blank.region.contains(x) & (values == self.blank.value)).any():
            return np.where(empty, np.nan, cells)
        return cells

    def with_grid_snapped_to_blank(self) -> Self:
        """A quantile may fall between a number's values and its blank. It is moved to the blank."""

        if (blank := self.blank_value) is None:
            return self

        def moved(grid: Grid) -> Grid:
            values = np.where(self.is_blank(grid.values), blank, grid.values)
            return Grid(self.scale.cdf(values), values)

        return replace(
            self,
            marginal=replace(
                self.marginal, fine=moved(self.marginal.fine), coarse=moved(self.marginal.coarse)
            ),
        )

    def is_blank(self, values: PerRow) -> Bool[np.ndarray, " rows"]:
        """Which of these points of a grid stand for the blank, as far as rounding lets one tell."""
        return np.abs(values - values.clip(*self.limits)) > 1e-9 * (self.high - self.low)

    def is_between_steps(self, values: PerRow) -> Bool[np.ndarray, " rows"]:
        return self._bridge(values) > 0 if self.steps.size else np.zeros(len(values), bool)

    def extrapolation_variance(self, values: PerRow, error: float) -> PerRow:
        """The variance that a value adds by lying beyond the training values, or between their few steps.

        Beyond them, the effect may go on as steeply as it has on average, or bend. Even an input that has
        shown no effect may have had one as large as the fit's `error`.
        """
        if self.column.levels or self.high == self.low:
            return np.zeros(len(values))
        outside = np.nan_to_num(np.fmax(self.low - values, values - self.high), posinf=np.inf).clip(0)
        beyond = np.minimum(outside, _FURTHEST * (width := self.high - self.low)) / width
        beyond[values == self.blank_value] = 0
        distance = beyond * (1 + beyond) * width / self._deviation
        return (self.loss**2 + error**2) * (distance**2 + (self._bridge(values) if self.steps.size else 0))

    @cached_property
    def _deviation(self) -> float:
        return max(float(self.marginal.fine.values.std()), (self.high - self.low) / 20)

    def _bridge(self, values: PerRow) -> PerRow:
        """A Brownian bridge's variance between the steps. Like any interpolation's error, its size goes with
        the square of the gap."""
        place = np.nan_to_num(np.interp(values, self.steps, range(len(self.steps))))
        left = np.minimum(place.astype(int), len(self.steps) - 2)
        gap, t = np.diff(self.steps)[left] / np.ptp(self.steps), place - left
        return (
            (_BEND * np.minimum(gap, _WIDEST_GAP) ** 2) ** 2 * t * (1 - t) * (abs(t - 0.5) < 0.5 - _ROUNDING)
        )
