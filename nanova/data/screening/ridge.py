"""Additive ridge regression: a quick, simple model for screening, and for comparison with a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import PerRow, Points
from nanova.data.basis_functions import MAX_INDICATORS, indicator_basis
from nanova.data.column import Column

_MAX_ROWS = 20_000
_MAX_CELLS = 4_000_000  # Of a matrix of features.
_PENALTIES = np.geomspace(1e-10, 1e2, 49)  # Per row.

Features = Float[np.ndarray, "rows features"]


@dataclass(frozen=True)
class AdditiveRidge:
    """A ridge regression on a few smooth features of each input.

    Attributes
    ----------
    columns, x_train, degree
        What defines the features. See `additive_features`.
    feature_means
        Their weighted means in the training rows.
    inverse
        (Fᵀ F + penalty · I)⁻¹, for the centred and weighted features F.
    coefficients, intercept
        The fit to the centred features.
    """

    columns: Sequence[Column]
    x_train: Points
    degree: int
    feature_means: Float[np.ndarray, " features"]
    inverse: Float[np.ndarray, "features features"]
    coefficients: Float[np.ndarray, " features"]
    intercept: float

    @classmethod
    def fit(
        cls, x: Points, y: PerRow, columns: Sequence[Column], degree: int = 1, weight: PerRow | None = None
    ) -> Self:
        """Fit it, with the penalty that generalised cross-validation chooses (Golub, Heath & Wahba 1979).

        Parameters
        ----------
        x, y
            The inputs, which may have missing values, and the target.
        columns, degree
            See `additive_features`.
        weight
            The rows' weights. By default they are equal.
        """
        features = additive_features(x, x, columns, degree)
        means = np.average(features, 0, weight)
        intercept = float(np.average(y, weights=weight))
        root_weight = np.ones(len(y)) if weight is None else np.sqrt(weight)
        features = (features - means) * root_weight[:, None]
        target = root_weight * (y - intercept)
        # With Fᵀ F = V diag(e) Vᵀ, b = Vᵀ Fᵀ y and g = 1 / (e + penalty), the coefficients are V (g · b),
        # the residual sum of squares is yᵀ y − Σ (2 g − e g²) b², and GCV is that over (n − 1 − Σ g e)².
        eigenvalues, vectors = np.linalg.eigh(features.T @ features)
        eigenvalues = eigenvalues.clip(0)
        projections = target @ features @ vectors
        gains = 1 / (eigenvalues + len(y) * _PENALTIES[:, None])
        rss = (target @ target - (2 * gains - eigenvalues * gains**2) @ projections**2).clip(0)
        residual_df = len(y) - 1 - gains @ eigenvalues
        gain = gains[np.argmin(np.where(residual_df >= 2, rss / np.maximum(residual_df, 2) ** 2, np.inf))]
        inverse = vectors * gain @ vectors.T
        return cls(columns, x, degree, means, inverse, vectors @ (gain * projections), intercept)

    def predict(self, x: Points) -> PerRow:
        """Predict the target at each row of `x`."""
        chunks = np.array_split(x, 1 + len(x) * len(self.feature_means) // _MAX_CELLS)
        centred = [self._features(chunk) @ self.coefficients for chunk in chunks]
        return self.intercept + np.concatenate(centred)

    def residuals(self, targets: Float[np.ndarray, "rows targets"]) -> Float[np.ndarray, "rows targets"]:
        """Return the residuals of other targets on the same, unweighted rows, with the same penalty."""
        features = self._features(self.x_train)
        return targets - targets.mean(axis=0) - features @ (self.inverse @ (features.T @ targets))

    def _features(self, x: Points) -> Features:
        return additive_features(x, self.x_train, self.columns, self.degree) - self.feature_means


def max_ridge_rows(columns: Sequence[Column], degree: int = 1) -> int:
    """Return how many rows to sample for a ridge regression on these inputs, so that it stays cheap."""
    n_features = sum(min(len(column.levels), MAX_INDICATORS) or degree for column in columns)
    return min(_MAX_ROWS, _MAX_CELLS // n_features)


def additive_features(x: Points, x_train: Points, columns: Sequence[Column], degree: int) -> Features:
    """Expand each input into a few features, which are 0 where it is missing and on average elsewhere.

    Parameters
    ----------
    x
        The rows to expand.
    x_train
        The rows that define each input's ranks, scale and mean.
    columns
        The descriptions of the inputs. A categorical one gives indicators.
    degree
        A numeric input gives its value, and the Legendre polynomials of its rank from degree 2 up to this.
    """
    blocks = [_input_features(x[:, k], x_train[:, k], column, degree) for k, column in enumerate(columns)]
    return np.hstack(blocks)


def _input_features(values: PerRow, train: np.ndarray, column: Column, degree: int) -> Features:
    train = np.sort(train[~np.isnan(train)])
    if not len(train) or train[0] == train[-1]:
        return np.zeros((len(values), 1))

    def basis(points: np.ndarray) -> np.ndarray:
        if column.levels:
            return 2 * indicator_basis(train, len(column.levels))[points.astype(int)]
        ranks = (train.searchsorted(points, "left") + train.searchsorted(points, "right")) / len(train) - 1
        return np.c_[points / train.std(), legvander(ranks, degree)[:, 2:]]

    return np.where(np.isnan(values)[:, None], 0, basis(np.nan_to_num(values)) - basis(train).mean(axis=0))
