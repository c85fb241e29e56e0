"""Learn the joint distribution of some inputs from rows.

There are three ways to give the rows their scores, and a mixture is fitted in each:

- Normal scores keep each input's own distribution exactly.
- Standardised values keep linear relations exactly, which matters where inputs are nearly collinear.
- Normal scores that are drawn to agree with the other inputs, where a value stands for an interval, keep the
  full strength of the relations among many categories.

They are judged by what they are for: the predictions at their draws must be distributed as the rows' are.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.column import Column
from nanova.data.marginals import Atoms, Quantiles, midpoint_probabilities
from nanova.data.screening.row_groups import effective_sample_size
from nanova.joint.distribution import JointDistribution, LearnedDistribution
from nanova.joint.em import draw_within, fit_gaussian_mixture
from nanova.joint.mixture import Scores
from nanova.joint.prediction_map import PredictionMap
from nanova.joint.scores import ScoreMap

_HELD_OUT_SHARE = 0.25
_PROBABILITIES = ndtr(np.linspace(-4.5, 4.5, 181))
_MAX_ATOMS = 256
_MIN_LINEAR_VALUES = 6  # An input is standardised if it has more values than this,
_MAX_LINEAR_MASS = 0.25  # and none of them in this share of the rows.
_MIN_NORMAL_ROWS = 250  # With fewer, uniform values would pass for normal ones.
_MAX_JARQUE_BERA = 11
_LEVEL_PRIOR_ROWS = 3
_N_DRAWS = 4000
_COMPARED = midpoint_probabilities(50)
_CHANCE_GAP = (
    1.5  # Divided by √rows, it is about the gap between two samples of one distribution, in their spread.
)


class _Candidate(NamedTuple):
    """A distribution, the same without the held-out rows, its draws' predictions, and their gap."""

    joint: JointDistribution
    tested: JointDistribution
    drawn: PerRow
    gap: float


def learn_joint(
    x: Points,
    inputs: Subset,
    columns: Sequence[Column],
    predict: Callable[[Points], PerRow],
    summed: Collection[int] = (),
    group: np.ndarray | None = None,
) -> tuple[LearnedDistribution, PredictionMap | None]:
    """Learn the distribution of some inputs.

    Parameters
    ----------
    x
        Rows in a random order, which may have empty cells.
    inputs, columns
        The indices of the dependent inputs, and the descriptions of all.
    predict
        The function whose distribution is to come out right.
    summed
        Inputs that are parts of a constant sum. They are always standardised.
    group
        Each row's group, if they come in groups. Those that judge a mixture are then of other groups.

    Returns
    -------
    learned
        The distribution.
    prediction_map
        If the draws' predictions still differ from the rows' by more than chance, the map that mends that.
    """
    rng = np.random.default_rng(0)
    if group is not None:
        order = np.argsort(pd.factorize(group)[0], kind="stable")
        x, group = x[order], group[order]
    f = predict(x)
    n_rows = len(x) if group is None else effective_sample_size(group, f)
    n_held_out = max(2, int(_HELD_OUT_SHARE * len(x)))
    base = x[np.arange(_N_DRAWS) % len(x)]
    probabilities = rng.random(base.shape)
    chance = _CHANCE_GAP / np.sqrt(n_rows)

    best = None
    of_inputs = [columns[k] for k in inputs]
    for maps, z in _candidate_scores(x[:, inputs], of_inputs, f, np.isin(inputs, list(summed))):
        final, tested = fit_gaussian_mixture(z, n_held_out)
        joint = JointDistribution(inputs, maps, final, n_rows)
        drawn = predict(joint.draw(base, probabilities))
        gap = np.sqrt(np.mean((np.quantile(drawn, _COMPARED) - np.quantile(f, _COMPARED)) ** 2)) / (
            f.std() or 1
        )
        if not best or gap < best.gap - chance / 2:
            best = _Candidate(joint, replace(joint, mixture=tested), drawn, float(gap))
        if best.gap < chance:
            break
    assert best
    mismatch = max(best.gap**2 - chance**2, 0) ** 0.5
    learned = LearnedDistribution.calibrate(best.joint, best.tested.surprise(x[:n_held_out]), mismatch)
    return learned, PredictionMap.between(best.drawn, f) if mismatch else None


def _candidate_scores(
    x: Points, columns: Sequence[Column], f: PerRow, is_summed: np.ndarray
) -> Iterator[tuple[tuple[ScoreMap, ...], Scores]]:
    """Yield the maps and the scores of each way that differs from those before."""
    rng = np.random.default_rng(0)
    known = [values[~np.isnan(values)] for values in x.T]
    normal = [_normal_map(values, column, f) for values, column in zip(x.T, columns, strict=True)]
    is_smooth = np.array(
        [not column.levels and _is_smooth(v) for v, column in zip(known, columns, strict=True)]
    )

    def scored(is_linear: np.ndarray, *, agreeing: bool = False) -> tuple[tuple[ScoreMap, ...], Scores]:
        maps = tuple(ScoreMap.linear(known[n]) if is_linear[n] else normal[n] for n in range(len(known)))
        z = np.transpose([each.to_scores(x[:, n], rng.random(len(x))) for n, each in enumerate(maps)])
        low, high = np.transpose([each.to_intervals(x[:, n]) for n, each in enumerate(maps)], (1, 2, 0))
        if not agreeing:
            low = high = z
        is_empty = np.isnan(z)
        start = np.where(is_empty, rng.normal(size=z.shape), z)
        return maps, draw_within(
            np.where(is_empty, -np.inf, low), np.where(is_empty, np.inf, high), start, rng
        )

    always_linear = is_summed | (is_smooth & list(map(_looks_normal, known)))
    yield scored(always_linear)
    if (is_smooth & ~always_linear).any():
        yield scored(is_smooth | always_linear)
    if not is_smooth.all():
        yield scored(always_linear, agreeing=True)


def _looks_normal(values: np.ndarray) -> bool:
    """By the test of Jarque and Bera. A table of such an input's quantiles would only add noise."""
    z = (values - values.mean()) / (values.std() or 1)
    statistic = len(z) / 6 * (np.mean(z**3) ** 2 + (np.mean(z**4) - 3) ** 2 / 4)
    return bool(len(z) >= _MIN_NORMAL_ROWS and statistic < _MAX_JARQUE_BERA)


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
