"""Where the rows lie, in summary: along each input, and over pairs of inputs."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import Subset
from nanova.data.column import Column, UnivariateDistribution
from nanova.data.marginals import Marginal, midpoint_probabilities
from nanova.data.rows import Rows

CURVE_POINTS, MAP_POINTS = 200, 48
_FEW_STEPS = 8
_COUNTED_ROWS = 50_000
_ROWS_IN_A_WINDOW, _ROWS_IN_A_BLOCK = 12, 3  # On average, if the two inputs were independent.


class Grid(NamedTuple):
    """Values of one input, in ascending order. A category's are its levels' places."""

    scaled: Float[np.ndarray, " points"]
    values: Float[np.ndarray, " points"]  # In the input's units.

    @classmethod
    def from_marginal(
        cls, column: Column, scale: UnivariateDistribution, marginal: Marginal, n_points: int
    ) -> Self:
        """The middles, in probability, of equally likely cells. They are finite for any distribution."""
        scaled = (
            np.arange(float(len(column.levels)))
            if column.levels
            else marginal.quantiles(midpoint_probabilities(n_points))
        )
        return cls(scaled, scale.icdf(scaled))

    def nearest(self, scaled: np.ndarray) -> Int[np.ndarray, " rows"]:
        return np.searchsorted((self.scaled[1:] + self.scaled[:-1]) / 2, scaled)

    @property
    def ranks(self) -> Float[np.ndarray, " points"]:
        """Each point's place from 0 to their number. Equal points share the middle of their places."""
        return (
            self.scaled.searchsorted(self.scaled, "left") + self.scaled.searchsorted(self.scaled, "right")
        ) / 2


@dataclass(frozen=True, eq=False)
class MarginalGrid:
    """An input's marginal distribution, as the quantiles at which its effects are shown."""

    fine: Grid  # For its main effect.
    coarse: Grid  # For a map of a pair.
    rows: Int[np.ndarray, " points"] | None  # How many rows are nearest to each point of `fine`, if known.

    @classmethod
    def from_marginal(
        cls, column: Column, scale: UnivariateDistribution, marginal: Marginal, values: np.ndarray
    ) -> Self:
        fine, coarse = (
            Grid.from_marginal(column, scale, marginal, n_points) for n_points in (CURVE_POINTS, MAP_POINTS)
        )
        return cls(fine, coarse, np.bincount(fine.nearest(values), minlength=len(fine.scaled)))

    def seen_at(self, marginal: Marginal, scale: UnivariateDistribution) -> "MarginalGrid":
        """A number's rows, at the quantiles of another marginal. Those beyond them are left out."""
        fine, coarse = (
            Grid.from_marginal(Column(""), scale, marginal, n_points)
            for n_points in (CURVE_POINTS, MAP_POINTS)
        )
        if self.rows is None:
            return MarginalGrid(fine, coarse, None)
        inside = (fine.scaled[0] <= self.fine.scaled) & (self.fine.scaled <= fine.scaled[-1])
        rows = np.bincount(fine.nearest(self.fine.scaled), self.rows * inside, CURVE_POINTS)
        return MarginalGrid(fine, coarse, rows.astype(int))


class MapAxis(NamedTuple):
    """One of the two inputs of a map."""

    grid: Grid
    ordered: bool  # Whether neighbouring points are alike, as categories are not.

    def blocks(self, width: float) -> Int[np.ndarray, " points"]:
        """The number of the block that each point is in, for blocks of this many ranks."""
        return np.unique(self.grid.ranks // (width if self.ordered else 1), return_inverse=True)[1]

    def window(self, width: float, reach: float, *, whole: bool) -> Float[np.ndarray, "blocks points"]:
        """The share of each block that lies within `reach` ranks of each point."""
        blocks, ranks = self.blocks(width), self.grid.ranks
        inside = blocks == np.arange(blocks.max() + 1)[:, None]
        margin = min(reach, len(ranks) / 2) * whole * self.ordered
        near = np.abs(ranks[:, None] - ranks.clip(margin, len(ranks) - margin)) <= reach * self.ordered
        return inside @ near.astype(float) / inside.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class PairCounts:
    """A histogram of the rows over two inputs."""

    pair: Subset
    width: float  # Of a block, in ranks of the sides' grids.
    counts: Int[np.ndarray, "blocks blocks"]

    @classmethod
    def from_rows(cls, rows: Rows, pair: Subset, sides: tuple[MapAxis, MapAxis]) -> Self:
        """Count in blocks so wide that they blur the rows' values."""
        x = replace(rows, x=rows.x[:, pair]).complete_cases().sample(_COUNTED_ROWS).x
        width = max(1.0, _span(len(x), _ROWS_IN_A_BLOCK))
        blocks = [side.blocks(width) for side in sides]
        cells = [
            of_point[side.grid.nearest(values)]
            for of_point, side, values in zip(blocks, sides, x.T, strict=True)
        ]
        shape = blocks[0].max() + 1, blocks[1].max() + 1
        counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape)).reshape(shape)
        return cls(pair, width, counts.astype(np.uint16))

    def nearby(
        self, sides: tuple[MapAxis, MapAxis], *, whole: bool = False
    ) -> Int[np.ndarray, "points points"]:
        """The rows in a window about each point of the map, taking them as even within each block."""
        reach = max(1, _span(int(self.counts.sum()), _ROWS_IN_A_WINDOW) / 2)
        first, second = (side.window(self.width, reach, whole=whole) for side in sides)
        return np.ceil(first.T @ self.counts @ second).astype(int)


def few_distinct_values(values: np.ndarray) -> Float[np.ndarray, " steps"]:
    """The values that a number takes, if they are so few that much can happen between them. Else none."""
    distinct = np.unique(values)
    return distinct if 2 <= len(distinct) <= min(_FEW_STEPS, len(values) / 2) else distinct[:0]


def _span(n_rows: int, wanted: int) -> float:
    """The side, in ranks, of a square that holds `wanted` of the rows if the two inputs are independent."""
    return MAP_POINTS * math.sqrt(wanted / max(n_rows, 1))
