"""One step of Levenberg–Marquardt with geodesic acceleration (Transtrum & Sethna, arXiv:1201.5885).

With residuals r, their Jacobian J and A = JᵀJ/n + decay + damping·I, a step is v + a/2, where

    A v = −(Jᵀr/n + decay·θ)      the Gauss–Newton velocity
    A a = −Jᵀr″/n                 its correction for r″, the residuals' second derivative along v

The correction follows the narrow, curved valleys of a nearly exact fit, at the cost of one more forward pass.
The linear algebra is NumPy's and SciPy's: BLAS uses the symmetry of JᵀJ, and takes under half of XLA's time.
"""

from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from nanova.base.protocols import PerRow
from nanova.base.threads import map_threads

Parameters = Float[np.ndarray, " parameters"]

_MIN_DAMPING = 1e-18
_MAX_DAMPING = 1e8
_DIFFERENCE_STEP = 0.1  # The finite-difference step h for r″, as a fraction of v.
_MAX_ACCELERATION = 0.75  # Beyond this |a| / |v|, the second-order expansion is unreliable.
_GRAM_PANELS = 4  # The Jacobian's columns are cut into this many panels, whose products threads can share.


class LeastSquares(Protocol):
    """A penalised least-squares problem, whose loss is mean(residuals²) + Σ decay · parameters²."""

    @property
    def decay(self) -> Parameters:
        """Each parameter's coefficient in the L2 penalty."""

    def penalty(self, parameters: Parameters) -> float:
        """Return Σ decay · parameters², and any further penalty."""

    def residuals(self, parameters: Parameters) -> PerRow:
        """Return √precision · (f − target) for each row."""

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        """Return the derivatives of the residuals."""


class Linearisation(NamedTuple):
    """A least-squares problem's first-order expansion at one point.

    Attributes
    ----------
    jacobian
        J, the derivatives of the n residuals.
    gram
        JᵀJ/n. Only its upper triangle is valid.
    extra_gradient
        Half the gradient of any further penalty. Half its Gauss–Newton matrix is then a part of `gram`.
    """

    jacobian: Float[np.ndarray, "rows parameters"]
    gram: Float[np.ndarray, "parameters parameters"]
    extra_gradient: Parameters | float = 0.0

    @classmethod
    def at(cls, objective: LeastSquares, parameters: Parameters) -> Self:
        """Linearise the objective at these parameters."""
        jacobian = objective.jacobian(parameters)
        n_rows, size = jacobian.shape
        gram = np.zeros((size, size))

        def fill(tile: tuple[slice, slice]) -> None:
            np.matmul(jacobian[:, tile[0]].T, jacobian[:, tile[1]], out=gram[tile])
            gram[tile] /= n_rows

        panels = [slice(*ends) for ends in pairwise(np.linspace(0, size, _GRAM_PANELS + 1, dtype=int))]
        map_threads(fill, combinations_with_replacement(panels, 2))
        return cls(jacobian, gram)


def take_step(
    objective: LeastSquares, parameters: Parameters, residuals: PerRow, linear: Linearisation, damping: float
) -> tuple[Parameters, PerRow, float] | None:
    """Raise the damping until a step lowers the loss, and take that step.

    Parameters
    ----------
    objective
        The problem.
    parameters
        The current point.
    residuals, linear
        The objective's residuals and linearisation at that point.
    damping
        The first damping to try.

    Returns
    -------
    tuple or None
        The new parameters, their residuals, and the damping for the next step. None if no damping gives a
        step that lowers the loss.
    """
    jacobian, gram, extra_gradient = linear
    n_rows = len(residuals)
    loss = np.mean(residuals**2) + objective.penalty(parameters)
    gradient = residuals @ jacobian / n_rows + objective.decay * parameters + extra_gradient
    damped = np.empty_like(gram)
    while damping < _MAX_DAMPING:
        damped[:] = gram
        damped[np.diag_indices_from(damped)] += objective.decay + damping
        try:
            factor = cho_factor(damped.T, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:
            damping *= 10
            continue
        velocity = -cho_solve(factor, gradient, check_finite=False)
        # r″ ≈ 2/h · ((r(θ + h·v) − r(θ)) / h − J·v)
        slope = (objective.residuals(parameters + _DIFFERENCE_STEP * velocity) - residuals) / _DIFFERENCE_STEP
        curvature = 2 / _DIFFERENCE_STEP * (slope - jacobian @ velocity)
        acceleration = -cho_solve(factor, curvature @ jacobian / n_rows, check_finite=False)
        if np.linalg.norm(acceleration) <= _MAX_ACCELERATION * np.linalg.norm(velocity):
            trial = parameters + velocity + acceleration / 2
            trial_residuals = objective.residuals(trial)
            if np.mean(trial_residuals**2) + objective.penalty(trial) < loss:
                return trial, trial_residuals, max(damping / 3, _MIN_DAMPING)
        damping *= 2
    return None
