"""Stacking: the weights of several fits, from their held-out errors (Breiman 1996, "Stacked regressions")."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from nanova.base.protocols import RowMask
from nanova.trainers.hyperparameters import ENSEMBLE

FitErrors = Float[np.ndarray, "fits rows"]


def stacking_weights(
    errors: FitErrors, is_real_extreme: RowMask | bool = False
) -> Float[np.ndarray, " fits"]:
    """Return the weights under which the fits' mean has the least squared error.

    With C the errors' mean products, they are the w ≥ 0 with Σ w = 1 that minimise

        wᵀ (C + shrinkage / rows · diag C) w

    Fits with little weight are then dropped, one by one.

    Parameters
    ----------
    errors
        Of each fit, on held-out rows.
    is_real_extreme
        Marks the rows that count in full although every fit misses them by far.
    """
    errors = np.where(is_real_extreme, errors, _winsorise(errors))
    rmses = np.sqrt(np.mean(errors**2, axis=1)).clip(1e-100)
    unit_errors = errors / rmses[:, None]
    products = unit_errors @ unit_errors.T + ENSEMBLE.stacking_shrinkage * np.eye(len(errors))
    kept = np.ones(len(errors), bool)
    weights = np.zeros(len(errors))
    while True:
        root = cholesky(products[kept][:, kept] / errors.shape[1])
        accuracy = rmses[kept].min() / rmses[kept]
        weights[kept] = accuracy * nnls(root, solve_triangular(root, accuracy, trans="T"))[0]
        weights /= weights.sum()
        lightest = np.where(kept, weights, np.inf).argmin()
        if weights[lightest] >= ENSEMBLE.min_weight:
            return weights
        kept[lightest] = False
        weights[lightest] = 0


def _winsorise(errors: FitErrors) -> FitErrors:
    """A row that every fit misses by far, as a wrong entry is, would make them all look alike.

    Among few rows, such a row is scaled down, lest it decide the weights alone. Among more, only what the
    fits miss in common is cut, so one that runs wild there still pays for it.
    """
    least = np.abs(errors).min(axis=0)
    limit = np.quantile(least, 0.9) + 1e-100
    if len(least) <= ENSEMBLE.few_rows:
        return errors * (limit / np.maximum(least, limit))
    return errors - np.sign(errors) * (least - limit).clip(0)
