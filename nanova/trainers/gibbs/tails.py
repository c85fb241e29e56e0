"""What the chains' errors say: which likelihoods suit the rows, and when to stop."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy.special import huber

from nanova.base.protocols import PerRow, Predictor
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.outliers import find_extreme_regime, find_outliers
from nanova.data.target_scale import TargetTransform
from nanova.inference.conformal import NoiseScale
from nanova.inference.likelihood import NORMAL, STUDENT, Likelihood
from nanova.trainers.hyperparameters import GIBBS
from nanova.trainers.problem import Errors

OfRound = TypeVar("OfRound")
Pair = tuple[Likelihood, Likelihood]

_GAP_ERROR = 0.76  # The standard error of mean − median, times √rows / σ, for normal errors.


def kept_rounds(by_round: Sequence[OfRound]) -> Sequence[OfRound]:
    """The longer the chains needed, the more of their start is dropped."""
    return by_round[len(by_round) // 6 :]


def mean_errors(errors: Sequence[Errors]) -> Errors:
    return {name: np.mean([of_part[name] for of_part in errors], axis=0) for name in errors[0]}


def settled(noises: Sequence[float]) -> bool:
    """Whether the later half of the rounds has failed to halve the noise."""
    half = len(noises) // 2
    return bool(np.mean(noises[half:]) > np.mean(noises[:half]) / 2)


def has_heavy_tails(errors: PerRow) -> bool:
    return bool(np.sqrt(np.mean(errors**2)) > GIBBS.heavy_tail_ratio * np.median(np.abs(errors)))


def suited(normal: Errors, student: Errors, rows: Rows, columns: Sequence[Column]) -> Pair:
    """The likelihoods to go on with. If the training errors have heavy tails, validation chooses, and both
    stay unless one clearly wins. `rows` are those of the training errors.

    With a wild row Student's t need only not lose: a normal chain may fit that row by a spike, which spoils
    the indices but is too narrow for the validation rows to see.
    """
    left = np.abs(student["train"])
    scale = 10 * np.median(np.abs(student["validation"]))  # These rows' own outliers must not decide.
    gains = huber(scale, normal["validation"]) - huber(scale, student["validation"])
    gain, doubt = gains.mean(), gains.std() / np.sqrt(len(gains))
    if not has_heavy_tails(left) or gain <= -2 * doubt:
        return NORMAL, NORMAL
    if _misses_the_mean(student["train"], rows, columns):
        return NORMAL, NORMAL
    return (STUDENT, STUDENT) if gain > doubt or left.max() > GIBBS.outlier_error else (NORMAL, STUDENT)


def _misses_the_mean(errors: PerRow, rows: Rows, columns: Sequence[Column]) -> bool:
    """Student's t fits something like the median. That is not the mean if the errors are skewed, at low,
    middle or high predictions, or if the rows that it gives up on lie together. But a wrong entry that is far
    out would do more harm."""
    bad = find_outliers(errors, rows.x, columns)
    if np.abs(errors[bad]).max(initial=0) > GIBBS.outlier_error:
        return False
    ordered = errors[~bad][np.argsort((errors + rows.y)[~bad])]

    def skewed(part: PerRow) -> bool:
        chance = 3 * _GAP_ERROR / np.sqrt(len(part))
        return bool(abs(part.mean() - np.median(part)) > max(chance, GIBBS.max_skew) * part.std())

    return any(map(skewed, [ordered, *np.array_split(ordered, 3)])) or bool(
        find_extreme_regime(errors, rows.x, columns)
    )


def toward_the_mean(network: Predictor, rows: Rows, columns: Sequence[Column]) -> TargetTransform:
    """The line that takes a fit under Student's t to the mean of the rows, without their wrong entries.

    The gap is in proportion to the size of the noise, which may follow the prediction.
    """
    errors = rows.y - (predicted := network.predict(rows.x))
    kept = ~find_outliers(errors, rows.x, columns)
    errors, predicted = errors[kept], predicted[kept]
    sizes = NoiseScale.fit(predicted, errors)(predicted)
    gap = np.average(errors / sizes, weights=rows.weight[kept])
    shift, slope = np.linalg.lstsq(np.c_[1 / sizes, predicted / sizes], np.full(len(sizes), gap), rcond=1e-3)[
        0
    ]
    return TargetTransform(shift, 1 + slope)
