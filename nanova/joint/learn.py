"""Learn the joint distribution of some inputs from rows.

A mixture is fitted in each of the ways that `scorings` offers, until one will do. They are judged by what
they are for: the predictions at their draws must be distributed as the rows' are, and each input with a few
values must say as much of them.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.column import Column
from nanova.data.marginals import midpoint_probabilities
from nanova.data.screening.row_groups import effective_sample_size
from nanova.joint.distribution import JointDistribution, LearnedDistribution
from nanova.joint.em import fit_gaussian_mixture
from nanova.joint.quantile_map import QuantileMap
from nanova.joint.scorings import candidate_scorings

_HELD_OUT_SHARE = 0.25
_N_DRAWS = 4000
_COMPARED = midpoint_probabilities(50)
# Divided by √rows, it is about the gap between two samples of one distribution, in standard deviations.
_CHANCE_GAP = 1.5
_SHARE_WEIGHT = 2  # An error in a share counts as a gap of this many times its size.
_MAX_LEVELS = 6  # Of an input whose share is compared, unless it is a category.
_ROWS_PER_LEVEL = 10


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
) -> tuple[LearnedDistribution, QuantileMap | None]:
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

    discrete = [
        k
        for k in inputs
        if len(pd.unique(x[:, k])) <= min(len(columns[k].levels) or _MAX_LEVELS, len(x) / _ROWS_PER_LEVEL)
    ]

    best = None
    of_inputs = [columns[k] for k in inputs]
    is_summed = np.isin(inputs, list(summed))
    for maps, z, strata in candidate_scorings(x[:, inputs], of_inputs, f, is_summed, stratify=group is None):
        final, tested = fit_gaussian_mixture(z, n_held_out, strata)
        joint = JointDistribution(inputs, maps, final, n_rows)
        draws = joint.draw(base, probabilities)
        drawn = predict(draws)
        differences = np.quantile(drawn, _COMPARED) - np.quantile(f, _COMPARED)
        of_shares = [_explained(draws[:, k], drawn) - _explained(x[:, k], f) for k in discrete] or [0]
        gap = np.sqrt(
            np.mean(differences**2) / (f.var() or 1) + _SHARE_WEIGHT**2 * np.mean(np.square(of_shares))
        )
        if not best or gap < best.gap - chance / 2:
            best = _Candidate(joint, replace(joint, mixture=tested), drawn, float(gap))
        if best.gap < chance:
            break
    assert best
    mismatch = max(best.gap**2 - chance**2, 0) ** 0.5
    learned = LearnedDistribution.calibrate(best.joint, best.tested.anomaly_score(x[:n_held_out]), mismatch)
    return learned, QuantileMap.between(best.drawn, f) if mismatch else None


def _explained(values: PerRow, f: PerRow) -> float:
    """The share of the variance of f that lies between an input's values, adjusted for their number."""
    levels = pd.Series(f).groupby(values, dropna=False)
    within = np.sum((f - levels.transform("mean")) ** 2) / (len(f) - levels.ngroups)
    return float(1 - within / (f.var(ddof=1) or 1))
