"""A correction for simulated values, such as predictions at drawn rows, that spread unlike the real ones."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow

_PROBABILITIES = 1 / (1 + np.exp(np.linspace(8, -8, 257)))  # They crowd in the tails.


class QuantileMap(NamedTuple):
    """The increasing map that takes the quantiles of some `drawn` values to those of the `rows`."""

    drawn: Float[np.ndarray, " knots"]
    rows: Float[np.ndarray, " knots"]

    @classmethod
    def between(cls, drawn: PerRow, rows: PerRow) -> Self:
        """Match the quantiles of two samples. A value that is drawn often gets the mean of those it spans."""
        knots, knot = np.unique(np.quantile(drawn, _PROBABILITIES), return_inverse=True)
        quantiles = np.quantile(rows, _PROBABILITIES, method="hazen")
        return cls(knots, np.bincount(knot, quantiles) / np.bincount(knot))

    def within_rows(self, values: np.ndarray) -> np.ndarray:
        """Correct drawn values, so that none lies beyond the rows' own."""
        return np.interp(values, self.drawn, self.rows)

    def with_tails(self, values: np.ndarray) -> np.ndarray:
        """Correct drawn values. Those beyond the knots move as the last knot does."""
        return self.within_rows(values) + (values - values.clip(self.drawn[0], self.drawn[-1]))
