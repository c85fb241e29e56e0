"""Held-out scores that suit a link better than R² does, and the notice that a link would suit a target."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import kl_div

from nanova.base.errors import Reservation
from nanova.base.protocols import PerRow
from nanova.data.links import LOGIT, Link, Log
from nanova.data.rows import Rows

_ROWS_IN_A_BIN, _MOST_BINS = 40, 10
_FEWEST = 60  # Rows, to show that the errors grow with the prediction.
_SKEWED = 0.75
_GROWTH, _GROWTH_OF_COUNTS = 2.5, 1.3  # Of the errors, from the lowest third of the rows to the highest.
_NIL, _STRETCH = 0.003, 0.05  # A prediction as a share of the mean, and a share of the rows.
_NOISY = 0.99  # R². Closer fits are of simulators, whose errors are the fit's own.


def scores(link: Link, rows: Rows, predicted: PerRow, fitted: Rows) -> dict[str, float]:
    """`explained` is the share of the deviance that the fit saves, beside the mean of the `fitted` rows."""
    constant = np.full(len(rows), np.average(fitted.y, weights=fitted.weight))
    if link == LOGIT:
        own, plain = _log_loss(rows, predicted), _log_loss(rows, constant)
        return {
            "log_loss": own,
            "constant_log_loss": plain,
            "auc": _auc(rows, predicted),
            "explained": 1 - own / plain,
        }
    own, plain = (_deviance(rows, mean, counts=fitted.y.min() == 0) for mean in (predicted, constant))
    return {"explained": 1 - own / (plain or 1)}


def _deviance(rows: Rows, mean: PerRow, *, counts: bool) -> float:
    """Poisson's if a target may be zero, and else the gamma distribution's."""
    counts = counts or rows.y.min() == 0
    return float(rows.weight @ (kl_div(rows.y, mean) if counts else kl_div(1, rows.y / mean)))


def _log_loss(rows: Rows, probability: PerRow) -> float:
    return float(np.average(-np.log(np.where(rows.y > 0, probability, 1 - probability)), weights=rows.weight))


def _auc(rows: Rows, probability: PerRow) -> float:
    """The chance that a row of the second class is ranked above one of the first, if there are both."""
    rank = np.unique(probability, return_inverse=True)[1]
    first, second = (np.bincount(rank, rows.weight * (rows.y == label)) for label in (0, 1))
    pairs = first.sum() * second.sum()
    return float(second @ (first.cumsum() - first / 2) / pairs) if pairs else np.nan


def reliability(rows: Rows, probability: PerRow) -> pd.DataFrame:
    """How often the second class occurs, among rows with about the same predicted probability."""
    n_bins = int(np.clip(len(rows) // _ROWS_IN_A_BIN, 2, _MOST_BINS))
    # Half by rank and half by value, so that a rare class's high probabilities have bins of their own.
    ranks = pd.Series(probability).rank(pct=True).to_numpy()
    bins = np.minimum(n_bins * (ranks + probability / probability.max()) // 2, n_bins - 1)
    sums = pd.DataFrame({"observed": rows.y, "predicted": probability, "rows": 1.0}).mul(rows.weight, axis=0)
    totals, squares = sums.groupby(bins).sum(), (sums.rows**2).groupby(bins).sum()
    means = totals[["observed", "predicted"]].div(totals.rows, axis=0)
    return means.assign(rows=(totals.rows**2 / squares).round().astype(int)).reset_index(drop=True)


def about_zeros(name: str, link: Link, rows: Rows, predicted: PerRow) -> Iterator[str]:
    if (
        isinstance(link, Log)
        and link.offset
        and (share := np.mean(predicted < _NIL * rows.y.mean())) > _STRETCH
    ):
        yield Reservation(
            f"{name!r} is zero throughout a region, with {share:.0%} of the rows. Zero has no logarithm, so "
            "how far the fit falls there is arbitrary, and that rules the shares. Fit whether it is zero as "
            "two classes, and its size on the other rows; or fit it without the link."
        )


def about_a_link(name: str, y: PerRow, errors: PerRow, predicted: PerRow, r2: float) -> Iterator[str]:
    """`y` has all the targets, in their own units. The others are of the held-out rows."""
    if len(values := np.unique(y)) == 2:
        yield (
            f"{name!r} is only ever {values[0]:g} or {values[1]:g}, and is fitted as a number, so a "
            "prediction may leave that range. If those are two classes, --link logit gives probabilities (in "
            "Python, NeuralANOVAClassifier)."
        )
    elif y.min() >= 0 and len(errors) >= _FEWEST and r2 < _NOISY and _skew(y / y.max()) > _SKEWED:
        low, _, high = (np.abs(part).mean() for part in np.array_split(errors[predicted.argsort()], 3))
        if high > (_GROWTH if (y % 1).any() else _GROWTH_OF_COUNTS) * low:
            yield (
                f"{name!r} is skewed and never negative, and its errors grow with the prediction, as for a "
                "count or a price. Effects that multiply may suit it better: try --link log (in Python, "
                "link='log')."
            )


def _skew(values: PerRow) -> float:
    """SciPy's is in scipy.stats, whose import would slow the start of every fit."""
    return float(np.mean((values - values.mean()) ** 3) / values.std() ** 3)
