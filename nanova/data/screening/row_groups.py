"""Groups of rows that are not independent: how to detect them, and how much information they carry.

Repeated settings, and the blocks of a sensitivity design, must stay in one fold. Otherwise a held-out row has
a near copy among the training rows, and the validation error is too small.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int, UInt64
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import fdtrc

from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column
from nanova.data.rows import Rows

Labels = Int[np.ndarray, " rows"]  # Consecutive from 0. Rows with the same label belong together.
Hashes = UInt64[np.ndarray, " rows"]

_MIN_GROUPS = 4  # Fewer cannot be split into folds.
_FEW_LEVELS = 5
_MIN_CLUSTER_SIZE = 1.5  # The mean size below which clusters are too small for an analysis of variance.

# The search for near repeats. Radii are shares of each input's range.
_RADII = (0.1, 0.055, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-6)
_MAX_ROWS_FOR_WIDE_RADII = 3000  # With more rows, the first two radii take too long.
_MAX_ROWS_FOR_SEARCH = 50_000
_N_NEIGHBOURS = 6
_N_PRECHECK_INPUTS = 10


class RowGroups(NamedTuple):
    """The groups of a table's rows.

    Attributes
    ----------
    kind
        "blocks" of a design, "repeats" of a setting, or "rows" if each row is its own group.
    group
        Each row's group.
    """

    kind: Literal["rows", "repeats", "blocks"]
    group: Labels


def find_row_groups(rows: Rows, columns: Sequence[Column]) -> RowGroups:
    """Find the rows that must stay in one fold.

    Parameters
    ----------
    rows
        The rows in the table's own order, by which Morris's design is recognised.
    columns
        The descriptions of the inputs.
    """
    n_inputs = len(columns)
    halves = _hash_rows(rows.x, range(n_inputs // 2)), _hash_rows(rows.x, range(n_inputs // 2, n_inputs))
    hashes = halves[0] + halves[1]
    setting = _factorize(hashes)
    # Two settings that differ in one input agree in one half of the inputs. A design has many such pairs.
    n_close_pairs = sum(setting.max() + 1 - len(pd.unique(half)) for half in halves)
    if n_inputs * n_close_pairs >= setting.max() / 3:
        for blocks in (_morris_trajectories(rows.x), _saltelli_stars(rows.x, hashes, setting)):
            if blocks is not None and _can_be_split(blocks):
                merged = _merge_labels(blocks, setting)
                return RowGroups("blocks", merged if _can_be_split(merged) else blocks)
    repeats = _find_repeats(rows, columns, setting)
    if _MIN_GROUPS <= repeats.max() + 1 < len(rows):
        return RowGroups("repeats", repeats)
    return RowGroups("rows", np.arange(len(rows)))


def intraclass_correlation(values: PerRow, cluster: Int[np.ndarray, " rows"]) -> tuple[float, float]:
    """Measure how alike the values within a cluster are, by a one-way analysis of variance.

    Returns
    -------
    correlation
        The estimated share of the variance that lies between clusters. It may be negative, and is 0 if there
        is only one cluster or they are too small.
    p_value
        That of the F test of no difference between clusters.
    """
    _, cluster, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    if not 2 <= len(sizes) <= len(values) / _MIN_CLUSTER_SIZE:
        return 0.0, 1.0
    means = np.bincount(cluster, values) / sizes
    df_between = len(sizes) - 1
    df_within = len(values) - len(sizes)
    between = sizes @ (means - values.mean()) ** 2 / df_between
    within = np.sum((values - means[cluster]) ** 2) / df_within + 1e-12 * between + 1e-300
    # ICC = (MSB − MSW) / (MSB + (m − 1) MSW), where m is the cluster size, adjusted for imbalance.
    size = (len(values) - sizes @ sizes / len(values)) / df_between
    correlation = (between - within) / (between + (size - 1) * within)
    return correlation, fdtrc(df_between, df_within, between / within)


def effective_sample_size(cluster: Int[np.ndarray, " rows"], *values: PerRow) -> int:
    """Return the number of independent rows that would be as informative as these clustered ones.

    It is n / (1 + (m − 1) ρ) for a size-weighted mean cluster size m, but at least the number of clusters.

    Parameters
    ----------
    cluster
        Each row's cluster.
    *values
        One variable, to estimate its mean: ρ is its intraclass correlation (Kish). Or two, to estimate their
        relation: ρ is the product of theirs (Moulton).
    """
    sizes = np.unique(cluster, return_counts=True)[1]
    n_rows = len(cluster)
    if len(sizes) > n_rows / _MIN_CLUSTER_SIZE:
        return len(sizes)
    correlation = np.prod([max(intraclass_correlation(variable, cluster)[0], 0) for variable in values])
    return max(len(sizes), round(n_rows / (1 + (sizes @ sizes / n_rows - 1) * correlation)))


# Repeats.


def _find_repeats(rows: Rows, columns: Sequence[Column], setting: Labels) -> Labels:
    """Label the rows that repeat each other, exactly or nearly. `setting` labels those with equal inputs."""
    firsts = np.unique(setting, return_index=True)[1]
    if _new_rows_will_repeat(rows.x, firsts, columns):
        return _find_copies(setting, rows.y)
    if not _MIN_GROUPS <= setting.max() < _MAX_ROWS_FOR_SEARCH:
        return setting
    distinct = rows.x[firsts]
    if len(columns) > _N_PRECHECK_INPUTS and not _has_close_rows(distinct[:, :_N_PRECHECK_INPUTS]):
        return setting
    return _find_tight_clusters(distinct, columns)[setting]


def _new_rows_will_repeat(x: Points, firsts: np.ndarray, columns: Sequence[Column]) -> bool:
    """Return whether a new row probably has one of the table's settings, as when all inputs are categorical.

    Holding out a replicate is then a fair test, and only copies need to be grouped. `firsts` are the
    positions of one row of each setting.
    """
    if any(not column.levels and len(pd.unique(x[:, k])) > _FEW_LEVELS for k, column in enumerate(columns)):
        return False
    probabilities = np.ones(len(firsts))  # Of each setting, if the inputs are independent.
    for codes in map(_factorize, x.T):
        probabilities = probabilities * np.bincount(codes)[codes[firsts]] / len(codes)
    return bool(probabilities.sum() >= 1 / 2)


def _find_copies(setting: Labels, y: PerRow) -> Labels:
    """Label the rows that agree in setting and target, if far more do so than with the targets shuffled."""
    target = pd.factorize(y)[0]
    actual = pd.factorize(setting * len(y) + target)[0]
    by_chance = pd.factorize(setting * len(y) + np.random.default_rng(0).permutation(target))[0]
    return actual if by_chance.max() - actual.max() >= len(y) / 5 else np.arange(len(y))


def _has_close_rows(x: Points) -> bool:
    """Check a few inputs for close rows. That is far quicker than all inputs, and misses no close pair."""
    points = _min_max_scaled(x).fillna(-1).drop_duplicates()
    radius = _radii(x)[0]
    distances = KDTree(points).query(points, 2, p=np.inf, distance_upper_bound=2 * radius)[0][:, 1]
    return bool(np.sum(distances > radius) <= 0.9 * len(x))


def _find_tight_clusters(x: Points, columns: Sequence[Column]) -> Labels:
    """Label clusters of distinct rows that are far tighter than they are apart, trying ever smaller radii."""
    scaled = _min_max_scaled(x)
    points = np.nan_to_num(np.where([bool(column.levels) for column in columns], x, scaled), nan=-1)
    radii = _radii(x)
    tree = KDTree(points)
    distances, neighbours = tree.query(points, 1 + _N_NEIGHBOURS, p=np.inf, distance_upper_bound=3 * radii[0])

    def single_linkage(radius: float) -> Labels:
        close = distances <= radius
        return _components(np.nonzero(close)[0], neighbours[close], len(x))

    for radius in radii:
        labels = single_linkage(radius)
        n_merged = len(x) - 1 - labels.max()
        if n_merged < len(x) / 10:
            break
        clusters = scaled.groupby(labels)
        widths = (clusters.max() - clusters.min()).max(axis=1)
        centres = clusters.mean().fillna(-1)
        gaps = KDTree(centres).query(centres, 2, p=np.inf)[0][:, 1]
        is_compact = widths.max() <= 3 * radius and np.median(gaps) > 3 * widths.median()
        # Among rows that are merely dense, tripling the radius merges more of them than were merged before.
        if is_compact and labels.max() - single_linkage(3 * radius).max() <= n_merged / 2:
            return labels
    return np.arange(len(x))


def _min_max_scaled(x: Points) -> pd.DataFrame:
    table = pd.DataFrame(x)
    return (table - table.min()) / (table.max() - table.min())


def _radii(x: Points) -> tuple[float, ...]:
    return _RADII if len(x) <= _MAX_ROWS_FOR_WIDE_RADII else _RADII[2:]


# The blocks of a design.


def _morris_trajectories(x: Points) -> Labels | None:
    """Label the trajectories of Morris's design, in which successive rows change the inputs one by one."""
    changed = (x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))
    is_step = changed.sum(axis=1) == 1
    if is_step.mean() < 0.6 or not _inputs_take_turns(changed[is_step].sum(axis=0)):
        return None
    return np.r_[0, np.cumsum(~is_step)]


def _saltelli_stars(x: Points, hashes: Hashes, setting: Labels) -> Labels | None:
    """Label the blocks of Saltelli's design, in any order of the rows.

    A star is a centre A, and the rows that differ from A in one input, whose value they take from a row B.
    """
    n_rows, n_inputs = x.shape
    n_values = np.array([len(np.unique(values)) for values in x.T])
    sampled = np.flatnonzero((n_values >= 2 * _MIN_GROUPS) & (n_values <= 0.7 * n_rows))
    if len(sampled) < max(2, n_inputs / 2):
        return None
    equal_but_for = [_factorize(hashes - _hash_rows(x, [k])) for k in range(n_inputs)]
    n_steps = np.array([setting.max() - labels.max() for labels in equal_but_for])
    if n_steps.sum() < setting.max() / 3 or not _inputs_take_turns(n_steps):
        return None
    stars = _merge_labels(*equal_but_for)
    if not _can_be_split(stars):
        return None
    # B may differ from each row of its star in many inputs. Attach it to the star that has all its values.
    row_values = sparse.hstack([_one_hot(_factorize(x[:, k])) for k in sampled], "csr")
    star_values = (_one_hot(stars).T @ row_values).sign()
    n_shared = (row_values @ star_values.T).tocoo()
    has_all = n_shared.data == len(sampled)
    return _components(stars[n_shared.row[has_all]], n_shared.col[has_all], stars.max() + 1)[stars]


def _inputs_take_turns(n_steps: Int[np.ndarray, " inputs"]) -> bool:
    """Return whether no input makes far more steps than the median one, as one does in a sweep or a grid."""
    return len(n_steps) > 1 and n_steps.max() <= 1.5 * np.quantile(n_steps, 0.5, method="lower")


# Operations on labels.


def _can_be_split(labels: Labels) -> bool:
    return bool(np.bincount(labels).max() <= len(labels) / _MIN_GROUPS)


def _factorize(values: np.ndarray) -> Labels:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _hash_rows(x: Points, inputs: Iterable[int]) -> Hashes:
    """Hash each row's values of these inputs. The hash is a sum over inputs, so one can be subtracted out."""
    total = np.zeros(len(x), np.uint64)
    for k in inputs:
        values = np.where(np.isnan(x[:, k]), np.nan, x[:, k] + 0.0)  # One bit pattern for NaN, and one for 0.
        total += pd.util.hash_array(pd.util.hash_array(values) + np.uint64(k))
    return total


def _one_hot(labels: Labels) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def _merge_labels(*labellings: Labels) -> Labels:
    """Put rows together if any of the labellings does."""
    n_rows = len(labellings[0])
    first_with_label = [np.unique(labels, return_index=True)[1][labels] for labels in labellings]
    return _components(np.tile(np.arange(n_rows), len(labellings)), np.concatenate(first_with_label), n_rows)


def _components(starts: np.ndarray, ends: np.ndarray, n_nodes: int) -> Labels:
    """Label the connected components of the graph with these edges."""
    graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (n_nodes, n_nodes))
    return connected_components(graph)[1]
