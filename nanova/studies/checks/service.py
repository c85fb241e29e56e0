"""Whether the errors on new rows are like those at fitting.

Both are known from samples, so each test allows for the chance in both. `risk` is how often it may raise an
alarm if nothing has changed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy import stats

from nanova.data.links import LOGIT
from nanova.model.baseline import Errors
from nanova.model.fitted import FittedModel
from nanova.studies.checks.finding import Finding, unless
from nanova.studies.checks.tally import Tally
from nanova.training.uncertainty import LEVEL

_NEGLIGIBLE = (
    1e-3  # Of the predictions' deviation. A fit that is closer may err several times more by chance.
)
_ASSUMED_KURTOSIS = 6
_DEGREE = 3

Sums = Float[np.ndarray, "3 bins"]


def at_fitting(model: FittedModel) -> Errors:
    """The held-out errors. Of a curve's sample, or from a file of version 1, only their RMSE is known."""
    if model.baseline and (errors := model.baseline.value.errors):
        return errors
    n_rows = model.evaluation.n_independent if model.evaluation else len(model.calibration.scores)
    powers = np.array([1, 0, model.rmse**2, _ASSUMED_KURTOSIS * model.rmse**4])
    return Errors(max(n_rows, 2) * powers, max(n_rows, 2) * LEVEL, ())


@dataclass(frozen=True)
class Comparison:
    tally: Tally
    risk: float

    def findings(self) -> list[Finding]:
        if np.isnan(self._old.rmse):
            why = (
                f"The RMSE is {self._new.rmse:.4g}. Terms were taken out, so there is none to compare it "
                "with."
            )
            return [Finding("error", "undecided", self._new.rmse, why)]
        coverage = [] if self.tally.model.link == LOGIT else [self._coverage()]
        return [self._error(), self._bias(), *coverage, self._along()]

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
        before, now, n_new = (
            min(old.covered / old.n_rows, LEVEL),
            new.covered / new.n_rows,
            round(new.n_independent),
        )
        covered = stats.betabinom(
            n_new, before * old.n_independent + 0.5, (1 - before) * old.n_independent + 0.5
        )
        least = np.searchsorted(covered.pmf(np.arange(n_new + 1)).cumsum(), self.risk) / n_new
        detail = (
            f"The {LEVEL:.0%} intervals hold {now:.1%} of the targets, and held "
            f"{old.covered / old.n_rows:.1%} {self._then}. Chance can account for as few as {least:.1%}."
        )
        return Finding("coverage", unless(now < least and new.rmse > self._floor), now, detail)

    def _along(self) -> Finding:
        """Inputs that move together share a pattern. The one that accounts for most of it is named."""
        model, new = self.tally.model, self._new
        shares = np.array(list(map(_explained, new.by_bin)))
        chances = np.array(list(map(self._chance_of_a_pattern, range(len(shares)))))
        if not (chances < self.risk / len(shares)).any():
            return Finding(
                "errors along an input", "pass", shares.max(), "The errors follow no input, beyond chance."
            )
        k = int(shares.argmax() if chances[shares.argmax()] < self.risk else chances.argmin())
        rows, sums, _ = new.by_bin[k][:, :-1]
        if levels := model.columns[k].levels:
            means = sums / np.maximum(rows, 1)
            ends = [f"{means[n]:+.3g} for {levels[n]!r}" for n in (means.argmin(), means.argmax())]
        else:
            thirds = np.minimum(3 * (rows.cumsum() - rows / 2) // max(rows.sum(), 1), 2)
            ends = [
                f"{sums[thirds == third].sum() / rows[thirds == third].sum():+.3g} at its {word} values"
                for third, word in enumerate(("low", "middle", "high"))
                if rows[thirds == third].any()
            ]
        detail = (
            f"The mean of prediction − target is {', and '.join(ends)}. That is {shares[k]:.0%} of the "
            "errors' variance. Check this input's sensor and its unit, or whether its effect has changed."
        )
        return Finding(f"errors along {model.names[k]}", "fail", shares[k], detail)

    def _chance_of_a_pattern(self, k: int) -> float:
        """A pattern counts if it differs both from none, and from the one that the held-out errors had."""
        old, new, alike = self._old, self._new.by_bin[k], max(self._old.alike, 1.0)
        if old.by_bin:
            before = old.by_bin[k]
        else:
            before = np.outer([1, 0, old.rmse**2], new[0] * old.n_rows / new[0].sum())
        contrasts = _contrasts(new[0], ordered=not self.tally.model.columns[k].levels)
        (slope, variance), (earlier, doubt) = (_slopes(contrasts, sums) for sums in (new, before))
        # Where the held-out rows were few, their scatter says little.
        doubt = np.maximum(doubt, old.rmse**2 / _spreads(contrasts, before[0]).clip(1e-9))
        gaps = np.minimum(np.abs(slope), np.abs(slope - earlier))
        scores = gaps / np.sqrt(alike * (variance + doubt) + self._floor**2)
        return 2 * len(contrasts) * stats.norm.sf(scores.max(initial=0)) or float(not len(contrasts))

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


def _explained(sums: Sums) -> float:
    """The share of the errors' variance between the bins, less what chance puts there (ω²)."""
    rows, first, second = sums[:, sums[0] > 0]
    total = second.sum() - first.sum() ** 2 / rows.sum()
    within = (second - first**2 / rows).sum() / max(rows.sum() - len(rows), 1)
    return (
        float(max(1 - within * (rows.sum() - 1) / total, 0)) if total > 0 and rows.sum() > len(rows) else 0.0
    )


def _contrasts(rows: np.ndarray, *, ordered: bool) -> Float[np.ndarray, "contrasts bins"]:
    """Polynomials of a number's rank, or each category against the others."""
    if not ordered:
        return np.eye(len(rows))[rows > 0]
    ranks = 2 * (rows[:-1].cumsum() - rows[:-1] / 2) / max(rows[:-1].sum(), 1) - 1
    return np.pad(np.polynomial.legendre.legvander(ranks, _DEGREE).T[1:], ((0, 0), (0, 1)))


def _spreads(contrasts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return contrasts**2 @ rows - (contrasts @ rows) ** 2 / rows.sum()


def _slopes(contrasts: np.ndarray, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """Of the errors on each contrast, with variances that hold for uneven noise (White's)."""
    rows, first, second = sums
    centred, mean = contrasts - (contrasts @ rows / rows.sum())[:, None], first.sum() / rows.sum()
    spreads = np.where((spreads := _spreads(contrasts, rows)) > 1e-9, spreads, np.inf)
    return centred @ first / spreads, centred**2 @ (second - 2 * mean * first + mean**2 * rows).clip(
        0
    ) / spreads**2
