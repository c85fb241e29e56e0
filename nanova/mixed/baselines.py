"""The paper's two baselines: a multilayer perceptron and a neural additive model.

They only predict, and have no decomposition.
"""

from dataclasses import dataclass, field

import jax

from nanova.mixed.activations import Activation
from nanova.mixed.layers import Dense, LayeredNetwork, RowInputs, RowValues, centred


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Perceptron(LayeredNetwork):
    """A plain multilayer perceptron.

    Attributes
    ----------
    layers
        The hidden layers, followed by the output layer.
    activation
        Applied after each hidden layer.
    """

    layers: tuple[Dense, ...]
    activation: Activation = field(metadata={"static": True})

    @property
    def numbers_per_row(self) -> int:
        """The number of units in the widest layer."""
        return max(layer.bias.size for layer in self.layers)

    def __call__(self, x: RowInputs) -> RowValues:
        """Run the forward pass."""
        *hidden, last = self.layers
        h = centred(x)
        for layer in hidden:
            h = self.activation(layer(h))
        return last(h)[:, 0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdditiveNetwork(LayeredNetwork):
    """A neural additive model Σ_k g_k(x_k), with each g_k a perceptron (Agarwal et al., arXiv:2004.13912).

    Attributes
    ----------
    parts
        All the g_k, stacked: each array has a leading axis of inputs.
    """

    parts: Perceptron

    @property
    def numbers_per_row(self) -> int:
        """The number of units in the widest layers of all the inputs together."""
        return self.parts.numbers_per_row

    def __call__(self, x: RowInputs) -> RowValues:
        """Apply each perceptron to its input, and add up the results."""
        return jax.vmap(Perceptron.__call__)(self.parts, x.T[..., None]).sum(axis=0)
