"""The settings of the layered networks and their optimizers. Every config reads them, so they need no JAX."""

from typing import Annotated, ClassVar, Literal

import psutil
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nanova.base.errors import InputError
from nanova.base.settings import Settings
from nanova.inference.optimizer_settings import DescentSettings, MarquardtSettings

ActivationName = Literal["sigmoid", "relu", "swish", "rep"]


class Optimizer(DescentSettings):
    """Settings of an optimizer that can train a layered network. The algorithms are in `training`."""

    def memory_needed(self, n_rows: int, n_parameters: int) -> int:
        """Return the number of bytes that the optimizer's matrices take for a problem of this size."""
        return 0


class LevenbergMarquardt(MarquardtSettings, Optimizer):
    """Settings of Levenberg–Marquardt for a layered network."""

    def memory_needed(self, n_rows: int, n_parameters: int) -> int:
        """Count two copies of the Jacobian, and three square matrices."""
        return 8 * n_parameters * (2 * n_rows + 3 * n_parameters)


class Bfgs(Optimizer):
    """Settings of full-matrix BFGS."""

    name: Literal["bfgs"] = "bfgs"
    max_steps: PositiveInt = 4000
    patience: PositiveInt = 1000

    def memory_needed(self, n_rows: int, n_parameters: int) -> int:
        """Count the inverse Hessian."""
        return 8 * n_parameters**2


class Adam(Optimizer):
    """Settings of Adam.

    Attributes
    ----------
    learning_rate
        The initial learning rate. It falls along a cosine, and reaches zero at `max_steps`.
    batch_size
        The number of rows that each step draws.
    """

    name: Literal["adam"] = "adam"
    max_steps: PositiveInt = 20_000
    patience: PositiveInt = 10_000
    learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt = 250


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
    """`model=mixed`: the paper's network. `anchor` is the weight of the penalty in `add_anchor_rows`."""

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
