"""Activation functions, each with its derivatives of every order in closed form."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import Polynomial

from nanova.mixed.settings import ActivationName


class Activation(Protocol):
    """An activation function σ, applied entry by entry."""

    @property
    def smoothness(self) -> float:
        """The largest number of derivatives that can be taken and still integrate back to σ."""

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Return σ(z)."""

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """Return σ⁽ⁿ⁾(z) for each n in `orders`."""


@dataclass(frozen=True)
class Sigmoid:
    """The logistic function."""

    smoothness = math.inf

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Return 1 / (1 + e⁻ᶻ)."""
        return jax.nn.sigmoid(z)

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """Use σ⁽ⁿ⁾ = σ′ · pₙ(σ − ½) for n ≥ 1, with pₙ a polynomial. This is accurate in the tails."""
        tail = jax.nn.sigmoid(jnp.where(z > 0, -z, z))
        value = jnp.where(z > 0, 1 - tail, tail)
        slope = tail * (1 - tail)
        return jnp.stack(
            [slope * jnp.polyval(_sigmoid_factor(n).coef[::-1], value - 0.5) if n else value for n in orders]
        )


@cache
def _sigmoid_factor(order: int) -> Polynomial:
    """Return pₙ by the recursion pₙ₊₁ = d/dt [(¼ − t²) · pₙ], which holds as σ′ = ¼ − t² for t = σ − ½."""
    if order == 1:
        return Polynomial(np.ones(1))
    return (Polynomial([0.25, 0, -1]) * _sigmoid_factor(order - 1)).deriv()


@dataclass(frozen=True)
class Swish:
    """A smooth version of relu."""

    smoothness = math.inf

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Return z · s(z), where s is the sigmoid."""
        return jax.nn.swish(z)

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """Use Leibniz's rule, by which the n-th derivative is z · s⁽ⁿ⁾ + n · s⁽ⁿ⁻¹⁾."""
        sigmoid = Sigmoid().derivatives(z, range(orders.stop))
        return jnp.stack([z * sigmoid[n] + n * sigmoid[n - 1] for n in orders])


@dataclass(frozen=True)
class RectifiedPower:
    """A power of relu, scaled so that its derivative is the next lower power.

    Attributes
    ----------
    degree
        The exponent. Degree 1 is relu, degree 0 is a step, and a negative degree is zero everywhere.
    """

    degree: int

    @property
    def smoothness(self) -> float:
        """The degree, since that many derivatives leave a step."""
        return self.degree

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Return max(z, 0)^degree / degree!."""
        if self.degree < 0:
            return jnp.zeros_like(z)
        return jnp.where(z > 0, z**self.degree / float(math.factorial(self.degree)), 0)

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """Lower the degree by one for each derivative."""
        return jnp.stack([RectifiedPower(self.degree - n)(z) for n in orders])


def make_activation(name: ActivationName, n_inputs: int) -> Activation:
    """Return the activation with this name.

    Parameters
    ----------
    name
        The name that a configuration uses.
    n_inputs
        K, the network's number of inputs. `rep` has degree K + 1, so that K derivatives leave a relu.
    """
    activations: dict[ActivationName, Activation] = {
        "sigmoid": Sigmoid(),
        "relu": RectifiedPower(1),
        "swish": Swish(),
        "rep": RectifiedPower(n_inputs + 1),
    }
    return activations[name]
