"""One training of a layered network: an optimizer's steps, early stopping, checkpoints and a curve."""

from collections.abc import Callable
from dataclasses import dataclass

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
        start = flatten(objective.template)
        report = self.on_point or (lambda _: None)
        path = progress = None
        if self.checkpoints:
            settings = f"{self.optimizer.model_dump()} {objective.l2} {seed}"
            rows = objective.rows
            path = self.checkpoints.path_for(settings, start, rows.x, rows.y, rows.weight)
            progress = self.checkpoints.load(path)

        def save() -> None:
            if self.checkpoints and path and progress:
                with paused():
                    self.checkpoints.save(path, progress)

        # An overflow shows as a rejected step or a diverged run.
        with (
            jax_settings(),
            np.errstate(all="ignore"),
            progress_bar(self.optimizer.max_steps, *labels) as bar,
        ):
            if not progress:
                first = Iterate(0, start, objective.rmse(start) ** 2)
                point = self._measure(objective, first, 0.0, None)
                progress = Progress(first, [point], start, point)
            for point in progress.curve:
                report(point)
            earlier_seconds, stopwatch = progress.curve[-1].seconds, Stopwatch()
            iterates = OPTIMIZERS[self.optimizer.name](self.optimizer, objective, progress.latest, seed)
            while not progress.stopped:
                if iterate := next(iterates, None):
                    point = self._measure(
                        objective, iterate, earlier_seconds + stopwatch.seconds, progress.best_point
                    )
                    self._advance(progress, iterate, point)
                    with paused():
                        report(point)
                    bar.set_postfix_str(
                        f"validation RMSE {progress.best_point.validation_rmse:.2e}", refresh=False
                    )
                    bar.update(point.step - bar.n)
                else:
                    progress.stopped = "converged"
                save()
        return self._to_result(objective, progress)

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

    def _advance(self, progress: Progress, iterate: Iterate, point: CurvePoint) -> None:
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
