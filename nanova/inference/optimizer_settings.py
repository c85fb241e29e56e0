"""Optimizer settings that the product network and the paper's networks share."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from nanova.base.settings import Settings


class DescentSettings(Settings):
    """Settings of any optimizer that lowers a loss step by step.

    Attributes
    ----------
    name
        Identifies the optimizer in a configuration.
    max_steps
        Stop after this many steps.
    patience
        Stop after this many steps without a better validation error.
    tolerance
        Stop once the validation RMSE is below this.
    l2
        Coefficient of the penalty on the squared weights.
    """

    name: str
    max_steps: PositiveInt
    patience: PositiveInt
    tolerance: NonNegativeFloat = 5e-5
    l2: NonNegativeFloat | None = 0.0


class MarquardtSettings(DescentSettings):
    """Settings of Levenberg–Marquardt.

    Attributes
    ----------
    first_rows
        Size of the sample of training rows that the first steps use.
    """

    name: Literal["lm"] = "lm"
    max_steps: PositiveInt = 100
    patience: PositiveInt = 50
    first_rows: PositiveInt = 2000
