"""The noise of a target that is often exactly zero, such as the cost of claims: a hurdle model (Cragg 1971).

A row with the predicted mean m is zero with the odds `odds`(m, x). If it is not,

    y = m · `ratio`(m, x) · exp(error)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.target_scale import min_point_mass_rows
from nanova.inference.conformal import Calibration
from nanova.inference.log_additive import Covariates, LogAdditiveModel
from nanova.inference.noise_scale import fit_noise_scale

_MIN_POSITIVE_ROWS = 20
_LEAST_MEAN = 0.05  # Of the mean target. A prediction below it says little of the size of a positive one.
_ODDS_PRIOR_SCALE = 6  # Log-odds vary more than the logarithm of a size.


@dataclass(frozen=True)
class Hurdle:
    """How often a target is zero, and how it scatters when it is not.

    Attributes
    ----------
    odds, ratio
        As above.
    errors
        The distribution of the errors above.
    least_mean
        A lower prediction counts as this.
    """

    odds: LogAdditiveModel
    ratio: LogAdditiveModel
    errors: Calibration
    least_mean: float

    @classmethod
    def fit(cls, rows: Rows, predicted: PerRow, columns: Sequence[Column]) -> Self | None:
        """Fit held-out rows, with their targets and predictions in the target's units.

        The result is None unless zeros are common even where the predictions are high. Otherwise they are
        what ordinary noise gives when it is cut off at zero.
        """
        is_zero = rows.y == 0
        is_high = predicted >= np.median(predicted)
        has_zeros = np.sum(is_zero & is_high) >= min_point_mass_rows(is_high.sum())
        if not has_zeros or rows.y.min() < 0 or np.sum(~is_zero) < _MIN_POSITIVE_ROWS:
            return None
        least_mean = _LEAST_MEAN * float(rows.y.mean())
        mean = predicted.clip(least_mean)

        def score(log_odds: PerRow) -> tuple[PerRow, PerRow]:
            p = 1 / (1 + np.exp(-log_odds))
            return is_zero - p, p * (1 - p)

        covariates = Covariates(rows.x, [bool(column.levels) for column in columns])
        odds, intercept = LogAdditiveModel.fit(mean, score, covariates, prior_scale=_ODDS_PRIOR_SCALE)
        odds = replace(odds, sizes=odds.sizes * np.exp(intercept))

        # A gamma regression fits the mean of any positive quantity, here y / m.
        positive, mean = rows.take(~is_zero), mean[~is_zero]
        ratio = fit_noise_scale(mean, positive.y / mean, positive, columns)
        errors = np.log(positive.y / mean / ratio(mean, positive.x))
        ratio = replace(ratio, sizes=ratio.sizes * np.exp(errors.mean()))
        # `Calibration` takes each error as a target less its prediction.
        positive = replace(positive, y=mean + errors - errors.mean())
        return cls(odds, ratio, Calibration.fit(positive, mean, np.ones(len(mean)), columns), least_mean)

    def quantiles(
        self, predicted: np.ndarray, x: Points, probabilities: np.ndarray, size: np.ndarray | float = 1
    ) -> np.ndarray:
        """Return the target's quantiles at these rows, with the errors multiplied by `size`.

        The arrays other than `x` have the rows on their last axis.
        """
        mean = predicted.clip(self.least_mean)
        p_positive = 1 / (1 + self.odds(mean, x))
        within = 1 - (1 - probabilities) / p_positive
        errors = size * self.errors.error_quantiles(mean, x, within.clip(0))
        return np.where(within > 0, mean * self.ratio(mean, x) * np.exp(errors), 0)
