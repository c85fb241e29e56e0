"""What holding inputs monotone has cost on held-out rows, and whether those rows speak against it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.optimize import isotonic_regression

from nanova.base.defaults import DIRECTION_NAMES
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow
from nanova.data.links import LOGIT
from nanova.data.marginals import midpoint_probabilities
from nanova.fitting.cross_validate import Trial
from nanova.fitting.out_of_fold import Judge, Judging

_ROWS, _POINTS = 2000, 64  # Of each fold, and along the input.
_CLEAR, _NOTABLE = 2.0, 0.005  # A gain's standard errors, and its share of the loss.
_COSTLY = 0.02  # Of the variance.


@dataclass(frozen=True)
class Constraining:
    held: Judging

    @cached_property
    def free(self) -> Judging:
        """The same trials, as they were before the constraint."""

        def released(trial: Trial) -> Trial:
            return trial._replace(training=replace(trial.training, network=trial.training.unconstrained))

        return Judging(replace(self.held.stages, trials=list(map(released, self.held.stages.trials))))

    @property
    def scores(self) -> dict[str, float]:
        loss = {"unconstrained_log_loss": self.free.scores["log_loss"]} if self.held.link == LOGIT else {}
        transform = self.held.stages.splits.encoding.transform
        return {"unconstrained_rmse": transform.difference_to_units(self.free.rmse), **loss}

    def warnings(self) -> Iterator[Diagnostic]:
        encoding = self.held.stages.splits.encoding
        contradicted = [k for k in encoding.monotone if self._contradict(k)]
        for k in contradicted:
            yield Diagnostic.severe(
                "monotone_contradicted",
                f"The rows contradict the constraint that {encoding.target.name!r} is "
                f"{DIRECTION_NAMES[encoding.monotone[k]]} in {encoding.names[k]!r}: held-out rows are "
                "predicted clearly better where the effect may go the other way. The model obeys the "
                "constraint all the same, and its shares are distorted. Check the direction, or fit "
                "without it.",
                bears_on=["shares", "effects", "guarantees"],
            )
        if not contradicted and (lost := self.free.explained - self.held.explained) > _COSTLY:
            yield Diagnostic.severe(
                "monotone_costly",
                f"Holding inputs monotone costs {lost:.0%} of the variation, though the rows do not "
                "contradict it. A monotone input keeps only its pairs, so the shares lack its interactions "
                "with two or more others. If the effects multiply, the log link avoids that.",
                bears_on=["shares"],
            )

    def _contradict(self, k: int) -> bool:
        """Whether the free fit's departures from monotony help on held-out rows, by more than chance."""
        own, mended = self.free.pooled(partial(self._losses, k))
        gains = mended - own
        return bool(gains.mean() > max(_CLEAR * gains.std() / np.sqrt(len(gains)), _NOTABLE * own.mean()))

    def _losses(self, k: int, judge: Judge) -> np.ndarray:
        """Each row's, as predicted and once the prediction's curve along input k is made monotone."""
        encoding, network, test = judge.stages.splits.encoding, judge.trial.training.network, judge.trial.test
        rows = test.reshuffled().sample(_ROWS)
        grid = encoding.marginals[k].quantiles(midpoint_probabilities(_POINTS))

        def mending(value: float, curve: np.ndarray) -> float:
            nearest = isotonic_regression(curve, increasing=encoding.monotone[k] > 0).x
            return np.interp(value, grid, nearest - curve)

        changes = np.nan_to_num(list(map(mending, rows.x[:, k], network.effect_along(rows.x, k, grid))))
        f: PerRow = network.predict(rows.x)
        errors = np.array([encoding.link.comparison_errors(rows.y, f + change) for change in (0, changes)])
        return rows.weight * (errors - errors[0].mean()) ** 2
