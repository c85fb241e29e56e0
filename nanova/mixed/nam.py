"""The paper's second baseline: a neural additive model (Agarwal et al., arXiv:2004.13912), Σ_k g_k(x_k)."""

from dataclasses import dataclass

import jax
from jaxtyping import Array, Float

from nanova.mixed.layered import LayeredNetwork
from nanova.mixed.mlp import Perceptron


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdditiveNetwork(LayeredNetwork):
    parts: Perceptron  # Every g_k, stacked: each array has a leading axis of inputs.

    @property
    def numbers_per_row(self) -> int:
        return self.parts.numbers_per_row

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, " rows"]:
        return jax.vmap(Perceptron.__call__)(self.parts, x.T[..., None]).sum(axis=0)
