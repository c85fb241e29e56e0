"""The layered networks that can be asked for. Every config reads these settings, so they import no JAX."""

from typing import Annotated, ClassVar, Literal

import psutil
from pydantic import Field, NonNegativeFloat

from nanova.base.errors import InputError
from nanova.base.settings import Settings
from nanova.mixed.options import Optimizer

_MAX_INPUTS = 10


class Layered(Settings):
    """A network of dense layers.

    Attributes
    ----------
    width, hidden_layers
        Its size.
    n_starts
        The random starts, of which the best is kept. By default 8 for one small layer, and else 1.
    measure
        None, since these networks know only uniform inputs.
    """

    name: str
    width: Annotated[int, Field(ge=1, le=4096)] = 32
    hidden_layers: Annotated[int, Field(ge=1, le=64)] = 2
    n_starts: Annotated[int, Field(ge=1, le=1000)] | None = None
    measure: ClassVar[None] = None

    def n_parameters(self, n_inputs: int) -> int:
        """Count the weights and biases."""
        return (n_inputs + 2) * self.width + (self.hidden_layers - 1) * (self.width + 1) * self.width + 1

    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        """Refuse an optimizer, or a number of training rows and inputs, that this model cannot work with."""
        if not isinstance(optimizer, Optimizer):
            raise InputError(
                f"optimizer={optimizer.model_dump()['name']} trains only model=product. With "
                f"model={self.name}, use lm, bfgs or adam."
            )
        n_parameters = self.n_parameters(n_inputs)
        needed, available = optimizer.memory_needed(n_rows, n_parameters), psutil.virtual_memory().total
        if needed > available:
            raise InputError(
                f"optimizer={optimizer.name} needs {needed / 1e9:,.0f} GB for {n_parameters:,} parameters "
                f"and {n_rows:,} training rows, and this machine has {available / 1e9:,.0f} GB. Use a "
                "smaller model.width, fewer rows, or optimizer=adam."
            )


class Mixed(Layered):
    """`model=mixed`: the paper's network. `anchor` is the weight of the penalty in `mixed.anchoring`."""

    name: Literal["mixed"] = "mixed"
    anchor: NonNegativeFloat = 0.0

    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        """Also refuse more inputs than its derivatives can be taken for."""
        if n_inputs > _MAX_INPUTS:
            raise InputError(
                f"The dataset has {n_inputs} inputs, and the mixed-derivative network takes at most "
                f"{_MAX_INPUTS}: its cost triples with each one. Use model=product."
            )
        super().check(optimizer, n_rows, n_inputs)


class Mlp(Layered):
    """`model=mlp`: a multilayer perceptron, the paper's first baseline."""

    name: Literal["mlp"] = "mlp"


class Nam(Layered):
    """`model=nam`: a neural additive model, the paper's second baseline."""

    name: Literal["nam"] = "nam"

    def n_parameters(self, n_inputs: int) -> int:
        """Count those of a network for each input."""
        return n_inputs * super().n_parameters(1)
