"""Activations with their derivatives of every order: the paper's in closed form, and others by JAX."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import Polynomial

from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.user_code import CodeError, Function, blame
from nanova.mixed.blocks import jax_settings, jit

_SMOOTH_RANGE = 16


class Activation(Protocol):
    """An activation function σ, applied entry by entry."""

    def is_smooth(self, order: int) -> bool:
        """Tell whether this many derivatives can be taken, and still integrate back to σ."""

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Return σ(z)."""

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """Return σ⁽ⁿ⁾(z) for each n in `orders`."""


@dataclass(frozen=True)
class Sigmoid:
    """The logistic function."""

    def is_smooth(self, order: int) -> bool:
        """It is, to any order."""
        return True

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

    def is_smooth(self, order: int) -> bool:
        """It is, to any order."""
        return True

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

    def is_smooth(self, order: int) -> bool:
        """It is up to its degree, since that many derivatives leave a step."""
        return order <= self.degree

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Return max(z, 0)^degree / degree!."""
        if self.degree < 0:
            return jnp.zeros_like(z)
        return jnp.where(z > 0, z**self.degree / float(math.factorial(self.degree)), 0)

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """Lower the degree by one for each derivative."""
        return jnp.stack([RectifiedPower(self.degree - n)(z) for n in orders])


@dataclass(frozen=True)
class Differentiated(ABC):
    """An activation whose derivatives come from JAX."""

    @abstractmethod
    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Return σ(z)."""

    def derivatives(self, z: Float[Array, "*shape"], orders: range) -> Float[Array, "orders *shape"]:
        """Nest forward mode, in which each level adds one derivative to those of the level below."""

        def up_to(order: int, z: Array) -> list[Array]:
            if not order:
                return [self(z)]
            values, slopes = jax.jvp(partial(up_to, order - 1), (z,), (jnp.ones_like(z),))
            return [values[0], *slopes]

        return jnp.stack(up_to(orders.stop - 1, jnp.asarray(z))[orders.start :])

    def is_smooth(self, order: int) -> bool:
        """Tell whether each derivative up to this order integrates back to the one before, near zero."""
        return _integrates_back(self, order)


@dataclass(frozen=True)
class Named(Differentiated):
    """One of JAX's functions in `JAX_ACTIVATIONS`, by its `name`."""

    name: str

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Call JAX's function."""
        return JAX_ACTIVATIONS[self.name](z)


@dataclass(frozen=True)
class Custom(Differentiated):
    """The user's own activation.

    Attributes
    ----------
    function
        Takes an array of any shape, and works entry by entry.
    values
        Its values at a few points. A saved model is refused if its function has changed since.
    """

    function: Function
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        if not np.allclose(_probe(self.function), self.values, rtol=1e-9, atol=1e-12):
            raise CodeError(f"It was fitted with another {self.function}, which has been changed since.")

    def __call__(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Call the function."""
        return self.function.callable(z)


def _probe(function: Function) -> tuple[float, ...]:
    z = np.linspace(-2.9, 3.1, 12)
    with jax_settings(), blame(f"The activation {function}, which must be written with jax.numpy,"):
        values, column = (jax.jit(lambda z: function.callable(z))(each) for each in (z[None], z[:, None]))
    if np.shape(values) != (1, len(z)) or not np.allclose(values, np.transpose(column)):
        raise InputError(f"The activation {function} must work entry by entry, with finite values.")
    return tuple(values[0].tolist())


@cache
def _integrates_back(activation: Differentiated, order: int) -> bool:
    """A kink or a jump leaves a gap as large as itself, and Simpson's rule on short steps hardly any."""
    z = np.linspace(-_SMOOTH_RANGE, _SMOOTH_RANGE, 2**15 + 1) + 1e-4
    with jax_settings():
        derivatives = np.asarray(jit(partial(activation.derivatives, orders=range(order + 1)))(z))
    slopes = derivatives[1:]
    integrals = (z[1] - z[0]) / 3 * (slopes[:, :-2:2] + 4 * slopes[:, 1::2] + slopes[:, 2::2])
    gaps = np.abs(integrals - np.diff(derivatives[:-1, ::2]))
    # Where the slope itself jumps, the rule errs by that jump times the step.
    allowed = 2 * (z[1] - z[0]) * np.abs(np.diff(slopes[:, ::2])) + 1e-6 * np.abs(slopes).max(
        axis=1, keepdims=True
    )
    return bool((gaps <= allowed).all())


JAX_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sin": jnp.sin,
    "tanh": jnp.tanh,
    "arctan": jnp.arctan,
    "erf": jax.scipy.special.erf,
    "gelu": jax.nn.gelu,
    "softplus": jax.nn.softplus,
    "mish": jax.nn.mish,
}
_BY_HAND = {"sigmoid": jax.nn.sigmoid, "relu": jax.nn.relu, "swish": jax.nn.swish}


def make_activation(code: Any, n_inputs: int) -> Activation:
    """Return the activation that a setting stands for.

    Parameters
    ----------
    code
        One of our names, or the user's own code. A function that has one of our names counts as that name.
    n_inputs
        K, the network's number of inputs. `rep` has degree K + 1, so that K derivatives leave a relu.
    """
    by_name: dict[str, Activation] = {
        "sigmoid": Sigmoid(),
        "relu": RectifiedPower(1),
        "swish": Swish(),
        "rep": RectifiedPower(n_inputs + 1),
        **{name: Named(name) for name in JAX_ACTIVATIONS},
    }
    if isinstance(code, str) and code.isidentifier():
        if code not in by_name:
            error = unknown_choice_error("activation", code, by_name)
            raise InputError(f"{error} Name one of your own with its module, as in my_module.{code}.")
        return by_name[code]
    function = Function.build(code)
    for name, known in (_BY_HAND | JAX_ACTIVATIONS).items():
        if function.callable is known:
            return by_name[name]
    return Custom(function, _probe(function))
