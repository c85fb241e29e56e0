"""What a fit leaves open: networks that the rows support as well, and the noise around them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points, Subset

LEVEL = 0.9
_STRETCH = 1.05  # Of an interval over draws, for the prior's bias. Set on functions with known indices.
PAIRED_DRAWS = 30


class HasDraws(Protocol):
    def predict_draws(self, x: Points) -> Float[np.ndarray, "rows members"]: ...


Networks = TypeVar("Networks", bound=HasDraws)


@dataclass(frozen=True)
class Draws(Generic[Networks]):
    networks: Networks  # Each member is one draw from a posterior.
    magnification: float = 1.0  # Of their deviations. Tiny ones stand for a linearised posterior.

    def magnify(self, values: Float[np.ndarray, "*shape draws"]) -> Float[np.ndarray, "*shape draws"]:
        return (centre := values.mean(axis=-1, keepdims=True)) + self.magnification * (values - centre)


@dataclass(frozen=True)
class Uncertainty(Generic[Networks]):
    draws: tuple[Draws[Networks], ...]  # From several posteriors. Every draw counts alike.
    noise: float  # A variance.
    aliased: Sequence[Sequence[Subset]] = ()  # Sets of terms that the rows cannot tell apart.

    def map_networks(self, change: Callable[[Networks], Networks]) -> Self:
        return replace(self, draws=tuple(replace(old, networks=change(old.networks)) for old in self.draws))

    def evaluate_draws(self, measure: Callable[[Networks], np.ndarray]) -> Float[np.ndarray, "*shape draws"]:
        """A quantity in every draw. `measure` gives it for each member, along the last axis."""
        return np.concatenate([draws.magnify(measure(draws.networks)) for draws in self.draws], axis=-1)

    def credible_interval(
        self, value: Float[np.ndarray, "*shape"], of_draws: Float[np.ndarray, "*shape draws"]
    ) -> Float[np.ndarray, "2 *shape"]:
        """The interval for a quantity that is `value` in the delivered network.

        Each draw is rough, and its roughness counts as interaction. The delivered network is their mean and
        is smoother, so `value` need not lie among the draws. As either may be nearer the truth, the interval
        reaches from the lower of the two centres to the higher, and beyond them by the draws' spread.
        """
        centre = of_draws.mean(axis=-1)
        quantiles = np.quantile(of_draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=-1, method="weibull")
        below, above = _STRETCH * (quantiles - centre)
        return np.array(
            [np.minimum(centre, value) + below.clip(max=0), np.maximum(centre, value) + above.clip(min=0)]
        )

    def predictive_std(self, x: Points, weight: PerRow | float = 1.0) -> PerRow:
        """The posterior's standard deviation of a new target with this weight."""
        doubt = self.evaluate_draws(lambda networks: networks.predict_draws(x)).var(axis=1)
        return np.sqrt(self.noise / weight + doubt)


@dataclass(frozen=True)
class SummedUncertainty(Uncertainty[Networks]):
    """The doubt about a weighted sum of independent fits. It has no draws of its own, and can only measure
    what is linear in a network."""

    parts: tuple[Uncertainty[Networks], ...] = ()
    shares: Float[np.ndarray, " parts"] = field(default_factory=lambda: np.zeros(0))

    def map_networks(self, change: Callable[[Networks], Networks]) -> Self:
        return replace(self, parts=tuple(part.map_networks(change) for part in self.parts))

    def evaluate_draws(self, measure: Callable[[Networks], np.ndarray]) -> Float[np.ndarray, "*shape draws"]:
        return np.tensordot(self.shares, [thin_draws(part.evaluate_draws(measure)) for part in self.parts], 1)


def thin_draws(of_draws: Float[np.ndarray, "*shape draws"]) -> Float[np.ndarray, "*shape few"]:
    """As many draws from any fit, so that those of several can be paired."""
    return of_draws[..., np.linspace(0, of_draws.shape[-1] - 1, PAIRED_DRAWS).round().astype(int)]


def critical_value(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
