"""Ridge regression on a few smooth features of each input: the simple model that others are compared with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import PerRow, Points
from nanova.data.basis_functions import MAX_INDICATORS, indicator_basis
from nanova.data.column import Column

MOST_CELLS = 4_000_000  # Of the features. A sample of the rows keeps to this.
_PENALTIES = np.geomspace(1e-10, 1e2, 49)  # For each row.


@dataclass(frozen=True)
class AdditiveRidge:
    columns: Sequence[Column]
    seen: Points
    degree: int  # Beside its line, a number has the polynomials of its rank up to this.
    means: Float[np.ndarray, " features"]
    # Weights = inverse @ features.T @ targets, with the penalty that suits the targets.
    inverse: Float[np.ndarray, "features features"]
    weights: Float[np.ndarray, " features"]
    offset: float

    @classmethod
    def fit(
        cls, x: Points, y: PerRow, columns: Sequence[Column], degree: int = 1, weight: PerRow | None = None
    ) -> Self:
        """The penalty is chosen by generalised cross-validation (Golub, Heath & Wahba 1979)."""
        features, n_rows = additive_features(x, x, columns, degree), len(y)
        means, offset = np.average(features, 0, weight), float(np.average(y, weights=weight))
        root = np.ones(n_rows) if weight is None else np.sqrt(weight)
        features = (features - means) * root[:, None]
        sizes, directions = np.linalg.eigh(features.T @ features)
        sizes, along = sizes.clip(0), (centred := root * (y - offset)) @ features @ directions
        gains = 1 / (sizes + n_rows * _PENALTIES[:, None])
        squares = (centred @ centred - (2 * gains - sizes * gains**2) @ along**2).clip(0)
        n_free = n_rows - 1 - gains @ sizes
        best = np.argmin(np.where(n_free >= 2, squares / np.maximum(n_free, 2) ** 2, np.inf))
        inverse, weights = directions * gains[best] @ directions.T, directions @ (gains[best] * along)
        return cls(columns, x, degree, means, inverse, weights, offset)

    def predict(self, x: Points) -> PerRow:
        chunks = np.array_split(x, 1 + len(x) * len(self.means) // MOST_CELLS)
        return self.offset + np.concatenate([self._centred(chunk) @ self.weights for chunk in chunks])

    def residuals(self, targets: Float[np.ndarray, "rows targets"]) -> Float[np.ndarray, "rows targets"]:
        """The residuals of other targets, at the rows that it has seen and with the same penalty."""
        features = self._centred(self.seen)
        return targets - targets.mean(axis=0) - features @ (self.inverse @ (features.T @ targets))

    def _centred(self, x: Points) -> Float[np.ndarray, "rows features"]:
        return additive_features(x, self.seen, self.columns, self.degree) - self.means


def max_ridge_rows(columns: Sequence[Column], degree: int = 1) -> int:
    return min(
        20_000, MOST_CELLS // sum(min(len(column.levels), MAX_INDICATORS) or degree for column in columns)
    )


def additive_features(x: Points, seen: Points, columns: Sequence[Column], degree: int) -> np.ndarray:
    """Those of an input are 0 in an empty cell, and on average in the others."""

    def of_input(values: np.ndarray, known: np.ndarray, column: Column) -> np.ndarray:
        known = np.sort(known[~np.isnan(known)])
        if not len(known) or known[0] == known[-1]:
            return np.zeros((len(values), 1))

        def at(points: np.ndarray) -> np.ndarray:
            if column.levels:
                return 2 * indicator_basis(known, len(column.levels))[points.astype(int)]
            ranks = (known.searchsorted(points, "left") + known.searchsorted(points, "right")) / len(known)
            return np.c_[points / known.std(), legvander(ranks - 1, degree)[:, 2:]]

        return np.where(np.isnan(values)[:, None], 0, at(np.nan_to_num(values)) - at(known).mean(axis=0))

    return np.hstack(list(map(of_input, x.T, seen.T, columns)))
