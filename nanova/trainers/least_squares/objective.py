"""A product network as a least-squares problem.

The weights are one array: [input, a constant and the features, the additive unit and the products' units].
The additive unit's first constant is the offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np
from jaxtyping import Float

from nanova.inference.levenberg_marquardt import Parameters
from nanova.inference.likelihood import WorkingResponse
from nanova.product import truncated_polynomial
from nanova.product.truncated_polynomial import Polynomial

WeightArray = Float[np.ndarray, "inputs 1+features 1+rank"]
FeatureArray = Float[np.ndarray, "inputs 1+features rows"]


@dataclass(frozen=True)
class ProductObjective:
    """The parameters are the weights' deviations from the means of their normal priors."""

    features: FeatureArray
    working: WorkingResponse
    fit_order: int
    mean: WeightArray
    variance: WeightArray  # Zero for a weight that is held at its mean.
    noise: float

    @property
    def n_rows(self) -> int:
        return len(self.working.target)

    @cached_property
    def free(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.variance)

    @cached_property
    def decay(self) -> Parameters:
        return self.noise / self.n_rows / self.variance[self.free]

    @cached_property
    def _root(self) -> Float[np.ndarray, " rows"]:
        return np.sqrt(self.working.precision)

    def weights(self, parameters: Parameters) -> WeightArray:
        weights = self.mean.copy()
        weights[self.free] += parameters
        return weights

    def penalty(self, parameters: Parameters) -> float:
        return float(self.decay @ parameters**2)

    def residuals(self, parameters: Parameters) -> Float[np.ndarray, " rows"]:
        f = predict_from_features(self.weights(parameters), self.features, self.fit_order)
        return self._root * (f - self.working.target)

    def cofactors(self, parameters: Parameters) -> Float[np.ndarray, "inputs 2 1+rank rows"]:
        """What multiplies the constant, and the varying part, of each factor in a residual."""
        one, factors = _factors(self.weights(parameters), self.features, self.fit_order)
        before, afters = (
            one * self._root,
            list(accumulate(factors[:0:-1], truncated_polynomial.multiply, initial=one)),
        )
        cofactors = np.empty((len(factors), 2, self.mean.shape[2], self.n_rows))
        cofactors[:, :, 0] = self._root
        for of_input, factor in zip(cofactors, factors, strict=True):
            of_input[0, 1:], of_input[1, 1:] = truncated_polynomial.cofactors(before, afters.pop())
            before = truncated_polynomial.multiply(before, factor)
        return cofactors

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        """∂ residual / ∂ weight[k, b, r] = φ_b(x_k) · cofactor[k, r]"""
        k, b, r = self.free
        jacobian = self.features[k, b]
        jacobian *= self.cofactors(parameters)[k, np.minimum(b, 1), r]
        return jacobian.T


def predict_from_features(
    weights: WeightArray, features: FeatureArray, fit_order: int
) -> Float[np.ndarray, " rows"]:
    additive = weights[0, 0, 0] + (weights[:, None, 1:, 0] @ features[:, 1:]).sum(axis=(0, 1))
    one, factors = _factors(weights, features, fit_order)
    return additive + reduce(truncated_polynomial.multiply, factors, one).sum(axis=(0, 1))


def _factors(
    weights: WeightArray, features: FeatureArray, fit_order: int
) -> tuple[Polynomial, list[Sequence[Float[np.ndarray, "rank #rows"]]]]:
    """The empty product, and each input's factors."""
    one = truncated_polynomial.constant_one(
        truncated_polynomial.n_coefficients(fit_order, len(features)),
        (weights.shape[2] - 1, features.shape[2]),
    )
    return one, [
        truncated_polynomial.linear_factor(units[0, :, None], units[1:].T @ of_input[1:], len(one))
        for units, of_input in zip(weights[..., 1:], features, strict=True)
    ]
