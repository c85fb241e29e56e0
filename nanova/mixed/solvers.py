"""Adam (Kingma & Ba, arXiv:1412.6980) on random batches. The learning rate falls to zero along a cosine."""

import warnings
from collections.abc import Iterator
from functools import lru_cache, partial

import jax
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy.linalg.blas import dsymv, dsyr2
from scipy.optimize import line_search

from nanova.inference.levenberg_marquardt import Linearisation, Parameters, take_step
from nanova.mixed.blocks import BLOCK_ROWS, jit
from nanova.mixed.layers import LayeredNetwork
from nanova.mixed.objective import Iterate, Objective, unflatten, weighted_error_and_gradient
from nanova.mixed.options import Adam, Bfgs, LevenbergMarquardt

_STEPS_PER_VALIDATION = 100

_AdamState = tuple[Float[Array, " parameters"], optax.OptState]


def adam_iterates(
    adam: Adam, objective: Objective, start: Parameters, rng: np.random.Generator
) -> Iterator[Iterate]:
    state = (start, _transformation(adam).init(start))
    columns, n_rows = (objective.rows.x, *objective.working), len(objective.rows)
    for done in range(0, adam.max_steps, _STEPS_PER_VALIDATION):
        n_steps = min(_STEPS_PER_VALIDATION, adam.max_steps - done)
        rows = rng.integers(n_rows, size=(n_steps, min(adam.batch_size, n_rows)))
        x, target, precision = (column[rows] for column in columns)
        batches = x, target, precision / rows.shape[1]
        state, errors = _steps(adam, objective.template, objective.decay, state, batches)
        yield Iterate(done + n_steps, np.asarray(state[0]), float(np.mean(errors)))


def _transformation(adam: Adam) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(adam.learning_rate, adam.max_steps))


@partial(jit, static_argnums=0)
def _steps(
    adam: Adam,
    template: LayeredNetwork,
    decay: Float[Array, " parameters"],
    state: _AdamState,
    batches: tuple[Float[Array, "steps batch ..."], ...],  # The inputs, the targets, and their weights.
) -> tuple[_AdamState, Float[Array, " steps"]]:
    def step(state: _AdamState, batch: tuple[Array, ...]) -> tuple[_AdamState, Float[Array, ""]]:
        parameters, moments = state
        error, gradient = weighted_error_and_gradient(unflatten(template, parameters), *batch)
        update, moments = _transformation(adam).update(gradient + 2 * decay * parameters, moments)
        return (parameters + update, moments), error

    return jax.lax.scan(step, state, batches)


# Full-matrix BFGS with a strong Wolfe line search, on all rows (Nocedal & Wright, algorithm 6.1).
#
# After a step s that changed the gradient by y, the inverse Hessian H is first enlarged if it has overrated
# the curvature along s (self-scaling; Al-Baali 1998), and then updated:
#
#     H ← H · max(1, sᵀH⁻¹s / sᵀy)
#     H ← H + s·uᵀ + u·sᵀ,   u = ((1 + yᵀHy / sᵀy) · s/2 − Hy) / sᵀy
#
# Plain BFGS is slow to learn how flat a network's loss is, and is about ten times less accurate at equal cost.

_BFGS_STEPS_PER_VALIDATION = 10


def bfgs_iterates(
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
            bfgs_update(inverse_hessian, s, gradient(parameters) - slope, curvature=-length * s @ slope)
        if not length or step % _BFGS_STEPS_PER_VALIDATION == 0 or step == bfgs.max_steps:
            yield Iterate(step, parameters, loss(parameters) - objective.penalty(parameters))
        if not length:
            return


def bfgs_update(inverse_hessian: np.ndarray, s: Parameters, y: Parameters, curvature: float) -> None:
    """Update the inverse Hessian in place. `curvature` is sᵀH⁻¹s."""
    if (sy := s @ y) <= 0:  # Only rounding gets past the Wolfe conditions.
        return
    if curvature > sy:
        inverse_hessian *= curvature / sy
    hy = dsymv(1, inverse_hessian, y)
    dsyr2(1, s, ((1 + y @ hy / sy) * s / 2 - hy) / sy, a=inverse_hessian, overwrite_a=True)


# Levenberg–Marquardt on a sample of the rows, which grows as the fit gets closer.

_FIRST_DAMPING = 1e-2
_OVERFIT = 1.3  # The ratio of errors, unused rows to used ones, that calls for more rows.
_MORE_ROWS = 2 * BLOCK_ROWS


def marquardt_iterates(
    lm: LevenbergMarquardt, objective: Objective, start: Parameters, rng: np.random.Generator
) -> Iterator[Iterate]:
    """Early steps need few rows. Take more whenever the rows not yet used are fitted clearly worse."""
    parameters, damping = start, _FIRST_DAMPING
    active, unused = _sample_and_next(objective, lm.first_rows)
    residuals = active.residuals(parameters)
    for step in range(1, lm.max_steps + 1):
        descent = take_step(active, parameters, residuals, Linearisation.at(active, parameters), damping)
        if descent is None:
            return
        parameters, residuals, damping = descent
        mse = np.mean(residuals**2)
        yield Iterate(step, parameters, mse)
        if len(unused.rows) and unused.rmse(parameters) > _OVERFIT * np.sqrt(mse):
            active, unused = _sample_and_next(objective, len(active.rows) + _MORE_ROWS)
            residuals = active.residuals(parameters)


def _sample_and_next(objective: Objective, n_rows: int) -> tuple[Objective, Objective]:
    """The objective on a sample of this size, and on the rows that would join it next."""
    more = objective.rows.sample(n_rows + _MORE_ROWS)
    return objective.on(more.sample(n_rows)), objective.on(more.sample_complement(n_rows))
