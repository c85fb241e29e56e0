"""Prediction intervals that hold on unseen rows: conformal prediction (Lei et al. 2018, arXiv:1604.04173)."""

from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.training.noise import NoiseLaw
from nanova.training.uncertainty import LEVEL, normal_score

_MOST_SCORES = 999
_EVEN_ROWS = 100  # An interval leans as if this many more rows had shown no skew.
_MOST_LEAN = 0.8
_KNOTS, _FAR = 25, 8.0
_SPENT = 3  # The rows that the law and the lean use up. They make the scores look smaller than they are.


@dataclass(frozen=True)
class Calibration:
    """An interval reaches score · spread · law(prediction) · (1 ∓ lean) below and above the prediction.

    The spread is the posterior's standard deviation of a new target, or 1 for a network without one.
    """

    scores: Float[np.ndarray, " quantiles"]  # The held-out errors by that measure, in ascending order.
    law: NoiseLaw = field(default_factory=NoiseLaw)
    lean: float = 0.0
    # Normal scores, and the errors with their signs at those quantiles, before the lean.
    shape: Float[np.ndarray, "2 knots"] = field(default_factory=lambda: np.tile([-_FAR, _FAR], (2, 1)))
    unmodelled: float = 0.0  # The variance of terms that were taken out of f. It widens every interval.
    # In the target's units. An interval ends there, unless its prediction is lower.
    lowest: float | None = None

    @classmethod
    def of(cls, predicted: PerRow, observed: PerRow, spread: PerRow) -> Self:
        errors, n_rows = (observed - predicted) / spread, len(observed)
        errors = errors / (law := NoiseLaw.of(predicted, errors))(predicted)
        below, above = (np.quantile(errors, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) * [-1, 1]).clip(1e-300)
        lean = np.clip(
            (above - below) / (above + below) * n_rows / (n_rows + _EVEN_ROWS), -_MOST_LEAN, _MOST_LEAN
        )
        sizes = np.abs(errors) / (1 + lean * np.sign(errors)) * (1 + _SPENT / n_rows)
        count = min(n_rows, _MOST_SCORES)
        return cls(
            np.quantile(sizes, np.arange(1, count + 1) / (count + 1), method="weibull"),
            law,
            float(lean),
            _shape(errors),
        )

    @classmethod
    def normal(cls) -> Self:
        """The posterior's own intervals, for a quantity that is never observed, such as a probability."""
        levels = np.arange(1, _MOST_SCORES + 1) / (_MOST_SCORES + 1)
        return cls(np.array(list(map(normal_score, levels))))

    def at_least(self, other: Self) -> Self:
        """The same, widened at each prediction at which the other's intervals are wider."""
        if not (score := self._score(LEVEL)):
            return replace(other, lowest=self.lowest)
        knots, ratio = self.law.predictions, other._score(LEVEL) / score
        return replace(self, law=NoiseLaw(knots, np.maximum(self.law.sizes, ratio * other.law(knots))))

    def reach(self, predicted: PerRow, spread: PerRow, level: float = LEVEL) -> Float[np.ndarray, "2 rows"]:
        """How far the interval goes down, and up."""
        return np.outer([1 - self.lean, 1 + self.lean], self._score(level) * spread * self.law(predicted))

    def excess(self, predicted: PerRow) -> PerRow:
        """How many times as large as the posterior expects the held-out errors are."""
        return self._score(LEVEL) / normal_score(LEVEL) * self.law(predicted)

    def errors(self, predicted: PerRow, probabilities: PerRow) -> PerRow:
        """These quantiles of the error, for a spread of 1."""
        from scipy.special import ndtri  # SciPy would slow a prediction's start.

        return np.interp(ndtri(probabilities), *self.shape) * self.law(predicted)

    def _score(self, level: float) -> float:
        """The one that this share of errors stays below. Beyond what the scores show, tails are normal."""
        shown = min(level, len(self.scores) / (len(self.scores) + 1))
        return float(
            np.quantile(self.scores, shown, method="weibull") * normal_score(level) / normal_score(shown)
        )


def _shape(errors: PerRow) -> Float[np.ndarray, "2 knots"]:
    """Beyond the errors, each tail goes on as steeply as it ends. The variance stays theirs."""
    z = np.linspace(-1, 1, _KNOTS) * normal_score(1 - 2 / (max(len(errors), 2) + 1))
    quantiles = np.quantile(errors, list(map(NormalDist().cdf, z)), method="weibull")
    slopes = (quantiles[[0, -1]] - quantiles[[_KNOTS // 4, -1 - _KNOTS // 4]]) / (z[-1] / 2)
    lowest, highest = quantiles[[0, -1]] + slopes * (_FAR - z[-1])
    z, quantiles = np.r_[-_FAR, z, _FAR], np.r_[lowest, quantiles, highest]
    dense = np.linspace(-_FAR, _FAR, 401)
    variance = np.cov(np.interp(dense, z, quantiles), aweights=np.exp(-(dense**2) / 2), ddof=0)
    return np.array([z, quantiles * np.sqrt(errors.var() / (variance or 1))])
