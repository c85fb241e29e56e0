"""How far each of several fits counts in their mean, by their errors on rows that they have not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Predictor
from nanova.data.encoding import Encoding
from nanova.data.rows import Rows
from nanova.inference.posterior import Uncertainty


@dataclass(frozen=True)
class TrainerScore:
    rmse: float  # In scaled units.
    weight: float


@dataclass(frozen=True)
class StackingResult:
    scores: Mapping[str, TrainerScore]  # By the name of each member that was tried.
    n_rows: int  # That judged them.
    n_folds: int  # One stands for a single hold-out.


# What a trainer is given, and what it returns.

Trained = TypeVar("Trained", bound=Predictor, covariant=True)

Stop = Literal["max_steps", "patience", "tolerance", "converged", "diverged"]
# The rows to fit are under "train", and those that choose under "validation". Any others are only watched:
# their error joins the learning curve.
SeenRows = Mapping[str, Rows]


@dataclass(frozen=True)
class Assignment:
    rows: SeenRows
    encoding: Encoding
    optimizer: Any  # Settings that passed the model's `check`.
    activation: str
    label: str = ""  # For the progress bar.
    to_go_on: bool = False  # Whether a second fit will go on from this one.
    hasty: bool = False  # Whether the fit only serves to be judged, and may give up a little for speed.
    enough: float = 0.0  # An error that need not be bettered.

    @cached_property
    def seen(self) -> SeenRows:
        """The rows in the order of their lots, so that not even rounding depends on how they were stored."""
        return {name: rows.sample() for name, rows in self.rows.items()}


@dataclass(frozen=True)
class TrainResult(Generic[Trained]):
    network: Trained  # With the weights of `best_step`.
    history: pd.DataFrame  # step, seconds, train_rmse, validation_rmse
    best_step: int
    stopped: Stop
    uncertainty: Uncertainty[Any] | None = None
    choices: Mapping[str, Any] = field(default_factory=dict)  # What was decided from the rows.
    warnings: Sequence[Diagnostic] = ()
    stacking: StackingResult | None = None  # If it is made of members.
    holds_rows: bool = False  # Whether the inputs of training rows can be read from it.
    unconstrained: Any = None  # The network before any input was held monotone.
    progress: Any = None  # What the model's `retrain` can go on from, if the network is not enough.

    @property
    def diverged(self) -> bool:
        return self.stopped == "diverged"

    @property
    def validation_rmse(self) -> float:
        return float(self.history.set_index("step").validation_rmse[self.best_step])
