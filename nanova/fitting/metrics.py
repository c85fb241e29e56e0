"""Held-out scores that suit a link better than R² does."""

import numpy as np
import pandas as pd
from scipy.special import kl_div

from nanova.base.protocols import PerRow
from nanova.data.links import LOGIT, Link
from nanova.data.rows import Rows

_ROWS_IN_A_BIN, _MOST_BINS = 40, 10


def link_scores(link: Link, rows: Rows, predicted: PerRow, fitted: Rows) -> dict[str, float]:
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


def reliability_table(rows: Rows, probability: PerRow) -> pd.DataFrame:
    """How often the second class occurs, among rows with about the same predicted probability."""
    n_bins = int(np.clip(len(rows) // _ROWS_IN_A_BIN, 2, _MOST_BINS))
    # Half by rank and half by value, so that a rare class's high probabilities have bins of their own.
    ranks = pd.Series(probability).rank(pct=True).to_numpy()
    bins = np.minimum(n_bins * (ranks + probability / probability.max()) // 2, n_bins - 1)
    sums = pd.DataFrame({"observed": rows.y, "predicted": probability, "rows": 1.0}).mul(rows.weight, axis=0)
    totals, squares = sums.groupby(bins).sum(), (sums.rows**2).groupby(bins).sum()
    means = totals[["observed", "predicted"]].div(totals.rows, axis=0)
    return means.assign(rows=(totals.rows**2 / squares).round().astype(int)).reset_index(drop=True)
