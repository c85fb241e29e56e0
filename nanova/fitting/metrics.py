"""Held-out scores that suit a link better than R² does, and the tables behind the figures of a fit.

The scores are written out because importing `sklearn.metrics` would add a second to every `nanova fit`.
"""

import numpy as np
import pandas as pd
from scipy.special import kl_div

from nanova.base.protocols import PerRow
from nanova.data.links import LOGIT, Link
from nanova.data.rows import Rows
from nanova.data.target_scale import TargetTransform

_ROWS_PER_BIN = 40
_MAX_BINS = 10
_SCATTER_CELLS = 64  # Along each axis, at least. There are under twice as many.


def link_scores(link: Link, rows: Rows, predicted: PerRow, population: Rows) -> dict[str, float]:
    """Score predictions under a link.

    Returns
    -------
    dict
        `explained` is the share of the deviance that they save, beside the mean of the `population`. Two
        classes also have `log_loss`, `constant_log_loss` and `auc`.
    """
    constant = np.full(len(rows), np.average(population.y, weights=population.weight))
    if link == LOGIT:
        loss, null_loss = _log_loss(rows, predicted), _log_loss(rows, constant)
        auc = _auc(rows, predicted)
        return {
            "log_loss": loss,
            "constant_log_loss": null_loss,
            "auc": auc,
            "explained": 1 - loss / null_loss,
        }
    has_zeros = min(rows.y.min(), population.y.min()) == 0
    # Poisson's deviance if a target may be zero, and else the gamma distribution's.
    deviance, null_deviance = (
        float(rows.weight @ (kl_div(rows.y, mean) if has_zeros else kl_div(1, rows.y / mean)))
        for mean in (predicted, constant)
    )
    return {"explained": 1 - deviance / (null_deviance or 1)}


def _log_loss(rows: Rows, probability: PerRow) -> float:
    return float(np.average(-np.log(np.where(rows.y > 0, probability, 1 - probability)), weights=rows.weight))


def _auc(rows: Rows, probability: PerRow) -> float:
    """The chance that a row of the second class is ranked above one of the first, if there are both."""
    rank = np.unique(probability, return_inverse=True)[1]
    first, second = (np.bincount(rank, rows.weight * (rows.y == label)) for label in (0, 1))
    n_pairs = first.sum() * second.sum()
    return float(second @ (first.cumsum() - first / 2) / n_pairs) if n_pairs else np.nan


def reliability_table(rows: Rows, probability: PerRow) -> pd.DataFrame:
    """Tabulate how often the second class occurs, among rows with about the same predicted probability."""
    n_bins = int(np.clip(len(rows) // _ROWS_PER_BIN, 2, _MAX_BINS))
    # Half by rank and half by value, so that a rare class's high probabilities have bins of their own.
    ranks = pd.Series(probability).rank(pct=True).to_numpy()
    bins = np.minimum(n_bins * (ranks + probability / probability.max()) // 2, n_bins - 1)
    table = pd.DataFrame({"observed": rows.y, "predicted": probability, "rows": 1.0}).mul(rows.weight, axis=0)
    totals = table.groupby(bins).sum()
    effective_rows = totals.rows**2 / (table.rows**2).groupby(bins).sum()
    means = totals[["observed", "predicted"]].div(totals.rows, axis=0)
    return means.assign(rows=effective_rows.round().astype(int)).reset_index(drop=True)


def scatter_table(observed: PerRow, predicted: PerRow, transform: TargetTransform) -> pd.DataFrame:
    """Count the rows in each cell of a grid, from scaled values. This gives no row's target away."""
    step = 2 ** np.floor(np.log2((np.ptp([observed, predicted]) or 1) / _SCATTER_CELLS))
    cells, counts = np.unique(np.round(np.c_[observed, predicted] / step), axis=0, return_counts=True)
    table = pd.DataFrame(transform.to_units(step * cells), columns=["observed", "predicted"])
    return table.assign(rows=counts)
