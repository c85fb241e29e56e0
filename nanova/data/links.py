"""The link between a network's value f and the target's mean. Terms add up on the scale of f."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow

MAX_LOG, MAX_LOG_ODDS = 700, 30  # Beyond these, a mean would overflow, or a probability round to 1.
_OFFSET = 1 / 4


class MissingOutcomes(NamedTuple):
    """What a missing input, or a group of dependent ones, may add to f in some rows, and how likely."""

    rows: Int[np.ndarray, " rows"]
    masses: Float[np.ndarray, "*rows outcomes"]
    changes: Float[np.ndarray, "rows outcomes"]


@dataclass(frozen=True)
class Link:
    """The identity: effects add up, in the target's units."""

    name: ClassVar[str] = "identity"
    scale_name: ClassVar[str] = ""  # What terms are measured in, if not the target's units.

    def inverse(self, f: np.ndarray) -> np.ndarray:
        return f

    def link(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def inverse_derivative(self, mean: np.ndarray) -> np.ndarray:
        """∂ mean / ∂ f"""
        return np.ones_like(mean)

    def to_interval_scale(self, y: np.ndarray) -> np.ndarray:
        """Targets or means, on a scale where an interval reaches about as far down as up."""
        return y

    def from_interval_scale(self, evened: np.ndarray) -> np.ndarray:
        return evened

    def interval_ceiling(self, mean: np.ndarray, level: float) -> np.ndarray:
        """What no interval need go beyond, for a row like the fitted ones."""
        return np.full_like(mean, np.inf)

    def comparison_errors(self, y: PerRow, f: PerRow) -> PerRow:
        """Errors by which two fits can be compared, in which no few rows have all the weight."""
        return self.to_interval_scale(self.inverse(f)) - self.to_interval_scale(y)

    def average_over_missing(self, f: PerRow, scatters: Iterable[MissingOutcomes]) -> PerRow:
        """The link of E[mean(f + the scatters)], which is not f unless the link is a line.

        The scatters are averaged out one by one. Each flattens the mean as a function of f, by a factor that
        the next one's changes are given. That is exact for one scatter, and for any number under a log link.
        """
        f, factor = f.copy(), np.ones(len(f))
        for rows, masses, changes in scatters:
            means = self.inverse(f[rows, None] + factor[rows, None] * changes)
            mean = (masses * means).sum(axis=1)
            f[rows] = self.link(mean)
            factor[rows] *= (masses * self.inverse_derivative(means)).sum(axis=1) / self.inverse_derivative(
                mean
            )
        return f


@dataclass(frozen=True)
class LogLink(Link):
    """Effects multiply."""

    name: ClassVar[str] = "log"
    scale_name: ClassVar[str] = "log"
    offset: float = 0.0  # It gives a target of zero a logarithm, for the intervals alone.
    max_target: float = np.inf  # Of the targets.

    @classmethod
    def for_targets(cls, y: PerRow) -> Self:
        return cls(0.0 if y.min() > 0 else float(np.median(y[y > 0])) * _OFFSET, float(y.max()))

    @property
    def median_positive(self) -> float:
        """The median of the other targets, if some are zero."""
        return self.offset / _OFFSET

    def interval_ceiling(self, mean: np.ndarray, level: float) -> np.ndarray:
        """Beside a stretch of zeros, f is in vast doubt, which exp would turn into an absurd bound."""
        return np.maximum(self.max_target, mean / np.sqrt((1 - level) / 2))

    def inverse(self, f: np.ndarray) -> np.ndarray:
        return np.exp(f.clip(-MAX_LOG, MAX_LOG))

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def inverse_derivative(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def to_interval_scale(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y + self.offset, np.exp(-MAX_LOG)))

    def from_interval_scale(self, evened: np.ndarray) -> np.ndarray:
        return self.inverse(evened) - self.offset


@dataclass(frozen=True)
class LogitLink(Link):
    """Effects multiply the odds of the second of two classes."""

    name: ClassVar[str] = "logit"
    scale_name: ClassVar[str] = "log-odds"

    def inverse(self, f: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-f.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean / (1 - mean))

    def inverse_derivative(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def to_interval_scale(self, y: np.ndarray) -> np.ndarray:
        return self.link(y)

    def from_interval_scale(self, evened: np.ndarray) -> np.ndarray:
        return self.inverse(evened)

    def interval_ceiling(self, mean: np.ndarray, level: float) -> np.ndarray:
        return self.inverse(np.full_like(mean, np.inf))

    def comparison_errors(self, y: PerRow, f: PerRow) -> PerRow:
        return self.inverse(f) - y


IDENTITY, LOGIT = Link(), LogitLink()
