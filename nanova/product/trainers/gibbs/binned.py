"""The training rows, each moved to its input's nearest knot. A sum over rows is then a sum over knots."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Array, Float, Int

from nanova.product.bases import Polyline
from nanova.product.trainers.axes import FeatureSet

LENGTHS = np.array([4, 16, 64, 256])  # The correlation lengths that rough detail may have, in rows.
_ROUGHNESS_OF_CATEGORIES = 20  # For the levels that have no feature, detail is the whole effect.
_KNOT_MULTIPLE = 16  # So that splits of one table share a compilation.


class Binned(NamedTuple):
    """Every input is padded to one size, with features that are zero and have infinite degree."""

    knot: Int[Array, "inputs rows"]
    features: Float[Array, "inputs knots features"]
    degree: Float[Array, "inputs features"]
    correlation: Float[Array, "inputs knots lengths"]  # Of the detail, with that at the knot before.
    roughness: Float[Array, " inputs"]  # Multiplies the detail's variance.
    empty: Float[Array, "inputs rows"] | None  # One for an empty cell, even if it has been guessed.

    @classmethod
    def of(
        cls, x: Float[np.ndarray, "rows inputs"], empty: np.ndarray, feature_sets: Sequence[FeatureSet]
    ) -> Self:
        """The knot of a NaN is padding, which integrates it out."""
        axes, degrees, ordered = zip(*feature_sets, strict=True)
        n_knots, n_features = np.max([axis.shapes.shape for axis in axes], axis=0)
        n_knots += empty.any()
        n_knots += -n_knots % _KNOT_MULTIPLE
        knot = np.empty(x.shape[::-1], np.int32)
        features = np.zeros((len(axes), n_knots, n_features))
        degree = np.full((len(axes), n_features), np.inf)
        correlation = np.zeros((len(axes), n_knots, len(LENGTHS)))
        for k, axis in enumerate(axes):
            assert isinstance(axis.basis, Polyline)
            size, count = axis.shapes.shape
            knot[k] = np.where(np.isnan(x[:, k]), n_knots - 1, axis.basis.nearest_knot(x[:, k]))
            features[k, :size, :count], degree[k, :count] = axis.shapes, degrees[k]
            rows = np.bincount(knot[k], minlength=size)[:size]
            correlation[k, 1:size] = np.exp(-np.maximum((rows[1:] + rows[:-1]) / 2, 1)[:, None] / LENGTHS)
        correlation[~np.array(ordered)] = 0
        roughness = np.where(ordered, 1.0, _ROUGHNESS_OF_CATEGORIES)
        return cls._make(
            [knot, features, degree, correlation, roughness, 1.0 * empty if empty.any() else None]
        )
