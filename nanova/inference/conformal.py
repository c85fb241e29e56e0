"""Prediction intervals that hold on unseen rows, by conformal prediction (Lei et al. 2018, arXiv:1604.04173).

Held-out errors are divided by the size that is expected of them. A quantile of the results, the conformity
scores, then says how many such sizes an interval must reach.
"""

from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.inference.posterior import LEVEL, critical_value

# The noise scale.
_SCALE_KNOTS = 21
_PRIOR_STD = np.array([10, 0.5, 0.25, 0.1])  # Of its four coefficients.
_WINSOR_QUANTILE = 0.98  # Larger errors are clipped to this quantile, so that one bad row decides nothing.
_SCORING_STEPS = 30

# The scores.
_MAX_SCORES = 999
_SKEW_PRIOR_ROWS = 100  # The skew is shrunk as if this many more rows had shown none.
_MAX_SKEW = 0.8
# The degrees of freedom that the noise scale and the skew use up, which makes the scores look too small.
_FITTED_PARAMETERS = 3

# The table of the errors' quantiles.
_TABLE_KNOTS = 25
_MAX_Z = 8.0


@dataclass(frozen=True)
class NoiseScale:
    """The size of the errors as a function of the prediction. For a price or a count, it grows.

    The function is piecewise linear, and constant beyond its ends. By default it is 1 everywhere.

    Attributes
    ----------
    predictions
        The knots.
    sizes
        The errors' size at each knot, relative to a typical row.
    """

    predictions: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.zeros(1))
    sizes: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.ones(1))

    @classmethod
    def fit(cls, predicted: PerRow, errors: PerRow) -> Self:
        """Fit a penalised gamma regression of the absolute errors on the predictions, by Fisher scoring.

        For a prediction with the rank u, from −1 to 1, and the standard score z, the model is

            log E|error| = c₀ + c₁·u + c₂·u² + c₃·z

        If the predictions are constant, or most errors are zero, the scale is constant.
        """
        quantiles = np.quantile(predicted, np.linspace(0.005, 0.995, _SCALE_KNOTS))
        knots, knot_index = np.unique(quantiles, return_inverse=True)
        sizes = np.abs(errors)
        if len(knots) < 2 or not np.median(sizes) > 0:
            return cls()
        sizes = sizes / np.median(sizes)

        u = np.bincount(knot_index, np.linspace(-1, 1, _SCALE_KNOTS)) / np.bincount(knot_index)
        at_knots = np.c_[np.ones_like(u), u, u**2 - 1 / 3, (knots - quantiles.mean()) / quantiles.std()]
        design = np.transpose([np.interp(predicted, knots, feature) for feature in at_knots.T])

        information = design.T @ design + np.diag(_PRIOR_STD**-2.0)
        coefficients = np.zeros(len(_PRIOR_STD))
        for _ in range(_SCORING_STEPS):
            ratios = sizes / np.exp(design @ coefficients)
            ratios = ratios.clip(max=np.quantile(ratios, _WINSOR_QUANTILE, method="lower"))
            step = np.linalg.solve(information, design.T @ (ratios - 1) - coefficients / _PRIOR_STD**2)
            coefficients += step / max(1, np.abs(at_knots @ step).max())  # No log size moves by more than 1.
        return cls(knots, np.exp(at_knots[:, 1:] @ coefficients[1:]))

    def __call__(self, predicted: PerRow) -> PerRow:
        """Return the relative size of the errors at these predictions."""
        return np.interp(predicted, self.predictions, self.sizes)


@dataclass(frozen=True)
class Calibration:
    """What held-out errors say about the width and the shape of a prediction interval.

    An interval reaches

        score · std · noise_scale(prediction) · (1 ∓ skew)

    below and above the prediction. Here `score` is a quantile of the conformity scores, and `std` is the
    posterior predictive standard deviation, or 1 for a network without a posterior.

    Attributes
    ----------
    scores
        Quantiles of the conformity scores, in ascending order: the absolute held-out errors, divided by the
        other three factors above.
    noise_scale
        How the size of the errors depends on the prediction.
    skew
        How much further an interval reaches upward than downward, between −1 and 1.
    quantile_table
        The distribution of the signed errors, after division by `std` and the noise scale. The first row has
        quantiles of the standard normal distribution, and the second has the errors' matching quantiles.
    unmodelled_variance
        The variance of terms that were removed from f. It widens every interval.
    lower_limit
        In the target's units. An interval ends there, unless its prediction is lower.
    """

    scores: Float[np.ndarray, " quantiles"]
    noise_scale: NoiseScale = field(default_factory=NoiseScale)
    skew: float = 0.0
    quantile_table: Float[np.ndarray, "2 knots"] = field(
        default_factory=lambda: np.tile([-_MAX_Z, _MAX_Z], (2, 1))
    )
    unmodelled_variance: float = 0.0
    lower_limit: float | None = None

    @classmethod
    def fit(cls, predicted: PerRow, observed: PerRow, std: PerRow) -> Self:
        """Calibrate intervals on held-out rows.

        Parameters
        ----------
        predicted
            The predictions of a fit that has not seen these rows.
        observed
            Their targets.
        std
            That fit's posterior predictive standard deviation at each row.
        """
        n_rows = len(observed)
        errors = (observed - predicted) / std
        noise_scale = NoiseScale.fit(predicted, errors)
        errors = errors / noise_scale(predicted)

        below, above = (np.quantile(errors, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) * [-1, 1]).clip(1e-300)
        skew = (above - below) / (above + below) * n_rows / (n_rows + _SKEW_PRIOR_ROWS)
        skew = np.clip(skew, -_MAX_SKEW, _MAX_SKEW)

        scores = np.abs(errors) / (1 + skew * np.sign(errors)) * (1 + _FITTED_PARAMETERS / n_rows)
        scores = np.quantile(scores, _plotting_positions(min(n_rows, _MAX_SCORES)), method="weibull")
        return cls(scores, noise_scale, float(skew), _tabulate_quantiles(errors))

    @classmethod
    def normal(cls, widening: float) -> Self:
        """Return normal intervals times `widening`, for what is never observed, such as a probability."""
        return cls(widening * np.array([critical_value(level) for level in _plotting_positions(_MAX_SCORES)]))

    def widened_to(self, other: Self) -> Self:
        """Return a copy that is widened at each prediction at which the other's intervals are wider."""
        score = self._score(LEVEL)
        if not score:
            return replace(other, lower_limit=self.lower_limit)
        knots = self.noise_scale.predictions
        sizes = np.maximum(self.noise_scale.sizes, other._score(LEVEL) / score * other.noise_scale(knots))
        return replace(self, noise_scale=NoiseScale(knots, sizes))

    def half_widths(
        self, predicted: PerRow, std: PerRow, level: float = LEVEL
    ) -> Float[np.ndarray, "2 rows"]:
        """Return how far each interval reaches below its prediction, and how far above.

        Parameters
        ----------
        predicted
            The predictions.
        std
            Their posterior predictive standard deviations.
        level
            The share of new targets that the intervals should cover.
        """
        symmetric = self._score(level) * std * self.noise_scale(predicted)
        return np.outer([1 - self.skew, 1 + self.skew], symmetric)

    def inflation(self, predicted: PerRow) -> PerRow:
        """Return the ratio of the held-out errors' size to the size that the posterior expects."""
        return self._score(LEVEL) / critical_value(LEVEL) * self.noise_scale(predicted)

    def error_quantiles(self, predicted: PerRow, probabilities: PerRow) -> PerRow:
        """Return each row's quantile of the signed error, for a predictive standard deviation of 1."""
        from scipy.special import ndtri  # Importing SciPy would slow the start of every prediction.

        return np.interp(ndtri(probabilities), *self.quantile_table) * self.noise_scale(predicted)

    def _score(self, level: float) -> float:
        """Return this quantile of the scores. Beyond the largest score, the tail is taken to be normal."""
        observed_level = min(level, len(self.scores) / (len(self.scores) + 1))
        score = np.quantile(self.scores, observed_level, method="weibull")
        return float(score * critical_value(level) / critical_value(observed_level))


def _plotting_positions(count: int) -> Float[np.ndarray, " count"]:
    return np.arange(1, count + 1) / (count + 1)


def _tabulate_quantiles(errors: PerRow) -> Float[np.ndarray, "2 knots"]:
    """Return the errors' normal Q–Q plot, extended to ±`_MAX_Z` and rescaled to keep the errors' variance."""
    z = np.linspace(-1, 1, _TABLE_KNOTS) * critical_value(1 - 2 / (max(len(errors), 2) + 1))
    quantiles = np.quantile(errors, list(map(NormalDist().cdf, z)), method="weibull")

    # Each tail continues with the slope that the plot has over the outer half of that side.
    ends = quantiles[[0, -1]]
    slopes = (ends - quantiles[[_TABLE_KNOTS // 4, -1 - _TABLE_KNOTS // 4]]) / (z[-1] / 2)
    lowest, highest = ends + slopes * (_MAX_Z - z[-1])
    z = np.r_[-_MAX_Z, z, _MAX_Z]
    quantiles = np.r_[lowest, quantiles, highest]

    grid = np.linspace(-_MAX_Z, _MAX_Z, 401)
    variance = np.cov(np.interp(grid, z, quantiles), aweights=np.exp(-(grid**2) / 2), ddof=0)
    return np.array([z, quantiles * np.sqrt(errors.var() / (variance or 1))])
