"""The interface of every trainer: it fits a problem within a budget, and may start from earlier fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from nanova.base.protocols import PerRow, Points
from nanova.inference.results import TrainResult
from nanova.mixed.checkpoints import Checkpoints, CurvePoint
from nanova.trainers.hyperparameters import LIMITS
from nanova.trainers.problem import Problem


@dataclass(frozen=True)
class Budget:
    """How much work a trainer may do. The defaults are those of a final fit.

    Attributes
    ----------
    n_draws
        Draws from the posterior.
    n_fits
        The most least-squares solutions from different starts that are averaged.
    n_nets, step_share
        The nets of wave units that are averaged, and the share of the full number of steps that they take.
    tuning_rows
        The rows that a Gaussian process is tuned on. A step's time grows with their square, at least.
    solving_rows
        The rows that it is then conditioned on.
    max_centres
        The units of a Gaussian process. A variance takes time in their square.
    target_rmse
        An error, in the encoding's units, that need not be bettered.
    compress
        Whether to spend time on a network with few units, which predicts quickly.
    """

    n_draws: int = 100
    n_fits: int = 6
    n_nets: int = 4
    step_share: float = 1.0
    tuning_rows: int = 400
    solving_rows: int = LIMITS.rows
    max_centres: int = 1024
    target_rmse: float = 0.0
    compress: bool = True

    def for_folds(self, n_folds: int) -> Self:
        """Return the budget of each fold. A single hold-out does most of the final fit's work for it."""
        return (
            replace(self, n_draws=30, step_share=0.7, solving_rows=6000) if n_folds == 1 else self.reduced()
        )

    def reduced(self) -> Self:
        """Return the budget of one fit among many: a fold's, or a weak component's of a curve."""
        return replace(self, n_draws=30, n_fits=1, n_nets=2, tuning_rows=250, compress=False)

    def for_weight(self, weight: float) -> Self:
        """Return a trainer's share of the draws, so that pooling them mixes the posteriors by weight."""
        return replace(self, n_draws=math.ceil(self.n_draws * weight))


@dataclass(frozen=True)
class RunContext:
    """What a run adds to a fit, besides its settings. Only the paper's networks use more than the first two.

    Attributes
    ----------
    label
        For the progress bars.
    monitor_test
        Whether to add the test error to the learning curve. It changes nothing else.
    teacher
        Another model's predictions, in the data's units, which the network learns beside the rows.
    checkpoints
        Where each training saves its progress, and takes it from.
    on_point
        Is called with each point of each learning curve, as it arrives.
    """

    label: str = ""
    monitor_test: bool = False
    teacher: Callable[[Points], PerRow] | None = None
    checkpoints: Checkpoints | None = None
    on_point: Callable[[CurvePoint], None] | None = None


class Trainer(Protocol):
    """A way to fit a network."""

    @property
    def prefers_threads(self) -> bool:
        """Whether its folds are better fitted on threads than in worker processes."""

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[Any]] = (),
    ) -> TrainResult[Any]:
        """Fit a network to `problem.rows`.

        Parameters
        ----------
        problem
            The rows, with their likelihood and the inputs' distributions.
        budget
            Limits on the work.
        rng
            The only source of randomness.
        warm_starts
            This trainer's fits to subsets of the rows, which it may take over as much of as serves.

        Returns
        -------
        TrainResult
            On the problem's scale, and in its inputs.
        """
