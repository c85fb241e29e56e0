"""One training of a layered network: an optimizer's steps, early stopping, checkpoints and a curve."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nanova.base.progress import progress_bar
from nanova.base.stopwatch import Stopwatch, paused
from nanova.data.rows import Rows
from nanova.inference.results import Stop, TrainResult
from nanova.mixed.blocks import jax_settings
from nanova.mixed.checkpoints import Checkpoints, CurvePoint, Iterate, Progress
from nanova.mixed.layers import LayeredNetwork
from nanova.mixed.objective import Objective, flatten, unflatten
from nanova.mixed.optimizers import OPTIMIZERS
from nanova.mixed.settings import Optimizer

_BLOW_UP = 10  # A run has diverged if it ends with this many times the error that it started with.


@dataclass(frozen=True)
class Training:
    """How networks are trained, and how that is watched.

    Attributes
    ----------
    optimizer
        Its settings.
    validation
        The rows to stop early by. The weights that are best on them are kept.
    test
        If given, the curve has their error under the weights that are kept at each step.
    checkpoints
        Where to save the progress, and to take it from if it is there.
    on_point
        Is called with each point of the curve as it arrives.
    """

    optimizer: Optimizer
    validation: Rows
    test: Rows | None = None
    checkpoints: Checkpoints | None = None
    on_point: Callable[[CurvePoint], None] | None = None

    def run(self, objective: Objective, seed: int, *labels: str) -> TrainResult[LayeredNetwork]:
        """Minimise the objective, starting from its network. The `labels` are for the progress bar."""
        path = self._checkpoint_path(objective, seed)
        # An overflow shows as a rejected step or a diverged run.
        with (
            jax_settings(),
            np.errstate(all="ignore"),
            progress_bar(self.optimizer.max_steps, *labels) as bar,
        ):
            progress = (self.checkpoints and self.checkpoints.load(path)) or self._begin(objective)
            self._report(*progress.curve)
            earlier_seconds = progress.curve[-1].seconds
            stopwatch = Stopwatch()
            iterates = OPTIMIZERS[self.optimizer.name](self.optimizer, objective, progress.latest, seed)
            while not progress.stopped:
                self._advance(progress, objective, next(iterates, None), earlier_seconds + stopwatch.seconds)
                bar.set_postfix_str(f"validation RMSE {progress.best_point.validation_rmse:.2e}", False)
                bar.update(progress.latest.step - bar.n)
                if self.checkpoints:
                    with paused():
                        self.checkpoints.save(path, progress)
        return self._to_result(objective, progress)

    def _checkpoint_path(self, objective: Objective, seed: int) -> Path:
        if not self.checkpoints:
            return Path()
        rows = objective.rows
        settings = f"{self.optimizer.model_dump()} {objective.l2} {bool(objective.user_penalty)} {seed}"
        return self.checkpoints.path_for(settings, flatten(objective.template), rows.x, rows.y, rows.weight)

    def _begin(self, objective: Objective) -> Progress:
        start = flatten(objective.template)
        first = Iterate(0, start, objective.rmse(start) ** 2)
        point = self._measure(objective, first, 0.0, None)
        return Progress(first, [point], start, point)

    def _report(self, *points: CurvePoint) -> None:
        if self.on_point:
            with paused():
                for point in points:
                    self.on_point(point)

    def _measure(
        self, objective: Objective, iterate: Iterate, seconds: float, best: CurvePoint | None
    ) -> CurvePoint:
        """The user's penalty counts in the loss. Without it, an early step that ignores it would be kept."""
        rmse = Objective(objective.template, self.validation).rmse(iterate.parameters)
        loss = rmse**2 + objective.user_penalty_at(iterate.parameters)
        test_rmse = best.test_rmse if best else np.nan
        if self.test and (not best or loss < best.loss):
            with paused():
                test_rmse = Objective(objective.template, self.test).rmse(iterate.parameters)
        return CurvePoint(iterate.step, seconds, float(np.sqrt(iterate.train_mse)), rmse, test_rmse, loss)

    def _advance(
        self, progress: Progress, objective: Objective, iterate: Iterate | None, seconds: float
    ) -> None:
        """Record the optimizer's next iterate, or that it has none."""
        if not iterate:
            progress.stopped = "converged"
            return
        point = self._measure(objective, iterate, seconds, progress.best_point)
        self._report(point)
        progress.latest = iterate
        progress.curve.append(point)
        if point.loss < progress.best_point.loss:
            progress.best, progress.best_point = iterate.parameters, point
        progress.stopped = self._reason_to_stop(point, progress.best_point)

    def _reason_to_stop(self, point: CurvePoint, best: CurvePoint) -> Stop | None:
        if not np.isfinite(point.train_rmse + point.loss):
            return "diverged"
        if max(best.validation_rmse**2, best.loss) < self.optimizer.tolerance**2:
            return "tolerance"
        if point.step == self.optimizer.max_steps:
            return "max_steps"
        return "patience" if point.step - best.step >= self.optimizer.patience else None

    def _to_result(self, objective: Objective, progress: Progress) -> TrainResult[LayeredNetwork]:
        assert progress.stopped
        first, last = progress.curve[0], progress.curve[-1]
        # After a warm-up, a penalty may raise the error many times over, but hardly beyond a constant's.
        limit = _BLOW_UP * max(
            first.train_rmse, objective.rows.variance**0.5 if objective.user_penalty else 0
        )
        stopped = "diverged" if last.train_rmse > limit else progress.stopped
        history = pd.DataFrame(progress.curve)
        if objective.user_penalty:
            history["penalty"] = history.loss - history.validation_rmse**2
        history = history.drop(columns=["loss"] if self.test else ["loss", "test_rmse"])
        network = unflatten(objective.template, progress.best)
        return TrainResult(network, history, progress.best_point.step, stopped, seconds=last.seconds)
