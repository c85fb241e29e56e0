"""The loss that every optimizer minimises, as a function of one flat vector of parameters."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from nanova.data.rows import Rows
from nanova.inference.levenberg_marquardt import Parameters
from nanova.inference.likelihood import NORMAL, WorkingResponse
from nanova.mixed.blocks import in_chunks, jit, map_blocks, map_rows
from nanova.mixed.layers import LayeredNetwork


def flatten(network: LayeredNetwork) -> Parameters:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(network)])


def unflatten(template: LayeredNetwork, parameters: Parameters | Array) -> LayeredNetwork:
    leaves, structure = jax.tree.flatten(template)
    ends = np.cumsum([leaf.size for leaf in leaves])
    pieces = [
        parameters[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)
    ]
    return jax.tree.unflatten(structure, pieces)


class Iterate(NamedTuple):
    step: int
    parameters: Parameters
    train_mse: float  # On the rows that the optimizer looked at.


@dataclass(frozen=True)
class Objective:
    """The loss mean(precision · (f(x) − target)²) + l2 · ‖weights‖². Biases are free."""

    template: LayeredNetwork
    rows: Rows
    l2: float = 0.0

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows)

    @cached_property
    def working(self) -> WorkingResponse:
        return NORMAL.working_response(self.rows)

    @cached_property
    def decay(self) -> Parameters:
        """Each parameter's L2 coefficient."""
        return flatten(
            jax.tree.map_with_path(
                lambda path, leaf: np.full(leaf.shape, self.l2 * (path[-1].name == "weight")), self.template
            )
        )

    def penalty(self, parameters: Parameters) -> float:
        return float(self.decay @ parameters**2)

    def residuals(self, parameters: Parameters) -> Float[np.ndarray, " rows"]:
        target, precision = self.working
        return np.sqrt(precision) * (unflatten(self.template, parameters).predict(self.rows.x) - target)

    def rmse(self, parameters: Parameters) -> float:
        return float(np.sqrt(np.mean(self.residuals(parameters) ** 2)))

    def value_and_gradient(self, parameters: Parameters) -> tuple[float, Parameters]:
        target, precision = self.working  # Padding gets precision zero.
        block = partial(_error_block, unflatten(self.template, parameters))
        errors, gradients = zip(*map_blocks(block, self.rows.x, target, precision / len(target)), strict=True)
        return float(sum(errors)) + self.penalty(parameters), sum(gradients) + 2 * self.decay * parameters

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        jacobian = map_rows(partial(_jacobian_block, unflatten(self.template, parameters)), self.rows.x)
        jacobian *= np.sqrt(self.working.precision)[:, None]
        return jacobian


def weighted_error_and_gradient(
    network: LayeredNetwork,
    x: Float[Array, "rows inputs"],
    y: Float[Array, " rows"],
    weights: Float[Array, " rows"],
) -> tuple[Float[Array, ""], Float[Array, " parameters"]]:
    """Σ weights · (f(x) − y)². Each chunk goes forward and back while it is still in the cache."""

    @jax.value_and_grad
    def error(network: LayeredNetwork, x: Array, y: Array, weights: Array) -> Float[Array, ""]:
        return weights @ (network(x) - y) ** 2

    def add_chunk(
        total: tuple[Array, LayeredNetwork], chunk: list[Array]
    ) -> tuple[tuple[Array, LayeredNetwork], None]:
        return jax.tree.map(jnp.add, total, error(network, *chunk)), None

    chunks = [in_chunks(column, network.numbers_per_row) for column in (x, y, weights)]
    (value, gradient), _ = jax.lax.scan(add_chunk, jax.tree.map(jnp.zeros_like, (0.0, network)), chunks)
    return value, ravel_pytree(gradient)[0]


_error_block = jit(weighted_error_and_gradient)


@jit
def _jacobian_block(
    network: LayeredNetwork, x: Float[Array, "rows inputs"]
) -> Float[Array, "rows parameters"]:
    def chunk_jacobian(chunk: Float[Array, "chunk inputs"]) -> Float[Array, "chunk parameters"]:
        return jnp.hstack([leaf.reshape(len(chunk), -1) for leaf in jax.tree.leaves(network.jacobian(chunk))])

    return jax.lax.map(chunk_jacobian, in_chunks(x, network.numbers_per_row)).reshape(len(x), -1)
