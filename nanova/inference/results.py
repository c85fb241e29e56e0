"""What a trainer returns, for any kind of network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Predictor
from nanova.inference.posterior import Uncertainty

Network = TypeVar("Network", bound=Predictor, covariant=True)
Stop = Literal["max_steps", "patience", "tolerance", "converged", "diverged"]


@dataclass(frozen=True)
class TrainerScore:
    """One trainer's out-of-fold RMSE, in scaled units, and its weight in the ensemble."""

    rmse: float
    weight: float


@dataclass(frozen=True)
class StackingResult:
    """How the trainers of an ensemble were weighted.

    Attributes
    ----------
    scores
        By the name of each trainer that was cross-validated, the heaviest first.
    n_rows
        The held-out rows that the weights come from.
    n_folds
        The folds of those rows. One stands for a single hold-out.
    """

    scores: Mapping[str, TrainerScore]
    n_rows: int
    n_folds: int


@dataclass(frozen=True)
class TrainResult(Generic[Network]):
    """A trained network, and how its training went.

    Attributes
    ----------
    network
        With the weights of `best_step`.
    history
        The learning curve: step, seconds, train_rmse, validation_rmse and perhaps test_rmse. It is empty if
        the problem had no rows to monitor.
    best_step
        The step whose weights were kept.
    stopped
        Why training ended.
    uncertainty
        Draws from the posterior and the noise variance, if the trainer gives them.
    choices
        What was decided from the rows, such as the rank.
    warnings
        What went wrong on the way.
    holds_rows
        Whether the inputs of training rows can be read from the network.
    unconstrained
        The network before any input was made monotone, if one was.
    state
        What the same trainer needs for a warm start from this result.
    seconds
        The time that it took, if the trainer keeps its own. A resumed training counts its earlier time.
    """

    network: Network
    history: pd.DataFrame
    best_step: int
    stopped: Stop
    uncertainty: Uncertainty[Any] | None = None
    choices: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[Diagnostic] = ()
    holds_rows: bool = False
    unconstrained: Any = None
    state: Any = None
    seconds: float | None = None

    @property
    def diverged(self) -> bool:
        """Whether the loss blew up, so that the network is of no use."""
        return self.stopped == "diverged"

    @property
    def validation_rmse(self) -> float:
        """The validation error at `best_step`."""
        return float(self.history.set_index("step").validation_rmse[self.best_step])
