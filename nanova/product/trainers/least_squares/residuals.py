"""A product network as a least-squares problem.

The weights are one array: [input, a constant and the features, the additive unit and the products' units].
The additive unit's first constant is the offset.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nanova.product.trainers import orders
from nanova.training.blocks import jit, map_rows
from nanova.training.likelihood import Working
from nanova.training.marquardt import Parameters

WeightArray = Float[np.ndarray, "inputs 1+features 1+rank"]
FeatureArray = Float[np.ndarray, "rows inputs 1+features"]


@dataclass(frozen=True)
class Problem:
    """The parameters are the weights' deviations from the means of their normal priors."""

    features: FeatureArray
    working: Working
    fit_order: int
    mean: WeightArray
    variance: WeightArray  # Zero for a weight that is held at its mean.
    noise: float

    @cached_property
    def free(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.variance)

    @cached_property
    def decay(self) -> Parameters:
        return self.noise / len(self.features) / self.variance[self.free]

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
        predict = partial(_predict, self.fit_order, _padded(self.weights(parameters)))
        return self._root * (map_rows(predict, self.features) - self.working.target)

    def cofactors(self, parameters: Parameters) -> Float[np.ndarray, "rows inputs 2 1+rank"]:
        """What multiplies the constant, and the varying part, of each factor in a residual."""
        of_block = partial(_cofactors, self.fit_order, _padded(self.weights(parameters)))
        cofactors = map_rows(of_block, self.features)[..., : self.mean.shape[2]]
        cofactors *= self._root[:, None, None, None]
        return cofactors

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        """∂ residual / ∂ weight[k, b, r] = φ_b(x_k) · cofactor[k, r]"""
        k, b, r = self.free
        jacobian = self.features[:, k, b]
        jacobian *= self.cofactors(parameters)[:, k, np.minimum(b, 1), r]
        return jacobian


def _padded(weights: WeightArray) -> WeightArray:
    """The weights with more units that are zero, so that several ranks share a compilation."""
    rank = weights.shape[2] - 1
    return np.pad(weights, ((0, 0), (0, 0), (0, max(4, 1 << (rank - 1).bit_length()) - rank)))


def _parts(weights: Array, features: Array) -> tuple[Array, Array]:
    varying = jnp.einsum("nkb,kbr->knr", features[..., 1:], weights[:, 1:])
    return jnp.broadcast_to(weights[:, :1], varying.shape), varying


def _output(parts: tuple[Array, Array], fit_order: int) -> Float[Array, " rows"]:
    constant, varying = parts
    product, _ = jax.lax.scan(
        lambda product, factor: (orders.times(product, *factor), None),
        orders.one(varying[..., 1:].shape, fit_order),
        (constant[..., 1:], varying[..., 1:]),
    )
    return constant[0, :, 0] + varying[..., 0].sum(axis=0) + product.sum(axis=(0, 2))


@partial(jit, static_argnums=0)
def _predict(fit_order: int, weights: Array, features: Array) -> Array:
    return _output(_parts(weights, features), fit_order)


@partial(jit, static_argnums=0)
def _cofactors(fit_order: int, weights: Array, features: Array) -> Array:
    gradients = jax.grad(lambda parts: _output(parts, fit_order).sum())(_parts(weights, features))
    return jnp.stack(gradients, axis=2).swapaxes(0, 1)
