"""The two Gaussian posteriors that the sampler draws from, each with its evidence.

The data enter through a precision Λ and an information h, as a likelihood exp(hᵀw − ½ wᵀΛw).
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from nanova.training.blocks import as_one_kernel

Vector = Float[Array, " size"]


class Regression(NamedTuple):
    """Weights with independent priors N(0, scale²). A scale may be zero."""

    scale: Vector
    root: Float[Array, "size size"]  # L, with L Lᵀ = I + scale·Λ·scale
    whitened: Vector  # L⁻¹ scale·h

    @classmethod
    def given(cls, variance: Vector, precision: Float[Array, "size size"], information: Vector) -> Self:
        scale = jnp.sqrt(variance)
        matrix = jnp.eye(len(scale)) + scale[:, None] * precision * scale
        root = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
        return cls(scale, root, solve_triangular(root, scale * information, lower=True))

    def log_evidence(self) -> Float[Array, ""]:
        return self.whitened @ self.whitened / 2 - jnp.log(self.root.diagonal()).sum()

    def draw(self, normal: Vector) -> Vector:
        return self.scale * solve_triangular(self.root, self.whitened + normal, lower=True, trans="T")


class RoughCurve(NamedTuple):
    """Values at knots under an Ornstein–Uhlenbeck prior, by Kalman's filter. Λ is diagonal.

    The last axes hold several priors at once.
    """

    mean: Float[Array, "knots *priors"]  # Of each value, given the data up to its knot.
    variance: Float[Array, "knots *priors"]
    correlation: Float[Array, "knots *priors"]  # With the value before.
    renewal: Float[Array, "knots *priors"]  # The variance that the value before leaves open.

    @classmethod
    def given(
        cls,
        variance: Float[Array, " priors"],
        correlation: Float[Array, "knots priors"],
        precision: Float[Array, " knots"],
        information: Float[Array, " knots"],
    ) -> tuple[Self, Float[Array, " priors"]]:
        """The filtered curves, and the log evidence of each prior. The first knot's correlation is zero."""
        renewal = variance * (1 - correlation**2)
        before, spread = as_one_kernel(_predictions, correlation, renewal, precision, information)
        precision, information = precision[:, None], information[:, None]
        # With m and s the prediction and its variance: s′ = s / (1 + Λs), and m′ = m + s′ · (h − Λm).
        after = spread / (1 + precision * spread)
        surprise = information - precision * before
        # 2 · log evidence = Σ m · (2h − Λm) + s′ · (h − Λm)² − log(1 + Λs)
        fit = before * (information + surprise) + after * surprise**2
        log_evidence = (fit - jnp.log1p(precision * spread)).sum(axis=0) / 2
        return cls(before + after * surprise, after, correlation, renewal), log_evidence

    def draw(self, normal: Float[Array, " knots"]) -> Float[Array, " knots"]:
        """Draw from the last knot back, each value given the next.

        value_j ~ N(left · mean_j + gain · value_{j+1}, left · variance_j),   left = 1 − gain · correlation
        """
        correlation, renewal = jnp.roll(self.correlation, -1), jnp.roll(self.renewal, -1)
        spread = correlation**2 * self.variance + renewal
        gain = correlation * self.variance / jnp.where(spread > 0, spread, 1)
        left = 1 - gain * correlation
        return as_one_kernel(_recur, left * self.mean + jnp.sqrt(left * self.variance) * normal, gain)


def _predictions(correlation: Array, renewal: Array, precision: Array, information: Array) -> Array:
    """Each value's mean and variance, given the data before its knot."""

    def step(last: Array, knot: tuple[Array, ...]) -> tuple[Array, Array]:
        correlation, renewal, precision, information = knot
        mean, spread = correlation * last[0], correlation**2 * last[1] + renewal
        filtered = jnp.stack([mean + spread * information, spread]) / (1 + precision * spread)
        return filtered, jnp.stack([mean, spread])

    start = jnp.zeros((2, renewal.shape[1]))
    return jax.lax.scan(step, start, (correlation, renewal, precision, information))[1].swapaxes(0, 1)


def _recur(start: Array, gain: Array) -> Array:
    """value[j] = start[j] + gain[j] · value[j + 1]"""

    def step(following: Array, knot: tuple[Array, Array]) -> tuple[Array, Array]:
        value = knot[0] + knot[1] * following
        return value, value

    return jax.lax.scan(step, jnp.zeros(()), (start, gain), reverse=True)[1]
