"""The link between a network's value f and the target's mean. Terms add up on the scale of f."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow

MOST_LOG, MOST_LOG_ODDS = 700, 30  # Beyond these, a mean would overflow, or a probability round to 1.
_OFFSET = 1 / 4


class Scatter(NamedTuple):
    """What a missing input, or a group of dependent ones, may add to f in some rows, and how likely."""

    rows: Int[np.ndarray, " rows"]
    masses: Float[np.ndarray, "*rows outcomes"]
    changes: Float[np.ndarray, "rows outcomes"]


@dataclass(frozen=True)
class Link:
    """The identity: effects add up, in the target's units."""

    name: ClassVar[str] = "identity"
    scale: ClassVar[str] = ""  # What terms are measured in, if not the target's units.

    def mean(self, f: np.ndarray) -> np.ndarray:
        return f

    def of(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def slope(self, mean: np.ndarray) -> np.ndarray:
        """∂ mean / ∂ f"""
        return np.ones_like(mean)

    def evened(self, y: np.ndarray) -> np.ndarray:
        """Targets or means, on a scale where an interval reaches about as far down as up."""
        return y

    def restored(self, evened: np.ndarray) -> np.ndarray:
        return evened

    def highest(self, mean: np.ndarray, level: float) -> np.ndarray:
        """What no interval need go beyond, for a row like the fitted ones."""
        return np.full_like(mean, np.inf)

    def errors(self, y: PerRow, f: PerRow) -> PerRow:
        """Errors by which two fits can be compared, in which no few rows have all the weight."""
        return self.evened(self.mean(f)) - self.evened(y)

    def averaged(self, f: PerRow, scatters: Iterable[Scatter]) -> PerRow:
        """The link of E[mean(f + the scatters)], which is not f unless the link is a line.

        The scatters are averaged out one by one. Each flattens the mean as a function of f, by a factor that
        the next one's changes are given. That is exact for one scatter, and for any number under a log link.
        """
        f, factor = f.copy(), np.ones(len(f))
        for rows, masses, changes in scatters:
            means = self.mean(f[rows, None] + factor[rows, None] * changes)
            mean = (masses * means).sum(axis=1)
            f[rows] = self.of(mean)
            factor[rows] *= (masses * self.slope(means)).sum(axis=1) / self.slope(mean)
        return f


@dataclass(frozen=True)
class Log(Link):
    """Effects multiply."""

    name: ClassVar[str] = "log"
    scale: ClassVar[str] = "log"
    offset: float = 0.0  # It gives a target of zero a logarithm, for the intervals alone.
    largest: float = np.inf  # Of the targets.

    @classmethod
    def for_targets(cls, y: PerRow) -> Self:
        return cls(0.0 if y.min() > 0 else float(np.median(y[y > 0])) * _OFFSET, float(y.max()))

    @property
    def typical(self) -> float:
        """The median of the other targets, if some are zero."""
        return self.offset / _OFFSET

    def highest(self, mean: np.ndarray, level: float) -> np.ndarray:
        """Beside a stretch of zeros, f is in vast doubt, which exp would turn into an absurd bound."""
        return np.maximum(self.largest, mean / np.sqrt((1 - level) / 2))

    def mean(self, f: np.ndarray) -> np.ndarray:
        return np.exp(f.clip(-MOST_LOG, MOST_LOG))

    def of(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def evened(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y + self.offset, np.exp(-MOST_LOG)))

    def restored(self, evened: np.ndarray) -> np.ndarray:
        return self.mean(evened) - self.offset


@dataclass(frozen=True)
class Logit(Link):
    """Effects multiply the odds of the second of two classes."""

    name: ClassVar[str] = "logit"
    scale: ClassVar[str] = "log-odds"

    def mean(self, f: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-f.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)))

    def of(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean / (1 - mean))

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def evened(self, y: np.ndarray) -> np.ndarray:
        return self.of(y)

    def restored(self, evened: np.ndarray) -> np.ndarray:
        return self.mean(evened)

    def highest(self, mean: np.ndarray, level: float) -> np.ndarray:
        return self.mean(np.full_like(mean, np.inf))

    def errors(self, y: PerRow, f: PerRow) -> PerRow:
        return self.mean(f) - y


IDENTITY, LOGIT = Link(), Logit()
