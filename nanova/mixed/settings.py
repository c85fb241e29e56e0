"""The settings of the layered networks and their optimizers. Every config reads them, so they need no JAX."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

import psutil
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nanova.base.errors import InputError
from nanova.base.settings import Settings
from nanova.base.user_code import UserCode, describe
from nanova.data.encoding import Measure
from nanova.inference.optimizer_settings import DescentSettings, MarquardtSettings


class Optimizer(DescentSettings):
    """Settings of an optimizer that can train a layered network. The algorithms are in `optimizers`.

    An `l2` of None follows from the data.
    """

    l2: NonNegativeFloat | None = None

    def memory_needed(self, n_rows: int, n_parameters: int) -> int:
        """Return the number of bytes that the optimizer's matrices take for a problem of this size."""
        return 0


class LevenbergMarquardt(MarquardtSettings, Optimizer):
    """Settings of Levenberg–Marquardt for a layered network."""

    max_steps: PositiveInt = 80
    l2: NonNegativeFloat | None = None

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


class Minibatch(Optimizer):
    """Settings of an optimizer that takes its steps on random batches of rows.

    Attributes
    ----------
    learning_rate
        The initial learning rate. It falls along a cosine, and reaches zero at `max_steps`. An optax schedule
        may stand in its place.
    batch_size
        The number of rows that each step draws.
    """

    max_steps: PositiveInt = 20_000
    patience: PositiveInt = 10_000
    learning_rate: PositiveFloat | UserCode = 0.01
    batch_size: PositiveInt = 250


class Adam(Minibatch):
    """Settings of Adam (Kingma & Ba, arXiv:1412.6980)."""

    name: Literal["adam"] = "adam"
    transform: ClassVar[str] = "adam"


class Optax(Minibatch):
    """Settings of any optax optimizer.

    Attributes
    ----------
    transform
        The optimizer itself, or the function that makes it from `learning_rate`, such as "adamw".
    """

    name: Literal["optax"] = "optax"
    transform: UserCode | None = None


MAX_INPUTS = 10
_Width = Annotated[int, Field(ge=1, le=4096)]
Widths = _Width | Annotated[list[_Width], Field(min_length=1, max_length=64, strict=False)]
Depth = Annotated[int, Field(ge=1, le=64)]


class Layered(Settings):
    """A network of dense layers.

    Attributes
    ----------
    width, hidden_layers
        Its size. A list has a width for each hidden layer, and so sets their number.
    n_starts
        The random starts, of which the best is kept. By default 8 for one small layer or a sum of sines, and
        else 1.
    measure
        How an input without a declared distribution reaches [0, 1]: "box" by its range, and "data" by its
        empirical CDF. "auto" takes the range only if the values are spread evenly over it.
    """

    name: str
    width: Widths | None = 32
    hidden_layers: Depth | None = 2
    n_starts: Annotated[int, Field(ge=1, le=1000)] | None = None
    measure: Measure = "box"

    @property
    def widths(self) -> tuple[int, ...]:
        """The units of each hidden layer."""
        return (
            tuple(self.width)
            if isinstance(self.width, list)
            else (self.width or 32,) * (self.hidden_layers or 2)
        )

    def count_starts(self, *, are_averaged: bool) -> int:
        """One small hidden layer has poor local minima, and is cheap to try several times."""
        is_small = len(self.widths) == 1 and self.widths[0] <= 32
        return self.n_starts or (8 if is_small or are_averaged else 1)

    def n_parameters(self, n_inputs: int) -> int:
        """Count the weights and biases."""
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise([n_inputs, *self.widths, 1]))

    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        """Refuse an optimizer, or a number of training rows and inputs, that this model cannot work with."""
        if not isinstance(optimizer, Optimizer):
            raise InputError(
                f"optimizer={optimizer.model_dump()['name']} trains only model=product. With "
                f"model={self.name}, use lm, bfgs, adam or optax."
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
    """`model=mixed`: the paper's network. What is None follows from the data: see `settled`.

    Attributes
    ----------
    anchor, anchor_order
        The weight of the made-up rows that pin the network down where no real one lies, and whether their
        values have main effects alone, or pairs too.
    frequency
        For a sum of sines, the typical frequency at the start, in radians over the unit box.
    """

    name: Literal["mixed"] = "mixed"
    width: Widths | None = None
    hidden_layers: Depth | None = None
    measure: Measure = "auto"
    anchor: NonNegativeFloat | None = None
    anchor_order: Literal[1, 2] = 2
    frequency: PositiveFloat | None = None

    def is_sine(self, activation: Any) -> bool:
        """Tell whether, with this activation, the network is a sum of sines."""
        return len(self.widths) == 1 and _is_sine(activation)

    def settled(self, activation: Any, *, is_design: bool, is_wide: bool) -> tuple[Self, Any]:
        """Return these settings and the activation, with the network's shape filled in.

        Parameters
        ----------
        activation
            As the user has set it, or None.
        is_design
            Whether the rows fill the unit box, as a simulator's do. They get the paper's two layers of
            sigmoids, and no anchor. Any other table gets a sum of sines.
        is_wide
            Whether there are too many inputs for any but a sum of sines.
        """
        prefers_sines = is_wide or not is_design
        depth = len(self.width) if isinstance(self.width, list) else self.hidden_layers
        if activation is None:
            activation = "sin" if prefers_sines and depth in (None, 1) else "sigmoid"
        depth = depth or (1 if prefers_sines and _is_sine(activation) else 2)
        # Sines are cheap, unless the inputs are many.
        width = self.width or (64 if depth == 1 and _is_sine(activation) and not is_wide else 32)
        anchor = (self.anchor or 0.0) if is_design else self.anchor
        return self.model_copy(update={"width": width, "hidden_layers": depth, "anchor": anchor}), activation

    def check_inputs(self, activation: Any, n_inputs: int) -> None:
        """Refuse more inputs than the derivatives can be taken for."""
        if n_inputs > MAX_INPUTS and not self.is_sine(activation):
            raise InputError(
                f"The dataset has {n_inputs} inputs, and this mixed-derivative network takes at most "
                f"{MAX_INPUTS}: its cost triples with each one. Use activation=sin with "
                "model.hidden_layers=1, which takes any number, or model=product."
            )


def _is_sine(activation: Any) -> bool:
    return describe(activation) in ("sin", "jax.numpy.sin", "jax.numpy:sin")


class Mlp(Layered):
    """`model=mlp`: a multilayer perceptron, the paper's first baseline."""

    name: Literal["mlp"] = "mlp"


class Nam(Layered):
    """`model=nam`: a neural additive model, the paper's second baseline."""

    name: Literal["nam"] = "nam"

    def n_parameters(self, n_inputs: int) -> int:
        """Count those of a network for each input."""
        return n_inputs * super().n_parameters(1)
