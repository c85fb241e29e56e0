"""Adam (Kingma & Ba, arXiv:1412.6980) on random batches. The learning rate falls to zero along a cosine."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from pydantic import PositiveFloat, PositiveInt

from nanova.mixed.layered import Network
from nanova.mixed.loop import Iterate, Optimizer
from nanova.mixed.objective import Objective, Parameters, unflatten, weighted_error_and_gradient
from nanova.training.blocks import jit

_STEPS_PER_VALIDATION = 100

_State = tuple[Float[Array, " parameters"], optax.OptState]


class Adam(Optimizer):
    name: Literal["adam"] = "adam"
    learning_rate: PositiveFloat
    batch_size: PositiveInt

    def iterates(
        self, objective: Objective, start: Parameters, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        state = (start, self._transformation().init(start))
        n_rows = len(objective.y)
        for done in range(0, self.max_steps, _STEPS_PER_VALIDATION):
            n_steps = min(_STEPS_PER_VALIDATION, self.max_steps - done)
            rows = rng.integers(n_rows, size=(n_steps, min(self.batch_size, n_rows)))
            state, errors = _steps(
                self, objective.template, objective.decay, state, objective.x[rows], objective.y[rows]
            )
            yield Iterate(done + n_steps, np.asarray(state[0]), float(np.mean(errors)))

    def _transformation(self) -> optax.GradientTransformation:
        return optax.adam(optax.cosine_decay_schedule(self.learning_rate, self.max_steps))


@partial(jit, static_argnums=0)
def _steps(
    adam: Adam,
    template: Network,
    decay: Float[Array, " parameters"],
    state: _State,
    x: Float[Array, "steps batch inputs"],
    y: Float[Array, "steps batch"],
) -> tuple[_State, Float[Array, " steps"]]:
    weights = jnp.full(y.shape[1], 1 / y.shape[1])

    def step(state: _State, batch: tuple[Array, Array]) -> tuple[_State, Float[Array, ""]]:
        parameters, moments = state
        error, gradient = weighted_error_and_gradient(unflatten(template, parameters), *batch, weights)
        update, moments = adam._transformation().update(gradient + 2 * decay * parameters, moments)
        return (parameters + update, moments), error

    return jax.lax.scan(step, state, (x, y))
