"""The map between one input's values and its score: the variable in which a joint distribution is Gaussian.

A value that many rows share, such as a category, stands for a whole interval of scores. A random score
within that interval is standard normal (Rüschendorf 2009, the distributional transform).
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.data.marginals import Atoms, Quantiles

_TAIL = 1e-12  # No probability is nearer to 0 or 1, so that every score is finite.

Knots = Float[np.ndarray, " knots"]


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """A piecewise linear map from values to scores, which may jump at its knots.

    Attributes
    ----------
    values
        The knots, in ascending order. No draw lies beyond them.
    low, high
        The interval of scores that each knot stands for. Those of categories may be in any order.
    jitter
        The share of its interval, around the median, over which a value's scores are spread.
    """

    values: Knots
    low: Knots
    high: Knots
    jitter: float = 1.0

    @classmethod
    def normal(cls, table: Atoms | Quantiles, order: np.ndarray | None = None) -> Self:
        """Make the map under which a distribution is standard normal. Its atoms may be put in an `order`."""
        if isinstance(table, Quantiles):
            values, first, counts = np.unique(table.values, return_index=True, return_counts=True)
            return cls(values, *normal_scores(table.probabilities[[first, first + counts - 1]]))
        order = np.arange(len(table.values)) if order is None else order
        edges = normal_scores(np.r_[0, table.masses[order].cumsum()])
        place = np.argsort(order)
        return cls(table.values, edges[place], edges[place + 1])

    @classmethod
    def linear(cls, values: np.ndarray) -> Self:
        """Make the map that standardises these values. It keeps linear relations between inputs exact."""
        ends = np.array([values.min(), values.max()]) + np.ptp(values) * np.array([-1, 1])
        scores = (ends - values.mean()) / values.std()
        return cls(ends, scores, scores)

    def to_scores(self, values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Map values to scores. One that stands for an interval is put at a fraction of its probability."""
        from scipy.special import ndtr  # Importing SciPy would slow the start of every prediction.

        low, high = self.to_intervals(values)
        fractions = 0.5 + self.jitter * (fractions - 0.5)
        inside = normal_scores(ndtr(low) + fractions * (ndtr(high) - ndtr(low)))
        return np.where(low < high, inside, low)

    def to_typical_scores(self, values: np.ndarray) -> np.ndarray:
        """Map values to scores. One that stands for an interval is put at its median."""
        return np.interp(values, self.values, self._medians)

    def to_values(self, scores: np.ndarray) -> np.ndarray:
        """Map scores to values."""
        order = np.argsort(self.low, kind="stable")
        return np.interp(scores, np.c_[self.low, self.high][order].ravel(), self.values[order].repeat(2))

    def to_intervals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and the highest score that each value stands for."""
        position = np.interp(np.nan_to_num(values), self.values, np.arange(len(self.values)))
        left = (position + 1e-9).astype(int)
        right = np.minimum(left + 1, len(self.values) - 1)
        t = np.where(np.isnan(values), np.nan, position - left)
        between = (1 - t) * self.high[left] + t * self.low[right]
        is_knot = t < 1e-9
        return np.where(is_knot, self.low[left], between), np.where(is_knot, self.high[left], between)

    @cached_property
    def _medians(self) -> Knots:
        normal = NormalDist()
        return np.array(
            [
                normal.inv_cdf((normal.cdf(low) + normal.cdf(high)) / 2) if low < high else low
                for low, high in zip(self.low.tolist(), self.high.tolist(), strict=True)
            ]
        )


def normal_scores(probabilities: np.ndarray) -> np.ndarray:
    """Return the standard normal quantiles at these probabilities."""
    from scipy.special import ndtri

    return ndtri(probabilities.clip(_TAIL, 1 - _TAIL))
