"""The paper's network: f = ∂^K NN / ∂x_1…∂x_K, the mixed derivative of a multilayer perceptron NN.

See Limmer, Udluft & Otte, Neural-ANOVA (arXiv:2408.12319). NN is an antiderivative of f, so integrating an
input out is a difference of NN between that input's bounds. The derivatives travel through the layers as
jets (see `jets`), and the gradient is ordinary backpropagation on those jets.

Differentiation would erase the output bias. It is added to f instead, as if NN held bias · x_1⋯x_K.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.marginals import Atoms
from nanova.mixed import jets
from nanova.mixed.activations import Activation
from nanova.mixed.blocks import in_chunks, jit, map_rows
from nanova.mixed.jets import Jet
from nanova.mixed.layers import Dense, LayeredNetwork, RowInputs, RowValues, centred, uniform_rule


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MixedNetwork(LayeredNetwork):
    """A function on the unit box, represented by a perceptron NN that is its antiderivative in every input.

    Attributes
    ----------
    layers
        The hidden layers of NN, followed by its output layer.
    activation
        Applied after each hidden layer.
    idle
        The inputs that were constant in training. NN does not take them, because it would invent effects
        for them, which would then get shares of the variance.
    """

    layers: tuple[Dense, ...]
    activation: Activation = field(metadata={"static": True})
    idle: Subset = field(default=(), metadata={"static": True})

    @property
    def n_active(self) -> int:
        """K, the number of inputs that NN takes."""
        return len(self.layers[0].weight)

    @property
    def n_inputs(self) -> int:
        """The number of inputs, including the idle ones."""
        return self.n_active + len(self.idle)

    @property
    def active(self) -> list[int]:
        """The indices of the inputs that NN takes."""
        return [k for k in range(self.n_inputs) if k not in self.idle]

    @property
    def numbers_per_row(self) -> int:
        """The size of the widest layer's jet, which has an entry for each subset of the inputs."""
        return max(layer.bias.size for layer in self.layers) * 2**self.n_active

    @property
    def obstacle(self) -> str | None:
        """The reason why the network cannot be decomposed, or None if it can."""
        if self.activation.is_smooth(self.n_active):
            return None
        return (
            f"The activation is not smooth enough to be differentiated {self.n_active} times. The mixed "
            "derivative misses its kinks, while the corner sums still see them. For relu it is zero almost "
            "everywhere, and predicts a constant. The terms would not add up to the prediction, so there "
            "are no indices. Use a smooth activation, such as sigmoid, tanh or swish."
        )

    def __call__(self, x: RowInputs) -> RowValues:
        """Return f(x). Its gradient is the hand-written one, which only reverse mode can use."""
        return _mixed_derivative(self, self._drop_idle(x))

    def jacobian(self, x: RowInputs) -> "MixedNetwork":
        """Backpropagate once, keeping the rows' gradients apart."""
        _, tape = _forward(self, self._drop_idle(x))
        return _backward(tape, jnp.ones(len(x)), per_row=True)[0]

    def integral(self, x: Points, subset: Subset) -> PerRow:
        """Integrate f over [0, 1] in every input outside a subset.

        Parameters
        ----------
        x
            The rows. Only the subset's columns are read.
        subset
            The inputs that keep their values.
        """
        kept = [k for k in subset if k not in self.idle]
        if len(kept) == self.n_active:
            return self.predict(x)
        return map_rows(partial(_corner_sum_block, self._with_first(kept)), x[:, kept])

    def rule(self, k: int, n_nodes: int) -> Atoms:
        """Return a quadrature rule for input k, which is uniform."""
        return uniform_rule(n_nodes)

    def traced_integral(self, x: Float[Array, "rows kept"], subset: Subset) -> RowValues:
        """Return `integral` inside a JAX computation. Here `x` has only the subset's columns."""
        columns = [n for n, k in enumerate(subset) if k not in self.idle]
        return _corner_sum(self._with_first([subset[n] for n in columns]), x[:, np.array(columns, int)])

    def _with_first(self, kept: list[int]) -> "MixedNetwork":
        """With the kept inputs moved to the front, all subsets of one size share a compilation."""
        order = np.argsort([k not in kept for k in self.active], kind="stable")
        first, *rest = self.layers
        return replace(self, layers=(first._replace(weight=first.weight[order]), *rest))

    def _drop_idle(self, x: RowInputs) -> Float[Array, "rows active"]:
        return x[:, self.active] if self.idle else x


def _partial_derivative(network: MixedNetwork, x: Float[Array, "rows K"], order: int) -> RowValues:
    """Differentiate NN, without its output bias, once in each of its first `order` inputs."""
    first, *hidden, last = network.layers
    derivatives = network.activation.derivatives
    orders = range(order + 1)
    z = first(centred(x))
    if not hidden:
        return derivatives(z, orders[-1:])[0] * first.weight[:order].prod(axis=0) @ last.weight[:, 0]
    h = jets.compose_affine(derivatives(z, orders), first.weight[:order])
    for depth, layer in enumerate(hidden, 1):
        z = h @ layer.weight
        sigma = derivatives(z[0] + layer.bias, orders)
        # The output layer reads only the highest derivative.
        subsets = [len(z) - 1] if depth == len(hidden) else range(len(z))
        h = jets.chain(sigma[0], z, jets.compose(sigma[1:], z), subsets) if order else sigma
    return h[-1] @ last.weight[:, 0]


def _corner_sum(network: MixedNetwork, x: Float[Array, "rows kept"]) -> RowValues:
    """Integrate f over all but its first inputs S, whose values x holds.

    The integral is Σ_c (−1)^(zeros in c) · ∂_S NN(x_S, c), over the corners c of the other inputs' box.
    """
    order = x.shape[1]
    corners = np.array(list(product((0.0, 1.0), repeat=network.n_active - order)))
    signs = (2 * corners - 1).prod(axis=1)
    points = jnp.hstack([x.repeat(len(corners), axis=0), np.tile(corners, (len(x), 1))])
    return _partial_derivative(network, points, order).reshape(len(x), -1) @ signs + network.layers[-1].bias


@jit
def _corner_sum_block(network: MixedNetwork, x: Float[Array, "rows kept"]) -> RowValues:
    return jax.lax.map(partial(_corner_sum, network), in_chunks(x, network.numbers_per_row)).ravel()


@jax.custom_vjp
def _mixed_derivative(network: MixedNetwork, x: Float[Array, "rows K"]) -> RowValues:
    """Return f(x). JAX differentiates it by `_forward` and `_backward`."""
    return _partial_derivative(network, x, network.n_active) + network.layers[-1].bias


class _Tape(NamedTuple):
    """What the backward pass needs from the forward pass."""

    network: MixedNetwork
    x: Float[Array, "rows K"]
    outputs: list[Jet]  # Of σ(z), for each hidden layer.
    slopes: list[Jet]  # Of σ′(z).


def _forward(network: MixedNetwork, x: Float[Array, "rows K"]) -> tuple[RowValues, _Tape]:
    """Return f(x) and the tape, which takes one more derivative of σ than the value alone."""
    first, *hidden, last = network.layers
    orders = range(network.n_active + 2)
    sigma = network.activation.derivatives(first(centred(x)), orders)
    outputs = [jets.compose_affine(sigma[:-1], first.weight)]
    slopes = [jets.compose_affine(sigma[1:], first.weight)]
    for depth, layer in enumerate(hidden, 1):
        z = outputs[-1] @ layer.weight
        sigma = network.activation.derivatives(z[0] + layer.bias, orders)
        subsets = [len(z) - 1] if depth == len(hidden) else range(len(z))
        slopes.append(jets.compose(sigma[1:], z))
        outputs.append(jets.chain(sigma[0], z, slopes[-1], subsets))
    return last(outputs[-1][-1])[:, 0], _Tape(network, x, outputs, slopes)


def _backward(tape: _Tape, cotangent: RowValues, per_row: bool = False) -> tuple[MixedNetwork, Array]:
    """Return the gradients of cotangent · f: in the parameters, summed or for each row, and in x."""

    def layer_gradient(inputs: Jet, adjoint: Jet) -> Dense:
        if per_row:
            return Dense(jnp.einsum("sni,snj->nij", inputs, adjoint), adjoint[0])
        # XLA's fast matrix product takes no transposed left side, so a barrier forces the transpose first.
        transposed = jax.lax.optimization_barrier(jax.lax.collapse(inputs, 0, 2).T)
        return Dense(transposed @ jax.lax.collapse(adjoint, 0, 2), adjoint[0].sum(axis=0))

    first, *hidden, last = tape.network.layers
    n_rows, n_inputs = tape.x.shape
    # An input's jet is zero but for its value and one first derivative, so the first layer needs only these.
    first_order = [0, *(1 << k for k in range(n_inputs))]
    x = jnp.concatenate([centred(tape.x)[None], np.eye(n_inputs)[:, None].repeat(n_rows, axis=1)])

    gradients = [layer_gradient(tape.outputs[-1][-1:], cotangent[None, :, None])]
    # ∂σ(z)[all] / ∂z[B] = σ′(z)[all∖B]
    adjoint = tape.slopes[-1][::-1] * (cotangent[:, None] * last.weight.T)
    for depth in reversed(range(len(hidden))):
        gradients.append(layer_gradient(tape.outputs[depth], adjoint))
        subsets = range(len(adjoint)) if depth else first_order
        adjoint = jets.pull_back(adjoint @ hidden[depth].weight.T, tape.slopes[depth], subsets)
    gradients.append(layer_gradient(x, adjoint if hidden else adjoint[np.array(first_order)]))
    return replace(tape.network, layers=tuple(reversed(gradients))), adjoint[0] @ first.weight.T


_mixed_derivative.defvjp(_forward, _backward)
