"""A fit's posterior, held as a sample of networks and a noise variance, and credible intervals from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points, Subset
from nanova.inference.misfit import Misfit

LEVEL = 0.9  # The default coverage of every interval.
PAIRED_DRAWS = 30  # The number of draws that each fit contributes when those of several fits are paired.
# Widens credible intervals to allow for the prior's bias. It was set on functions with known indices.
_WIDENING = 1.05

PerDraw = Float[np.ndarray, "*shape draws"]


class HasDraws(Protocol):
    """An object that holds several networks, each of them one draw from a posterior."""

    def predict_draws(self, x: Points) -> Float[np.ndarray, "rows draws"]:
        """Return every draw's prediction at these rows."""


Networks = TypeVar("Networks", bound=HasDraws)


@dataclass(frozen=True)
class Draws(Generic[Networks]):
    """A sample of networks from one posterior.

    Attributes
    ----------
    networks
        The draws.
    magnification
        The factor by which their deviations from their mean are to be multiplied. A linearised posterior is
        represented by tiny deviations and a large factor.
    """

    networks: Networks
    magnification: float = 1.0

    def magnify(self, values: PerDraw) -> PerDraw:
        """Apply the magnification to a quantity that was computed in each draw."""
        centre = values.mean(axis=-1, keepdims=True)
        return centre + self.magnification * (values - centre)


@dataclass(frozen=True)
class Uncertainty(Generic[Networks]):
    """What is uncertain about a fit: the function, through posterior draws, and the noise around it.

    Attributes
    ----------
    draws
        Samples from one or more posteriors. They are pooled, and every draw has the same weight.
    noise
        The noise variance.
    aliased
        Sets of terms that the rows cannot tell apart.
    misfit
        Where the held-out errors are far above the noise, because the network cannot follow its function.
    """

    draws: tuple[Draws[Networks], ...]
    noise: float
    aliased: Sequence[Sequence[Subset]] = ()
    misfit: Misfit | None = field(default=None, kw_only=True)

    def map_networks(self, change: Callable[[Networks], Networks]) -> Self:
        """Return a copy in which `change` has been applied to the networks of every sample."""
        return replace(self, draws=tuple(replace(old, networks=change(old.networks)) for old in self.draws))

    def evaluate_draws(self, measure: Callable[[Networks], np.ndarray]) -> PerDraw:
        """Compute a quantity in every posterior draw.

        Parameters
        ----------
        measure
            Given one sample's networks, returns the quantity with the draws along the last axis.

        Examples
        --------
        The draws of the prediction at the rows x are

            uncertainty.evaluate_draws(lambda networks: networks.predict_draws(x))
        """
        return np.concatenate([draws.magnify(measure(draws.networks)) for draws in self.draws], axis=-1)

    def credible_interval(
        self, value: Float[np.ndarray, "*shape"], draws: PerDraw
    ) -> Float[np.ndarray, "2 *shape"]:
        """Return the lower and upper ends of a quantity's interval, with coverage `LEVEL`.

        Each draw is rough, and its roughness counts as interaction. The fitted network is their mean and is
        smoother, so `value` need not lie among the draws. As either may be nearer the truth, the interval
        reaches from the lower of the two centres to the higher, and beyond them by the draws' spread.

        Parameters
        ----------
        value
            The quantity in the fitted network.
        draws
            The quantity in each posterior draw.
        """
        centre = draws.mean(axis=-1)
        quantiles = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=-1, method="weibull")
        below, above = _WIDENING * (quantiles - centre)
        low = np.minimum(centre, value) + below.clip(max=0)
        high = np.maximum(centre, value) + above.clip(min=0)
        return np.array([low, high])

    def predictive_std(self, x: Points, weight: PerRow | float = 1.0) -> PerRow:
        """Return the posterior predictive standard deviation of a new target with this weight at each row."""
        variance = self.evaluate_draws(lambda networks: networks.predict_draws(x)).var(axis=1)
        return np.sqrt(self.noise / weight + variance)


@dataclass(frozen=True)
class SummedUncertainty(Uncertainty[Networks]):
    """The uncertainty of a weighted sum of independent fits.

    It has no draws of its own, so it can only evaluate quantities that are linear in a network.

    Attributes
    ----------
    parts
        The uncertainty of each fit.
    shares
        Each fit's weight in the sum.
    """

    parts: tuple[Uncertainty[Networks], ...] = ()
    shares: Float[np.ndarray, " parts"] = field(default_factory=lambda: np.zeros(0))

    def map_networks(self, change: Callable[[Networks], Networks]) -> Self:
        """Return a copy in which `change` has been applied to every part."""
        return replace(self, parts=tuple(part.map_networks(change) for part in self.parts))

    def evaluate_draws(self, measure: Callable[[Networks], np.ndarray]) -> PerDraw:
        """Pair the parts' draws of a linear quantity, and return their weighted sums."""
        return np.tensordot(self.shares, [thin_draws(part.evaluate_draws(measure)) for part in self.parts], 1)


def thin_draws(draws: PerDraw, count: int = PAIRED_DRAWS) -> Float[np.ndarray, "*shape paired"]:
    """Take `count` evenly spaced draws, so that fits with different numbers of draws can be paired."""
    return draws[..., np.linspace(0, draws.shape[-1] - 1, count).round().astype(int)]


def critical_value(level: float) -> float:
    """Return the z for which ±z covers this share of a standard normal distribution: 1.645 for 0.9."""
    return NormalDist().inv_cdf((1 + level) / 2)
