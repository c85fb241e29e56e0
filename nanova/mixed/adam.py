"""Adam (Kingma & Ba, arXiv:1412.6980) on random batches. The learning rate falls to zero along a cosine."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from nanova.inference.levenberg_marquardt import Parameters
from nanova.mixed.blocks import jit
from nanova.mixed.layers import LayeredNetwork
from nanova.mixed.objective import Iterate, Objective, unflatten, weighted_error_and_gradient
from nanova.mixed.optimizers import Adam

_STEPS_PER_VALIDATION = 100

_AdamState = tuple[Float[Array, " parameters"], optax.OptState]


def iterates(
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
