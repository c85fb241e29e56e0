"""The functions of one input that a product network is built from, and exact quadrature for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial import legendre


class QuadratureRule(NamedTuple):
    """A quadrature rule: E[h] = Σ masses · h(nodes)."""

    nodes: Float[np.ndarray, " nodes"]
    masses: Float[np.ndarray, " nodes"]


@dataclass(frozen=True)
class Polyline:
    """Straight lines between values at the knots, and constant beyond them."""

    knots: Float[np.ndarray, " size"]

    @property
    def size(self) -> int:
        return len(self.knots)

    @property
    def breaks(self) -> np.ndarray:
        return self.knots

    def evaluate(self, x: np.ndarray, values: Float[np.ndarray, "size curves"]) -> np.ndarray:
        left, t = self._locate(x)
        return (start := values[left]) + t[:, None] * (values[left + 1] - start)

    def nearest_knot(self, x: np.ndarray) -> Int[np.ndarray, " rows"]:
        left, t = self._locate(x)
        return left + (t > 0.5)

    def compress(self, rule: QuadratureRule) -> QuadratureRule:
        """A product of two curves is a parabola between knots, so the knots and their midpoints fix it."""
        left, t = self._locate(rule.nodes)
        # Each node's mass goes to its three neighbours, by Lagrange's parabolas through t = 0, ½ and 1.
        lagrange = [(1 - t) * (1 - 2 * t), 4 * t * (1 - t), t * (2 * t - 1)]
        size = 2 * self.size - 1
        masses = [np.bincount(2 * left + n, rule.masses * part, size) for n, part in enumerate(lagrange)]
        return QuadratureRule(
            np.interp(np.arange(size) / 2, range(self.size), self.knots), np.sum(masses, axis=0)
        )

    def _locate(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        start = self.knots[left := self.knots[1:-1].searchsorted(x, side="right")]
        return left, ((x - start) / (self.knots[left + 1] - start)).clip(0.0, 1.0)


@dataclass(frozen=True)
class Legendre:
    """Polynomials between `low` and `high`, and constant beyond them.

    Their argument is log(1 + (e^warp − 1)·z) / warp, for z the position between the ends. A positive warp
    gives the low end more room, as a logarithmic axis does.
    """

    low: float
    high: float
    size: int
    warp: float = 0.0

    @property
    def breaks(self) -> np.ndarray:
        return np.array([self.low, self.high])

    def evaluate(self, x: np.ndarray, coefficients: Float[np.ndarray, "size curves"]) -> np.ndarray:
        return _orthonormal(self._argument(x), self.size) @ coefficients

    def compress(self, rule: QuadratureRule) -> QuadratureRule:
        """A product of two curves is a polynomial, so its values at Gauss's nodes fix it."""
        u, weights = legendre.leggauss(2 * self.size)
        # The new masses have the same moments: mass_i = w_i / 2 · Σ_n P_n(u_i) · E[P_n], for orthonormal P_n.
        moments = rule.masses @ _orthonormal(self._argument(rule.nodes), len(u))
        return QuadratureRule(self._value(u), weights / 2 * (_orthonormal(u, len(u)) @ moments))

    def chebyshev_knots(self, count: int) -> Float[np.ndarray, " count"]:
        """Knots for a polyline that follows the curves. They crowd at the ends, where those bend most."""
        return self._value(-np.cos(np.linspace(0, np.pi, count)))

    def _value(self, u: np.ndarray) -> np.ndarray:
        z = np.expm1(self.warp * (u + 1) / 2) / np.expm1(self.warp) if self.warp else (u + 1) / 2
        return self.low + z * (self.high - self.low)

    def _argument(self, x: np.ndarray) -> np.ndarray:
        z = np.clip((x - self.low) / (self.high - self.low), 0, 1)
        return 2 * (np.log1p(np.expm1(self.warp) * z) / self.warp if self.warp else z) - 1


def _orthonormal(u: np.ndarray, size: int) -> Float[np.ndarray, "rows size"]:
    return legendre.legvander(u, size - 1) * np.sqrt(2 * np.arange(size) + 1)


Basis = Polyline | Legendre


@dataclass(frozen=True)
class Axis:
    """One input: its basis, its distribution, and the features φ_b that enter products."""

    basis: Basis
    rule: QuadratureRule  # Exact for the product of any two curves of the basis.
    feature_coefficients: Float[
        np.ndarray, "size features"
    ]  # The features, in the basis. Each has mean zero.

    @classmethod
    def from_distribution(
        cls, distribution: QuadratureRule, basis: Basis, shapes: Float[np.ndarray, "size features"]
    ) -> Self:
        axis = cls(basis, basis.compress(distribution), shapes)
        return cls(basis, axis.rule, axis.centred(shapes))

    def evaluate(self, x: np.ndarray, coefficients: Float[np.ndarray, "size curves"]) -> np.ndarray:
        """The values of curves whose mean is zero. A missing x, NaN, is integrated out."""
        values = self.basis.evaluate(x, coefficients)
        values[np.isnan(x)] = 0
        return values

    def features(self, x: np.ndarray) -> Float[np.ndarray, "rows features"]:
        return self.evaluate(x, self.feature_coefficients)

    def mean(self, coefficients: Float[np.ndarray, "size curves"]) -> Float[np.ndarray, " curves"]:
        return self.rule.masses @ self.basis.evaluate(self.rule.nodes, coefficients)

    def variance(self, coefficients: Float[np.ndarray, "size curves"]) -> Float[np.ndarray, " curves"]:
        """The variances of curves whose mean is zero."""
        return self._varying @ self.basis.evaluate(self.rule.nodes, coefficients) ** 2

    def centred(self, coefficients: Float[np.ndarray, "size curves"]) -> Float[np.ndarray, "size curves"]:
        one = np.ones(self.basis.size) if isinstance(self.basis, Polyline) else np.eye(self.basis.size)[0]
        return coefficients - np.outer(one, self.mean(coefficients))

    @cached_property
    def positive_rule(self) -> QuadratureRule:
        """The rule without its negative masses, for functions that it is not exact for."""
        masses = np.diff(np.maximum.accumulate(self.rule.masses.cumsum()).clip(0, 1), prepend=0)
        return QuadratureRule(self.rule.nodes[kept := masses > 1e-9], masses[kept] / masses[kept].sum())

    @cached_property
    def covariance(self) -> Float[np.ndarray, "features features"]:
        features = self.features(self.rule.nodes)
        return features.T * self._varying @ features

    @property
    def _varying(self) -> Float[np.ndarray, " nodes"]:
        """The masses for a variance. A fixed input has none, where rounding would leave some."""
        return self.rule.masses * (len(self.rule.nodes) > 1)
