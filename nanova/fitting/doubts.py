"""Reasons not to take the indices at face value."""

from collections.abc import Sequence

import numpy as np

from nanova.anova.quadrature import integral_error
from nanova.base.protocols import Decomposable, Predictor, Separable, Subset
from nanova.data.dependence import near_duplicates
from nanova.data.splits import Rows, Splits

_POOR_FIT = 0.05  # The share of the validation rows' variance that is left unexplained.
_NOTHING = 0.02  # The share that is explained.
_DOUBTFUL, RUINED = 1e-3, 5e-2  # Errors of the integrals, in standard deviations of the target.


def about_fit(measured: Predictor, delivered: Predictor, splits: Splits) -> list[str]:
    """`measured` has not seen the validation rows, and `delivered` is the network that is decomposed."""
    if not isinstance(delivered, Decomposable):
        return []
    if delivered.obstacle:
        return [delivered.obstacle]
    doubts = poor_fit(measured, splits.validation)
    if isinstance(delivered, Separable):
        return doubts + [
            _about_duplicates(group, splits.encoding.names) for group in near_duplicates(splits.train.x)
        ]
    if (error := cancellation(delivered, splits.train)) <= _DOUBTFUL:
        return doubts
    verdict = "Smaller terms are unreliable." if error <= RUINED else "No terms or indices can be trusted."
    return [
        *doubts,
        f"Cancellation in the corner sums: the closed-form integrals differ from quadrature by {error:.1e} "
        f"standard deviations of the target. {verdict} Try a larger optimizer.l2 or another activation.",
    ]


def cancellation(network: Decomposable, rows: Rows) -> float:
    return integral_error(network, np.random.default_rng(0)) / rows.y.std()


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


def _about_duplicates(group: Subset, names: Sequence[str]) -> str:
    return (
        f"{' and '.join(repr(names[k]) for k in group)} are near-duplicates, so the rows cannot tell their "
        "effects apart. Their own indices and intervals may be far off. Read them as a group, or drop "
        "all but one."
    )
