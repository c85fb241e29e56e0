"""One step of Levenberg–Marquardt with geodesic acceleration (Transtrum & Sethna, arXiv:1201.5885).

With residuals r, their Jacobian J and A = JᵀJ/n + decay + damping·I, a step is v + a/2, where

    A v = −(Jᵀr/n + decay·θ)      the Gauss–Newton velocity
    A a = −Jᵀr″/n                 its correction for r″, the residuals' second derivative along v

The correction follows the narrow, curved valleys of a nearly exact fit, at the cost of one more forward pass.
The linear algebra is NumPy's and SciPy's: BLAS forms JᵀJ from its symmetry, in under half of XLA's time.
"""

from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from nanova.base.threads import map_threads

Parameters = Float[np.ndarray, " parameters"]

_DAMPING_RANGE = (1e-18, 1e8)
_PROBE = 0.1  # The finite-difference step for r″, as a fraction of v.
_MAX_ACCELERATION = 0.75  # Of |a|/|v|. Beyond it, the expansion is not to be trusted.


class LeastSquares(Protocol):
    """The loss mean(residuals²) + penalty, where the penalty is Σ decay · parameters².

    A residual is √precision · (f − target).
    """

    @property
    def decay(self) -> Parameters: ...

    def penalty(self, parameters: Parameters) -> float: ...

    def residuals(self, parameters: Parameters) -> Float[np.ndarray, " rows"]: ...

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]: ...


class Linearisation(NamedTuple):
    jacobian: Float[np.ndarray, "rows parameters"]
    gram: Float[np.ndarray, "parameters parameters"]  # The upper triangle of JᵀJ/n.

    @classmethod
    def at(cls, objective: LeastSquares, parameters: Parameters) -> Self:
        jacobian = objective.jacobian(parameters)
        return cls(jacobian, _upper_gram(jacobian))


def take_step(
    objective: LeastSquares,
    parameters: Parameters,
    residuals: Float[np.ndarray, " rows"],
    linearisation: Linearisation,
    damping: float,
) -> tuple[Parameters, Float[np.ndarray, " rows"], float] | None:
    """Raise the damping until a step lowers the loss. Returns None if no damping does."""
    n_rows = len(residuals)
    loss = np.mean(residuals**2) + objective.penalty(parameters)
    jacobian, gram = linearisation
    matrix = np.empty_like(gram)
    gradient = residuals @ jacobian / n_rows + objective.decay * parameters
    while damping < _DAMPING_RANGE[1]:
        matrix[:] = gram
        matrix[np.diag_indices_from(matrix)] += objective.decay + damping
        try:
            factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:
            damping *= 10
            continue
        velocity = -cho_solve(factor, gradient, check_finite=False)
        # r″ ≈ 2/h · ((r(θ + h·v) − r(θ)) / h − J·v)
        probe = objective.residuals(parameters + _PROBE * velocity)
        curvature = 2 / _PROBE * ((probe - residuals) / _PROBE - jacobian @ velocity)
        acceleration = -cho_solve(factor, curvature @ jacobian / n_rows, check_finite=False)
        if np.linalg.norm(acceleration) <= _MAX_ACCELERATION * np.linalg.norm(velocity):
            trial = parameters + velocity + acceleration / 2
            trial_residuals = objective.residuals(trial)
            if np.mean(trial_residuals**2) + objective.penalty(trial) < loss:
                return trial, trial_residuals, max(damping / 3, _DAMPING_RANGE[0])
        damping *= 2
    return None


def _upper_gram(jacobian: Float[np.ndarray, "rows parameters"]) -> Float[np.ndarray, "parameters parameters"]:
    """The upper triangle of JᵀJ/n, in tiles that threads can share."""
    size = jacobian.shape[1]
    gram = np.zeros((size, size))
    panels = [slice(*ends) for ends in pairwise(np.linspace(0, size, 5, dtype=int))]

    def fill(tile: tuple[slice, slice]) -> None:
        np.matmul(jacobian[:, tile[0]].T, jacobian[:, tile[1]], out=gram[tile])
        gram[tile] /= len(jacobian)

    map_threads(fill, combinations_with_replacement(panels, 2))
    return gram
