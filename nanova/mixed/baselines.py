"""The paper's first baseline: a plain multilayer perceptron. It predicts, and has no decomposition."""

from dataclasses import dataclass, field

import jax
from jaxtyping import Array, Float

from nanova.mixed.activations import Activation
from nanova.mixed.layers import Dense, LayeredNetwork, centred


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Perceptron(LayeredNetwork):
    layers: tuple[Dense, ...]
    activation: Activation = field(metadata={"static": True})

    @property
    def numbers_per_row(self) -> int:
        return self.layers[0].bias.size

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, " rows"]:
        *hidden, last = self.layers
        h = centred(x)
        for layer in hidden:
            h = self.activation(layer(h))
        return last(h)[:, 0]


# The paper's second baseline: a neural additive model (Agarwal et al., arXiv:2004.13912), Σ_k g_k(x_k).


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdditiveNetwork(LayeredNetwork):
    parts: Perceptron  # Every g_k, stacked: each array has a leading axis of inputs.

    @property
    def numbers_per_row(self) -> int:
        return self.parts.numbers_per_row

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, " rows"]:
        return jax.vmap(Perceptron.__call__)(self.parts, x.T[..., None]).sum(axis=0)
