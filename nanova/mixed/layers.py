"""Dense layers, and the base class of the networks that are built from them."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple, Self, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import roots_sh_legendre

from nanova.data.marginals import Atoms
from nanova.mixed.blocks import in_chunks, jit, map_rows

Tensor = np.ndarray | Array  # Parameters are NumPy arrays between calls, and JAX arrays inside one.
RowInputs = Float[Array, "rows inputs"]
RowValues = Float[Array, " rows"]
Values = TypeVar("Values", np.ndarray, Array)


class Dense(NamedTuple):
    """An affine layer, x · weight + bias."""

    weight: Float[Tensor, "fan_in fan_out"]
    bias: Float[Tensor, " fan_out"]

    @classmethod
    def random(cls, rng: np.random.Generator, fan_in: int, fan_out: int, gain: float) -> Self:
        """Draw a layer with uniform weights, and biases from N(0, 0.5²).

        Parameters
        ----------
        rng
            Source of the draws.
        fan_in, fan_out
            The numbers of inputs and outputs.
        gain
            The weights' range, as a multiple of Glorot's.
        """
        limit = gain * math.sqrt(6 / (fan_in + fan_out))
        return cls(rng.uniform(-limit, limit, (fan_in, fan_out)), rng.normal(scale=0.5, size=fan_out))

    def __call__(self, x: Float[Array, "*rows fan_in"]) -> Float[Array, "*rows fan_out"]:
        """Apply the layer."""
        return x @ self.weight + self.bias


def centred(x: Values) -> Values:
    """Measure inputs from the middle of the unit box, which decouples the weights from the biases."""
    return x - 0.5


def uniform_rule(n_nodes: int) -> Atoms:
    """Return the Gauss–Legendre rule on [0, 1]."""
    return Atoms(*roots_sh_legendre(n_nodes))


class LayeredNetwork(ABC):
    """Base class of the networks in JAX. Each is a pytree of its parameters, with a forward pass."""

    @property
    @abstractmethod
    def numbers_per_row(self) -> int:
        """The size of one layer's activations for one row. It determines how many rows go in a chunk."""

    @property
    def relative_decay(self) -> Float[np.ndarray, " parameters"]:
        """Each parameter's share of the L2 penalty: 1 for a weight, and 0 for a bias."""
        leaves = jax.tree.leaves_with_path(self)
        return np.concatenate([np.full(leaf.size, float(path[-1].name == "weight")) for path, leaf in leaves])

    @abstractmethod
    def __call__(self, x: RowInputs) -> RowValues:
        """Run the forward pass on one chunk of rows, inside a JAX computation."""

    def jacobian(self, x: RowInputs) -> Self:
        """Return each row's gradient in the parameters, as a network whose arrays have a leading row axis."""
        return jax.vmap(lambda row: jax.grad(lambda network: network(row[None])[0])(self))(x)

    def predict(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, " rows"]:
        """Predict any number of rows, given and returned as NumPy arrays."""
        return map_rows(partial(_predict_block, self), x)

    @property
    def n_parameters(self) -> int:
        """The number of weights and biases."""
        return sum(leaf.size for leaf in jax.tree.leaves(self))


@jit
def _predict_block(network: LayeredNetwork, x: RowInputs) -> RowValues:
    return jax.lax.map(network.__call__, in_chunks(x, network.numbers_per_row)).ravel()
