"""How far a prediction may be from the true mean. Unlike a prediction interval, this leaves out the noise.

The variance is the sum of three parts: that of the posterior draws or of a known misfit, that of
extrapolation beyond the training rows, and the lack of fit. It is all on the network's scale.
"""

import numpy as np

from nanova.base.protocols import PerRow, Points
from nanova.inference.posterior import LEVEL, critical_value
from nanova.model.model import Model
from nanova.model.noise import misfit_std, posterior_deviations

Z_INTERVAL = critical_value(LEVEL)
# A search tries so many points that one of them is bound to be a little off. So a violation that it finds
# must exceed this many standard errors, which is more than the usual interval.
Z_AFTER_SEARCH = 3
_MAX_LACK_OF_FIT = 0.02  # Of the predictions' standard deviation.
_N_POINTS = 512


def prediction_stderr(model: Model, x: Points, level: float = LEVEL) -> PerRow:
    """Compute the standard error of each row's prediction. Terms that were taken out add their variance.

    A misfit has long tails, so it counts by how far it reaches at this `level`.
    """
    posterior = posterior_deviations(model, x).var(axis=1)
    posterior = np.maximum(posterior, misfit_std(model, x, level) ** 2)
    extrapolation = sum(model.extrapolation_variances(x))
    extrapolation += model.typical_error**2 * model.space.joint.unlike_variances(x)
    removed = model.target.calibration.unmodelled_variance
    return np.sqrt(posterior + extrapolation + _lack_of_fit(model) ** 2 + removed)


def change_stderr(model: Model, before: Points, after: Points, k: int) -> PerRow:
    """Compute the standard error of the change of the prediction, between rows that differ only in input k.

    A draw deviates much alike at both rows, so most of that cancels.
    """
    posterior = (posterior_deviations(model, after) - posterior_deviations(model, before)).var(axis=1)
    posterior = np.maximum(posterior, misfit_std(model, before) ** 2 + misfit_std(model, after) ** 2)
    extrapolation = model.extrapolation_variances(before)[k] + model.extrapolation_variances(after)[k]
    return np.sqrt(posterior + extrapolation + 2 * _lack_of_fit(model) ** 2)


def signal_std(model: Model) -> float:
    """Estimate the standard deviation of the predictions over the input distribution."""
    return float(model.component.evaluate(model.space.sample(_N_POINTS)).std())


def _lack_of_fit(model: Model) -> float:
    """The size of what the network cannot express, such as a sharp corner. The draws do not show it.

    All of a surrogate's error is of that kind, and so may be all that of a network without draws. Otherwise a
    large error is mostly noise, which the draws allow for.
    """
    error = model.typical_error
    if model.component.posterior and not model.surrogate:
        error = min(error, _MAX_LACK_OF_FIT * signal_std(model))
    return max(error, 1e-150)
