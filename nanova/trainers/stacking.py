"""The weights of the members, from their held-out errors (Breiman 1996, "Stacked regressions")."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from nanova.base.protocols import RowMask
from nanova.trainers.hyperparameters import ENSEMBLE


def stacking_weights(
    errors: Float[np.ndarray, "members rows"], real: RowMask | bool = False
) -> Float[np.ndarray, " members"]:
    """The weights w ≥ 0 with Σ w = 1 that make wᵀ (C + caution / rows · diag C) w least, for the errors'
    mean products C. Members with little weight are then dropped, one by one. `real` marks the
    rows that are extreme, and no wrong entries."""
    errors = np.where(real, errors, _tamed(errors))
    sizes = np.sqrt(np.mean(errors**2, axis=1)).clip(1e-100)
    alike = errors / sizes[:, None]
    matrix = (alike @ alike.T + ENSEMBLE.stacking_shrinkage * np.eye(len(errors))) / errors.shape[1]
    kept, weights = np.ones(len(errors), bool), np.zeros(len(errors))
    while True:
        root, worth = cholesky(matrix[kept][:, kept]), sizes[kept].min() / sizes[kept]
        weights[kept] = worth * nnls(root, solve_triangular(root, worth, trans="T"))[0]
        weights /= weights.sum()
        least = np.where(kept, weights, np.inf).argmin()
        if weights[least] >= ENSEMBLE.min_weight:
            return weights
        kept[least], weights[least] = False, 0


def _tamed(errors: Float[np.ndarray, "members rows"]) -> Float[np.ndarray, "members rows"]:
    """A row that every member misses by far, as a wrong entry is, would make them all look alike."""
    least = np.abs(errors).min(axis=0)
    far = np.quantile(least, 0.9) + 1e-100
    return errors * (far / np.maximum(least, far))
