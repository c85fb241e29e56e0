"""What a fit leaves open: networks that the rows support as well, and the noise around them."""

from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.networks.protocols import Separable

LEVEL = 0.9


@dataclass(frozen=True)
class Uncertainty:
    draws: Separable  # Each member is one draw from the posterior.
    noise: float  # A variance.
    magnification: float = 1.0  # Of the draws' deviations. Tiny ones stand for a linearised posterior.
    # Held-out errors, each divided by its `spread`, in ascending order.
    scores: Float[np.ndarray, " rows"] = field(default_factory=lambda: np.ones(1))

    def bounds(
        self, value: Float[np.ndarray, "*shape"], of_draws: Float[np.ndarray, "*shape draws"]
    ) -> Float[np.ndarray, "2 *shape"]:
        """Quantiles over the draws, widened to hold the delivered network's `value`."""
        centre = of_draws.mean(axis=-1)
        quantiles = np.quantile(of_draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=-1, method="weibull")
        low, high = centre + self.magnification * (quantiles - centre)
        return np.array([np.minimum(low, value), np.maximum(high, value)])

    def spread(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, " rows"]:
        """The posterior's standard deviation of a new target."""
        return np.sqrt(self.noise + self.magnification**2 * self.draws.predict_members(x).var(axis=1))

    def calibrated(self, x: Float[np.ndarray, "rows inputs"], errors: Float[np.ndarray, " rows"]) -> Self:
        """On rows that the fit has not seen: split conformal prediction (Lei et al., arXiv:1604.04173)."""
        return replace(self, scores=np.sort(np.abs(errors) / self.spread(x)))

    def half_width(self, x: Float[np.ndarray, "rows inputs"], level: float = LEVEL) -> np.ndarray:
        """Of the prediction interval. Beyond the level that the held-out rows can show, tails are normal."""
        shown = min(level, len(self.scores) / (len(self.scores) + 1))
        wanted, reached = (NormalDist().inv_cdf((1 + p) / 2) for p in (level, shown))
        return self.spread(x) * np.quantile(self.scores, shown, method="weibull") * wanted / reached
