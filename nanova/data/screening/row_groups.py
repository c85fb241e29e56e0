"""Rows that give each other away, and so must stay in one fold: repeats, and the blocks of a design."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import fdtrc

from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column
from nanova.data.rows import Rows

Labels = Int[np.ndarray, " rows"]  # From 0 up. Rows with the same one belong together.

_FEW_LEVELS = 5
_RADII = (0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-6)  # As shares of each input's range.
_WIDE_RADII, _FEW_ROWS = (0.1, 0.055), 3000  # With more rows, a search that wide takes long.
_NEIGHBOURS, _MOST_NEAR_ROWS = 6, 50_000
_LEAST_GROUPS = 4
_GLANCE = 10  # Inputs.


class RowGroups(NamedTuple):
    kind: Literal["rows", "repeats", "blocks"]
    group: Labels


def find_row_groups(rows: Rows, columns: Sequence[Column]) -> RowGroups:
    """The rows are in the table's order."""
    x, half = rows.x, rows.x.shape[1] // 2
    halves = _hashes(x, range(half)), _hashes(x, range(half, x.shape[1]))
    same = _codes(hashes := halves[0] + halves[1])
    # Two rows that differ in one input agree in one half of them. Few such rows make no design.
    if x.shape[1] * sum(same.max() + 1 - len(pd.unique(part)) for part in halves) >= same.max() / 3:
        for blocks in (_trajectories(x), _stars(x, hashes, same)):
            if blocks is not None and _can_be_dealt(blocks):
                return RowGroups(
                    "blocks", joined if _can_be_dealt(joined := _joined(blocks, same)) else blocks
                )
    if _bound_to_repeat(x, same, columns):
        tied = _copies(same, rows.y)
    elif _LEAST_GROUPS <= same.max() < _MOST_NEAR_ROWS:
        firsts = np.unique(same, return_index=True)[1]
        worth_a_search = x.shape[1] <= _GLANCE or _may_be_near(x[firsts, :_GLANCE])
        tied = _near(x[firsts], columns)[same] if worth_a_search else same
    else:
        tied = same
    if _LEAST_GROUPS <= tied.max() + 1 < len(rows):
        return RowGroups("repeats", tied)
    return RowGroups("rows", np.arange(len(rows)))


def _bound_to_repeat(x: Points, same: Labels, columns: Sequence[Column]) -> bool:
    """Whether a new row will most likely have a setting of the table, as when all inputs are categories.

    Replicates are then a fair test, and only copies are not.
    """
    if any(
        not column.levels and len(pd.unique(values)) > _FEW_LEVELS
        for column, values in zip(columns, x.T, strict=True)
    ):
        return False
    firsts, chances = np.unique(same, return_index=True)[1], 1.0
    for codes in map(_codes, x.T):
        chances = chances * np.bincount(codes)[codes[firsts]] / len(codes)
    return bool(np.sum(chances) >= 1 / 2)


def _copies(same: Labels, y: PerRow) -> Labels:
    """The rows that agree in their targets too, if far more do so than would with the targets shuffled."""
    targets = pd.factorize(y)[0]
    real, shuffled = (
        pd.factorize(same * len(y) + codes)[0]
        for codes in (targets, np.random.default_rng(0).permutation(targets))
    )
    return real if shuffled.max() - real.max() >= len(y) / 5 else np.arange(len(y))


def _may_be_near(x: Points) -> bool:
    """Rows that are close in all inputs are so in a few, where they are far quicker to find."""
    points, radius = _scaled(x).fillna(-1).drop_duplicates(), _radii(x)[0]
    distances = KDTree(points).query(points, 2, p=np.inf, distance_upper_bound=2 * radius)[0][:, 1]
    return bool(np.sum(distances > radius) <= 0.9 * len(x))


def _scaled(x: Points) -> pd.DataFrame:
    return pd.DataFrame(x).pipe(lambda table: (table - table.min()) / (table.max() - table.min()))


def _radii(x: Points) -> tuple[float, ...]:
    return _RADII if len(x) > _FEW_ROWS else _WIDE_RADII + _RADII


def _near(x: Points, columns: Sequence[Column]) -> Labels:
    """Clusters of distinct rows that are far tighter than they are apart.

    Among rows that are merely dense, tripling the radius joins more of them than were joined before.
    """
    scaled = _scaled(x)
    points = np.where([bool(column.levels) for column in columns], x, scaled)
    points, radii = np.nan_to_num(points, nan=-1), _radii(x)
    distances, others = KDTree(points).query(
        points, 1 + _NEIGHBOURS, p=np.inf, distance_upper_bound=3 * radii[0]
    )

    def clusters(radius: float) -> Labels:
        close = distances <= radius
        return _linked(np.nonzero(close)[0], others[close], len(x))

    for radius in radii:
        tight, loose = clusters(radius), clusters(3 * radius)
        by_cluster = scaled.groupby(tight)
        if (n_joined := len(x) - 1 - tight.max()) < len(x) / 10:
            break
        widths, centres = (by_cluster.max() - by_cluster.min()).max(axis=1), by_cluster.mean().fillna(-1)
        gaps = KDTree(centres).query(centres, 2, p=np.inf)[0][:, 1]
        compact = widths.max() <= 3 * radius and np.median(gaps) > 3 * widths.median()
        if compact and tight.max() - loose.max() <= n_joined / 2:
            return tight
    return np.arange(len(x))


def _trajectories(x: Points) -> Labels | None:
    """Morris's design: from each row to the next, one input moves, and each time another."""
    moves = ((x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))).T
    single = moves.sum(axis=0) == 1
    moved = moves[:, single].argmax(axis=0)
    if single.mean() < 0.6 or not _evenly_spread(moved, len(moves)):
        return None
    return np.r_[0, np.cumsum(~single)]


def _stars(x: Points, hashes: np.ndarray, same: Labels) -> Labels | None:
    """Saltelli's design, in any order: rows that differ from a centre A in one input, whose value they take
    from a row B. So B belongs to the star that has all of its values."""
    (n_rows, n_inputs), n_values = x.shape, np.array([len(np.unique(values)) for values in x.T])
    sampled = (n_values >= 2 * _LEAST_GROUPS) & (n_values <= 0.7 * n_rows)
    if sampled.sum() < max(2, n_inputs / 2):
        return None
    but_one = [_codes(hashes - _hashes(x, [k])) for k in range(n_inputs)]
    moved = np.repeat(range(n_inputs), [same.max() - labels.max() for labels in but_one])
    if len(moved) < same.max() / 3 or not _evenly_spread(moved, n_inputs):
        return None
    if not _can_be_dealt(stars := _joined(*but_one)):
        return None
    values = sparse.hstack([_indicators(_codes(x[:, k])) for k in np.flatnonzero(sampled)], "csr")
    shared = (values @ (_indicators(stars).T @ values).sign().T).tocoo()
    whole = shared.data == sampled.sum()
    return _linked(stars[shared.row[whole]], shared.col[whole], stars.max() + 1)[stars]


def _evenly_spread(moved: Int[np.ndarray, " steps"], n_inputs: int) -> bool:
    """Whether the inputs take turns to move. In a sweep or a grid, one input makes most of the steps."""
    counts = np.bincount(moved, minlength=n_inputs)
    return n_inputs > 1 and counts.max() <= 1.5 * np.sort(counts)[n_inputs // 2 - 1 + n_inputs % 2]


def _can_be_dealt(labels: Labels) -> bool:
    return bool(np.bincount(labels).max() <= len(labels) / _LEAST_GROUPS)


def _codes(values: np.ndarray) -> Labels:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _hashes(x: Points, inputs: Iterable[int]) -> np.ndarray:
    """A sum of random numbers, one for each input's value. Rows with the same sum agree in these inputs."""
    total = np.zeros(len(x), np.uint64)
    for k in inputs:
        values = np.where(np.isnan(x[:, k]), np.nan, x[:, k] + 0.0)  # One NaN, and one 0.
        total += pd.util.hash_array(pd.util.hash_array(values) + np.uint64(k))
    return total


def _indicators(labels: Labels) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def _joined(*labellings: Labels) -> Labels:
    """Rows belong together if any of the labellings says so."""
    firsts = [np.unique(labels, return_index=True)[1][labels] for labels in labellings]
    return _linked(np.tile(np.arange(n_rows := len(firsts[0])), len(firsts)), np.concatenate(firsts), n_rows)


def _linked(these: np.ndarray, those: np.ndarray, size: int) -> Labels:
    return connected_components(sparse.coo_array((np.ones(len(these)), (these, those)), (size, size)))[1]


# How alike the values within a cluster are: a one-way analysis of variance.


def intraclass_correlation(values: PerRow, cluster: Int[np.ndarray, " rows"]) -> tuple[float, float]:
    """The share of the variance that lies between the clusters, and the chance of so much by accident."""
    _, cluster, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    if not 2 <= len(sizes) <= len(values) / 1.5:
        return 0.0, 1.0
    means, degrees = np.bincount(cluster, values) / sizes, (len(sizes) - 1, len(values) - len(sizes))
    between = sizes @ (means - values.mean()) ** 2 / degrees[0]
    within = np.sum((values - means[cluster]) ** 2) / degrees[1] + 1e-12 * between + 1e-300
    size = (len(values) - sizes @ sizes / len(values)) / degrees[0]
    return (between - within) / (between + (size - 1) * within), fdtrc(*degrees, between / within)


def effective_sample_size(cluster: Int[np.ndarray, " rows"], *values: PerRow) -> int:
    """The number of independent rows that would say as much about the mean of one variable (Kish's effective
    size), or about the relation of two (Moulton's)."""
    sizes, n_rows = np.unique(cluster, return_counts=True)[1], len(cluster)
    if len(sizes) > n_rows / 1.5:
        return len(sizes)
    alike = np.prod([max(intraclass_correlation(one, cluster)[0], 0) for one in values])
    return max(len(sizes), round(n_rows / (1 + (sizes @ sizes / n_rows - 1) * alike)))
