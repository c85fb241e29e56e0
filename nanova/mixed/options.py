"""The settings of the optimizers that train a layered network. Reading them needs no JAX."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from nanova.inference.optimizer_settings import DescentSettings, MarquardtSettings


class Optimizer(DescentSettings):
    def memory_needed(self, n_rows: int, n_parameters: int) -> int:
        """The bytes in the optimizer's matrices."""
        return 0


class LevenbergMarquardt(MarquardtSettings, Optimizer):
    def memory_needed(self, n_rows: int, n_parameters: int) -> int:
        return 8 * n_parameters * (2 * n_rows + 3 * n_parameters)


class Bfgs(Optimizer):
    name: Literal["bfgs"] = "bfgs"
    max_steps: PositiveInt = 4000
    patience: PositiveInt = 1000

    def memory_needed(self, n_rows: int, n_parameters: int) -> int:
        return 8 * n_parameters**2


class Adam(Optimizer):
    name: Literal["adam"] = "adam"
    max_steps: PositiveInt = 20_000
    patience: PositiveInt = 10_000
    learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt = 250
