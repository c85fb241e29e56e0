"""What the chains' errors say: which likelihood suits the rows, and when to stop."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy.special import huber

from nanova.product.trainers.task import Errors

_CLEAR = 3  # A gain, in its standard errors.
_HEAVY = 1.8  # The root mean square of errors over their median size. It is 1.48 for normal ones.
_WILD = 4  # An error, in standard deviations of the target.

OfRound = TypeVar("OfRound")


def kept_rounds(by_round: Sequence[OfRound]) -> Sequence[OfRound]:
    """The longer the chains needed, the more of their start is dropped."""
    return by_round[len(by_round) // 6 :]


def mean_errors(errors: Sequence[Errors]) -> Errors:
    return {name: np.mean([of_part[name] for of_part in errors], axis=0) for name in errors[0]}


def settled(errors: Sequence[Errors], noises: Sequence[float]) -> bool:
    """Whether the later half of the rounds has neither halved the noise nor clearly gained in validation.

    Errors are not squared here, so that a few large ones do not decide.
    """
    half = len(errors) // 2
    before, now = (np.abs(mean_errors(kept_rounds(part))["validation"]) for part in (errors[:half], errors))
    gains = before - now
    gained = gains.mean() > _CLEAR * gains.std() / np.sqrt(len(gains))
    return not gained and np.mean(noises[half:]) > np.mean(noises[:half]) / 2


def student_is_better(normal: Errors, student: Errors) -> bool:
    """Student's t is better if its training errors have heavy tails, and it clearly wins in validation.

    With a wild row it need only not lose: the other chain may fit that row by a spike, which spoils the
    indices but is too narrow for the validation rows to see.
    """
    left = np.abs(student["train"])
    scale = 10 * np.median(np.abs(student["validation"]))  # These rows' own outliers must not decide.
    gains = huber(scale, normal["validation"]) - huber(scale, student["validation"])
    margin = (-2 if left.max() > _WILD else 1) * gains.std() / np.sqrt(len(gains))
    return bool(np.sqrt(np.mean(left**2)) > _HEAVY * np.median(left) and gains.mean() > margin)
