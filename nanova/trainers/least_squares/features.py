"""The features that least squares works in, and the network that its weights stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nanova.data.rows import Rows
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.features import legendre_features, polyline_features
from nanova.trainers.hyperparameters import BasisName
from nanova.trainers.least_squares.evidence import FeatureBatch
from nanova.trainers.least_squares.objective import WeightArray
from nanova.trainers.problem import Problem


@dataclass(frozen=True)
class PolynomialFeatures:
    """The `axes` of a problem's inputs: Legendre polynomials, unless cosines were asked for."""

    problem: Problem
    axes: tuple[Axis, ...]

    @classmethod
    def from_problem(cls, problem: Problem, basis: BasisName, warps: Sequence[float] = ()) -> Self:
        """Make the features. `warps` bend each polynomial's axis toward a logarithm."""
        inputs = zip(
            problem.known_values, problem.marginals, warps or [0.0] * len(problem.inputs), strict=True
        )
        feature_sets = [
            polyline_features(values, marginal, "cosine", problem.n_knots)
            if basis == "cosine"
            else legendre_features(values, marginal, warp)
            for values, marginal, warp in inputs
        ]
        return cls(problem, tuple(features.axis for features in feature_sets))

    def evaluate(self, rows: Rows) -> FeatureBatch:
        """Return the rows with their features, after a constant and padded to one size."""
        sizes = np.array([axis.feature_coefficients.shape[1] for axis in self.axes])
        features = np.zeros((len(sizes), 1 + sizes.max(), len(rows)))
        features[:, 0] = 1
        for k, axis in enumerate(self.axes):
            features[k, 1 : 1 + sizes[k]] = axis.features(rows.x[:, k]).T
        available = np.arange(sizes.max()) < sizes[:, None]
        return FeatureBatch(features, rows, available, self.problem.fit_order, self.problem.likelihood)

    def to_network(self, solutions: Sequence[WeightArray]) -> ProductNetwork:
        """Return the network that has each solution as a draw. Unit 0 of a solution is its additive part."""
        stacked = np.stack(solutions, axis=2)
        additive, varying = [], []
        for axis, weights in zip(self.axes, stacked, strict=True):
            used = weights[1 : 1 + axis.feature_coefficients.shape[1]]
            additive.append(axis.feature_coefficients @ used[..., 0])
            varying.append(used[..., 1:])
        n_interacting = len(self.axes) if stacked.shape[-1] > 1 else 0
        constant = stacked[:n_interacting, 0, :, 1:]
        weights = Weights(stacked[0, 0, :, 0], tuple(additive), constant, tuple(varying[:n_interacting]))
        return ProductNetwork(self.axes, tuple(range(n_interacting)), self.problem.fit_order, weights)
