"""Whether the errors on new rows are like those at fitting.

Both are known from samples, so each test allows for the chance in both. `risk` is how often it may raise an
alarm if nothing has changed.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from nanova.checks.accumulate import Tally
from nanova.checks.error_patterns import Patterns
from nanova.checks.result import Finding, unless
from nanova.data.links import LOGIT
from nanova.inference.posterior import LEVEL
from nanova.model.drift.reference import ErrorSums
from nanova.model.model import Model

_NEGLIGIBLE = (
    1e-3  # Of the predictions' deviation. A fit that is closer may err several times more by chance.
)
_ASSUMED_KURTOSIS = 6
_UNWEIGHTED = "the model file has the held-out errors only without their weights. Fit the table again."


def knows_its_error(model: Model) -> bool:
    """A clone knows only how far it is from its original."""
    return not (model.surrogate or np.isnan(at_fitting(model).rmse))


def at_fitting(model: Model) -> ErrorSums:
    """The held-out errors, unweighted. A curve's sample, or a file of version 1, has only their RMSE."""
    if model.assessment.drift_reference and (errors := model.assessment.drift_reference.value.errors):
        return errors
    return _of_size(model.assessment.rmse, max(model.n_independent, 2))


def _of_size(rmse: float, n_rows: int) -> ErrorSums:
    return ErrorSums(n_rows * np.array([1, 0, rmse**2, _ASSUMED_KURTOSIS * rmse**4]), n_rows * LEVEL)


@dataclass(frozen=True)
class Comparison:
    tally: Tally
    risk: float
    suspects: Collection[int]  # The inputs that have drifted or left their range.

    def findings(self) -> list[Finding]:
        model = self.tally.model
        patterns = Patterns(self.tally, self._old, self._new, self._floor, self.suspects)
        if not knows_its_error(model):
            return [self._bias(), patterns.finding(self.risk)]
        error, coverage = self._error(), [] if model.link == LOGIT else [self._coverage()]
        along = patterns.finding(self.risk) if error.verdict == "pass" else patterns.after_an_alarm()
        findings = [error, self._bias(), *coverage, along]
        if model.options.weighted_by and self._lacks_weighted_sums:
            return [finding.undecided_because(_UNWEIGHTED) for finding in findings]
        return findings

    @property
    def _lacks_weighted_sums(self) -> bool:
        """A file of version 2 has none. A clear bias without the weights shows that they would be needed."""
        baseline, old = self.tally.training, self._old
        is_biased = abs(old.bias) > self._score(self.risk) * old.rmse / np.sqrt(old.n_independent)
        return bool(baseline and not baseline.weighted and is_biased)

    def _error(self) -> Finding:
        """log MSE has the variance (kurtosis − 1) / rows.

        A few rows lie outside the training ranges by chance. The model only guesses there, and their errors
        can outweigh all others. So the other rows decide, unless some input is suspect.
        """
        old, new, within = self._old, self._new, self.tally.within
        judged = (
            replace(within, design_effect=new.design_effect)
            if within and within.n_rows and not self.suspects
            else new
        )
        variance = (max(old.kurtosis, judged.kurtosis) - 1) * (
            1 / old.n_independent + 1 / judged.n_independent
        )
        most = np.hypot(old.rmse, self._floor) * np.exp(self._score(self.risk) * np.sqrt(variance) / 2)
        detail = (
            f"The RMSE is {new.rmse:.4g}, and was {old.rmse:.4g} {self._then}. Chance can account for up to "
            f"{most:.4g}."
        )
        if (new.rmse > most) != (judged.rmse > most):
            detail += f" The rows within the training ranges decide, and there it is {judged.rmse:.4g}."
        return Finding("error", unless(judged.rmse > most), new.rmse, detail)

    def _bias(self) -> Finding:
        old, new = self._old, self._new
        scatter = max(new.rmse**2 - new.bias**2, old.rmse**2)
        deviation = np.sqrt(scatter / new.n_independent + old.rmse**2 / old.n_independent + self._floor**2)
        most = abs(old.bias) + self._score(self.risk / 2) * deviation
        before = (
            f"The bias was {old.bias:.3g} {self._then}"
            if knows_its_error(self.tally.model)
            else f"Their RMSE is {new.rmse:.4g}"
        )
        detail = (
            f"The predictions are {abs(new.bias):.3g} too {'high' if new.bias > 0 else 'low'} on average. "
            f"{before}. Chance can account for up to {most:.3g} either way."
        )
        return Finding("bias", unless(abs(new.bias) > most), new.bias, detail)

    def _coverage(self) -> Finding:
        """The intervals were set on a sample, so what they truly cover has a beta distribution."""
        old, new = self._old, self._new
        before, now = min(old.covered / old.n_rows, LEVEL), new.covered / new.n_rows
        n_new = round(new.n_independent)
        n_old = old.n_independent / 2  # The rows also set how the widths follow the prediction.
        covered = stats.betabinom(n_new, before * n_old + 0.5, (1 - before) * n_old + 0.5)
        least = np.searchsorted(covered.pmf(np.arange(n_new + 1)).cumsum(), self.risk) / n_new
        detail = (
            f"The {LEVEL:.0%} intervals hold {now:.1%} of the targets, and held "
            f"{old.covered / old.n_rows:.1%} {self._then}. Chance can account for as few as {least:.1%}."
        )
        return Finding("coverage", unless(now < least and new.rmse > self._floor), now, detail)

    def _score(self, risk: float) -> float:
        return stats.t.isf(risk, max(self._old.n_independent - 1, 1))

    @cached_property
    def _old(self) -> ErrorSums:
        """If they are unknown, they are taken to be as large as the new ones, without any bias or pattern."""
        model, baseline, new = self.tally.model, self.tally.baseline, self.tally.errors
        if knows_its_error(model):
            return (baseline and baseline.errors) or at_fitting(model)
        assert new
        n_rows = baseline.counts[0].sum() if baseline else model.space.n_rows
        return _of_size(np.sqrt(max(new.rmse**2 - new.bias**2, 0)), n_rows)

    @cached_property
    def _new(self) -> ErrorSums:
        assert self.tally.errors
        return replace(self.tally.errors, design_effect=self._alike)

    @property
    def _alike(self) -> float:
        """New rows come in groups as the training rows did, but they have no weights."""
        return at_fitting(self.tally.model).design_effect if knows_its_error(self.tally.model) else 1.0

    @property
    def _then(self) -> str:
        model = self.tally.model
        is_weighted = self.tally.training and self.tally.baseline is self.tally.training.weighted
        return (
            "at fitting"
            + ", by the rows' weights" * bool(is_weighted)
            + ", with all the terms" * bool(model.removed)
        )

    @cached_property
    def _floor(self) -> float:
        model = self.tally.model
        x = model.space.sample(256)
        # A curve's predictions are about as variable as its strongest component.
        values = model.components[0].evaluate(x) if model.curve else model.predict(x)
        return _NEGLIGIBLE * float(values.std()) + 1e-150
