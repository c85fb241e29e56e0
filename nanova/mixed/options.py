"""The activations and optimizers that can be chosen for a layered network. This module imports no JAX."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from nanova.inference.optimizer_settings import DescentSettings, MarquardtSettings

ActivationName = Literal["sigmoid", "relu", "swish", "rep"]


class Optimizer(DescentSettings):
    """Settings of an optimizer that can train a layered network. The algorithms are in `solvers`."""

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
