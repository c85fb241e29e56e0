"""A correction for draws from a learned distribution, whose predictions spread unlike the rows' do."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow

_PROBABILITIES = 1 / (1 + np.exp(np.linspace(8, -8, 49)))  # They crowd in the tails.


class PredictionMap(NamedTuple):
    """The increasing map that takes the quantiles of the `drawn` predictions to those of the `rows`."""

    drawn: Float[np.ndarray, " knots"]
    rows: Float[np.ndarray, " knots"]

    @classmethod
    def between(cls, drawn: PerRow, rows: PerRow) -> Self:
        """Match the quantiles of two samples of predictions."""
        return cls(np.quantile(drawn, _PROBABILITIES), np.quantile(rows, _PROBABILITIES, method="hazen"))

    def __call__(self, f: np.ndarray) -> np.ndarray:
        """Correct the predictions at some draws. None then lies beyond the rows' own."""
        return np.interp(f, self.drawn, self.rows)
