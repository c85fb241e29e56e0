"""The random networks that training starts from."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from nanova.base.protocols import Points
from nanova.data.rows import Rows
from nanova.mixed.activations import Activation, RectifiedPower, make_activation
from nanova.mixed.baselines import AdditiveNetwork, Perceptron
from nanova.mixed.blocks import BLOCK_ROWS
from nanova.mixed.layers import Dense, LayeredNetwork, centred
from nanova.mixed.network import MixedNetwork
from nanova.mixed.settings import ActivationName

Stack = TypeVar("Stack", MixedNetwork, Perceptron)

# The first layer's gain. The mixed derivative multiplies K of that layer's weights, so there K divides it.
_MIXED_GAIN, _PLAIN_GAIN = 30, 10
_HIDDEN_GAIN = 2.8
_START_SPREAD = 0.03  # Of the first predictions, in standard deviations of the target.


class Architecture(NamedTuple):
    width: int
    hidden_layers: int
    activation: ActivationName


def mixed_start(shape: Architecture, rows: Rows, rng: np.random.Generator) -> MixedNetwork:
    active = rows.varying_inputs()
    layers = _layers(shape, rows.x[:, active], _MIXED_GAIN / len(active), rng)
    sigma = make_activation(shape.activation, len(active))
    if shape.hidden_layers > 1:  # With one, rep leaves a relu network, whose kinks belong among the rows.
        layers = _tamed(layers, sigma)
    idle = tuple(k for k in range(rows.x.shape[1]) if k not in active)
    return _near_the_mean(MixedNetwork(layers, sigma, idle), rows)


def perceptron_start(shape: Architecture, rows: Rows, rng: np.random.Generator) -> Perceptron:
    sigma = make_activation(shape.activation, rows.x.shape[1])
    return _near_the_mean(Perceptron(_tamed(_layers(shape, rows.x, _PLAIN_GAIN, rng), sigma), sigma), rows)


def additive_start(shape: Architecture, rows: Rows, rng: np.random.Generator) -> AdditiveNetwork:
    share = rows.y / rows.x.shape[1]
    parts = [perceptron_start(shape, replace(rows, x=column[:, None], y=share), rng) for column in rows.x.T]
    return AdditiveNetwork(jax.tree.map(lambda *arrays: np.stack(arrays), *parts))


INITIALISERS: dict[str, Callable[[Architecture, Rows, np.random.Generator], LayeredNetwork]] = {
    "mixed": mixed_start,
    "mlp": perceptron_start,
    "nam": additive_start,
}


def _layers(shape: Architecture, x: Points, first_gain: float, rng: np.random.Generator) -> tuple[Dense, ...]:
    width = shape.width
    first = Dense.through_rows(rng, centred(x), width, first_gain)
    hidden = [Dense.random(rng, width, width, _HIDDEN_GAIN) for _ in range(1, shape.hidden_layers)]
    last = Dense.random(rng, width, 1, _HIDDEN_GAIN)._replace(bias=np.zeros(1))
    return first, *hidden, last


def _tamed(layers: tuple[Dense, ...], activation: Activation) -> tuple[Dense, ...]:
    """Powers of powers are flat on most rows and huge on a few, and cannot be trained from there.

    So a high power starts with small weights, around the point where its slope is one.
    """
    if not isinstance(activation, RectifiedPower) or (power := activation.degree - 1) == 0:
        return layers
    centre, (first, *hidden, last) = math.factorial(power) ** (1 / power), layers
    first = Dense(0.3 * first.weight, 0.3 * first.bias + centre)
    return first, *(Dense(0.1 * layer.weight, layer.bias + centre) for layer in hidden), last


def _near_the_mean(network: Stack, rows: Rows) -> Stack:
    """Rescale the output layer: a random network, and even more its mixed derivative, may be of any size."""
    *hidden, last = network.layers
    raw = network.predict(rows.sample(BLOCK_ROWS).x)
    # The start is constant for a constant input, and as the derivative of relus.
    constant = np.ptp(raw) <= 1e-12 * np.abs(raw).max()
    scale = _START_SPREAD * rows.y.std() / (1 if constant else raw.std())
    last = Dense(scale * last.weight, np.array([rows.y.mean() - scale * raw.mean()]))
    return replace(network, layers=(*hidden, last))
