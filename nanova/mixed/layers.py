"""Dense layers, and their random start."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple, Self, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Float

from nanova.mixed.blocks import in_chunks, jit, map_rows

Tensor = np.ndarray | Array  # NumPy's between calls, JAX's inside one.
Values = TypeVar("Values", np.ndarray, Array)


class Dense(NamedTuple):
    weight: Float[Tensor, "fan_in fan_out"]
    bias: Float[Tensor, " fan_out"]

    @classmethod
    def random(cls, rng: np.random.Generator, fan_in: int, fan_out: int, gain: float) -> Self:
        """A layer with weights uniform in `gain` times Glorot's range, and biases N(0, 0.5²)."""
        limit = gain * math.sqrt(6 / (fan_in + fan_out))
        return cls(rng.uniform(-limit, limit, (fan_in, fan_out)), rng.normal(scale=0.5, size=fan_out))

    @classmethod
    def through_rows(
        cls, rng: np.random.Generator, x: Float[np.ndarray, "rows fan_in"], fan_out: int, gain: float
    ) -> Self:
        """A random layer whose units each cross zero at a row of `x`, and so bend where there is data."""
        weight = cls.random(rng, x.shape[1], fan_out, gain).weight
        return cls(weight, -np.einsum("ji,ij->j", rng.choice(x, fan_out), weight))

    def __call__(self, x: Float[Array, "*rows fan_in"]) -> Float[Array, "*rows fan_out"]:
        return x @ self.weight + self.bias


def centred(x: Values) -> Values:
    """Inputs measured from the middle of the unit box, so that weights and biases act apart."""
    return x - 0.5


# What follows from a network's forward pass alone.


class LayeredNetwork(ABC):
    """A pytree of parameters that maps a chunk of rows to predictions."""

    @property
    @abstractmethod
    def numbers_per_row(self) -> int:
        """The size of one layer's activations for one row, which sets the size of a chunk."""

    @abstractmethod
    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, " rows"]: ...

    def jacobian(self, x: Float[Array, "rows inputs"]) -> Self:
        """Each row's gradient with respect to the parameters: every leaf gains a leading axis of rows."""
        return jax.vmap(lambda row: jax.grad(lambda network: network(row[None])[0])(self))(x)

    def predict(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, " rows"]:
        return map_rows(partial(_predict_block, self), x)

    @property
    def n_parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self))


@jit
def _predict_block(network: LayeredNetwork, x: Float[Array, "rows inputs"]) -> Float[Array, " rows"]:
    return jax.lax.map(network.__call__, in_chunks(x, network.numbers_per_row)).ravel()
