"""The paper's definition, taken literally: nested `jax.grad`. An oracle, too slow to train."""

from collections.abc import Callable, Sequence

import jax
from jaxtyping import Array, Float

from nanova.mixed.layers import centred
from nanova.mixed.network import MixedNetwork

Scalar = Float[Array, ""]


def antiderivative(network: MixedNetwork, x: Float[Array, " inputs"]) -> Scalar:
    """NN(x), without the output bias."""
    *hidden, last = network.layers
    h = centred(x)
    for layer in hidden:
        h = network.activation(layer(h))
    return h @ last.weight[:, 0]


def differentiate(function: Callable[[Array], Scalar], inputs: Sequence[int]) -> Callable[[Array], Scalar]:
    """Once in each of `inputs`."""
    if not inputs:
        return function
    return differentiate(lambda x: jax.grad(function)(x)[inputs[0]], inputs[1:])


def nested_derivative(network: MixedNetwork, x: Float[Array, " inputs"]) -> Scalar:
    """f(x) for one row."""
    derivative = differentiate(lambda x: antiderivative(network, x), range(len(x)))
    return derivative(x) + network.layers[-1].bias[0]
