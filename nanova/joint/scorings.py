"""The ways to give a table's rows their scores, in each of which a mixture can be fitted.

- Normal scores keep each input's own distribution exactly.
- Standardised values keep linear relations exactly, which matters where inputs are nearly collinear.

A value that stands for an interval of scores gets one that is drawn to agree with the other inputs. A random
one would weaken the relations among categories.

An input with a few values that largely decide another's may divide the rows into strata. Its scores then
lie far apart, and each stratum gets components of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy.special import ndtr

from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column
from nanova.data.marginals import Atoms, Quantiles
from nanova.joint.em import draw_within, max_components
from nanova.joint.mixture import Scores
from nanova.joint.scores import ScoreMap

_PROBABILITIES = ndtr(np.linspace(-4.5, 4.5, 181))
_MAX_ATOMS = 256
_MIN_LINEAR_VALUES = 6  # An input is standardised if it has more values than this,
_MAX_LINEAR_MASS = 0.25  # and none of them in this share of the rows.
_LEVEL_PRIOR_ROWS = 3
# The test of normality. Uniform values have a statistic of 0.06 for each row, and must not pass.
_MIN_NORMAL_ROWS = 50
_MAX_JARQUE_BERA = 11
_MAX_JARQUE_BERA_PER_ROW = 0.04
# Strata.
_MAX_STRATA = 16
_MIN_STRATUM_ROWS = 20
_MAX_RARE_SHARE = 0.04  # Of the rows may have rarer values, and join a neighbouring stratum.
_MIN_EXPLAINED = 0.5  # The share of some other input's variance.
_STRATUM_JITTER = 0.1


class Scoring(NamedTuple):
    """Each input's map, the rows' scores `z` without an empty cell, and each row's stratum."""

    maps: tuple[ScoreMap, ...]
    z: Scores
    strata: Int[np.ndarray, " rows"]


def candidate_scorings(
    x: Points, columns: Sequence[Column], f: PerRow, is_summed: np.ndarray, *, stratify: bool
) -> Iterator[Scoring]:
    """Yield each way that differs from those before, the likeliest to suit first.

    Parameters
    ----------
    x, columns, f
        The rows, their inputs and their predictions.
    is_summed
        Which inputs are always standardised.
    stratify
        Whether there may be strata.
    """
    rng = np.random.default_rng(0)
    known = [values[~np.isnan(values)] for values in x.T]
    normal = [_normal_map(values, column, f) for values, column in zip(x.T, columns, strict=True)]
    dividing, strata = _find_strata(x, normal) if stratify else ([], np.zeros(len(x), int))
    for n in dividing:
        normal[n] = replace(normal[n], jitter=_STRATUM_JITTER)
    is_dividing = np.isin(range(len(columns)), dividing)
    is_smooth = ~is_dividing & [
        not column.levels and _is_smooth(v) for v, column in zip(known, columns, strict=True)
    ]

    def score(is_linear: np.ndarray) -> Scoring:
        maps = tuple(ScoreMap.linear(known[n]) if is_linear[n] else normal[n] for n in range(len(known)))
        z = np.transpose([each.to_scores(x[:, n], rng.random(len(x))) for n, each in enumerate(maps)])
        intervals = np.transpose([each.to_intervals(x[:, n]) for n, each in enumerate(maps)], (1, 2, 0))
        low, high = np.where(is_dividing, z, intervals)
        is_empty = np.isnan(z)
        start = np.where(is_empty, rng.normal(size=z.shape), z)
        z = draw_within(np.where(is_empty, -np.inf, low), np.where(is_empty, np.inf, high), start, rng)
        return Scoring(maps, z, strata)

    few_linear = is_summed | (is_smooth & list(map(_looks_normal, known)))
    choices = [few_linear, is_smooth | few_linear] if (is_smooth & ~few_linear).any() else [few_linear]
    # Normal scores would close the gaps between strata.
    yield from map(score, choices[::-1] if dividing else choices)


def _find_strata(x: Points, maps: Sequence[ScoreMap]) -> tuple[list[int], Int[np.ndarray, " rows"]]:
    """Choose inputs whose values say most of some other input, while every stratum has enough rows."""
    scores = pd.DataFrame(np.transpose([each.to_typical_scores(x[:, n]) for n, each in enumerate(maps)]))
    limit = min(_MAX_STRATA, max_components(*x.shape))
    explained = {
        n: (scores.groupby(x[:, n]).transform("mean").var() / scores.var()).drop(n).max()
        for n, each in enumerate(maps)
        if len(each.values) <= limit and not np.isnan(x[:, n]).any()
    }
    dividing: list[int] = []
    strata = np.zeros(len(x), int)
    for n in sorted((n for n in explained if explained[n] >= _MIN_EXPLAINED), key=lambda n: -explained[n]):
        levels = _merge_rare(scores[n].to_numpy())
        _, finer, sizes = np.unique(np.c_[strata, levels], axis=0, return_inverse=True, return_counts=True)
        is_whole = np.mean(levels != scores[n]) <= _MAX_RARE_SHARE
        if is_whole and len(sizes) <= limit and sizes.min() >= _MIN_STRATUM_ROWS:
            dividing, strata = [*dividing, n], finer.ravel()
    return dividing, strata


def _merge_rare(scores: PerRow) -> PerRow:
    """Replace each score that too few rows have for a stratum by the nearest one that enough have."""
    distinct, counts = np.unique(scores, return_counts=True)
    common = distinct[counts >= min(_MIN_STRATUM_ROWS, counts.max())]
    return common[np.abs(scores[:, None] - common).argmin(axis=1)]


def _looks_normal(values: np.ndarray) -> bool:
    """By the test of Jarque and Bera. A table of such an input's quantiles would only add noise."""
    z = (values - values.mean()) / (values.std() or 1)
    statistic = len(z) / 6 * (np.mean(z**3) ** 2 + (np.mean(z**4) - 3) ** 2 / 4)
    limit = min(_MAX_JARQUE_BERA, _MAX_JARQUE_BERA_PER_ROW * len(z))
    return bool(len(z) >= _MIN_NORMAL_ROWS and statistic < limit)


def _is_smooth(values: np.ndarray) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) > _MIN_LINEAR_VALUES and counts.max() < _MAX_LINEAR_MASS * len(values)


def _normal_map(values: PerRow, column: Column, f: PerRow) -> ScoreMap:
    """Categories are ordered by their mean prediction, so that a correlation can carry what matters."""
    is_known = ~np.isnan(values)
    distinct, inverse, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    atoms = Atoms(distinct, counts / counts.sum())
    if column.levels:
        means = np.bincount(inverse, (f - f.mean())[is_known]) / (counts + _LEVEL_PRIOR_ROWS)
        return ScoreMap.normal(atoms, np.argsort(means, kind="stable"))
    if len(distinct) <= min(_MAX_ATOMS, is_known.sum() / 2):
        return ScoreMap.normal(atoms)
    return ScoreMap.normal(
        Quantiles(_PROBABILITIES, np.quantile(values[is_known], _PROBABILITIES, method="hazen"))
    )
