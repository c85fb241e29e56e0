"""The optimizers of a layered network: Levenberg–Marquardt, BFGS, and any of optax's.

Each is a generator with the same four arguments: its settings, the objective, the iterate to go on from, and
a seed, which only optax's batches use. It yields the iterates that are worth validating, until it has taken
`max_steps` steps or no step lowers the loss. Going on from one of them gives the same later ones, to the bit.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree
from scipy.linalg.blas import dsymv, dsyr2
from scipy.optimize import line_search

from nanova.base.errors import InputError
from nanova.base.user_code import blame, build, describe
from nanova.inference.levenberg_marquardt import Linearisation, Parameters, take_step
from nanova.mixed.blocks import BLOCK_ROWS, jit
from nanova.mixed.checkpoints import Iterate
from nanova.mixed.layers import LayeredNetwork
from nanova.mixed.objective import Objective, Penalty, flatten, unflatten, weighted_error_and_gradient
from nanova.mixed.settings import Adam, Bfgs, LevenbergMarquardt, Optax

_INITIAL_DAMPING = 1e-2
_OVERFIT_RATIO = 1.3  # The RMSE on unused rows, over that on the sample, at which the sample grows.
_SAMPLE_GROWTH = 2 * BLOCK_ROWS

_BFGS_STEPS_PER_VALIDATION = 10
_OPTAX_STEPS_PER_VALIDATION = 100


def marquardt_iterates(
    settings: LevenbergMarquardt, objective: Objective, start: Iterate, seed: int
) -> Iterator[Iterate]:
    """Run Levenberg–Marquardt on a growing sample of the rows.

    Early steps need few rows. More are added whenever the next unused rows are fitted clearly worse.
    """
    parameters = start.parameters
    damping, n_rows = (
        value.item() for value in start.state or np.array([_INITIAL_DAMPING, settings.first_rows])
    )
    sample, unused = _split_sample(objective, int(n_rows))
    residuals = sample.residuals(parameters)
    for step in range(start.step + 1, settings.max_steps + 1):
        linear = sample.linearise(parameters)
        result = take_step(sample, parameters, residuals, linear, damping)
        if result is None:
            return
        parameters, residuals, lowered = result
        # A trial costs a third of a step. After one has failed, a far lower damping would fail again.
        damping = lowered if lowered < damping / 2 else 2 * lowered
        if sample.user_penalty:
            parameters = _polish(sample, parameters, linear, damping)
            residuals = sample.residuals(parameters)
        mse = np.mean(residuals**2)
        if len(unused.rows) and unused.rmse(parameters) > _OVERFIT_RATIO * np.sqrt(mse):
            sample, unused = _split_sample(objective, len(sample.rows) + _SAMPLE_GROWTH)
            residuals = sample.residuals(parameters)
        yield Iterate(step, parameters, mse, (np.array(damping), np.array(len(sample.rows))))


def _polish(
    objective: Objective, parameters: Parameters, linear: Linearisation, damping: float
) -> Parameters:
    """Take a few steps of BFGS, starting from the Gauss–Newton matrix.

    That matrix misses a penalty which only sets in during a step, as a hinge does, and BFGS learns it.
    """
    hessian = 2 * (np.triu(linear.gram) + np.triu(linear.gram, 1).T + np.diag(objective.decay + damping))
    start = Iterate(0, parameters, np.nan, (np.linalg.inv(hessian),))
    return next(bfgs_iterates(Bfgs(), objective, start, 0)).parameters


def _split_sample(objective: Objective, n_rows: int) -> tuple[Objective, Objective]:
    """Return the objective on a sample of this size, and on the rows that would join it next."""
    rows = objective.rows.sample(n_rows + _SAMPLE_GROWTH)
    sample = replace(objective, rows=rows.sample(n_rows))
    return sample, replace(objective, rows=rows.sample_complement(n_rows))


def bfgs_iterates(settings: Bfgs, objective: Objective, start: Iterate, seed: int) -> Iterator[Iterate]:
    """Run full-matrix BFGS with a strong Wolfe line search, on all rows (Nocedal & Wright, algorithm 6.1)."""

    @lru_cache(maxsize=2)  # The line search asks for the value and the gradient in separate calls.
    def evaluate(parameters: bytes) -> tuple[float, Parameters]:
        return objective.value_and_gradient(np.frombuffer(parameters))

    def loss(parameters: Parameters) -> float:
        return evaluate(parameters.tobytes())[0]

    def gradient(parameters: Parameters) -> Parameters:
        return evaluate(parameters.tobytes())[1]

    parameters = start.parameters
    inverse_hessian = np.asfortranarray(start.state[0] if start.state else np.eye(len(parameters)))
    for step in range(start.step + 1, settings.max_steps + 1):
        slope = gradient(parameters)
        direction = -dsymv(1, inverse_hessian, slope)
        with warnings.catch_warnings(action="ignore"):  # A failed search warns, but also returns None.
            length = line_search(loss, gradient, parameters, direction, maxiter=50)[0]
        if length:
            s = length * direction
            parameters = parameters + s
            bfgs_update(inverse_hessian, s, gradient(parameters) - slope, curvature=-length * s @ slope)
        if not length or step % _BFGS_STEPS_PER_VALIDATION == 0 or step == settings.max_steps:
            mse = max(loss(parameters) - objective.penalty(parameters), 0)
            yield Iterate(step, parameters, mse, (inverse_hessian,))
        if not length:
            return


def bfgs_update(
    inverse_hessian: Float[np.ndarray, "n n"], s: Parameters, y: Parameters, curvature: float
) -> None:
    """Apply the self-scaling BFGS update (Al-Baali 1998) to the inverse Hessian H, in place.

    H is first enlarged if it has overrated the curvature along s, and then updated:

        H ← H · max(1, sᵀH⁻¹s / sᵀy)
        H ← H + s·uᵀ + u·sᵀ,   u = ((1 + yᵀHy / sᵀy) · s/2 − Hy) / sᵀy

    Plain BFGS is slow to learn how flat a network's loss is. At equal cost its error is about ten times this
    version's.

    Parameters
    ----------
    inverse_hessian
        H, in Fortran order. BLAS reads and updates only its upper triangle.
    s
        The step in the parameters.
    y
        The change in the gradient over that step.
    curvature
        sᵀH⁻¹s.
    """
    sy = s @ y
    if sy <= 0:  # The Wolfe conditions rule this out, except for rounding.
        return
    if curvature > sy:
        inverse_hessian *= curvature / sy
    hy = dsymv(1, inverse_hessian, y)
    dsyr2(1, s, ((1 + y @ hy / sy) * s / 2 - hy) / sy, a=inverse_hessian, overwrite_a=True)


def optax_iterates(
    settings: Adam | Optax, objective: Objective, start: Iterate, seed: int
) -> Iterator[Iterate]:
    """Run an optax optimizer on random batches, or on all the rows if they fit in one."""
    rows = objective.rows
    network = unflatten(objective.template, start.parameters)
    transform = build_transform(settings)
    with blame("The optimizer"):
        state = transform.init(network)
    if start.state:
        state = _restore(state, start.state)
    for n_taken in range(start.step, settings.max_steps, _OPTAX_STEPS_PER_VALIDATION):
        n_steps = min(_OPTAX_STEPS_PER_VALIDATION, settings.max_steps - n_taken)
        if settings.batch_size < len(rows):
            chosen = np.random.default_rng([seed, n_taken]).integers(
                len(rows), size=(n_steps, settings.batch_size)
            )
        else:
            chosen = np.tile(np.arange(len(rows)), (n_steps, 1))
        batches = rows.x[chosen], rows.y[chosen], objective.precision[chosen] / chosen.shape[1]
        with blame("The optimizer"):
            (network, state), errors = _optax_steps(
                transform, objective.user_penalty, objective.decay, (network, state), batches
            )
        yield Iterate(n_taken + n_steps, flatten(network), float(np.mean(errors)), _to_arrays(state))


def build_transform(settings: Adam | Optax) -> optax.GradientTransformationExtraArgs:
    """Return the optimizer that the settings name. A function that makes one is given the learning rate."""
    transform, rate = settings.transform, settings.learning_rate
    if transform is None:
        raise InputError("optimizer=optax needs one to be named, as in optimizer.transform=adamw.")
    transform = build(
        f"optax.{transform}" if isinstance(transform, str) and transform.isidentifier() else transform
    )
    if callable(transform):
        with blame(f"optimizer.transform={describe(settings.transform)}"):
            if isinstance(rate, int | float):
                transform = _with_cosine_decay(transform, rate, settings.max_steps)
            else:
                transform = transform(build(rate))
    elif rate != Optax().learning_rate:
        raise InputError(
            "optimizer.learning_rate would have no effect, since this optimizer has a rate of its own. Set "
            "that, as in optimizer.transform.learning_rate."
        )
    if not isinstance(transform, optax.GradientTransformation):
        raise InputError(
            f"optimizer.transform={describe(settings.transform)} is no optimizer of optax's kind."
        )
    return _with_extra_arguments(transform)


# The same optimizer gets the same object, and so a run's trainings share one compilation.
@lru_cache(maxsize=8)
def _with_cosine_decay(make: Callable[..., Any], rate: float, n_steps: int) -> Any:
    return make(optax.cosine_decay_schedule(rate, n_steps))


_with_extra_arguments = lru_cache(maxsize=8)(optax.with_extra_args_support)


@partial(jit, static_argnums=(0, 1))
def _optax_steps(
    transform: optax.GradientTransformationExtraArgs,
    penalty: Penalty | None,
    decay: Array,
    start: tuple[LayeredNetwork, optax.OptState],
    batches: tuple[Array, ...],
) -> tuple[tuple[LayeredNetwork, optax.OptState], Float[Array, " steps"]]:
    """Take a step for each batch of inputs, targets and weights. Return the new state and the errors."""

    def penalties(network: LayeredNetwork) -> Array:
        return decay @ flatten(network, jnp) ** 2 + (penalty.traced(network) if penalty else 0)

    def step(carried: tuple[LayeredNetwork, optax.OptState], batch: tuple[Array, ...]) -> tuple[Any, Array]:
        network, state = carried
        x, y, weights = batch
        error, gradient = weighted_error_and_gradient(network, x, y, weights)
        added, slope = jax.value_and_grad(penalties)(network)
        gradient = jax.tree.map(jnp.add, gradient, slope)
        # An optimizer with a line search, such as optax.lbfgs, also needs the loss.
        update, state = transform.update(
            gradient,
            state,
            network,
            value=error + added,
            grad=gradient,
            value_fn=lambda trial: weights @ (trial(x) - y) ** 2 + penalties(trial),
        )
        return (optax.apply_updates(network, update), state), error

    return jax.lax.scan(step, start, batches)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)


def _to_arrays(state: PyTree) -> tuple[np.ndarray, ...]:
    return tuple(
        np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf) for leaf in jax.tree.leaves(state)
    )


def _restore(like: PyTree, arrays: tuple[Any, ...]) -> PyTree:
    leaves, structure = jax.tree.flatten(like)
    pairs = zip(leaves, arrays, strict=True)
    return jax.tree.unflatten(
        structure, [jax.random.wrap_key_data(new) if _is_key(old) else new for old, new in pairs]
    )


# By the optimizer's name in a configuration.
OPTIMIZERS: dict[str, Callable[..., Iterator[Iterate]]] = {
    "lm": marquardt_iterates,
    "bfgs": bfgs_iterates,
    "adam": optax_iterates,
    "optax": optax_iterates,
}
