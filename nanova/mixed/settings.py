"""The models that can be asked for: each one's settings, and where its training starts."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, TypeVar

import jax
import numpy as np
from pydantic import Field

from nanova.base.errors import InputError
from nanova.base.settings import Settings
from nanova.data.splits import Rows
from nanova.mixed.activations import Activation, ActivationName, RectifiedPower, named_activation
from nanova.mixed.layered import Network
from nanova.mixed.layers import Dense, centred
from nanova.mixed.mlp import Perceptron
from nanova.mixed.nam import AdditiveNetwork
from nanova.mixed.network import MAX_INPUTS, MixedNetwork
from nanova.training.blocks import BLOCK_ROWS

Layered = TypeVar("Layered", MixedNetwork, Perceptron)

# Of the first layer, and of the others. The mixed derivative multiplies K first-layer weights, so K divides.
_MIXED_GAIN, _PLAIN_GAIN = 30, 10
_HIDDEN_GAIN = 2.8
_START_SPREAD = 0.03


class Model(Settings, ABC):
    name: str
    width: Annotated[int, Field(ge=1, le=4096)]
    hidden_layers: Annotated[int, Field(ge=1, le=64)]
    n_starts: Annotated[int, Field(ge=1, le=1000)] | None = None
    measure: ClassVar[None] = None  # These networks know only uniform inputs.

    def starts(self, rows: Rows, activation: ActivationName, rng: np.random.Generator) -> list[Network]:
        """A network with one small hidden layer has poor local minima, and is cheap to try several times."""
        n_starts = self.n_starts or (8 if self.hidden_layers == 1 and self.width <= 32 else 1)
        return [self.initialise(rows, activation, rng) for _ in range(n_starts)]

    def check(self, n_inputs: int) -> None:
        """Refuse a number of inputs that this model cannot take."""

    def n_parameters(self, n_inputs: int) -> int:
        return (n_inputs + 2) * self.width + (self.hidden_layers - 1) * (self.width + 1) * self.width + 1

    @abstractmethod
    def initialise(self, rows: Rows, activation: ActivationName, rng: np.random.Generator) -> Network: ...

    def _layers(self, x: np.ndarray, first_gain: float, rng: np.random.Generator) -> tuple[Dense, ...]:
        first = Dense.through_rows(rng, centred(x), self.width, first_gain)
        hidden = [
            Dense.random(rng, self.width, self.width, _HIDDEN_GAIN) for _ in range(1, self.hidden_layers)
        ]
        last = Dense.random(rng, self.width, 1, _HIDDEN_GAIN)._replace(bias=np.zeros(1))
        return first, *hidden, last


class Mixed(Model):
    name: Literal["mixed"] = "mixed"

    def check(self, n_inputs: int) -> None:
        if n_inputs > MAX_INPUTS:
            raise InputError(
                f"The dataset has {n_inputs} inputs, and the mixed-derivative network takes at most "
                f"{MAX_INPUTS}: its cost triples with each one. Use model=product."
            )

    def initialise(self, rows: Rows, activation: ActivationName, rng: np.random.Generator) -> MixedNetwork:
        n_inputs = rows.x.shape[1]
        layers = self._layers(rows.x, _MIXED_GAIN / n_inputs, rng)
        sigma = named_activation(activation, n_inputs)
        if self.hidden_layers > 1:  # With one, rep leaves a relu network, whose kinks belong among the rows.
            layers = _tamed(layers, sigma)
        return _near_the_mean(MixedNetwork(layers, sigma), rows)


class Mlp(Model):
    name: Literal["mlp"] = "mlp"

    def initialise(self, rows: Rows, activation: ActivationName, rng: np.random.Generator) -> Perceptron:
        sigma = named_activation(activation, rows.x.shape[1])
        return _near_the_mean(Perceptron(_tamed(self._layers(rows.x, _PLAIN_GAIN, rng), sigma), sigma), rows)


class Nam(Model):
    name: Literal["nam"] = "nam"

    def n_parameters(self, n_inputs: int) -> int:
        return n_inputs * super().n_parameters(1)

    def initialise(self, rows: Rows, activation: ActivationName, rng: np.random.Generator) -> AdditiveNetwork:
        part, share = Mlp(width=self.width, hidden_layers=self.hidden_layers), rows.y / rows.x.shape[1]
        parts = [part.initialise(Rows(column[:, None], share), activation, rng) for column in rows.x.T]
        return AdditiveNetwork(jax.tree.map(lambda *arrays: np.stack(arrays), *parts))


def _tamed(layers: tuple[Dense, ...], activation: Activation) -> tuple[Dense, ...]:
    """Powers of powers are flat on most rows and huge on a few, and cannot be trained from there.

    So a high power starts with small weights, around the point where its slope is one.
    """
    if not isinstance(activation, RectifiedPower) or (power := activation.degree - 1) == 0:
        return layers
    centre, (first, *hidden, last) = math.factorial(power) ** (1 / power), layers
    first = Dense(0.3 * first.weight, 0.3 * first.bias + centre)
    return first, *(Dense(0.1 * layer.weight, layer.bias + centre) for layer in hidden), last


def _near_the_mean(network: Layered, rows: Rows) -> Layered:
    """Rescale the output layer: a random network, and even more its mixed derivative, may be of any size."""
    *hidden, last = network.layers
    raw = network.predict(rows.x[:BLOCK_ROWS])
    constant = (
        np.ptp(raw) <= 1e-12 * np.abs(raw).max()
    )  # As for a constant input, or the derivative of relus.
    scale = _START_SPREAD * rows.y.std() / (1 if constant else raw.std())
    last = Dense(scale * last.weight, np.array([rows.y.mean() - scale * raw.mean()]))
    return replace(network, layers=(*hidden, last))
