"""The distribution of one input, which terms and indices refer to."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np
from jaxtyping import Bool
from numpy.polynomial.legendre import leggauss

from nanova.data.column import DiscreteDistribution, UnivariateDistribution

_TAIL = 2.0 ** -np.arange(7, 46)
_PANELS = np.r_[np.linspace(0, 1, 65), _TAIL, 1 - _TAIL]  # In probability: even, and halving toward the ends.
_STRAYS = 0.1  # The share of the rows beyond the central 99.8% of a distribution that makes it narrow.


@dataclass(frozen=True)
class Range:
    """Min-max scaling: the uniform distribution's CDF, continued as a line beyond its ends."""

    low: float
    width: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        return cls(float(values.min()), float(np.ptp(values)) or 1.0)

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return (values - self.low) / self.width

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        return self.low + self.width * probabilities


@dataclass(frozen=True)
class Quantiles:
    """Any continuous distribution, as a polyline that can be saved."""

    probabilities: np.ndarray
    values: np.ndarray

    @classmethod
    def from_distribution(cls, distribution: UnivariateDistribution) -> Self:
        probabilities = np.clip(np.sin(np.linspace(0, np.pi / 2, 4097)) ** 2, 1e-12, 1 - 1e-12)
        return cls(probabilities, np.asarray(distribution.icdf(probabilities), float))

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return np.interp(values, self.values, self.probabilities)

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        return np.interp(probabilities, self.probabilities, self.values)


@dataclass(frozen=True, eq=False)
class Atoms:
    """A distribution on a few values, in ascending order."""

    values: np.ndarray
    masses: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        distinct, places = np.unique(values[weights > 0], return_inverse=True)
        return cls(distinct, np.bincount(places, weights[weights > 0]) / weights.sum())

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return np.r_[0, self.masses.cumsum()][self.values.searchsorted(values, "right")]

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        return self.values[self.masses.cumsum()[:-1].searchsorted(probabilities)]

    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        return self.values, self.masses


class Marginal(Protocol):
    description: ClassVar[str]  # To follow "independent inputs".

    @property
    def support(self) -> tuple[float, float]:
        """Bounds that no value is expected to cross."""

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray: ...

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points and their masses, which integrate any function that is smooth between `breaks`."""


@dataclass(frozen=True)
class EmpiricalMarginal:
    values: np.ndarray
    description: ClassVar[str] = " with the distributions of their training values"
    support = (-np.inf, np.inf)

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        return np.quantile(self.values, probabilities)

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values, np.full(len(self.values), 1 / len(self.values))


@dataclass(frozen=True)
class CategoricalMarginal(EmpiricalMarginal):
    """The values are places among the levels, and their order means nothing."""

    n_levels: int


@dataclass(frozen=True)
class DeclaredMarginal:
    """A distribution in the data's units, seen through the `scale` that maps those to a network's."""

    distribution: UnivariateDistribution
    scale: UnivariateDistribution
    description: ClassVar[str] = " with their declared distributions"

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.quantiles(np.array([0.0, 1.0]))
        return low, high

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        return self.scale.cdf(self.distribution.icdf(probabilities))

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        edges = np.union1d(_PANELS, np.clip(self.distribution.cdf(self.scale.icdf(breaks)), 0, 1))
        nodes, weights = leggauss(16)
        half = np.diff(edges)[:, None] / 2
        return self.quantiles((edges[:-1, None] + half * (nodes + 1)).ravel()), (half * weights).ravel()


@dataclass(frozen=True)
class DiscreteMarginal(DeclaredMarginal):
    atoms: tuple[np.ndarray, np.ndarray]  # Values in the data's units, and their masses.

    def quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.scale.cdf(self.atoms[0]), self.atoms[1]


class UniformMarginal(DeclaredMarginal):
    """Uniform over the training range, which new values may well leave."""

    description: ClassVar[str] = ", uniform over their training ranges"
    support = (-np.inf, np.inf)


def declared_marginal(
    distribution: UnivariateDistribution, scale: UnivariateDistribution
) -> DeclaredMarginal:
    if isinstance(distribution, DiscreteDistribution):
        return DiscreteMarginal(distribution, scale, distribution.atoms())
    return DeclaredMarginal(distribution, scale)


def outside_support(distribution: UnivariateDistribution, values: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """The values that the distribution rules out, by more than rounding would explain."""
    (low, high), bulk = distribution.icdf(np.array([[0, 1], [0.01, 0.99]]))
    return (values < low - 1e-3 * np.ptp(bulk)) | (values > high + 1e-3 * np.ptp(bulk))


def is_narrow(distribution: UnivariateDistribution, values: np.ndarray) -> bool:
    """Whether these values reach well beyond the distribution."""
    low, high = distribution.icdf(np.array([0.001, 0.999]))
    slack = (high - low) / 20
    strays = (values < low - slack) | (values > high + slack)
    return bool(outside_support(distribution, values).any() or strays.sum() > _STRAYS * len(values))


def midpoint_probabilities(count: int) -> np.ndarray:
    """Of so many equally likely cells, as probabilities."""
    return (np.arange(count) + 0.5) / count
