"""Reasons not to take the indices at face value."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from nanova.data.splits import Rows
from nanova.networks.protocols import Predictor, Subset

_POOR_FIT = 0.05  # The share of the validation rows' variance that is left unexplained.
_NOTHING = 0.02  # The share that is explained.
_DUPLICATE = 0.98  # A rank correlation.


def poor_fit(network: Predictor, validation: Rows) -> list[str]:
    """A fit explains nothing unless it beats the rows' mean by more than a standard error."""
    errors, spread = (
        (network.predict(validation.x) - validation.y) ** 2,
        (validation.y - validation.y.mean()) ** 2,
    )
    if errors.mean() <= _POOR_FIT * spread.mean():
        return []
    gains = spread - errors
    if gains.mean() <= max(_NOTHING * spread.mean(), gains.std() / np.sqrt(len(gains))):
        return [
            "The network found nothing to explain: on the validation rows it predicts no better than a "
            "constant. Its indices share out noise, so do not trust them."
        ]
    return [
        f"The network leaves {errors.mean() / spread.mean():.0%} of the validation rows' variance "
        "unexplained. The indices describe the network, and may be far from those of the true function."
    ]


def near_duplicates(x: Float[np.ndarray, "rows inputs"]) -> list[Subset]:
    """Groups of inputs that rise and fall together. The rows cannot say which of them has the effect."""
    correlation = np.atleast_2d(np.corrcoef(rankdata(x, axis=0).T))
    n_groups, group = connected_components(np.abs(correlation) >= _DUPLICATE)
    groups = (tuple(np.flatnonzero(group == n).tolist()) for n in range(n_groups))
    return [inputs for inputs in groups if len(inputs) > 1]


def about_duplicates(group: Subset, names: Sequence[str]) -> str:
    return (
        f"{' and '.join(repr(names[k]) for k in group)} are near-duplicates, so the rows cannot tell their "
        "effects apart. Their own indices and intervals may be far off. Read them as a group, or drop "
        "all but one."
    )
