"""Distributions of a single input.

`Range`, `Quantiles` and `Atoms` are simple distributions that a model file can store. A `Marginal` is an
input's distribution on the network's scale: terms and Sobol indices are integrals with respect to these.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np
from numpy.polynomial.legendre import leggauss

from nanova.base.protocols import PerRow, RowMask
from nanova.data.column import DiscreteDistribution, UnivariateDistribution

# The edges of the quadrature panels, as probabilities: evenly spaced, and halving toward both tails.
_TAIL_EDGES = 2.0 ** -np.arange(7, 46)
_PANEL_EDGES = np.r_[np.linspace(0, 1, 65), _TAIL_EDGES, 1 - _TAIL_EDGES]
# The knots of an empirical CDF: these quantiles, and every value that this share of the rows has.
_RANK_KNOTS = np.r_[np.linspace(0, 1, 17), 0.01, 0.03, 0.97, 0.99]
_FREQUENT_SHARE = 0.02


@dataclass(frozen=True)
class Range:
    """Min-max scaling: the CDF of a uniform distribution, extended linearly beyond its ends.

    Attributes
    ----------
    low, width
        The interval [low, low + width] is mapped to [0, 1].
    """

    low: float
    width: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        """Span the values. If they are all equal, the width is 1."""
        return cls(float(values.min()), float(np.ptp(values)) or 1.0)

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        """Scale the values."""
        return (values - self.low) / self.width

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        """Undo the scaling."""
        return self.low + self.width * probabilities


@dataclass(frozen=True)
class Quantiles:
    """A continuous distribution, approximated by a table of its quantiles.

    Attributes
    ----------
    probabilities, values
        Points on its CDF, in ascending order.
    """

    probabilities: np.ndarray
    values: np.ndarray

    @classmethod
    def from_distribution(cls, distribution: UnivariateDistribution) -> Self:
        """Tabulate a distribution, most densely in its tails."""
        probabilities = np.clip(np.sin(np.linspace(0, np.pi / 2, 4097)) ** 2, 1e-12, 1 - 1e-12)
        return cls(probabilities, np.asarray(distribution.icdf(probabilities), float))

    @classmethod
    def from_ranks(cls, values: np.ndarray) -> Self:
        """Tabulate an empirical CDF. Equal values share the middle of their ranks.

        Only a few values are knots, since each is a kink in whatever is a smooth function of the CDF.
        """
        distinct, counts = np.unique(values, return_counts=True)
        cumulative = counts.cumsum() / len(values)
        knots = np.unique(cumulative[:-1].searchsorted(_RANK_KNOTS))
        knots = np.union1d(knots, np.flatnonzero(counts >= max(2, _FREQUENT_SHARE * len(values))))
        return cls((cumulative - counts / (2 * len(values)))[knots], distinct[knots])

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        """Interpolate the CDF linearly."""
        return np.interp(values, self.values, self.probabilities)

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        """Interpolate the quantiles linearly."""
        return np.interp(probabilities, self.probabilities, self.values)


@dataclass(frozen=True, eq=False)
class Atoms:
    """A discrete distribution on finitely many values.

    Attributes
    ----------
    values
        The values, in ascending order.
    masses
        Their probabilities.
    """

    values: np.ndarray
    masses: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        """Create the distribution of weighted values, which may repeat. Those without weight are dropped."""
        distinct, inverse = np.unique(values[weights > 0], return_inverse=True)
        return cls(distinct, np.bincount(inverse, weights[weights > 0]) / weights.sum())

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        """Return the total mass at or below each value."""
        return np.r_[0, self.masses.cumsum()][self.values.searchsorted(values, "right")]

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        """Return the lowest value at which the CDF reaches each probability."""
        return self.values[self.masses.cumsum()[:-1].searchsorted(probabilities)]

    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and their masses."""
        return self.values, self.masses


class Marginal(Protocol):
    """The distribution of one scaled input.

    Attributes
    ----------
    description
        The words that follow "independent inputs" when the user is told what the indices refer to.
    """

    description: ClassVar[str]

    @property
    def support(self) -> tuple[float, float]:
        """The bounds that no new value is expected to cross. They may be infinite."""

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the scaled value at each probability."""

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes and weights that give the expectation of any function smooth between `breaks`."""


@dataclass(frozen=True)
class EmpiricalMarginal:
    """The empirical distribution of an input's scaled training `values`."""

    values: np.ndarray
    description: ClassVar[str] = " with the distributions of their training values"
    support = (-np.inf, np.inf)

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the sample quantiles."""
        return np.quantile(self.values, probabilities)

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct values, each with its share of the rows."""
        return self._atoms

    @cached_property
    def _atoms(self) -> tuple[np.ndarray, np.ndarray]:
        distinct, counts = np.unique(self.values, return_counts=True)
        return distinct, counts / len(self.values)


@dataclass(frozen=True)
class CategoricalMarginal(EmpiricalMarginal):
    """The empirical distribution of an input whose values are indices of `n_levels` unordered categories."""

    n_levels: int


@dataclass(frozen=True)
class DeclaredMarginal:
    """A continuous distribution that a simulator or the user declared.

    Attributes
    ----------
    distribution
        The distribution, in the input's original units.
    scale
        Its `cdf` maps those units to the network's.
    """

    distribution: UnivariateDistribution
    scale: UnivariateDistribution
    description: ClassVar[str] = " with their declared distributions"

    @property
    def support(self) -> tuple[float, float]:
        """The scaled ends of the distribution."""
        low, high = self.quantiles(np.array([0.0, 1.0]))
        return low, high

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the distribution's quantiles, scaled."""
        return self.scale.cdf(self.distribution.icdf(probabilities))

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a composite Gauss–Legendre rule over the probabilities, with a panel edge at each break."""
        break_probabilities = np.clip(self.distribution.cdf(self.scale.icdf(breaks)), 0, 1)
        edges = np.union1d(_PANEL_EDGES, break_probabilities)
        half_widths = np.diff(edges)[:, None] / 2
        nodes, weights = leggauss(16)
        probabilities = edges[:-1, None] + half_widths * (nodes + 1)
        return self.quantiles(probabilities.ravel()), (half_widths * weights).ravel()


@dataclass(frozen=True)
class DiscreteMarginal(DeclaredMarginal):
    """A declared discrete distribution. `atoms` holds its values, in the original units, and their masses."""

    atoms: tuple[np.ndarray, np.ndarray]

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scaled atoms and their masses."""
        values, masses = self.atoms
        return self.scale.cdf(values), masses


class UniformMarginal(DeclaredMarginal):
    """The uniform distribution over the training range. New values may well lie outside that range."""

    description: ClassVar[str] = ", uniform over their training ranges"
    support = (-np.inf, np.inf)


def declared_marginal(
    distribution: UnivariateDistribution, scale: UnivariateDistribution
) -> DeclaredMarginal:
    """Create the marginal for a continuous or discrete distribution. See `DeclaredMarginal`."""
    if isinstance(distribution, DiscreteDistribution):
        return DiscreteMarginal(distribution, scale, distribution.atoms())
    return DeclaredMarginal(distribution, scale)


def outside_support(distribution: UnivariateDistribution, values: PerRow) -> RowMask:
    """Mark the values that the distribution rules out, by more than rounding would explain."""
    low, p1, p99, high = distribution.icdf(np.array([0, 0.01, 0.99, 1]))
    tolerance = 1e-3 * (p99 - p1)
    return (values < low - tolerance) | (values > high + tolerance)


def is_narrow(distribution: UnivariateDistribution, values: PerRow) -> bool:
    """Return whether the values reach well beyond the distribution.

    They do if any is outside its support, or if more than a tenth are clearly outside its central 99.8%.
    """
    low, high = distribution.icdf(np.array([0.001, 0.999]))
    margin = (high - low) / 20
    in_tails = (values < low - margin) | (values > high + margin)
    return bool(outside_support(distribution, values).any() or in_tails.sum() > 0.1 * len(values))


def midpoint_probabilities(count: int) -> np.ndarray:
    """Return the midpoints of `count` equal parts of [0, 1]."""
    return (np.arange(count) + 0.5) / count
