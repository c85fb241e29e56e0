"""Groups one input's training rows by value, so that the Gibbs sampler sums over bins and not over rows.

There are two resolutions. The rough detail of a shape function sees each row at its nearest knot. The smooth
features need less, and see each row at the mean of its bin.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nanova.base.protocols import PerRow
from nanova.product.bases import Polyline
from nanova.trainers.features import FeatureSet
from nanova.trainers.hyperparameters import GIBBS

CORRELATION_LENGTHS = np.array([4, 16, 64, 256])  # Those that rough detail may have, in rows.
_BIN_OVERHEAD = 40  # A bin takes as much time as this many of its rows.


@dataclass(frozen=True)
class KnotTable:
    """One input's features at its knots. An extra last knot, where they are zero, takes the missing values.

    Attributes
    ----------
    knot_of_row
        The knot that is nearest to each row.
    features
        The features at each knot.
    degree
        Each feature's degree, as in `FeatureSet`.
    correlation
        The rough detail's prior correlation between each knot and the next, for each correlation length.
        It is zero between the levels of a category, and on both sides of the extra knot.
    detail_scale
        A factor on the rough detail's prior variance.
    """

    knot_of_row: Int[np.ndarray, " rows"]
    features: Float[np.ndarray, "knots features"]
    degree: Float[np.ndarray, " features"]
    correlation: Float[np.ndarray, "lengths knots"]
    detail_scale: float

    @classmethod
    def from_values(cls, values: PerRow, feature_set: FeatureSet) -> Self:
        """Assign an input's values, NaN where they are missing, to the knots of its polyline features."""
        axis, degree, ordered, _ = feature_set
        assert isinstance(axis.basis, Polyline)
        n_knots = axis.basis.size
        knot_of_row = np.where(np.isnan(values), n_knots, axis.basis.nearest_knot(values))
        correlation = np.zeros((len(CORRELATION_LENGTHS), n_knots + 1))
        if ordered:
            counts = np.bincount(knot_of_row, minlength=n_knots)[:n_knots]
            rows_between = np.maximum((counts[1:] + counts[:-1]) / 2, 1)
            correlation[:, : n_knots - 1] = np.exp(-rows_between / CORRELATION_LENGTHS[:, None])
        features = np.pad(axis.feature_coefficients, ((0, 1), (0, 0)))
        return cls(knot_of_row, features, degree, correlation, 1 if ordered else GIBBS.category_detail_scale)


@dataclass(frozen=True)
class RowBins:
    """One input's rows, in bins of nearly equal value.

    Every bin has the same number of slots for rows, so that one batched matrix product can sum over each.

    Attributes
    ----------
    knots
        The finer grouping of the same rows.
    bin_of_row
        The bin that each row is in.
    rows, occupied
        The row in each slot, and whether there is one. An empty slot points to row 0.
    features
        The mean of the features over each bin.
    degree
        The degrees of the first features: those that enter the products.
    """

    knots: KnotTable
    bin_of_row: Int[np.ndarray, " rows"]
    rows: Int[np.ndarray, "bins slots"]
    occupied: Bool[np.ndarray, "bins slots"]
    features: Float[np.ndarray, "bins features"]
    degree: Float[np.ndarray, " multiplied"]

    @classmethod
    def from_knots(cls, knots: KnotTable, width: float, n_multiplied: int | None = None) -> Self:
        """Cut the knots into intervals, and fill as many bins for each interval as its rows need.

        Parameters
        ----------
        knots
            The input's rows and features, by knot.
        width
            How far the features, divided by their degrees, move along an interval. Below 1, no interval
            holds a jump or two levels.
        n_multiplied
            How many of the first features enter the products. By default, all.
        """
        moves = np.linalg.norm(np.diff(knots.features / knots.degree, axis=0), axis=1)
        moves[-1] = 2 * width  # The missing values have an interval to themselves.
        interval_of_knot = (np.r_[0, moves.cumsum()] / width).astype(int)
        _, counts = np.unique(interval_of_knot[knots.knot_of_row], return_counts=True)
        n_slots = _cheapest_bin_size(counts)

        # In the order of their values, the rows fill one bin after another. Each interval starts a new one.
        order = np.argsort(knots.knot_of_row, kind="stable")
        slot = (np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)) % n_slots
        starts = np.flatnonzero(slot == 0)
        sorted_bins = np.cumsum(slot == 0) - 1
        rows = np.full((len(starts), n_slots), -1)
        rows[sorted_bins, slot] = order
        bin_of_row = np.empty_like(order)
        bin_of_row[order] = sorted_bins

        sums = np.add.reduceat(knots.features[knots.knot_of_row[order]], starts)
        means = sums / np.bincount(sorted_bins)[:, None]
        return cls(knots, bin_of_row, rows.clip(0), rows >= 0, means, knots.degree[:n_multiplied])

    @cached_property
    def design(self) -> Float[np.ndarray, "bins 1+multiplied"]:
        """What a factor is linear in: a constant, and the features that enter the products."""
        return np.insert(self.features[:, : len(self.degree)], 0, 1, axis=1)

    @cached_property
    def pairs(self) -> tuple[Float[np.ndarray, "pairs bins"], Int[np.ndarray, "1+multiplied 1+multiplied"]]:
        """The product of each unordered pair of the design's columns, and the pair's index for any two."""
        size = self.design.shape[1]
        first, second = np.triu_indices(size)
        pair_index = np.empty((size, size), int)
        pair_index[first, second] = pair_index[second, first] = range(len(first))
        return self.design.T[first] * self.design.T[second], pair_index


def _cheapest_bin_size(counts: Int[np.ndarray, " intervals"]) -> int:
    """Choose the slots per bin that take the least time, for intervals with these numbers of rows."""
    sizes = np.geomspace(1, counts.max(), 40).round().astype(int)
    n_bins = np.ceil(counts / sizes[:, None]).sum(axis=1)
    return sizes[np.argmin(n_bins * (sizes + _BIN_OVERHEAD))]
