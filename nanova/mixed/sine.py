"""The paper's network with one hidden layer of sines, which takes any number of inputs.

A derivative of a sine is a sine again. So the mixed derivative of such a network is

    f(x) = bias + Σ_r amplitude_r · sin(phase_r + Σ_k frequency_kr · (x_k − ½))

and it is trained in this form, which spares it a product of K weights in each amplitude. Each sine is the
imaginary part of a product with one factor for each input, so an integral needs no sum over corners.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nanova.base.protocols import Points, Subset
from nanova.data.marginals import Atoms, EmpiricalMarginal, Marginal
from nanova.mixed.layers import Dense, LayeredNetwork, RowInputs, RowValues, centred, uniform_rule

_RULE_NODES = 100
# The L2 penalty on a frequency, relative to that on an amplitude. Frequencies are hundreds of times larger.
_FREQUENCY_DECAY = 1e-5


@dataclass(frozen=True, eq=False)
class InputRules:
    """Each input's distribution on [0, 1], as a few weighted points. JAX compares these by their content."""

    by_input: tuple[Atoms, ...]

    @classmethod
    def from_marginals(cls, marginals: Sequence[Marginal]) -> Self:
        """Summarise a table's input by its mean in each of some bins. Any other input is uniform."""

        def rule(marginal: Marginal) -> Atoms:
            if not isinstance(marginal, EmpiricalMarginal):
                return uniform_rule(_RULE_NODES)
            bins = (marginal.values * _RULE_NODES).astype(int).clip(0, _RULE_NODES - 1)
            _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
            return Atoms(np.bincount(bins, marginal.values) / counts, counts / len(bins))

        return cls(tuple(map(rule, marginals)))

    def quantiles(self, probabilities: Points) -> Points:
        """Return each input's value at its column of probabilities."""
        return np.column_stack([rule.icdf(p) for rule, p in zip(self.by_input, probabilities.T, strict=True)])

    @cached_property
    def _content(self) -> bytes:
        return b"".join(array.tobytes() for rule in self.by_input for array in rule.atoms())

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputRules) and self._content == other._content


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SineNetwork(LayeredNetwork):
    """A sum of sines on the unit box.

    Attributes
    ----------
    layers
        The frequencies and phases, and then the amplitudes and the bias.
    rules
        The distributions under which inputs are integrated out. They need not be uniform.
    """

    layers: tuple[Dense, ...]
    rules: InputRules = field(metadata={"static": True})

    @classmethod
    def mean(cls, networks: Sequence[Self]) -> Self:
        """Return the mean of some networks, as one with the units of them all."""
        hidden, last = zip(*(network.layers for network in networks), strict=True)
        frequencies, phases = map(np.hstack, zip(*hidden, strict=True))
        amplitudes, biases = zip(*last, strict=True)
        output = Dense(np.vstack(amplitudes) / len(networks), np.mean(biases, axis=0))
        return replace(networks[0], layers=(Dense(frequencies, phases), output))

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""
        return len(self.layers[0].weight)

    @property
    def numbers_per_row(self) -> int:
        """The number of units."""
        return self.layers[0].bias.size

    @property
    def relative_decay(self) -> np.ndarray:
        """The amplitudes are penalised in full, and the frequencies slightly."""
        decay = super().relative_decay
        decay[: self.layers[0].weight.size] *= _FREQUENCY_DECAY
        return decay

    def __call__(self, x: RowInputs) -> RowValues:
        """Return f(x)."""
        hidden, last = self.layers
        return last(jnp.sin(hidden(centred(x))))[:, 0]

    def rule(self, k: int, n_nodes: int = _RULE_NODES) -> Atoms:
        """Return the distribution of input k. Its own nodes are exact, however many are asked for."""
        return self.rules.by_input[k]

    def traced_integral(self, x: Float[Array, "rows kept"], subset: Subset) -> RowValues:
        """Replace the factor of each input outside the subset by its mean."""
        hidden, last = self.layers
        frequencies = jnp.asarray(hidden.weight)
        waves = jnp.exp(1j * (centred(x) @ frequencies[np.array(subset, int)] + hidden.bias))
        for k in set(range(self.n_inputs)).difference(subset):
            nodes, masses = self.rule(k).atoms()
            waves *= masses @ jnp.exp(1j * centred(nodes)[:, None] * frequencies[k])
        return last(waves.imag)[:, 0]
