"""What follows from a network's forward pass alone."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Self

import jax
import numpy as np
from jaxtyping import Array, Float

from nanova.mixed.blocks import in_chunks, jit, map_rows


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
