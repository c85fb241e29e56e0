"""Levenberg–Marquardt with geodesic acceleration (Transtrum & Sethna, arXiv:1201.5885).

With residuals r, their Jacobian J and A = JᵀJ/n + decay + damping·I, a step is v + a/2, where

    A v = −(Jᵀr/n + decay·θ)      the Gauss–Newton velocity
    A a = −Jᵀr″/n                 its correction for r″, the residuals' second derivative along v

The correction follows the narrow, curved valleys of a nearly exact fit, at the cost of one more forward pass.
The linear algebra is NumPy's and SciPy's: BLAS forms JᵀJ from its symmetry, in under half of XLA's time.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement, pairwise
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float
from pydantic import PositiveInt
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from nanova.mixed.loop import Iterate, Optimizer
from nanova.mixed.objective import Objective, Parameters
from nanova.training.blocks import BLOCK_ROWS, map_threads

_FIRST_DAMPING = 1e-2
_DAMPING_RANGE = (1e-18, 1e8)
_PROBE = 0.1  # The finite-difference step for r″, as a fraction of v.
_MAX_ACCELERATION = 0.75  # Of |a|/|v|. Beyond it, the expansion is not to be trusted.
_OVERFIT = 1.3  # The ratio of errors, unused rows to used ones, that calls for more rows.
_MORE_ROWS = 2 * BLOCK_ROWS


class LevenbergMarquardt(Optimizer):
    name: Literal["lm"] = "lm"
    first_rows: PositiveInt = 2000

    def memory(self, n_rows: int, n_parameters: int) -> int:
        return 8 * n_parameters * (2 * n_rows + 3 * n_parameters)

    def iterates(
        self, objective: Objective, start: Parameters, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """Early steps need few rows. Take more whenever the rows not yet used are fitted clearly worse."""
        parameters, damping, n_rows = start, _FIRST_DAMPING, self.first_rows
        active = objective.on_rows(slice(n_rows))
        residuals = active.residuals(parameters)
        for step in range(1, self.max_steps + 1):
            if (
                result := descend(
                    active, parameters, residuals, Linearisation.at(active, parameters), damping
                )
            ) is None:
                return
            parameters, residuals, damping = result
            mse = np.mean(residuals**2)
            yield Iterate(step, parameters, mse)
            unused = objective.on_rows(slice(n_rows, n_rows + _MORE_ROWS))
            if len(unused.y) and unused.rmse(parameters) > _OVERFIT * np.sqrt(mse):
                n_rows += _MORE_ROWS
                active = objective.on_rows(slice(n_rows))
                residuals = active.residuals(parameters)


class LeastSquares(Protocol):
    """mean(residuals²) + penalty, where the penalty is Σ decay · parameters²."""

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


def descend(
    objective: LeastSquares,
    parameters: Parameters,
    residuals: Float[np.ndarray, " rows"],
    linearisation: Linearisation,
    damping: float,
) -> tuple[Parameters, Float[np.ndarray, " rows"], float] | None:
    """Raise the damping until a step lowers the loss. None if no damping does."""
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
