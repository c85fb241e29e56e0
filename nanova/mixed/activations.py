"""Activations, each with its derivatives of every order in closed form."""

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
    @property
    def smoothness(self) -> float:
        """The most derivatives that can be taken and still integrate back to the activation."""

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]: ...

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """σ⁽ⁿ⁾(z) for each n in `orders`."""


@dataclass(frozen=True)
class Sigmoid:
    """σ⁽ⁿ⁾ = σ′ · pₙ(σ − ½) for n ≥ 1, with pₙ a polynomial. The factor σ′ keeps the tails accurate."""

    smoothness = math.inf

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jax.nn.sigmoid(z)

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        tail = jax.nn.sigmoid(jnp.where(z > 0, -z, z))
        value, slope = jnp.where(z > 0, 1 - tail, tail), tail * (1 - tail)
        return jnp.stack(
            [slope * jnp.polyval(_sigmoid_factor(n).coef[::-1], value - 0.5) if n else value for n in orders]
        )


@cache
def _sigmoid_factor(order: int) -> Polynomial:
    """pₙ₊₁ = d/dt [(¼ − t²) · pₙ], because σ′ = ¼ − t² where t = σ − ½."""
    if order == 1:
        return Polynomial(np.ones(1))
    return (Polynomial([0.25, 0, -1]) * _sigmoid_factor(order - 1)).deriv()


@dataclass(frozen=True)
class Swish:
    """z · sigmoid(z). By Leibniz's rule its n-th derivative is z · σ⁽ⁿ⁾ + n · σ⁽ⁿ⁻¹⁾."""

    smoothness = math.inf

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jax.nn.swish(z)

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        sigmoid = Sigmoid().derivatives(z, range(orders.stop))
        return jnp.stack([z * sigmoid[n] + n * sigmoid[n - 1] for n in orders])


@dataclass(frozen=True)
class RectifiedPower:
    """max(z, 0)^degree / degree!. Each derivative lowers the degree by one, down to a step and then zero."""

    degree: int

    @property
    def smoothness(self) -> float:
        return self.degree

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if self.degree < 0:
            return jnp.zeros_like(z)
        return jnp.where(z > 0, z**self.degree / float(math.factorial(self.degree)), 0)

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        return jnp.stack([RectifiedPower(self.degree - n)(z) for n in orders])


def make_activation(name: ActivationName, n_inputs: int) -> Activation:
    """`rep` has degree K + 1, so that K derivatives leave a relu."""
    activations: dict[ActivationName, Activation] = {
        "sigmoid": Sigmoid(),
        "relu": RectifiedPower(1),
        "swish": Swish(),
        "rep": RectifiedPower(n_inputs + 1),
    }
    return activations[name]
