"""One input's training rows, put together where their values are near. A sum over rows is then a short one.

Rough detail sees each row at its nearest knot. The smooth features need less: they see the mean of a bin.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nanova.product.bases import Polyline
from nanova.trainers.features import FeatureSet
from nanova.trainers.hyperparameters import GIBBS

CORRELATION_LENGTHS = np.array(
    [4, 16, 64, 256]
)  # The correlation lengths that rough detail may have, in rows.
_BIN_COST = 40  # A bin takes as much time as this many of its rows.


@dataclass(frozen=True)
class KnotTable:
    """The knots of an input's axis, and after them one for its empty cells, where the features are zero."""

    knot_of_row: Int[np.ndarray, " rows"]
    features: Float[np.ndarray, "knots features"]
    degree: Float[np.ndarray, " features"]
    correlation: Float[np.ndarray, "lengths knots"]  # Of the detail, with that at the next knot.
    detail_scale: float  # Multiplies the detail's variance.

    @classmethod
    def from_values(cls, values: np.ndarray, feature_set: FeatureSet) -> Self:
        axis, degree, ordered, _ = feature_set
        assert isinstance(axis.basis, Polyline)
        size = axis.basis.size
        of_row = np.where(np.isnan(values), size, axis.basis.nearest_knot(values))
        rows, correlation = (
            np.bincount(of_row, minlength=size)[:size],
            np.zeros((len(CORRELATION_LENGTHS), size + 1)),
        )
        if ordered:
            correlation[:, : size - 1] = np.exp(
                -np.maximum((rows[1:] + rows[:-1]) / 2, 1) / CORRELATION_LENGTHS[:, None]
            )
        features = np.pad(axis.feature_coefficients, ((0, 1), (0, 0)))
        return cls(of_row, features, degree, correlation, 1 if ordered else GIBBS.category_detail_scale)

    def cells(self, width: float) -> Int[np.ndarray, " knots"]:
        """The knots in stretches, along which the features move by `width`. Under 1, none holds a jump."""
        moves = np.linalg.norm(np.diff(self.features / self.degree, axis=0), axis=1)
        moves[-1] = 2 * width
        return (np.r_[0, moves.cumsum()] / width).astype(int)


@dataclass(frozen=True)
class RowBins:
    """Bins with equally many places for rows, so that one batch of matrix products can sum over each."""

    knots: KnotTable
    bin_of_row: Int[np.ndarray, " rows"]
    rows: Int[np.ndarray, "bins places"]
    occupied: Bool[np.ndarray, "bins places"]
    features: Float[np.ndarray, "bins features"]
    degree: Float[np.ndarray, " multiplied"]  # Of the first features, which enter the products.

    @classmethod
    def from_knots(cls, knots: KnotTable, width: float, n_multiplied: int | None = None) -> Self:
        """A cell of this width fills as many bins as its rows need."""
        order = np.argsort(knots.knot_of_row, kind="stable")
        counts = np.bincount(knots.cells(width)[knots.knot_of_row])
        counts = counts[counts > 0]
        sizes = np.geomspace(1, counts.max(), 40).round().astype(int)
        size = sizes[np.argmin(-(-counts // sizes[:, None]).sum(axis=1) * (sizes + _BIN_COST))]
        place = (np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)) % size
        starts, number = np.flatnonzero(place == 0), np.cumsum(place == 0) - 1
        rows, of_row = np.full((len(starts), size), -1), np.empty_like(order)
        rows[number, place], of_row[order] = order, number
        features = (
            np.add.reduceat(knots.features[knots.knot_of_row[order]], starts) / np.bincount(number)[:, None]
        )
        return cls(knots, of_row, rows.clip(0), rows >= 0, features, knots.degree[:n_multiplied])

    @cached_property
    def design(self) -> Float[np.ndarray, "bins 1+multiplied"]:
        """What a factor is linear in: a constant, and the features that enter the products."""
        return np.insert(self.features[:, : len(self.degree)], 0, 1, axis=1)

    @cached_property
    def pairs(self) -> tuple[Float[np.ndarray, "pairs bins"], Int[np.ndarray, "1+multiplied 1+multiplied"]]:
        """The product of each two columns of the design, once; and which pair any two columns are."""
        size = self.design.shape[1]
        (a, b), number = np.triu_indices(size), np.empty((size, size), int)
        number[a, b] = number[b, a] = range(len(a))
        return self.design.T[a] * self.design.T[b], number
