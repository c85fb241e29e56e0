"""Where the training rows lie, as counts on grids: along each input, and over pairs of inputs."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import Subset
from nanova.data.column import Column, UnivariateDistribution
from nanova.data.marginals import Marginal, midpoint_probabilities
from nanova.data.rows import Rows

_FINE_POINTS = 200
_COARSE_POINTS = 48
_MAX_STEPS = 8
_MAX_COUNTED_ROWS = 50_000
# On average, if the two inputs were independent.
_ROWS_PER_BLOCK = 3
_ROWS_PER_WINDOW = 12


class Grid(NamedTuple):
    """Values of one input in ascending order. A category has the indices of its levels.

    Attributes
    ----------
    scaled
        In the network's units.
    values
        In the input's units.
    """

    scaled: Float[np.ndarray, " points"]
    values: Float[np.ndarray, " points"]

    @property
    def ranks(self) -> Float[np.ndarray, " points"]:
        """Each point's rank, from 0 to their number. Equal points share the mean of their ranks."""
        below = self.scaled.searchsorted(self.scaled, "left")
        return (below + self.scaled.searchsorted(self.scaled, "right")) / 2

    def nearest(self, scaled: Float[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
        """Find the index of the point that is nearest to each scaled value."""
        return np.searchsorted((self.scaled[1:] + self.scaled[:-1]) / 2, scaled)


@dataclass(frozen=True, eq=False)
class MarginalGrid:
    """An input's marginal distribution, as the quantiles at which its effects are shown.

    The quantiles are the midpoints of equally likely cells, so they are finite for any distribution.

    Attributes
    ----------
    fine
        The grid of its main effect.
    coarse
        Its axis in the map of a pair.
    rows
        How many training rows are nearest to each point of `fine`, if that is known.
    """

    fine: Grid
    coarse: Grid
    rows: Int[np.ndarray, " points"] | None

    @classmethod
    def from_marginal(
        cls, column: Column, scale: UnivariateDistribution, marginal: Marginal, values: np.ndarray
    ) -> Self:
        """Lay grids over an input's marginal, and count its scaled training `values` on the fine one."""
        if column.levels:
            levels = np.arange(float(len(column.levels)))
            fine = coarse = Grid(levels, scale.icdf(levels))
        else:
            fine, coarse = _quantile_grids(marginal, scale)
        return cls(fine, coarse, np.bincount(fine.nearest(values), minlength=len(fine.scaled)))

    def regrid(self, marginal: Marginal, scale: UnivariateDistribution) -> "MarginalGrid":
        """Count a number's rows at the quantiles of another marginal, leaving out those beyond them."""
        fine, coarse = _quantile_grids(marginal, scale)
        if self.rows is None:
            return MarginalGrid(fine, coarse, None)
        is_inside = (fine.scaled[0] <= self.fine.scaled) & (self.fine.scaled <= fine.scaled[-1])
        rows = np.bincount(fine.nearest(self.fine.scaled), self.rows * is_inside, _FINE_POINTS)
        return MarginalGrid(fine, coarse, rows.astype(int))


class MapAxis(NamedTuple):
    """One of the two inputs of a pair's map.

    Attributes
    ----------
    grid
        Its points.
    ordered
        Whether neighbouring points are alike. Those of a category are not.
    """

    grid: Grid
    ordered: bool

    def blocks(self, width: float) -> Int[np.ndarray, " points"]:
        """Number the block that each point is in, for blocks that are `width` ranks wide."""
        return np.unique(self.grid.ranks // (width if self.ordered else 1), return_inverse=True)[1]

    def window(self, width: float, reach: float, *, whole: bool) -> Float[np.ndarray, "blocks points"]:
        """Compute the share of each block that lies within `reach` ranks of each point.

        A `whole` window is moved inwards at the ends of the grid, so that none of it is cut off.
        """
        ranks = centres = self.grid.ranks
        if whole and self.ordered:
            margin = min(reach, len(ranks) / 2)
            centres = ranks.clip(margin, len(ranks) - margin)
        is_near = np.abs(ranks[:, None] - centres) <= (reach if self.ordered else 0)
        blocks = self.blocks(width)
        in_block = blocks == np.arange(blocks.max() + 1)[:, None]
        return in_block @ is_near.astype(float) / in_block.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class PairCounts:
    """A histogram of the training rows over two inputs.

    Attributes
    ----------
    pair
        The inputs' indices.
    width
        The side of a block, in ranks of the inputs' grids.
    counts
        The number of rows in each block.
    """

    pair: Subset
    width: float
    counts: Int[np.ndarray, "blocks blocks"]

    @classmethod
    def from_rows(cls, rows: Rows, pair: Subset, axes: tuple[MapAxis, MapAxis]) -> Self:
        """Count the rows in blocks that are wide enough to blur their values."""
        x = replace(rows, x=rows.x[:, pair]).complete_cases().sample(_MAX_COUNTED_ROWS).x
        width = max(1.0, _square_side(len(x), _ROWS_PER_BLOCK))
        blocks = [axis.blocks(width) for axis in axes]
        cells = [blocks[k][axis.grid.nearest(x[:, k])] for k, axis in enumerate(axes)]
        shape = blocks[0].max() + 1, blocks[1].max() + 1
        counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape))
        return cls(pair, width, counts.reshape(shape).astype(np.uint16))

    def nearby(self, axes: tuple[MapAxis, MapAxis], *, whole: bool = False) -> Int[np.ndarray, "m n"]:
        """Estimate the rows in a window about each point of the map, taking them as even within a block."""
        reach = max(1, _square_side(int(self.counts.sum()), _ROWS_PER_WINDOW) / 2)
        first, second = (axis.window(self.width, reach, whole=whole) for axis in axes)
        return np.ceil(first.T @ self.counts @ second).astype(int)


def few_distinct_values(values: np.ndarray) -> Float[np.ndarray, " steps"]:
    """Return a number's distinct values if they are so few that much can happen between them, else none."""
    distinct = np.unique(values)
    return distinct if 2 <= len(distinct) <= min(_MAX_STEPS, len(values) / 2) else distinct[:0]


def _quantile_grids(marginal: Marginal, scale: UnivariateDistribution) -> list[Grid]:
    quantiles = [marginal.quantiles(midpoint_probabilities(n)) for n in (_FINE_POINTS, _COARSE_POINTS)]
    return [Grid(scaled, scale.icdf(scaled)) for scaled in quantiles]


def _square_side(n_rows: int, wanted: int) -> float:
    """The side, in ranks, of a square that holds `wanted` of the rows if the two inputs are independent."""
    return _COARSE_POINTS * math.sqrt(wanted / max(n_rows, 1))
