"""Basis functions of one input that work whatever the distribution of its values."""

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow

MAX_INDICATORS = 32

Vector = Float[np.ndarray, " values"]


def rank_positions(values: PerRow) -> tuple[Vector, Vector]:
    """Map an input's values onto [0, 1], mostly by rank, so that no stretch is without data.

    Returns
    -------
    distinct
        The distinct values, in ascending order.
    positions
        For each, 0.8 times its rescaled mid-rank plus 0.2 times its rescaled value.
    """
    distinct, counts = np.unique(values, return_counts=True)
    rank = counts.cumsum() - counts / 2
    return distinct, 0.8 * (rank - rank[0]) / np.ptp(rank) + 0.2 * (distinct - distinct[0]) / np.ptp(distinct)


def choose_knots(values: PerRow, max_knots: int) -> tuple[Vector, Vector]:
    """Choose the knots of a piecewise linear function of an input.

    Returns
    -------
    knots
        The distinct values or, if there are more than `max_knots`, that many at evenly spaced positions.
    positions
        The knots' positions on [0, 1]. See `rank_positions`.
    """
    distinct, positions = rank_positions(values)
    if len(distinct) <= max_knots:
        return distinct, positions
    even = np.linspace(0, 1, max_knots)
    return np.interp(even, positions, distinct), even


def cosine_basis(u: PerRow, count: int) -> Float[np.ndarray, "rows count"]:
    """Evaluate √2 cos(π j u) for j = 1, …, count. These functions are orthonormal on [0, 1]."""
    return np.sqrt(2) * np.cos(np.pi * np.outer(u, range(1, count + 1)))


def indicator_basis(values: PerRow, n_levels: int) -> Float[np.ndarray, "levels features"]:
    """Return the one-hot encoding of each level, with columns for only the most frequent ones.

    The columns are in descending order of frequency in `values`. There are at most `MAX_INDICATORS`, and none
    for a level that does not occur.
    """
    counts = np.bincount(values.astype(int), minlength=n_levels)
    frequent = np.argsort(-counts, kind="stable")[: min(MAX_INDICATORS, np.count_nonzero(counts))]
    return np.eye(n_levels)[:, frequent]
