"""Warnings that a link would suit a target, or that it does not."""

from collections.abc import Iterator

import numpy as np

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow
from nanova.data.links import Link, Log
from nanova.data.rows import Rows

_FEWEST = 60  # Rows, to show that the errors grow with the prediction.
_SKEWED = 0.75
_GROWTH, _GROWTH_OF_COUNTS = 2.5, 1.3  # Of the errors, from the lowest third of the rows to the highest.
_NIL, _STRETCH = 0.003, 0.05  # A prediction as a share of the mean, and a share of the rows.
_NOISY = 0.99  # R². Closer fits are of simulators, whose errors are the fit's own.


def about_zeros(name: str, link: Link, rows: Rows, predicted: PerRow) -> Iterator[Diagnostic]:
    if (
        isinstance(link, Log)
        and link.offset
        and (share := np.mean(predicted < _NIL * rows.y.mean())) > _STRETCH
    ):
        yield Diagnostic.severe(
            "zero_region",
            f"{name!r} is zero throughout a region, with {share:.0%} of the rows. Zero has no logarithm, so "
            "how far the fit falls there is arbitrary, and that rules the shares. Fit whether it is zero as "
            "two classes, and its size on the other rows; or fit it without the link.",
            bears_on=["shares"],
        )


def about_a_link(name: str, y: PerRow, errors: PerRow, predicted: PerRow, r2: float) -> Iterator[Diagnostic]:
    """`y` has all the targets, in their own units. The others are of the held-out rows."""
    if len(values := np.unique(y)) == 2:
        yield (
            Diagnostic(
                "two_valued_target",
                f"{name!r} is only ever {values[0]:g} or {values[1]:g}, and is fitted as a number, so a "
                "prediction may leave that range. If those are two classes, --link logit gives probabilities "
                "(in Python, NeuralANOVAClassifier).",
            )
        )
    elif y.min() >= 0 and len(errors) >= _FEWEST and r2 < _NOISY and _skew(y / y.max()) > _SKEWED:
        low, _, high = (np.abs(part).mean() for part in np.array_split(errors[predicted.argsort()], 3))
        if high > (_GROWTH if (y % 1).any() else _GROWTH_OF_COUNTS) * low:
            yield (
                Diagnostic(
                    "skewed_target",
                    f"{name!r} is skewed and never negative, and its errors grow with the prediction, as for "
                    "a count or a price. Effects that multiply may suit it better: try --link log (in "
                    "Python, link='log').",
                )
            )


def _skew(values: PerRow) -> float:
    """SciPy's is in scipy.stats, whose import would slow the start of every fit."""
    return float(np.mean((values - values.mean()) ** 3) / values.std() ** 3)
