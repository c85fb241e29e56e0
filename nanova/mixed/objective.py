"""The loss that every optimizer minimises, as a function of one flat vector of parameters."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from nanova.mixed.layered import Network
from nanova.training.blocks import in_chunks, jit, map_blocks, map_rows

Parameters = Float[np.ndarray, " parameters"]


def flatten(network: Network) -> Parameters:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(network)])


def unflatten(template: Network, parameters: Parameters | Array) -> Network:
    leaves, structure = jax.tree.flatten(template)
    ends = np.cumsum([leaf.size for leaf in leaves])
    pieces = [
        parameters[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)
    ]
    return jax.tree.unflatten(structure, pieces)


@dataclass(frozen=True)
class Objective:
    """mean((f(x) − y)²) + l2 · ‖weights‖². Biases are free."""

    template: Network
    x: Float[np.ndarray, "rows inputs"]
    y: Float[np.ndarray, " rows"]
    l2: float = 0.0

    def on_rows(self, rows: slice) -> Self:
        return replace(self, x=self.x[rows], y=self.y[rows])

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
        return unflatten(self.template, parameters).predict(self.x) - self.y

    def rmse(self, parameters: Parameters) -> float:
        return float(np.sqrt(np.mean(self.residuals(parameters) ** 2)))

    def value_and_gradient(self, parameters: Parameters) -> tuple[float, Parameters]:
        row_weights = np.full(len(self.y), 1 / len(self.y))  # Padding gets weight zero.
        block = partial(_error_block, unflatten(self.template, parameters))
        errors, gradients = zip(*map_blocks(block, self.x, self.y, row_weights), strict=True)
        return float(sum(errors)) + self.penalty(parameters), sum(gradients) + 2 * self.decay * parameters

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        return map_rows(partial(_jacobian_block, unflatten(self.template, parameters)), self.x)


def weighted_error_and_gradient(
    network: Network, x: Float[Array, "rows inputs"], y: Float[Array, " rows"], weights: Float[Array, " rows"]
) -> tuple[Float[Array, ""], Float[Array, " parameters"]]:
    """Σ weights · (f(x) − y)². Each chunk goes forward and back while it is still in the cache."""

    @jax.value_and_grad
    def error(network: Network, x: Array, y: Array, weights: Array) -> Float[Array, ""]:
        return weights @ (network(x) - y) ** 2

    def add_chunk(total: tuple[Array, Network], chunk: list[Array]) -> tuple[tuple[Array, Network], None]:
        return jax.tree.map(jnp.add, total, error(network, *chunk)), None

    chunks = [in_chunks(column, network.numbers_per_row) for column in (x, y, weights)]
    (value, gradient), _ = jax.lax.scan(add_chunk, jax.tree.map(jnp.zeros_like, (0.0, network)), chunks)
    return value, ravel_pytree(gradient)[0]


_error_block = jit(weighted_error_and_gradient)


@jit
def _jacobian_block(network: Network, x: Float[Array, "rows inputs"]) -> Float[Array, "rows parameters"]:
    def chunk_jacobian(chunk: Float[Array, "chunk inputs"]) -> Float[Array, "chunk parameters"]:
        return jnp.hstack([leaf.reshape(len(chunk), -1) for leaf in jax.tree.leaves(network.jacobian(chunk))])

    return jax.lax.map(chunk_jacobian, in_chunks(x, network.numbers_per_row)).reshape(len(x), -1)
