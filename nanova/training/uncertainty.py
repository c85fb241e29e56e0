"""What a fit leaves open: networks that the rows support as well, and the noise around them."""

from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Separable

LEVEL = 0.9
_STRETCH = 1.05  # Of an interval over draws, for the prior's bias. Set on functions with known indices.
_FEWEST_SCORES, _MOST_SCORES = 20, 999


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
        """The draws' quantiles, both where they lie and moved onto the delivered network's `value`.

        A draw's own scatter counts as interaction, which their mean smooths away. Either may be right.
        """
        centre = of_draws.mean(axis=-1)
        quantiles = np.quantile(of_draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=-1, method="weibull")
        below, above = _STRETCH * self.magnification * (quantiles - centre)
        return np.array(
            [np.minimum(centre, value) + below.clip(max=0), np.maximum(centre, value) + above.clip(min=0)]
        )

    def spread(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, " rows"]:
        """The posterior's standard deviation of a new target."""
        return np.sqrt(self.noise + self.magnification**2 * self.draws.predict_members(x).var(axis=1))

    def calibrated(self, x: Float[np.ndarray, "rows inputs"], errors: Float[np.ndarray, " rows"]) -> Self:
        """On rows that the fit has not seen: split conformal prediction (Lei et al., arXiv:1604.04173)."""
        return replace(self, scores=scores_of(errors / self.spread(x), x))

    def half_width(self, x: Float[np.ndarray, "rows inputs"], level: float = LEVEL) -> np.ndarray:
        """Of the prediction interval."""
        return self.spread(x) * score_at(level, self.scores)


def scores_of(errors: Float[np.ndarray, " rows"], x: Float[np.ndarray, "rows inputs"]) -> np.ndarray:
    """Evenly spaced quantiles of the errors' sizes, in the rows without empty cells if those are enough."""
    whole = ~np.isnan(x).any(axis=1)
    sizes = np.abs(errors[whole] if whole.sum() >= _FEWEST_SCORES else errors)
    count = min(len(sizes), _MOST_SCORES)
    return np.quantile(sizes, np.arange(1, count + 1) / (count + 1), method="weibull")


def score_at(level: float, scores: np.ndarray) -> float:
    """Beyond the level that the scores can show, tails are normal."""
    shown = min(level, len(scores) / (len(scores) + 1))
    return float(np.quantile(scores, shown, method="weibull") * normal_score(level) / normal_score(shown))


def normal_score(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
