"""E[f | the known inputs] for a product network whose inputs depend on each other.

Each group of dependent inputs follows a mixture, within whose components c they are independent. So

    E[f | known] = Σ_c P(c | known) · (f, with each missing input's factors replaced by their means in c)

Groups are independent of each other, so each one mixes its own factors of the products.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.links import MissingOutcomes
from nanova.product.expansion import Expansion
from nanova.product.network import CHUNK_NUMBERS, ProductNetwork
from nanova.product.truncated_polynomial import Polynomial, constant_one, linear_factor, multiply

# This fraction of the largest component's weight is subtracted from every weight. Most then become zero,
# which saves work in the exported C code.
WEIGHT_CUTOFF = 0.03
_BLOCK = 7  # The number of inputs whose factors are multiplied and cached together.
_CACHED_PER_BLOCK = 3

_PerComponent = Float[np.ndarray, " components"]
_RowsByComponent = Float[np.ndarray, "rows components"]
# How f varies with one group's missing inputs: P(c | known), E[f | c] − E[f], and Var(f | c).
_GroupOutcomes = tuple[_RowsByComponent, _RowsByComponent, _PerComponent]


@dataclass(frozen=True)
class Coordinate:
    """One input of a mixture: its density in each component, and what it contributes to f there.

    Attributes
    ----------
    index
        The input's index in the network.
    knots, positions
        A piecewise linear map from a numeric input to the variable u of its densities. Empty for a category.
    density
        The log-density in each component: the coefficients of 1, u and u², or its value at each level.
    feature_means
        The means of the input's features in each component. It has no columns if the input does not interact.
    additive_mean
        The mean of its additive part a_k in each component.
    variance
        The variance that the input adds to f within each component.
    """

    index: int
    knots: Float[np.ndarray, " knots"]
    positions: Float[np.ndarray, " knots"]
    density: Float[np.ndarray, "statistics components"]
    feature_means: Float[np.ndarray, "components features"]
    additive_mean: _PerComponent
    variance: _PerComponent

    def log_density(self, x: Points) -> _RowsByComponent:
        """Return the log-density of this input's column of `x`, in each component."""
        values = x[:, self.index]
        if not self.knots.size:
            return self.density[values.astype(int)]
        return np.interp(values, self.knots, self.positions)[:, None] ** np.arange(3) @ self.density


class Expectation(NamedTuple):
    """What a group's missing inputs contribute to f, in the components that have any weight.

    Attributes
    ----------
    weights
        P(c | known).
    factors
        The product of their factors' means, with the axes (orders, components, units).
    additive
        The sum of their additive parts' means.
    variance
        The variance that they add to f.
    """

    weights: _RowsByComponent
    factors: Polynomial
    additive: _PerComponent
    variance: _PerComponent


@dataclass(frozen=True)
class GroupMixture:
    """The mixture distribution of one group of dependent inputs.

    Attributes
    ----------
    log_weights
        The logarithm of each component's prior probability.
    coordinates
        The inputs of the group.
    n_fine
        The first `n_fine` components are narrow ones. They are skipped if many inputs are missing, because
        they would then add much work and no accuracy.
    """

    log_weights: _PerComponent
    coordinates: tuple[Coordinate, ...]
    n_fine: int = 0

    @property
    def max_missing_for_fine(self) -> int:
        """The largest number of missing inputs for which the fine components are used."""
        return max(4, len(self.coordinates) // 2)

    def logits(self, x: Points) -> _RowsByComponent:
        """Return log P(c | known), up to a constant, for rows that all lack the same inputs.

        It is log weight_c + Σ_known log density_kc(x_k).
        """
        logits = np.tile(self.log_weights, (len(x), 1))
        for coordinate in _known_coordinates(self.coordinates, x):
            logits += coordinate.log_density(x)
        return logits

    def expectation(
        self, network: ProductNetwork, x: Points, logits: _RowsByComponent, missing: Set[int]
    ) -> Expectation:
        """Return what the group's missing inputs contribute to f.

        Parameters
        ----------
        network
            The network that the mixture belongs to.
        x
            Rows that all lack the same inputs.
        logits
            The result of `logits(x)`.
        missing
            The inputs to treat as missing. They include those that `x` lacks. Any others are taken back out
            of the logits.
        """
        unknown = [coordinate for coordinate in self.coordinates if coordinate.index in missing]
        logits = logits - sum(coordinate.log_density(x) for coordinate in _known_coordinates(unknown, x))
        if len(unknown) > self.max_missing_for_fine:
            logits[:, : self.n_fine] = -np.inf
        weights = np.maximum(np.exp(logits - logits.max(axis=1, keepdims=True)) - WEIGHT_CUTOFF, 0)
        used = weights.any(axis=0)

        def mean_factor(coordinate: Coordinate) -> tuple[np.ndarray, np.ndarray]:
            n = network.interacting.index(coordinate.index)
            varying = np.tensordot(coordinate.feature_means[used], network.weights.varying[n], 1)
            return network.weights.constant[n], varying

        factors = (mean_factor(coordinate) for coordinate in unknown if coordinate.feature_means.size)
        return Expectation(
            weights[:, used] / weights.sum(axis=1, keepdims=True),
            _product(network, factors, used.sum()),
            np.sum([coordinate.additive_mean for coordinate in unknown], axis=0)[used],
            np.sum([coordinate.variance for coordinate in unknown], axis=0)[used],
        )


@dataclass(frozen=True)
class InputMixture:
    """The joint distribution of a network's dependent inputs, as one mixture for each group of them."""

    mixtures: tuple[GroupMixture, ...]

    @cached_property
    def coordinates(self) -> dict[int, Coordinate]:
        """The coordinates of all the groups, by the index of their input."""
        return {entry.index: entry for mixture in self.mixtures for entry in mixture.coordinates}

    @cached_property
    def inputs(self) -> list[int]:
        """The indices of the dependent inputs, group by group."""
        return [coordinate.index for mixture in self.mixtures for coordinate in mixture.coordinates]

    def map_coordinates(self, change: Callable[[Coordinate], Coordinate]) -> Self:
        """Return a copy with `change` applied to every coordinate."""
        mixtures = (replace(old, coordinates=tuple(map(change, old.coordinates))) for old in self.mixtures)
        return replace(self, mixtures=tuple(mixtures))

    def moments(self, network: ProductNetwork, x: Points) -> Float[np.ndarray, "2 rows"]:
        """Return the mean and the variance of f, given the known inputs of each row.

        A missing input that is in no group is integrated out, and adds no variance here.
        """
        return self.moments_without(network, x, [()])[:, 0]

    def moments_without(
        self, network: ProductNetwork, x: Points, subsets: Sequence[Subset]
    ) -> Float[np.ndarray, "2 subsets rows"]:
        """Return `moments` with each subset of inputs hidden in turn, sharing the work on the others."""
        moments = np.zeros((2, len(subsets), len(x)))
        for rows in self._chunks_by_pattern(network, x):
            pattern = _Pattern(self, network, x[rows])
            for n, subset in enumerate(subsets):
                moments[0, n, rows], groups = pattern.condition(subset)
                # Var f = Σ_groups E_c[(E[f | c] − E[f])² + Var(f | c)]
                moments[1, n, rows] = sum((p * (change**2 + var)).sum(axis=1) for p, change, var in groups)
        return moments

    def missing_outcomes(self, network: ProductNetwork, x: Points) -> Iterator[MissingOutcomes]:
        """Yield a discrete distribution of what each group's missing inputs add to f, for chunks of rows.

        Each component is represented by two points, one standard deviation to either side of its mean.
        """
        incomplete = np.flatnonzero(np.isnan(x[:, self.inputs]).any(axis=1))
        for chunk in self._chunks_by_pattern(network, x[incomplete]):
            rows = incomplete[chunk]
            _, groups = _Pattern(self, network, x[rows]).condition(())
            for weights, changes, variances in groups:
                sides = [changes + sign * np.sqrt(variances) for sign in (-1, 1)]
                yield MissingOutcomes(rows, np.tile(weights / 2, 2), np.hstack(sides))

    def _chunks_by_pattern(self, network: ProductNetwork, x: Points) -> Iterator[list[int]]:
        """Yield the row numbers, in chunks that lack the same dependent inputs."""
        by_pattern = defaultdict[bytes, list[int]](list)
        for row, pattern in enumerate(np.isnan(x[:, self.inputs])):
            by_pattern[pattern.tobytes()].append(row)
        step = max(1, CHUNK_NUMBERS // (network.weights.constant.size + len(self.mixtures[0].log_weights)))
        for rows in by_pattern.values():
            yield from (rows[start : start + step] for start in range(0, len(rows), step))


class _Pattern:
    """Rows that all lack the same dependent inputs, with the work that is reused as more are hidden."""

    def __init__(self, input_mixture: InputMixture, network: ProductNetwork, x: Points) -> None:
        self.mixtures = input_mixture.mixtures
        self.network = network
        self.x = x
        additive, products = network.evaluate_parts(x)
        self.additive = np.array(additive)
        self.missing = frozenset(k for k in input_mixture.inputs if math.isnan(x[0, k]))
        self.logits = cache(lambda n: input_mixture.mixtures[n].logits(x))
        # Hiding an input changes only the product of its own block, so the other blocks' are cached.
        starts = range(0, len(network.interacting) or 1, _BLOCK)
        self.blocks = [network.interacting[start : start + _BLOCK] for start in starts]
        block_product = partial(_block_product, network, products, input_mixture.inputs)
        self.block_product = lru_cache(_CACHED_PER_BLOCK * len(self.blocks))(block_product)

    def condition(self, hidden: Subset) -> tuple[PerRow, list[_GroupOutcomes]]:
        """Return E[f | known] with these inputs hidden too, and how f varies with one group at a time."""
        missing = self.missing.union(hidden)
        additive = self.network.weights.offset.mean() + np.delete(self.additive, hidden, axis=0).sum(axis=0)
        by_block = (self.block_product(block, missing.intersection(block)) for block in self.blocks)
        known = reduce(multiply, by_block) / self.network.n_draws
        groups = [
            mixture.expectation(self.network, self.x, self.logits(n), missing)
            for n, mixture in enumerate(self.mixtures)
            if any(coordinate.index in missing for coordinate in mixture.coordinates)
        ]
        # E[f] = additive + Σ_units known · Π_groups Σ_c P(c | known) · factors_c
        mixed = [group.weights @ group.factors for group in groups]
        mean = additive + reduce(multiply, mixed, known).real.sum(axis=(0, 2))
        outcomes = []
        for n, group in enumerate(groups):
            mean += group.weights @ group.additive
            others = reduce(multiply, mixed[:n] + mixed[n + 1 :], known)
            # A term of order j in this group may join the others' terms up to the highest order less j.
            allowed = others.cumsum(axis=0)[::-1]
            values = group.additive + (allowed @ group.factors.swapaxes(1, 2)).real.sum(axis=0)
            changes = values - (group.weights * values).sum(axis=1, keepdims=True)
            outcomes.append((group.weights, changes, group.variance))
        return mean, outcomes


def _known_coordinates(coordinates: Iterable[Coordinate], x: Points) -> list[Coordinate]:
    """Select the coordinates that have a value in these rows, which all lack the same inputs."""
    return [coordinate for coordinate in coordinates if not math.isnan(x[0, coordinate.index])]


def _block_product(
    network: ProductNetwork, products: Expansion, dependent: list[int], block: Subset, missing: Set[int]
) -> Polynomial:
    """Multiply a block's factors, but for those of missing dependent inputs, which a mixture supplies."""
    factors = (
        (products.constant[n], 0 if k in missing else products.varying[n])
        for n, k in enumerate(network.interacting)
        if k in block and not (k in missing and k in dependent)
    )
    return _product(network, factors, products.varying.shape[1])


def _product(network: ProductNetwork, factors: Iterable[tuple[Any, Any]], size: int) -> Polynomial:
    """Multiply factors, each given as its constant and a batch of `size` values of its varying part."""
    n_orders = network.n_coefficients
    product = constant_one(n_orders, (size, network.n_draws, network.rank))
    for constant, varying in factors:
        product = multiply(product, linear_factor(constant, varying, n_orders))
    return product.reshape(n_orders, size, network.n_draws * network.rank)
