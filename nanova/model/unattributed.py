"""The variance that a fit leaves unexplained, as far as it could be the effect of any input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from nanova.anova.indices import INDEX_KINDS, GroupIndices, Indices
from nanova.base.protocols import Subset
from nanova.data.links import LOGIT
from nanova.model.input_space import InputSpace
from nanova.model.target import Assessment, Target

_SPARE_ROWS = 10  # With no more rows than inputs plus these, all that is unexplained may be an effect.
_MAX_UNEXPLAINED = 0.99

Shares = TypeVar("Shares", Indices, GroupIndices)


def unattributed_variance(assessment: Assessment, space: InputSpace, target: Target) -> float:
    """Estimate the variance that may be an effect which the fit has missed, relative to what it explains.

    Without noise, that is all that it leaves unexplained. With noise, it is as much if the rows are hardly
    more than the inputs, and falls quickly with more. A design with few levels leaves no such effect unseen,
    and classes are always left partly to chance.
    """
    explained = assessment.scores.get("explained", assessment.r2)
    is_design = all(entry.column.levels or entry.steps.size for entry in space.inputs)
    if target.link == LOGIT or np.isnan(explained) or (is_design and not target.is_deterministic):
        return 0.0
    unexplained = float(np.clip(1 - explained, 0, _MAX_UNEXPLAINED))
    share = 1.0 if target.is_deterministic else min(1, (len(space.inputs) + _SPARE_ROWS) / space.n_rows) ** 2
    return share * unexplained / (1 - unexplained)


def allow_for_unattributed(
    shares: Shares, variance: float, space: InputSpace, groups: Sequence[Subset]
) -> Shares:
    """Widen each interval to hold the share that it would be with all of that variance, and with none.

    The `groups` are those that the indices are of. An input that is held fixed can have none of it.
    """
    varies = np.array([not entry.distribution.is_fixed for entry in space.inputs])
    may_have = {kind: [varies[list(group)].any() for group in groups] for kind in INDEX_KINDS}
    values: Mapping[str, np.ndarray] = shares.values if isinstance(shares, GroupIndices) else vars(shares)
    if isinstance(shares, Indices):
        may_have["shares"] = [varies[list(term)].all() for term in shares.subsets]
    bounds = dict(shares.bounds)
    for name in bounds.keys() & may_have.keys():
        low, high = bounds[name]
        bounds[name] = widen_share(values[name], low, high, variance, np.array(may_have[name]))
    return (
        shares._replace(bounds=bounds) if isinstance(shares, GroupIndices) else replace(shares, bounds=bounds)
    )


def widen_share(
    share: np.ndarray, low: np.ndarray, high: np.ndarray, variance: float, may_have: np.ndarray
) -> np.ndarray:
    """Return the ends of one interval or many, as `allow_for_unattributed` has them."""
    with_none, with_all = share / (1 + variance), (share + may_have * variance) / (1 + variance)
    return np.array([np.minimum(low, with_none), np.maximum(high, with_all)])
