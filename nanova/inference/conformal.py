"""Prediction intervals that hold on unseen rows, by conformal prediction (Lei et al. 2018, arXiv:1604.04173).

Held-out errors are divided by the size that is expected of them. A quantile of the results, the conformity
scores, then says how many such sizes an interval must reach.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.inference.log_additive import LogAdditiveModel
from nanova.inference.noise_scale import fit_noise_scale
from nanova.inference.posterior import LEVEL, critical_value

# The scores.
_MAX_SCORES = 999
_SKEW_PRIOR_ROWS = 100  # The skew is shrunk as if this many more rows had shown none.
_MAX_SKEW = 0.8
# The degrees of freedom that the noise scale and the skew use up, which makes the scores look too small.
_FITTED_PARAMETERS = 3
_PARAMETERS_PER_INPUT = 3

# The table of the errors' quantiles.
_TABLE_KNOTS = 25
_MAX_Z = 8.0


@dataclass(frozen=True)
class Calibration:
    """What held-out errors say about the width and the shape of a prediction interval.

    An interval reaches

        score · std · noise_scale(prediction, x) · (1 ∓ skew)

    below and above the prediction. Here `score` is a quantile of the conformity scores, and `std` is the
    posterior predictive standard deviation, or 1 for a network without a posterior.

    Attributes
    ----------
    scores
        Quantiles of the conformity scores, in ascending order: the absolute held-out errors, divided by the
        other three factors above.
    noise_scale
        How the size of the errors depends on the prediction, and on the inputs that set it.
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
    noise_scale: LogAdditiveModel = field(default_factory=LogAdditiveModel)
    skew: float = 0.0
    quantile_table: Float[np.ndarray, "2 knots"] = field(
        default_factory=lambda: np.tile([-_MAX_Z, _MAX_Z], (2, 1))
    )
    unmodelled_variance: float = 0.0
    lower_limit: float | None = None

    @classmethod
    def fit(cls, rows: Rows, predicted: PerRow, std: PerRow, columns: Sequence[Column] = ()) -> Self:
        """Calibrate intervals on held-out rows.

        Parameters
        ----------
        rows
            With their targets.
        predicted
            The predictions of a fit that has not seen them.
        std
            That fit's posterior predictive standard deviation at each row.
        columns
            The inputs, if the noise scale may follow them.
        """
        n_rows = len(rows)
        errors = (rows.y - predicted) / std
        noise_scale = fit_noise_scale(predicted, errors, rows, columns)
        errors = errors / noise_scale(predicted, rows.x)
        n_parameters = _FITTED_PARAMETERS + _PARAMETERS_PER_INPUT * len(noise_scale.factors)

        below, above = (np.quantile(errors, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) * [-1, 1]).clip(1e-300)
        skew = (above - below) / (above + below) * n_rows / (n_rows + _SKEW_PRIOR_ROWS)
        skew = np.clip(skew, -_MAX_SKEW, _MAX_SKEW)

        scores = np.abs(errors) / (1 + skew * np.sign(errors)) * (1 + n_parameters / n_rows)
        scores = np.quantile(scores, _plotting_positions(min(n_rows, _MAX_SCORES)), method="weibull")
        return cls(scores, noise_scale, float(skew), _tabulate_quantiles(errors))

    @classmethod
    def normal(cls, widening: float) -> Self:
        """Return normal intervals times `widening`, for what is never observed, such as a probability."""
        return cls(widening * np.array([critical_value(level) for level in _plotting_positions(_MAX_SCORES)]))

    def widened_to(self, other: Self) -> Self:
        """Return a copy that is widened at each prediction at which the other's intervals are wider.

        The other must have been fitted to errors that were divided by this one's factors of the inputs.
        """
        score = self._score(LEVEL)
        if not score:
            return replace(other, lower_limit=self.lower_limit)
        knots = self.noise_scale.predictions
        sizes = np.maximum(self.noise_scale.sizes, other._score(LEVEL) / score * other.noise_scale(knots))
        return replace(self, noise_scale=replace(self.noise_scale, sizes=sizes))

    def half_widths(
        self, predicted: PerRow, x: Points, std: PerRow, level: float = LEVEL
    ) -> Float[np.ndarray, "2 rows"]:
        """Return how far each interval reaches below its prediction, and how far above.

        Parameters
        ----------
        predicted, x
            The predictions, and their scaled inputs.
        std
            Their posterior predictive standard deviations.
        level
            The share of new targets that the intervals should cover.
        """
        symmetric = self._score(level) * std * self.noise_scale(predicted, x)
        return np.outer([1 - self.skew, 1 + self.skew], symmetric)

    def inflation(self, predicted: PerRow, x: Points) -> PerRow:
        """Return the ratio of the held-out errors' size to the size that the posterior expects."""
        return self._score(LEVEL) / critical_value(LEVEL) * self.noise_scale(predicted, x)

    def error_quantiles(self, predicted: np.ndarray, x: Points, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's quantile of the signed error, for a predictive standard deviation of 1."""
        from scipy.special import ndtri  # Importing SciPy would slow the start of every prediction.

        return np.interp(ndtri(probabilities), *self.quantile_table) * self.noise_scale(predicted, x)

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
