"""The models that can be asked for: each one's settings, and where its training starts."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from nanova.data.splits import Rows
from nanova.errors import InputError
from nanova.networks.activations import ActivationName, named_activation
from nanova.networks.blocks import BLOCK_ROWS
from nanova.networks.layers import Dense, centred
from nanova.networks.mixed import MAX_INPUTS, MixedNetwork
from nanova.networks.network import Network
from nanova.settings import Settings

_FIRST_GAIN = 30  # Over K: the mixed derivative multiplies K first-layer weights.
_HIDDEN_GAIN = 2.8
_START_SPREAD = 0.03


class Model(Settings, ABC):
    name: str
    width: Annotated[int, Field(ge=1, le=4096)]
    hidden_layers: Annotated[int, Field(ge=1, le=64)]
    n_starts: Annotated[int, Field(ge=1, le=1000)] | None = None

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


class Mixed(Model):
    name: Literal["mixed"] = "mixed"

    def check(self, n_inputs: int) -> None:
        if n_inputs > MAX_INPUTS:
            raise InputError(
                f"The dataset has {n_inputs} inputs, and the mixed-derivative network takes at most "
                f"{MAX_INPUTS}: its cost triples with each one."
            )

    def initialise(self, rows: Rows, activation: ActivationName, rng: np.random.Generator) -> MixedNetwork:
        """Start close to the target's mean: a random network's mixed derivative may be of any size."""
        n_inputs = rows.x.shape[1]
        first = Dense.through_rows(rng, centred(rows.x), self.width, _FIRST_GAIN / n_inputs)
        hidden = [
            Dense.random(rng, self.width, self.width, _HIDDEN_GAIN) for _ in range(1, self.hidden_layers)
        ]
        last = Dense.random(rng, self.width, 1, _HIDDEN_GAIN)._replace(bias=np.zeros(1))
        network = MixedNetwork((first, *hidden, last), named_activation(activation, n_inputs))
        raw = network.predict(rows.x[:BLOCK_ROWS])
        scale = _START_SPREAD * rows.y.std() / (raw.std() or 1)  # A relu network's is constant.
        last = Dense(scale * last.weight, np.array([rows.y.mean() - scale * raw.mean()]))
        return replace(network, layers=(first, *hidden, last))
