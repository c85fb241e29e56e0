"""The settings that the optimizers of both networks have in common."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from nanova.base.settings import Settings


class DescentSettings(Settings):
    """The settings of any optimizer that lowers a loss step by step."""

    name: str
    max_steps: PositiveInt
    patience: PositiveInt  # Stop after this many steps without a better validation error.
    tolerance: NonNegativeFloat = 5e-5  # Stop once the validation RMSE is below this.
    l2: NonNegativeFloat = 0.0


class MarquardtSettings(DescentSettings):
    name: Literal["lm"] = "lm"
    max_steps: PositiveInt = 100
    patience: PositiveInt = 50
    first_rows: PositiveInt = 2000  # The size of the sample that the first steps use.
