"""Random initialisation of the layered networks."""

import math
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from nanova.base.protocols import Points
from nanova.data.rows import Rows
from nanova.mixed.activations import Activation, Differentiated, RectifiedPower, Sigmoid, make_activation
from nanova.mixed.baselines import AdditiveNetwork, Perceptron
from nanova.mixed.blocks import BLOCK_ROWS, jax_settings, jit
from nanova.mixed.layers import Dense, LayeredNetwork, centred
from nanova.mixed.network import MixedNetwork
from nanova.mixed.sine import InputRules, SineNetwork

_Network = TypeVar("_Network", MixedNetwork, SineNetwork, Perceptron)

# Gains, as multiples of Glorot's range.
_PERCEPTRON_FIRST_GAIN = 10
_MIXED_FIRST_GAIN = 30  # It is divided by K, since the mixed derivative multiplies K weights of that layer.
_HIDDEN_GAIN = 2.8

# The factors by which a high rectified power shrinks the first layer, and the weights of the later ones.
_POWER_FIRST_SCALE = 0.3
_POWER_HIDDEN_SCALE = 0.1

_INITIAL_STD = 0.03  # Of the first predictions, in standard deviations of the target.


class Architecture(NamedTuple):
    """The shape of a layered network.

    Attributes
    ----------
    widths
        The number of units in each hidden layer.
    activation
        Their activation function, as a setting gives it.
    frequency, rules
        Only for a sum of sines: the typical length of a unit's vector of frequencies at the start, and the
        inputs' distributions.
    """

    widths: tuple[int, ...]
    activation: Any
    frequency: float = 0.0
    rules: InputRules | None = None


def initialise(model: str, shape: Architecture, rows: Rows, rng: np.random.Generator) -> LayeredNetwork:
    """Draw the network of the model with this name."""
    if shape.rules:
        return initialise_sines(shape, rows, rng)
    by_name = {"mixed": initialise_mixed, "mlp": initialise_perceptron, "nam": initialise_additive}
    return by_name[model](shape, rows, rng)


def initialise_mixed(shape: Architecture, rows: Rows, rng: np.random.Generator) -> MixedNetwork:
    """Draw a mixed-derivative network of the inputs that vary in the training rows."""
    active = rows.varying_inputs()
    activation = make_activation(shape.activation, len(active))
    layers = _draw_layers(shape, rows.x[:, active], _MIXED_FIRST_GAIN / len(active), rng)
    if len(shape.widths) > 1:  # With one, rep leaves a relu network, whose kinks belong among the rows.
        layers = _adapt_to_power(layers, activation)
    layers = _adapt_to_scale(layers, activation)
    idle = tuple(k for k in range(rows.x.shape[1]) if k not in active)
    return _scale_output(MixedNetwork(layers, activation, idle), rows)


def initialise_sines(shape: Architecture, rows: Rows, rng: np.random.Generator) -> SineNetwork:
    """Draw a sum of sines. Cubed normal frequencies give each unit a few main inputs, as most terms have."""
    assert shape.rules
    (width,) = shape.widths
    directions = rng.normal(size=(rows.x.shape[1], width)) ** 3 * (np.ptp(rows.x, axis=0) > 0)[:, None]
    lengths = shape.frequency * rng.uniform(0.2, 1.6, width)
    hidden = Dense(
        directions * lengths / np.linalg.norm(directions, axis=0), rng.uniform(0, 2 * np.pi, width)
    )
    return _scale_output(
        SineNetwork((hidden, Dense(rng.normal(size=(width, 1)), np.zeros(1))), shape.rules), rows
    )


def initialise_perceptron(shape: Architecture, rows: Rows, rng: np.random.Generator) -> Perceptron:
    """Draw a multilayer perceptron for the training rows."""
    activation = make_activation(shape.activation, rows.x.shape[1])
    layers = _draw_layers(shape, rows.x, _PERCEPTRON_FIRST_GAIN, rng)
    layers = _adapt_to_scale(_adapt_to_power(layers, activation), activation)
    return _scale_output(Perceptron(layers, activation), rows)


def initialise_additive(shape: Architecture, rows: Rows, rng: np.random.Generator) -> AdditiveNetwork:
    """Draw a neural additive model, in which each input's perceptron gets an equal share of the target."""
    share = rows.y / rows.x.shape[1]
    parts = [initialise_perceptron(shape, replace(rows, x=x[:, None], y=share), rng) for x in rows.x.T]
    return AdditiveNetwork(jax.tree.map(lambda *arrays: np.stack(arrays), *parts))


def _draw_layers(shape: Architecture, x: Points, gain: float, rng: np.random.Generator) -> tuple[Dense, ...]:
    """Draw all the layers. `gain` is that of the first."""
    width = shape.widths[0]
    weight = Dense.random(rng, x.shape[1], width, gain).weight
    # Each unit of the first layer crosses zero at a random row, and so bends where there is data.
    first = Dense(weight, -np.einsum("ji,ij->j", rng.choice(centred(x), width), weight))
    hidden = [Dense.random(rng, *fans, _HIDDEN_GAIN) for fans in pairwise(shape.widths)]
    last = Dense.random(rng, shape.widths[-1], 1, _HIDDEN_GAIN)._replace(bias=np.zeros(1))
    return first, *hidden, last


def _adapt_to_power(layers: tuple[Dense, ...], activation: Activation) -> tuple[Dense, ...]:
    """If the activation is a high power, start with small weights, around the point where its slope is one.

    Otherwise powers of powers would be flat on most rows and huge on a few, and could not be trained.
    """
    if not isinstance(activation, RectifiedPower) or activation.degree == 1:
        return layers
    power = activation.degree - 1
    centre = math.factorial(power) ** (1 / power)  # Solves zᵖ / p! = 1.
    first, *hidden, last = layers
    first = Dense(_POWER_FIRST_SCALE * first.weight, _POWER_FIRST_SCALE * first.bias + centre)
    return first, *(Dense(_POWER_HIDDEN_SCALE * layer.weight, layer.bias + centre) for layer in hidden), last


def _adapt_to_scale(layers: tuple[Dense, ...], activation: Activation) -> tuple[Dense, ...]:
    """The gains suit a sigmoid. Stretch the layers to another activation: tanh then starts as that does."""
    if not isinstance(activation, Differentiated):
        return layers
    (length, mean, std), (usual_length, usual_mean, usual_std) = map(_measure, (activation, Sigmoid()))
    first, *hidden, last = layers
    weights = [layer.weight * usual_std / std for layer in hidden]
    hidden = [
        Dense(weight, layer.bias + usual_mean * layer.weight.sum(axis=0) - mean * weight.sum(axis=0))
        for weight, layer in zip(weights, hidden, strict=True)
    ]
    stretch = length / usual_length
    return *(Dense(stretch * weight, stretch * bias) for weight, bias in (first, *hidden)), last


@cache
def _measure(activation: Activation) -> tuple[float, float, float]:
    """Return the length ‖σ″‖ / ‖σ‴‖ over which σ bends, and its mean and deviation within four of those."""
    z = np.linspace(-20, 20, 8000)
    with jax_settings():
        values, _, second, third = np.asarray(jit(partial(activation.derivatives, orders=range(4)))(z))
    length = np.linalg.norm(second) / np.linalg.norm(third) if third.any() else 1.0
    length = float(np.clip(length, 0.01, 4))
    near = values[np.abs(z) < 4 * length]
    return length, near.mean(), near.std() or 1.0


def _scale_output(network: _Network, rows: Rows) -> _Network:
    """Rescale the output layer so that the first predictions stay close to the targets' mean.

    A random network, and even more its mixed derivative, may be of any size.
    """
    *hidden, last = network.layers
    raw = network.predict(rows.sample(BLOCK_ROWS).x)
    # This happens if the input is constant, and for the mixed derivative of a relu network.
    is_constant = np.ptp(raw) <= 1e-12 * np.abs(raw).max()
    scale = _INITIAL_STD * rows.y.std() / (1 if is_constant else raw.std())
    last = Dense(scale * last.weight, np.array([rows.y.mean() - scale * raw.mean()]))
    return replace(network, layers=(*hidden, last))
