"""Cross-validation of trainers: each one fits each fold, and predicts the rows that the fold holds out."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from nanova.base.errors import RunError
from nanova.base.progress import hide_progress
from nanova.base.protocols import PerRow, Points, RowMask
from nanova.base.threads import map_threads
from nanova.base.workers import run_jobs
from nanova.data.rows import Rows
from nanova.data.screening.outliers import find_extremes, find_outliers
from nanova.inference.results import StackingResult, TrainerScore, TrainResult
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS, ROBUST
from nanova.trainers.interface import Budget, Trainer
from nanova.trainers.problem import Problem, rms
from nanova.trainers.stacking import stacking_weights

TrainerWeights = Mapping[str, float]  # By trainer: those that have any, the heaviest first. They sum to 1.
_FoldResult = tuple[TrainResult[Any], PerRow]  # A fit, and its held-out errors in the encoding's units.


class CrossValidation:
    """The fits of some trainers to the same folds, and their out-of-fold errors.

    Parameters
    ----------
    problems
        Each fold's training rows.
    held_out
        Each fold's other rows, as the encoding scales them.
    budget
        That of a fit to one fold.
    rng
        Each fit gets a generator that is spawned from it.

    Attributes
    ----------
    trainers, fits, errors
        By name: each trainer that was run, its fit to each fold, and its deviance residuals at the held-out
        rows. These are on the scale of the first problem, whose target has a standard deviation of 1.
    """

    def __init__(
        self, problems: Sequence[Problem], held_out: Sequence[Rows], budget: Budget, rng: np.random.Generator
    ) -> None:
        self.problems = list(problems)
        self.held_out, self.budget, self.rng = held_out, budget, rng
        self.trainers: dict[str, Trainer] = {}
        self.fits: dict[str, list[TrainResult[Any]]] = {}
        self.errors: dict[str, PerRow] = {}
        # An empty cell is noise, so its row is not scored, unless that would leave under half of the rows.
        self._scored = [rows.sample(2 * LIMITS.scoring_rows) for rows in held_out]
        complete = [rows.complete_cases() for rows in self._scored]
        if 2 * sum(map(len, complete)) >= sum(map(len, self._scored)):
            self._scored = complete
        self._rows = Rows.concatenate(*self._scored)
        self._is_real_extreme = _real_extremes(self._rows, problems[0])

    def run(self, **trainers: Trainer) -> None:
        """Fit these trainers to every fold. One whose name was run before goes on from its earlier fits."""
        for name, results in self._fit(trainers, range(len(self.problems))).items():
            self._keep(name, trainers[name], results)

    def race(self, name: str, trainer: Trainer) -> None:
        """Run a trainer, unless the first quarter of the folds finds it far behind the best one.

        If it fails, the trainers that have been run stand in for it.
        """
        n_first = math.ceil(len(self.problems) / 4)
        try:
            results = self._fit({name: trainer}, range(n_first))[name]
            if self.problems[n_first:] and self._is_far_behind(self._pool(results)):
                return
            results += self._fit({name: trainer}, range(n_first, len(self.problems)))[name]
        except RunError:
            if self.trainers:
                return
            raise
        self._keep(name, trainer, results)

    def drop(self, *names: str) -> None:
        """Take these trainers out of the running."""
        for name in names:
            del self.trainers[name], self.fits[name], self.errors[name]

    def rmse(self, name: str | None = None) -> float:
        """Return a trainer's out-of-fold RMSE, or else the best one's."""
        return rms(self.errors[name]) if name else min(map(rms, self.errors.values()))

    def stack(self, without: Rows | None = None) -> TrainerWeights:
        """Return the weights under which the trainers' mean errs least, on the rows other than `without`."""
        if len(self.errors) == 1:
            return dict.fromkeys(self.errors, 1.0)
        used = ~np.isin(self._rows.sample_key, without.sample_key if without else [])
        if not used.any():
            return dict.fromkeys(self.errors, 1 / len(self.errors))
        errors = np.array(list(self.errors.values()))[:, used]
        weights = zip(
            self.errors, stacking_weights(errors, self._is_real_extreme[used]).tolist(), strict=True
        )
        return {name: weight for name, weight in sorted(weights, key=lambda item: -item[1]) if weight}

    def summarise(self, weights: TrainerWeights) -> StackingResult:
        """Return every trainer's error beside its weight."""
        scale = self.problems[0].transform.scale
        names = sorted(self.errors, key=lambda name: (-weights.get(name, 0), self.rmse(name)))
        scores = {name: TrainerScore(scale * self.rmse(name), weights.get(name, 0.0)) for name in names}
        return StackingResult(scores, len(np.unique(self._rows.index)), len(self.problems))

    def predict(self, weights: TrainerWeights, rows: Rows) -> PerRow:
        """Predict rows out of fold, on the first problem's scale. Fold 0 takes those that none holds out."""
        fold_of_row = np.zeros(len(rows), int)
        for k, held_out in enumerate(self.held_out):
            fold_of_row[np.isin(rows.sample_key, held_out.sample_key)] = k
        predicted = np.zeros(len(rows))
        for k in np.unique(fold_of_row):
            predicted[fold_of_row == k] = self.predict_by_fold(k, weights, rows.x[fold_of_row == k])
        return predicted

    def predict_by_fold(self, k: int, weights: TrainerWeights, x: Points) -> PerRow:
        """Predict by the fits to fold k, on the first problem's scale."""
        problem = self.problems[k]
        values = [self.fits[name][k].network.predict(x[:, problem.inputs]) for name in weights]
        in_units = problem.transform.to_units(np.dot(list(weights.values()), values))
        return self.problems[0].transform.to_scaled(in_units)

    def can_model_noise(self) -> bool:
        """Tell whether the best fit's errors show how the size of the noise follows the prediction.

        They do not if it comes close to its own rows, since its errors elsewhere are then no noise. Nor if it
        explains little: its predictions then echo the noise, and trusting the high ones less would pull the
        mean down.
        """
        problem = self.problems[0]
        if problem.likelihood.known_noise or problem.encoding.is_deterministic:
            return False
        if self.rmse() > ENSEMBLE.heteroscedastic_max_rmse:
            return False
        in_sample = self._in_sample_errors(min(self.errors, key=self.rmse))
        return bool(in_sample.std() > ENSEMBLE.heteroscedastic_min_train_rmse)

    def errs_by_noise(self, name: str) -> bool:
        """Tell whether a trainer's errors are surely noise: they are large, or there are replicates.

        Small ones may be misfit even in its own rows, and to trust those rows less would only add to it.
        """
        problem = self.problems[0]
        is_sure = self.rmse() > ENSEMBLE.heteroscedastic_max_rmse or problem.rows.is_grouped
        return is_sure and not problem.likelihood.known_noise and self.is_mostly_noise(name)

    def is_mostly_noise(self, name: str) -> bool:
        """Tell whether a trainer errs almost as much in its own rows as in others, as it does by noise."""
        if self.problems[0].encoding.is_deterministic:
            return False
        in_sample = np.median(np.abs(self._in_sample_errors(name)))
        return bool(in_sample > ROBUST.min_noise_share * np.median(np.abs(self.errors[name])))

    def model_noise(self) -> None:
        """Let each fold's noise follow the prediction as its fits' own errors do, and resume those fits."""
        for k, problem in enumerate(self.problems):
            predicted = np.mean(
                [fits[k].network.predict(problem.rows.x) for fits in self.fits.values()], axis=0
            )
            self.problems[k] = problem.with_uneven_noise(predicted)
        self.run(**self.trainers)

    def _fit(self, trainers: Mapping[str, Trainer], folds: range) -> dict[str, list[_FoldResult]]:
        several = len(self.problems) > 1
        jobs = []
        for name, trainer in trainers.items():
            for k, rng in zip(folds, self.rng.spawn(len(folds)), strict=True):
                fit = partial(
                    trainer.fit, self.problems[k], self.budget, rng, self.fits.get(name, [])[k : k + 1]
                )
                jobs.append(partial(_score, fit, self.problems[k], self._scored[k], quiet=several))
        # A single fold has many rows, so its jobs spend their time in NumPy, and threads suffice.
        in_processes = several and not any(each.prefers_threads for each in trainers.values())
        results = iter(run_jobs(jobs, "fold") if in_processes else map_threads(operator.call, jobs))
        return {name: [next(results) for _ in folds] for name in trainers}

    def _in_sample_errors(self, name: str) -> PerRow:
        problem = self.problems[0]
        return problem.residuals(self.fits[name][0].network, problem.rows.sample(LIMITS.scoring_rows))

    def _keep(self, name: str, trainer: Trainer, results: Sequence[_FoldResult]) -> None:
        self.trainers[name] = trainer
        self.fits[name] = [fit for fit, _ in results]
        self.errors[name] = self._pool(results)

    def _pool(self, results: Sequence[_FoldResult]) -> PerRow:
        return np.concatenate([errors for _, errors in results]) / self.problems[0].transform.scale

    def _is_far_behind(self, errors: PerRow) -> bool:
        """Whether the first folds' errors are far above the best trainer's, both there and overall."""
        if not (len(errors) and self.errors):
            return False
        best_there = min(rms(others[: len(errors)]) for others in self.errors.values())
        return rms(errors) > ENSEMBLE.abandon_rmse_ratio * max(best_there, self.rmse())


def _score(
    fit: Callable[[], TrainResult[Any]], problem: Problem, held_out: Rows, *, quiet: bool
) -> _FoldResult:
    # An overflow shows as a rejected step.
    with np.errstate(all="ignore"), hide_progress() if quiet else nullcontext():
        result = fit()
        return result, problem.transform.scale * problem.residuals(result.network, problem.rescale(held_out))


def _real_extremes(scored: Rows, problem: Problem) -> RowMask:
    """Which targets belong to a long tail or to a regime of their own, and so are no wrong entries."""
    every = Rows.concatenate(problem.rescale(scored), problem.rows.without(scored))
    return (find_extremes(every.y) & ~find_outliers(every.y, every.x, problem.columns))[: len(scored)]
