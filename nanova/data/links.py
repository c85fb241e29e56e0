"""Link functions, which relate a network's output f to the target's mean: f = link(mean).

As in a generalised linear model, the terms add up on the scale of f.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow

MAX_LOG = 700  # Beyond this, the mean would overflow.
MAX_LOG_ODDS = 30  # Beyond this, a probability would round to 1.
_OFFSET_SHARE = 1 / 4  # The log link's offset, as a share of the median positive target.


class MissingOutcomes(NamedTuple):
    """The distribution of what a missing input, or a group of dependent ones, adds to f.

    Attributes
    ----------
    rows
        The positions of the rows in which it is missing.
    masses
        The probability of each outcome: the same in all those rows, or for each separately.
    changes
        What each outcome adds to f in each of those rows.
    """

    rows: Int[np.ndarray, " rows"]
    masses: Float[np.ndarray, "*rows outcomes"]
    changes: Float[np.ndarray, "rows outcomes"]


@dataclass(frozen=True)
class Link:
    """The identity link, under which effects add up in the target's units. It is the base of the others.

    Attributes
    ----------
    name
        The name by which the user chooses it.
    scale_name
        What the terms are measured in, such as "log-odds". Empty for the target's own units.
    """

    name: ClassVar[str] = "identity"
    scale_name: ClassVar[str] = ""

    def link(self, mean: np.ndarray) -> np.ndarray:
        """Return f for a mean."""
        return mean

    def inverse(self, f: np.ndarray) -> np.ndarray:
        """Return the mean for f."""
        return f

    def inverse_derivative(self, mean: np.ndarray) -> np.ndarray:
        """Return ∂mean/∂f. The argument is the mean, not f."""
        return np.ones_like(mean)

    def to_interval_scale(self, y: np.ndarray) -> np.ndarray:
        """Transform targets or means to the scale on which intervals are roughly symmetric."""
        return self.link(y)

    def from_interval_scale(self, values: np.ndarray) -> np.ndarray:
        """Invert `to_interval_scale`."""
        return self.inverse(values)

    def interval_ceiling(self, mean: np.ndarray, level: float) -> np.ndarray:
        """Return the highest upper bound that an interval needs, for a row like the training rows.

        Parameters
        ----------
        mean
            The predicted means.
        level
            The interval's coverage, such as 0.9.
        """
        return np.full_like(mean, np.inf)

    def comparison_errors(self, y: PerRow, f: PerRow) -> PerRow:
        """Return prediction minus target, on a scale where a few rows cannot dominate a comparison."""
        return self.to_interval_scale(self.inverse(f)) - self.to_interval_scale(y)

    def average_over_missing(self, f: PerRow, outcomes: Iterable[MissingOutcomes]) -> PerRow:
        """Average the mean over the missing inputs. Unless the link is linear, this changes f.

        The missing inputs are averaged out one at a time. Each average flattens the mean as a function of f,
        so the next input's changes are shrunk by the same factor. That is exact for one missing input, and
        for any number under the log link.

        Parameters
        ----------
        f
            The network's output for each row.
        outcomes
            What each missing input, or group of dependent ones, may add to it.

        Returns
        -------
        ndarray
            link(E[inverse(f + Σ changes)]) for each row.
        """
        f = f.copy()
        flattening = np.ones(len(f))
        for rows, masses, changes in outcomes:
            means = self.inverse(f[rows, None] + flattening[rows, None] * changes)
            mean = (masses * means).sum(axis=1)
            mean_slope = (masses * self.inverse_derivative(means)).sum(axis=1)
            f[rows] = self.link(mean)
            flattening[rows] *= mean_slope / self.inverse_derivative(mean)
        return f


@dataclass(frozen=True)
class LogLink(Link):
    """The log link, under which effects multiply.

    Attributes
    ----------
    offset
        Added to targets on the interval scale, so that a zero has a logarithm. The link itself ignores it.
    max_target
        The largest training target.
    """

    name: ClassVar[str] = "log"
    scale_name: ClassVar[str] = "log"
    offset: float = 0.0
    max_target: float = np.inf

    @classmethod
    def for_targets(cls, y: PerRow) -> Self:
        """Create the link for these non-negative targets. It has an offset only if some are zero."""
        offset = 0.0 if y.min() > 0 else float(np.median(y[y > 0])) * _OFFSET_SHARE
        return cls(offset, float(y.max()))

    @property
    def median_positive(self) -> float:
        """The median of the positive targets if some targets are zero, and otherwise 0."""
        return self.offset / _OFFSET_SHARE

    def link(self, mean: np.ndarray) -> np.ndarray:
        """Return log(mean)."""
        return np.log(mean)

    def inverse(self, f: np.ndarray) -> np.ndarray:
        """Return exp(f)."""
        return np.exp(f.clip(-MAX_LOG, MAX_LOG))

    def inverse_derivative(self, mean: np.ndarray) -> np.ndarray:
        """Return the mean, since exp is its own derivative."""
        return mean

    def to_interval_scale(self, y: np.ndarray) -> np.ndarray:
        """Return log(y + offset)."""
        return np.log(np.maximum(y + self.offset, np.exp(-MAX_LOG)))

    def from_interval_scale(self, values: np.ndarray) -> np.ndarray:
        """Return exp(values) − offset."""
        return self.inverse(values) - self.offset

    def interval_ceiling(self, mean: np.ndarray, level: float) -> np.ndarray:
        """Cap the bound. Near a region of zeros f is very uncertain, and exp would make the bound absurd."""
        return np.maximum(self.max_target, mean / np.sqrt((1 - level) / 2))


@dataclass(frozen=True)
class LogitLink(Link):
    """The logit link, under which effects multiply the odds of the second of two classes."""

    name: ClassVar[str] = "logit"
    scale_name: ClassVar[str] = "log-odds"

    def link(self, mean: np.ndarray) -> np.ndarray:
        """Return the log-odds of a probability."""
        return np.log(mean / (1 - mean))

    def inverse(self, f: np.ndarray) -> np.ndarray:
        """Return the logistic function of f."""
        return 1 / (1 + np.exp(-f.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))

    def inverse_derivative(self, mean: np.ndarray) -> np.ndarray:
        """Return p (1 − p)."""
        return mean * (1 - mean)

    def interval_ceiling(self, mean: np.ndarray, level: float) -> np.ndarray:
        """Return the highest probability that has finite log-odds here."""
        return self.inverse(np.full_like(mean, np.inf))

    def comparison_errors(self, y: PerRow, f: PerRow) -> PerRow:
        """Return the errors of the probabilities, since a target of 0 or 1 has no log-odds."""
        return self.inverse(f) - y


IDENTITY = Link()
LOGIT = LogitLink()
