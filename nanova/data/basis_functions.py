"""Functions of one column that suit any distribution of its values."""

import numpy as np
from jaxtyping import Float

MAX_INDICATORS = 32


def rank_positions(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and where they lie on [0, 1]: mostly by rank, so that no stretch lacks rows."""
    distinct, counts = np.unique(values, return_counts=True)
    rank = counts.cumsum() - counts / 2
    return distinct, 0.8 * (rank - rank[0]) / np.ptp(rank) + 0.2 * (distinct - distinct[0]) / np.ptp(distinct)


def choose_knots(values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, or if they are too many, evenly spaced ones among them. Also their positions."""
    distinct, u = rank_positions(values)
    even = np.linspace(0, 1, most)
    return (distinct, u) if len(distinct) <= most else (np.interp(even, u, distinct), even)


def cosine_basis(u: np.ndarray, count: int) -> Float[np.ndarray, "rows count"]:
    return np.sqrt(2) * np.cos(np.pi * np.outer(u, range(1, count + 1)))


def indicator_basis(values: np.ndarray, n_levels: int) -> Float[np.ndarray, "levels features"]:
    """The indicator functions of the most frequent levels, as a table by level."""
    counts = np.bincount(values.astype(int), minlength=n_levels)
    frequent = np.argsort(-counts, kind="stable")[: min(MAX_INDICATORS, np.count_nonzero(counts))]
    return np.eye(n_levels)[:, frequent]
