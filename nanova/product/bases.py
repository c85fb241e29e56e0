"""Functions of one input (shape functions), from which a product network is built, and their quadrature.

A shape function is stored as its coefficients in a basis. Arrays of coefficients have one column per
function. An `Axis` pairs a basis with the distribution of its input, so that means and covariances are exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial import legendre

Coefficients = Float[np.ndarray, "size functions"]
_Inputs = Float[np.ndarray, " rows"]
_Values = Float[np.ndarray, "rows functions"]

_NEGLIGIBLE_MASS = 1e-9


class QuadratureRule(NamedTuple):
    """A rule for expectations over one input: E[h] = Σ masses · h(nodes). Some masses may be negative."""

    nodes: Float[np.ndarray, " nodes"]
    masses: Float[np.ndarray, " nodes"]


@dataclass(frozen=True)
class Polyline:
    """Piecewise linear functions, constant beyond the outer knots. A coefficient is the value at a knot."""

    knots: Float[np.ndarray, " size"]

    @property
    def size(self) -> int:
        """The number of coefficients of one function."""
        return len(self.knots)

    @property
    def breaks(self) -> Float[np.ndarray, " breaks"]:
        """The points at which the functions have kinks."""
        return self.knots

    @property
    def constant_one(self) -> Float[np.ndarray, " size"]:
        """The coefficients of the function 1."""
        return np.ones(self.size)

    def evaluate(self, x: _Inputs, coefficients: Coefficients) -> _Values:
        """Evaluate the functions with these coefficients at `x`."""
        segment, t = self._locate(x)
        start = coefficients.take(segment, axis=0)
        values = coefficients.take(segment + 1, axis=0)
        values -= start
        values *= t[:, None]
        values += start
        return values

    def nearest_knot(self, x: _Inputs) -> Int[np.ndarray, " rows"]:
        """Return the index of the knot that is nearest to each value."""
        segment, t = self._locate(x)
        return segment + (t > 0.5)

    def compress(self, rule: QuadratureRule) -> QuadratureRule:
        """Return a rule on fixed nodes that agrees with `rule` on every product of two polylines.

        Such a product is a parabola between two knots, so its values at the knots and midpoints determine it.
        """
        segment, t = self._locate(rule.nodes)
        n_nodes = 2 * self.size - 1
        nodes = np.interp(np.arange(n_nodes) / 2, range(self.size), self.knots)
        # Each old node's mass goes to its three neighbours, by Lagrange's parabolas through t = 0, ½ and 1.
        lagrange = [(1 - t) * (1 - 2 * t), 4 * t * (1 - t), t * (2 * t - 1)]
        masses = [np.bincount(2 * segment + n, rule.masses * lagrange[n], n_nodes) for n in range(3)]
        return QuadratureRule(nodes, np.sum(masses, axis=0))

    def _locate(self, x: _Inputs) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
        """Return the segment of each value, and its position there from 0 to 1."""
        segment = self.knots[1:-1].searchsorted(x, side="right")
        start = self.knots[segment]
        return segment, ((x - start) / (self.knots[segment + 1] - start)).clip(0.0, 1.0)


@dataclass(frozen=True)
class Legendre:
    """Orthonormal Legendre polynomials on an interval, constant beyond its ends.

    Attributes
    ----------
    low, high
        The ends of the interval.
    size
        The number of polynomials, from degree 0 up.
    warp
        The position z between the ends becomes log(1 + (e^warp − 1)·z) / warp. A positive warp gives the low
        end more room, as a logarithmic axis does. Zero is no warp.
    """

    low: float
    high: float
    size: int
    warp: float = 0.0

    @property
    def breaks(self) -> Float[np.ndarray, " breaks"]:
        """The points at which the functions have kinks."""
        return np.array([self.low, self.high])

    @property
    def constant_one(self) -> Float[np.ndarray, " size"]:
        """The coefficients of the function 1."""
        return np.eye(self.size)[0]

    def evaluate(self, x: _Inputs, coefficients: Coefficients) -> _Values:
        """Evaluate the functions with these coefficients at `x`."""
        return _orthonormal(self.to_argument(x), self.size) @ coefficients

    def compress(self, rule: QuadratureRule) -> QuadratureRule:
        """Return a rule on fixed nodes that agrees with `rule` on every product of two functions.

        Such a product is a polynomial, so its values at the Gauss–Legendre nodes determine it.
        """
        u, weights = legendre.leggauss(2 * self.size)
        # The new masses have the same moments: mass_i = w_i / 2 · Σ_n P_n(u_i) · E[P_n], for orthonormal P_n.
        moments = rule.masses @ _orthonormal(self.to_argument(rule.nodes), len(u))
        return QuadratureRule(self._from_argument(u), weights / 2 * (_orthonormal(u, len(u)) @ moments))

    def chebyshev_knots(self, count: int) -> Float[np.ndarray, " count"]:
        """Return knots for a polyline approximation. They crowd at the ends, where polynomials bend most."""
        return self._from_argument(-np.cos(np.linspace(0, np.pi, count)))

    def to_argument(self, x: np.ndarray) -> np.ndarray:
        """Map values of the input to the polynomials' argument, in [−1, 1]."""
        z = np.clip((x - self.low) / (self.high - self.low), 0, 1)
        return 2 * (np.log1p(np.expm1(self.warp) * z) / self.warp if self.warp else z) - 1

    def _from_argument(self, u: np.ndarray) -> np.ndarray:
        z = np.expm1(self.warp * (u + 1) / 2) / np.expm1(self.warp) if self.warp else (u + 1) / 2
        return self.low + z * (self.high - self.low)


def _orthonormal(u: Float[np.ndarray, " rows"], size: int) -> Float[np.ndarray, "rows size"]:
    return legendre.legvander(u, size - 1) * np.sqrt(2 * np.arange(size) + 1)


Basis = Polyline | Legendre


@dataclass(frozen=True)
class Axis:
    """One input of a product network.

    Attributes
    ----------
    basis
        The basis of the input's shape functions.
    rule
        The input's distribution, as a rule that is exact for the product of any two shape functions.
    feature_coefficients
        The features φ_b through which the input enters the products. Each has mean zero.
    """

    basis: Basis
    rule: QuadratureRule
    feature_coefficients: Float[np.ndarray, "size features"]

    @classmethod
    def from_distribution(cls, distribution: QuadratureRule, basis: Basis, features: Coefficients) -> Self:
        """Build an axis, compressing the distribution for the basis and centring the features under it."""
        uncentred = cls(basis, basis.compress(distribution), features)
        return cls(basis, uncentred.rule, uncentred.centred(features))

    def evaluate(self, x: _Inputs, coefficients: Coefficients) -> _Values:
        """Evaluate centred shape functions. Where `x` is NaN they are integrated out, which gives zero."""
        values = self.basis.evaluate(x, coefficients)
        values[np.isnan(x)] = 0
        return values

    def features(self, x: _Inputs) -> Float[np.ndarray, "rows features"]:
        """Evaluate the features φ_b at `x`."""
        return self.evaluate(x, self.feature_coefficients)

    def mean(self, coefficients: Coefficients) -> Float[np.ndarray, " functions"]:
        """Return the mean of each shape function."""
        return self.rule.masses @ self.basis.evaluate(self.rule.nodes, coefficients)

    def variance(self, coefficients: Coefficients) -> Float[np.ndarray, " functions"]:
        """Return the variance of each shape function. They must be centred."""
        return self._variance_masses @ self.basis.evaluate(self.rule.nodes, coefficients) ** 2

    def centred(self, coefficients: Coefficients) -> Coefficients:
        """Return the coefficients of the same functions less their means."""
        return coefficients - np.outer(self.basis.constant_one, self.mean(coefficients))

    @cached_property
    def positive_rule(self) -> QuadratureRule:
        """An approximation of `rule` without negative masses, for functions that it is not exact for."""
        cdf = np.maximum.accumulate(self.rule.masses.cumsum()).clip(0, 1)
        masses = np.diff(cdf, prepend=0)
        kept = masses > _NEGLIGIBLE_MASS
        return QuadratureRule(self.rule.nodes[kept], masses[kept] / masses[kept].sum())

    @cached_property
    def covariance(self) -> Float[np.ndarray, "features features"]:
        """The covariance matrix of the features."""
        features = self.features(self.rule.nodes)
        return features.T * self._variance_masses @ features

    @property
    def _variance_masses(self) -> Float[np.ndarray, " nodes"]:
        """The rule's masses, or zero for a fixed input, to which rounding would give some variance."""
        return self.rule.masses if len(self.rule.nodes) > 1 else np.zeros(1)
