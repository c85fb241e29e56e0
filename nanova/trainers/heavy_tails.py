"""When Student's t suits the noise, and how a fit under it is brought back to the mean.

Student's t guards against wrong entries. But it fits something like the median, and a prediction should be
the mean.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import huber

from nanova.base.protocols import PerRow, Points, Predictor
from nanova.data.column import Column
from nanova.data.screening.outliers import find_extreme_regime, find_outliers
from nanova.data.target_scale import TargetTransform
from nanova.inference.conformal import NoiseScale
from nanova.trainers.hyperparameters import GIBBS, LIMITS
from nanova.trainers.problem import Problem, rms

_GAP_STDERR = 0.76  # The standard error of mean − median, times √rows / σ, for normal errors.


def suits_student(errors: PerRow, predicted: PerRow, x: Points, columns: Sequence[Column]) -> bool:
    """Tell whether a fit's errors have heavy tails that Student's t could discount without a bias.

    It would be biased if the errors are skewed, at low, middle or high predictions, or if the rows that it
    gives up on lie together. But a wrong entry that is far out would do more harm than that.

    Parameters
    ----------
    errors, predicted
        Of each row, in standard deviations of the target.
    x, columns
        The rows' inputs.
    """
    is_outlier = find_outliers(errors, x, columns)
    if np.abs(errors[is_outlier]).max(initial=0) > GIBBS.outlier_error:
        return True
    standardised = errors / NoiseScale.fit(predicted, errors)(predicted)  # Uneven noise is no heavy tail.
    if rms(standardised) <= GIBBS.heavy_tail_ratio * np.median(np.abs(standardised)):
        return False
    ordered = errors[~is_outlier][np.argsort(predicted[~is_outlier])]
    parts = [ordered, *np.array_split(ordered, 3)]
    return not any(map(_is_skewed, parts)) and not find_extreme_regime(errors, x, columns)


def _is_skewed(errors: PerRow) -> bool:
    chance = 3 * _GAP_STDERR / np.sqrt(len(errors))
    return bool(abs(errors.mean() - np.median(errors)) > max(chance, GIBBS.max_skew) * errors.std())


def huber_gain(errors: PerRow, rival: PerRow) -> float:
    """Return by how many standard errors one fit's held-out loss is below a rival's.

    The loss is Huber's, so that the held-out rows' own outliers do not decide.
    """
    scale = 10 * np.median(np.abs(errors))
    gains = huber(scale, rival) - huber(scale, errors)
    return float(gains.mean() / (gains.std() or 1) * np.sqrt(len(gains)))


def mean_correction(network: Predictor, problem: Problem) -> TargetTransform:
    """Return the line that takes a fit under Student's t to the mean of the rows, wrong entries aside.

    The gap is in proportion to the size of the noise, which may follow the prediction.
    """
    rows = problem.rows.sample(LIMITS.scoring_rows)
    predicted = network.predict(rows.x)
    errors = rows.y - predicted
    kept = ~find_outliers(errors, rows.x, problem.columns)
    errors, predicted = errors[kept], predicted[kept]
    scales = NoiseScale.fit(predicted, errors)(predicted)
    gap = np.average(errors / scales, weights=rows.weight[kept])
    design = np.c_[1 / scales, predicted / scales]
    shift, slope = np.linalg.lstsq(design, np.full(len(scales), gap), rcond=1e-3)[0]
    return TargetTransform(shift, 1 + slope)
