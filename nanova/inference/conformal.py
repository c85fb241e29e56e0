"""How the size of an error follows the prediction, as it does for a price or a count."""

from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.inference.posterior import LEVEL, critical_value

_SCALE_KNOTS = 21
_PRIOR = np.array([10, 0.5, 0.25, 0.1])  # The standard deviations of the four coefficients.
_CLIP_QUANTILE = (
    0.98  # An error beyond this quantile counts as if it lay there, so that one bad row decides nothing.
)
_STEPS = 30


@dataclass(frozen=True)
class NoiseScale:
    """A polyline, which is constant beyond its ends."""

    predictions: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.zeros(1))
    sizes: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.ones(1))  # 1 for a typical row.

    @classmethod
    def fit(cls, predicted: PerRow, errors: PerRow) -> Self:
        """A gamma regression of the errors' sizes, by Fisher scoring. For a prediction with the rank u, from
        −1 to 1, and the standard score z:

            log E|error| = c₀ + c₁·u + c₂·u² + c₃·z
        """
        quantiles = np.quantile(predicted, np.linspace(0.005, 0.995, _SCALE_KNOTS))
        knots, places = np.unique(quantiles, return_inverse=True)
        sizes = np.abs(errors)
        if len(knots) < 2 or not np.median(sizes) > 0:
            return cls()
        u = np.bincount(places, np.linspace(-1, 1, _SCALE_KNOTS)) / np.bincount(places)
        at_knots = np.c_[np.ones_like(u), u, u**2 - 1 / 3, (knots - quantiles.mean()) / quantiles.std()]
        design = np.transpose([np.interp(predicted, knots, feature) for feature in at_knots.T])
        information, coefficients = design.T @ design + np.diag(_PRIOR**-2.0), np.zeros(len(_PRIOR))
        sizes = sizes / np.median(sizes)
        for _ in range(_STEPS):
            ratios = sizes / np.exp(design @ coefficients)
            ratios = ratios.clip(max=np.quantile(ratios, _CLIP_QUANTILE, method="lower"))
            step = np.linalg.solve(information, design.T @ (ratios - 1) - coefficients / _PRIOR**2)
            coefficients += step / max(1, np.abs(at_knots @ step).max())
        return cls(knots, np.exp(at_knots[:, 1:] @ coefficients[1:]))

    def __call__(self, predicted: PerRow) -> PerRow:
        return np.interp(predicted, self.predictions, self.sizes)


# Prediction intervals that hold on unseen rows: conformal prediction (Lei et al. 2018, arXiv:1604.04173).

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
    noise_scale: NoiseScale = field(default_factory=NoiseScale)
    skew: float = 0.0
    # Normal scores, and the errors with their signs at those quantiles, before the lean.
    quantile_table: Float[np.ndarray, "2 knots"] = field(
        default_factory=lambda: np.tile([-_FAR, _FAR], (2, 1))
    )
    unmodelled_variance: float = (
        0.0  # The variance of terms that were taken out of f. It widens every interval.
    )
    # In the target's units. An interval ends there, unless its prediction is lower.
    lower_limit: float | None = None

    @classmethod
    def fit(cls, predicted: PerRow, observed: PerRow, spread: PerRow) -> Self:
        errors, n_rows = (observed - predicted) / spread, len(observed)
        errors = errors / (law := NoiseScale.fit(predicted, errors))(predicted)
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
        return cls(np.array(list(map(critical_value, levels))))

    def widened_to(self, other: Self) -> Self:
        """The same, widened at each prediction at which the other's intervals are wider."""
        if not (score := self._score(LEVEL)):
            return replace(other, lower_limit=self.lower_limit)
        knots, ratio = self.noise_scale.predictions, other._score(LEVEL) / score
        return replace(
            self,
            noise_scale=NoiseScale(
                knots, np.maximum(self.noise_scale.sizes, ratio * other.noise_scale(knots))
            ),
        )

    def half_widths(
        self, predicted: PerRow, spread: PerRow, level: float = LEVEL
    ) -> Float[np.ndarray, "2 rows"]:
        """How far the interval goes down, and up."""
        return np.outer(
            [1 - self.skew, 1 + self.skew], self._score(level) * spread * self.noise_scale(predicted)
        )

    def inflation(self, predicted: PerRow) -> PerRow:
        """How many times as large as the posterior expects the held-out errors are."""
        return self._score(LEVEL) / critical_value(LEVEL) * self.noise_scale(predicted)

    def error_quantiles(self, predicted: PerRow, probabilities: PerRow) -> PerRow:
        """These quantiles of the error, for a spread of 1."""
        from scipy.special import ndtri  # SciPy would slow a prediction's start.

        return np.interp(ndtri(probabilities), *self.quantile_table) * self.noise_scale(predicted)

    def _score(self, level: float) -> float:
        """The one that this share of errors stays below. Beyond what the scores show, tails are normal."""
        shown = min(level, len(self.scores) / (len(self.scores) + 1))
        return float(
            np.quantile(self.scores, shown, method="weibull") * critical_value(level) / critical_value(shown)
        )


def _shape(errors: PerRow) -> Float[np.ndarray, "2 knots"]:
    """Beyond the errors, each tail goes on as steeply as it ends. The variance stays theirs."""
    z = np.linspace(-1, 1, _KNOTS) * critical_value(1 - 2 / (max(len(errors), 2) + 1))
    quantiles = np.quantile(errors, list(map(NormalDist().cdf, z)), method="weibull")
    slopes = (quantiles[[0, -1]] - quantiles[[_KNOTS // 4, -1 - _KNOTS // 4]]) / (z[-1] / 2)
    lowest, highest = quantiles[[0, -1]] + slopes * (_FAR - z[-1])
    z, quantiles = np.r_[-_FAR, z, _FAR], np.r_[lowest, quantiles, highest]
    dense = np.linspace(-_FAR, _FAR, 401)
    variance = np.cov(np.interp(dense, z, quantiles), aweights=np.exp(-(dense**2) / 2), ddof=0)
    return np.array([z, quantiles * np.sqrt(errors.var() / (variance or 1))])
