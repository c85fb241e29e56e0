"""A first fit, which held-out rows can measure, and then perhaps a second one to all the rows."""

import time
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from nanova.base.errors import RunError
from nanova.data.splits import Splits
from nanova.fitting.recipe import Recipe
from nanova.training.assignment import Assignment, Training

# The second fit is dropped if its error is above _WORSE times the first one's, plus a negligible amount.
_WORSE, _NEGLIGIBLE = 2, 1e-5


@dataclass(frozen=True)
class Stages:
    recipe: Recipe
    splits: Splits
    first: Training[Any]  # Fitted to the training rows.
    final: Training[Any]  # The one to deliver.
    seconds: float = 0.0  # Of both, compilation included.

    @classmethod
    def trained(
        cls,
        recipe: Recipe,
        splits: Splits,
        rng: np.random.Generator,
        label: str = "",
        *,
        watch_test: bool = False,
    ) -> Self:
        """Train both. `watch_test` adds the test error to the first one's curve, and changes nothing else."""
        recipe.model.check(recipe.optimizer, *splits.train.x.shape)
        seen = {name: rows for name, rows in splits.by_name.items() if watch_test or name != "test"}
        assignment = Assignment(
            seen, splits.encoding, recipe.optimizer, recipe.activation, label, splits.refit
        )
        (first_rng, second_rng), started = rng.spawn(2), time.perf_counter()
        with threadpool_limits(1):  # See `training.threads`: rounding must not depend on the cores.
            first = final = recipe.model.train(assignment, first_rng)
            if splits.refit and not first.diverged:
                # No row is left to validate the second fit, so it keeps the first one's choices.
                everything = {"train": splits.all, "validation": splits.all}
                again = replace(
                    assignment, rows=everything, label=f"{label}, all rows".lstrip(", "), to_go_on=False
                )
                try:
                    final = _better(first, recipe.model.retrain(first, again, second_rng), splits)
                except RunError:  # Its weights overflowed.
                    final = _instead(first, splits)
        first, final = (replace(training, progress=None) for training in (first, final))
        return cls(recipe, splits, first, final, time.perf_counter() - started)

    @property
    def fell_back(self) -> bool:
        """Whether a second fit was made, and dropped."""
        return self.splits.refit and self.final.network is self.first.network


def _better(first: Training[Any], second: Training[Any], splits: Splits) -> Training[Any]:
    """The second fit with the first one's error sizes, unless it is worse on rows that it has seen."""
    rows = splits.held_out
    before, after = (training.network.predict(rows.x) - rows.y for training in (first, second))
    if second.diverged or not np.std(after) <= _WORSE * np.std(before) + _NEGLIGIBLE:
        return _instead(first, splits)
    if first.uncertainty and second.uncertainty:
        # If the second fit claims less noise, no unseen row shows that its errors are smaller.
        claim = max(1, first.uncertainty.noise / second.uncertainty.noise) ** 0.5
        scores = claim * first.uncertainty.calibrated(rows.x, before).scores
        # Nor can they be smaller than on rows that it has seen.
        scores = np.maximum(scores, second.uncertainty.calibrated(rows.x, after).scores)
        second = replace(second, uncertainty=replace(second.uncertainty, scores=scores))
    return replace(second, warnings=first.warnings)


def _instead(first: Training[Any], splits: Splits) -> Training[Any]:
    """The first fit, with a warning that it stands in for the second."""
    share = len(splits.train) / len(splits.all)
    warning = f"The fit to all rows came out worse, so the model is the one fitted to {share:.0%} of them."
    return replace(first, warnings=[*first.warnings, warning])
