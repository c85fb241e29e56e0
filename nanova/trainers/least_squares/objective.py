"""The penalised least-squares objective of a product network: its residuals and their Jacobian.

All the weights are held in one array, weights[k, b, r]:

    k   the input
    b   0 for the constant, and then the input's features
    r   0 for the additive part, and then the units of the products

The offset is weights[0, 0, 0]. The other inputs have no constant in the additive part.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.inference.levenberg_marquardt import Parameters
from nanova.inference.likelihood import WorkingResponse
from nanova.product import truncated_polynomial as poly

WeightArray = Float[np.ndarray, "inputs 1+features 1+rank"]
FeatureArray = Float[np.ndarray, "inputs 1+features rows"]  # Each input's first feature is the constant 1.


@dataclass(frozen=True)
class ProductObjective:
    """The loss mean(residuals²) + penalty, whose minimum is the posterior mode of the weights.

    Its parameters are the deviations of the free weights from the means of their normal priors.

    Attributes
    ----------
    features
        The features at each row.
    working
        The target, and each row's precision.
    fit_order
        The most inputs in an interaction.
    mean, variance
        Each weight's prior. A weight with variance zero is held at its mean, and the others are free.
    noise
        The noise variance, which weighs the prior against the rows.
    """

    features: FeatureArray
    working: WorkingResponse
    fit_order: int
    mean: WeightArray
    variance: WeightArray
    noise: float

    @property
    def n_rows(self) -> int:
        """The number of residuals."""
        return len(self.working.target)

    @cached_property
    def free(self) -> tuple[np.ndarray, ...]:
        """The indices (k, b, r) of the weights that are parameters."""
        return np.nonzero(self.variance)

    @cached_property
    def decay(self) -> Parameters:
        """Each parameter's ridge coefficient: noise / (rows · prior variance)."""
        return self.noise / self.n_rows / self.variance[self.free]

    @cached_property
    def _root_precision(self) -> PerRow:
        return np.sqrt(self.working.precision)

    def weights(self, parameters: Parameters) -> WeightArray:
        """Expand the parameters into the full array of weights."""
        weights = self.mean.copy()
        weights[self.free] += parameters
        return weights

    def penalty(self, parameters: Parameters) -> float:
        """Compute Σ decay · parameters²."""
        return float(self.decay @ parameters**2)

    def residuals(self, parameters: Parameters) -> PerRow:
        """Compute √precision · (f − target) at each row."""
        f = predict_from_features(self.weights(parameters), self.features, self.fit_order)
        return self._root_precision * (f - self.working.target)

    def cofactors(self, parameters: Parameters) -> Float[np.ndarray, "inputs 2 1+rank rows"]:
        """Compute the residuals' derivatives with respect to each factor's constant and its varying part.

        A cofactor is √precision times the product of the unit's other factors. The two differ only if the
        order of the interactions is limited.
        """
        one, factors = _factors(self.weights(parameters), self.features, self.fit_order)
        prefix = one * self._root_precision
        suffixes = list(accumulate(factors[:0:-1], poly.multiply, initial=one))
        cofactors = np.empty((len(factors), 2, self.mean.shape[2], self.n_rows))
        cofactors[:, :, 0] = self._root_precision
        for k, factor in enumerate(factors):
            cofactors[k, 0, 1:], cofactors[k, 1, 1:] = poly.cofactors(prefix, suffixes.pop())
            prefix = poly.multiply(prefix, factor)
        return cofactors

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        """Compute ∂ residual / ∂ weights[k, b, r] = φ_b(x_k) · cofactor[k, r] for the free weights."""
        k, b, r = self.free
        jacobian = self.features[k, b]
        jacobian *= self.cofactors(parameters)[k, np.minimum(b, 1), r]
        return jacobian.T


def predict_from_features(weights: WeightArray, features: FeatureArray, fit_order: int) -> PerRow:
    """Evaluate a network at rows whose features are known, with interactions of up to `fit_order` inputs."""
    additive = weights[0, 0, 0] + (weights[:, None, 1:, 0] @ features[:, 1:]).sum(axis=(0, 1))
    one, factors = _factors(weights, features, fit_order)
    return additive + reduce(poly.multiply, factors, one).sum(axis=(0, 1))


def _factors(
    weights: WeightArray, features: FeatureArray, fit_order: int
) -> tuple[poly.Polynomial, list[Sequence[Float[np.ndarray, "rank #rows"]]]]:
    """Return the empty product, and each input's factors in all the units, as truncated polynomials."""
    n_orders = poly.n_coefficients(fit_order, len(features))
    factors = [
        poly.linear_factor(units[0, :, None], units[1:].T @ values[1:], n_orders)
        for units, values in zip(weights[..., 1:], features, strict=True)
    ]
    return poly.constant_one(n_orders, (weights.shape[2] - 1, features.shape[2])), factors
