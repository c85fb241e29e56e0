"""Full-matrix BFGS with a strong Wolfe line search, on all rows (Nocedal & Wright, algorithm 6.1).

After a step s that changed the gradient by y, the inverse Hessian H is first enlarged if it has overrated
the curvature along s (self-scaling; Al-Baali 1998), and then updated:

    H ← H · max(1, sᵀH⁻¹s / sᵀy)
    H ← H + s·uᵀ + u·sᵀ,   u = ((1 + yᵀHy / sᵀy) · s/2 − Hy) / sᵀy

Plain BFGS is slow to learn how flat a network's loss is, and is about ten times less accurate at equal cost.
"""

import warnings
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2
from scipy.optimize import line_search

from nanova.inference.levenberg_marquardt import Parameters
from nanova.mixed.objective import Iterate, Objective
from nanova.mixed.optimizers import Bfgs

_STEPS_PER_VALIDATION = 10


def iterates(
    bfgs: Bfgs, objective: Objective, start: Parameters, rng: np.random.Generator
) -> Iterator[Iterate]:
    @lru_cache(maxsize=2)  # The line search asks for the value and the gradient apart.
    def evaluate(parameters: bytes) -> tuple[float, Parameters]:
        return objective.value_and_gradient(np.frombuffer(parameters))

    def loss(parameters: Parameters) -> float:
        return evaluate(parameters.tobytes())[0]

    def gradient(parameters: Parameters) -> Parameters:
        return evaluate(parameters.tobytes())[1]

    parameters, inverse_hessian = start, np.eye(len(start), order="F")  # BLAS keeps its upper triangle.
    for step in range(1, bfgs.max_steps + 1):
        slope = gradient(parameters)
        direction = -dsymv(1, inverse_hessian, slope)
        with warnings.catch_warnings(action="ignore"):  # A failed search returns None as well.
            length = line_search(loss, gradient, parameters, direction, maxiter=50)[0]
        if length:
            parameters = parameters + (s := length * direction)
            _update(inverse_hessian, s, gradient(parameters) - slope, curvature=-length * s @ slope)
        if not length or step % _STEPS_PER_VALIDATION == 0 or step == bfgs.max_steps:
            yield Iterate(step, parameters, loss(parameters) - objective.penalty(parameters))
        if not length:
            return


def _update(inverse_hessian: np.ndarray, s: Parameters, y: Parameters, curvature: float) -> None:
    """Update the inverse Hessian in place. `curvature` is sᵀH⁻¹s."""
    if (sy := s @ y) <= 0:  # Only rounding gets past the Wolfe conditions.
        return
    if curvature > sy:
        inverse_hessian *= curvature / sy
    hy = dsymv(1, inverse_hessian, y)
    dsyr2(1, s, ((1 + y @ hy / sy) * s / 2 - hy) / sy, a=inverse_hessian, overwrite_a=True)
