"""Whether the errors on new rows are like those at fitting.

Both are known from samples, so each test allows for the chance in both. `risk` is how often it may raise an
alarm if nothing has changed.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from nanova.data.links import LOGIT
from nanova.model.baseline import Errors
from nanova.model.fitted import FittedModel
from nanova.studies.checks.finding import Finding, unless
from nanova.studies.checks.patterns import Patterns
from nanova.studies.checks.tally import Tally
from nanova.training.uncertainty import LEVEL

_NEGLIGIBLE = (
    1e-3  # Of the predictions' deviation. A fit that is closer may err several times more by chance.
)
_ASSUMED_KURTOSIS = 6
_AFTER_AN_ALARM = 0.02  # The risk of naming an input by chance, once the errors have grown.


def at_fitting(model: FittedModel) -> Errors:
    """The held-out errors. Of a curve's sample, or from a file of version 1, only their RMSE is known."""
    if model.baseline and (errors := model.baseline.value.errors):
        return errors
    n_rows = model.evaluation.n_independent if model.evaluation else len(model.calibration.scores)
    powers = np.array([1, 0, model.rmse**2, _ASSUMED_KURTOSIS * model.rmse**4])
    return Errors(max(n_rows, 2) * powers, max(n_rows, 2) * LEVEL)


@dataclass(frozen=True)
class Comparison:
    tally: Tally
    risk: float

    def findings(self, suspects: Collection[int]) -> list[Finding]:
        """The `suspects` are the inputs that have drifted or left their range."""
        if np.isnan(self._old.rmse):
            why = (
                f"The RMSE is {self._new.rmse:.4g}. Terms were taken out, so there is none to compare it "
                "with."
            )
            return [Finding("error", "undecided", self._new.rmse, why)]
        coverage = [] if self.tally.model.link == LOGIT else [self._coverage()]
        error, patterns = self._error(), Patterns(self.tally.model, self._old, self._new, self._floor)
        along = patterns.finding(self.risk if error.verdict == "pass" else _AFTER_AN_ALARM, suspects)
        return [error, self._bias(), *coverage, along]

    def _error(self) -> Finding:
        """log MSE has the variance (kurtosis − 1) / rows."""
        old, new = self._old, self._new
        deviation = np.sqrt(
            (max(old.kurtosis, new.kurtosis) - 1) * (1 / old.n_independent + 1 / new.n_independent)
        )
        most = np.hypot(old.rmse, self._floor) * np.exp(self._score(self.risk) * deviation / 2)
        detail = (
            f"The RMSE is {new.rmse:.4g} on {new.n_rows:,} rows, and was {old.rmse:.4g} {self._then}. Chance "
            f"can account for up to {most:.4g}."
        )
        return Finding("error", unless(new.rmse > most), new.rmse, detail)

    def _bias(self) -> Finding:
        old, new = self._old, self._new
        scatter = max(new.rmse**2 - new.bias**2, old.rmse**2)
        deviation = np.sqrt(scatter / new.n_independent + old.rmse**2 / old.n_independent + self._floor**2)
        most = abs(old.bias) + self._score(self.risk / 2) * deviation
        detail = (
            f"The predictions are {abs(new.bias):.3g} too {'high' if new.bias > 0 else 'low'} on average. "
            f"The bias was {old.bias:.3g} {self._then}. Chance can account for up to {most:.3g} either way."
        )
        return Finding("bias", unless(abs(new.bias) > most), new.bias, detail)

    def _coverage(self) -> Finding:
        """The intervals were set on a sample, so what they truly cover has a beta distribution."""
        old, new = self._old, self._new
        before, now = min(old.covered / old.n_rows, LEVEL), new.covered / new.n_rows
        n_new = round(new.n_independent)
        covered = stats.betabinom(
            n_new, before * old.n_independent + 0.5, (1 - before) * old.n_independent + 0.5
        )
        least = np.searchsorted(covered.pmf(np.arange(n_new + 1)).cumsum(), self.risk) / n_new
        detail = (
            f"The {LEVEL:.0%} intervals hold {now:.1%} of the targets, and held "
            f"{old.covered / old.n_rows:.1%} {self._then}. Chance can account for as few as {least:.1%}."
        )
        return Finding("coverage", unless(now < least and new.rmse > self._floor), now, detail)

    def _score(self, risk: float) -> float:
        return stats.t.isf(risk, max(self._old.n_independent - 1, 1))

    @cached_property
    def _old(self) -> Errors:
        return at_fitting(self.tally.model)

    @cached_property
    def _new(self) -> Errors:
        assert self.tally.errors
        return replace(self.tally.errors, alike=self._old.alike)

    @property
    def _then(self) -> str:
        model = self.tally.model
        return (
            "for the clone against its original"
            if model.cloning
            else "at fitting" + ", with all the terms" * bool(model.removed)
        )

    @cached_property
    def _floor(self) -> float:
        model = self.tally.model
        return _NEGLIGIBLE * float(model.predict(model.sample(256)).std()) + 1e-150
