"""The networks of one fit: a first one, perhaps a second to all the rows, and one for each fold."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int
from threadpoolctl import threadpool_limits

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import RunError
from nanova.base.progress import hide_progress
from nanova.base.workers import shared_out
from nanova.data.dataset import SplitRule
from nanova.data.rows import Rows
from nanova.fitting import folds
from nanova.fitting.config import FitConfig
from nanova.fitting.folds import Fold
from nanova.fitting.splits import Splits
from nanova.inference.trainer import Assignment, TrainResult

# The second fit is dropped if its error is above _WORSE times the first one's, plus a negligible amount.
_WORSE, _NEGLIGIBLE = 2, 1e-5


class Trial(NamedTuple):
    """A network, and rows that had no part in it or in any choice about it."""

    training: TrainResult[Any]
    fitted: Rows
    test: Rows


@dataclass(frozen=True)
class Stages:
    recipe: FitConfig
    splits: Splits
    first: TrainResult[Any]  # Fitted to the first fold's training rows.
    final: TrainResult[Any]  # The one to deliver.
    trials: Sequence[Trial]  # Their errors are the ones that are reported.
    seconds: float = 0.0  # Of them all, compilation included.

    @classmethod
    def trained(
        cls,
        recipe: FitConfig,
        splits: Splits,
        rng: np.random.Generator,
        label: str = "",
        *,
        watch_test: bool = False,
        hasty: bool = False,
        enough: float = 0.0,
    ) -> Self:
        """`watch_test` adds the test error to the first one's curve, and changes nothing else."""
        recipe.model.check(recipe.optimizer, *splits.train.x.shape)
        seen = {name: rows for name, rows in splits.by_name.items() if watch_test or name != "test"}
        assignment = Assignment(
            seen, splits.encoding, recipe.optimizer, recipe.activation, label, splits.refit, hasty, enough
        )
        (first_rng, second_rng, *fold_rngs), started = rng.spawn(2 + len(splits.folds)), time.perf_counter()

        def main() -> tuple[TrainResult[Any], TrainResult[Any]]:
            first = final = recipe.model.train(assignment, first_rng)
            if splits.refit and not first.diverged:
                final = _second(recipe, first, assignment, splits, second_rng)
            return _ended(first), _ended(final)

        tried = zip(splits.folds, fold_rngs, strict=True) if splits.folds[1:] else ()
        jobs = [partial(_rehearsed, recipe, assignment, fold, own) for fold, own in tried]
        with threadpool_limits(1):  # See `training.threads`: rounding must not depend on the cores.
            networks, trials = shared_out(__name__, main, jobs)
        first, final = networks
        stages = cls(recipe, splits, first, final, trials, time.perf_counter() - started)
        if splits.novelty.test is not None:
            return replace(stages, trials=[Trial(final, stages.fitted, splits.test)])
        return replace(stages, trials=trials or [Trial(first, splits.train, splits.test)])

    def held_out_by(self, clusters: Int[np.ndarray, " rows"], name: str, rng: np.random.Generator) -> Self:
        """The same networks to deliver, with trials that are tested on whole clusters of rows.

        `clusters` has a number for each `Rows.place`, from the column with this `name`. The trials are not
        told of them, as the delivered network was not. So they err on a new cluster as it will.
        """
        recipe, rows = self.recipe, self.splits.all
        clustered = replace(rows, group=clusters[rows.index])
        once = folds.is_large(clustered) or not recipe.model.measure
        tests = [fold.test for fold in folds.rotated(clustered, once=once)]
        assignment = Assignment({}, self.splits.encoding, recipe.optimizer, recipe.activation, to_go_on=True)
        first, *others = (
            partial(_rehearsed, recipe, assignment, folds.with_test(rows.without(test), test), own)
            for test, own in zip(tests, rng.spawn(len(tests)), strict=True)
        )
        with threadpool_limits(1):
            trial, trials = shared_out(__name__, first, others)
        splits = replace(self.splits, all=clustered, novelty=SplitRule("groups", name))
        return replace(self, splits=splits, trials=[trial, *trials])

    def changed(self, change: Callable[[Any], Any]) -> Self:
        """The stages with every network changed. One that serves twice still does."""
        networks = {
            id(one.network): one.network
            for one in (self.first, self.final, *(t.training for t in self.trials))
        }
        networks = {key: change(network) for key, network in networks.items()}

        def new(training: TrainResult[Any]) -> TrainResult[Any]:
            return replace(training, network=networks[id(training.network)])

        trials = [trial._replace(training=new(trial.training)) for trial in self.trials]
        return replace(self, first=new(self.first), final=new(self.final), trials=trials)

    @property
    def fell_back(self) -> bool:
        """Whether a second fit was made, and dropped."""
        return self.splits.refit and self.final.network is self.first.network

    @property
    def fitted(self) -> Rows:
        """The rows that the delivered network is fitted to."""
        return self.splits.train if self.final.network is self.first.network else self.splits.all


def _rehearsed(recipe: FitConfig, assignment: Assignment, fold: Fold, rng: np.random.Generator) -> Trial:
    """Both fits once more, in haste and without the fold's test rows."""
    first = replace(assignment, rows={"train": fold.train, "validation": fold.validation}, hasty=True)
    with hide_progress():
        training = recipe.model.rehearse(first, _on(fold.seen, first), rng)
    return Trial(_ended(training), fold.seen, fold.test)


def _on(rows: Rows, first: Assignment) -> Assignment:
    """No row is left to validate a second fit, so it keeps the first one's choices."""
    return replace(first, rows={"train": rows, "validation": rows}, to_go_on=False)


def _ended(training: TrainResult[Any]) -> TrainResult[Any]:
    return replace(training, progress=None)


def _second(
    recipe: FitConfig,
    first: TrainResult[Any],
    assignment: Assignment,
    splits: Splits,
    rng: np.random.Generator,
) -> TrainResult[Any]:
    """The fit to all the rows, unless it is worse than the first one on rows that only it has seen."""
    again = replace(_on(splits.all, assignment), label=f"{assignment.label}, all rows".lstrip(", "))
    try:
        second = recipe.model.retrain(first, again, rng)
    except RunError:  # Its weights overflowed.
        return _instead(first, splits)
    rows = splits.all.without(splits.train)
    errors = (
        splits.encoding.link.comparison_errors(rows.y, one.network.predict(rows.x)) for one in (first, second)
    )
    before, after = (np.sqrt(np.cov(one, aweights=rows.weight, ddof=0)) for one in errors)
    if second.diverged or not after <= _WORSE * before + _NEGLIGIBLE:
        return _instead(first, splits)
    return replace(second, warnings=first.warnings)


def _instead(first: TrainResult[Any], splits: Splits) -> TrainResult[Any]:
    """The first fit, with a warning that it stands in for the second."""
    share = len(splits.train) / len(splits.all)
    warning = Diagnostic(
        "second_fit_worse",
        f"The fit to all rows came out worse, so the model is the one fitted to {share:.0%} of them. Another "
        "seed may do better.",
    )
    return replace(first, warnings=[*first.warnings, warning])
