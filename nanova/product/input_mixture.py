"""E[f | the known inputs] for a product network whose inputs depend on each other.

Each group of dependent inputs follows a mixture, within whose components c they are independent. So

    E[f | known] = Σ_c P(c | known) · (f, with each missing input's factors replaced by their means in c)

Groups are independent of each other, and so each one mixes its own factors of the products.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.links import MissingOutcomes
from nanova.product import truncated_polynomial
from nanova.product.expansion import Expansion
from nanova.product.network import CHUNK_NUMBERS, ProductNetwork
from nanova.product.truncated_polynomial import Polynomial

WEIGHT_CUTOFF = 0.03  # Of the heaviest component's. All weights lose it, so that most need no work in C.
_BLOCK = 7  # Inputs whose factors are multiplied and cached together.


@dataclass(frozen=True)
class Coordinate:
    """One input of a mixture."""

    index: int
    knots: Float[np.ndarray, " knots"]  # With `positions`, a number's map to u. A category has none.
    positions: Float[np.ndarray, " knots"]
    density: Float[np.ndarray, "statistics components"]  # Its logarithm: times 1, u and u², or by level.
    # What the network expects of this input in each component: its features, and its additive curve.
    feature_means: Float[np.ndarray, "components features"]
    additive_mean: Float[np.ndarray, " components"]
    variance: Float[np.ndarray, " components"]  # That its value still adds to f.

    def log_density(self, values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, "rows components"]:
        if not self.knots.size:
            return self.density[values.astype(int)]
        return np.interp(values, self.knots, self.positions)[:, None] ** np.arange(3) @ self.density


@dataclass(frozen=True)
class GroupMixture:
    log_weights: Float[np.ndarray, " components"]
    coordinates: tuple[Coordinate, ...]
    n_fine: int = 0  # The first components. If little is known, they add much work and nothing else.

    @property
    def max_missing_for_fine(self) -> int:
        return max(4, len(self.coordinates) // 2)

    def logits(self, x: Points) -> Float[np.ndarray, "rows components"]:
        """log P(c | known) = log weight_c + Σ_known log density_kc(x_k) + a constant

        The rows all lack the same inputs.
        """
        logits = np.tile(self.log_weights, (len(x), 1))
        for coordinate in self.coordinates:
            if not math.isnan(x[0, coordinate.index]):
                logits += coordinate.log_density(x[:, coordinate.index])
        return logits

    def expectation(
        self, network: ProductNetwork, x: Points, logits: np.ndarray, gone: Set[int]
    ) -> "Expectation":
        """What to expect of the inputs that are gone. x, whose logits these are, may still hold some."""
        missing = [coordinate for coordinate in self.coordinates if coordinate.index in gone]
        hidden = (lost for lost in missing if not math.isnan(x[0, lost.index]))
        logits = logits - sum(lost.log_density(x[:, lost.index]) for lost in hidden)
        logits[:, : self.n_fine * (len(missing) > self.max_missing_for_fine)] = -np.inf
        weights = np.maximum(np.exp(logits - logits.max(axis=1, keepdims=True)) - WEIGHT_CUTOFF, 0)
        used, (_, _, constant, varying) = weights.any(axis=0), network.weights
        inside = {network.interacting.index(lost.index): lost for lost in missing if lost.feature_means.size}
        parts = (
            (constant[n], np.tensordot(lost.feature_means[used], varying[n], 1)) for n, lost in inside.items()
        )
        return Expectation(
            weights[:, used] / weights.sum(axis=1, keepdims=True),
            _product(network, parts, used.sum()),
            np.sum([lost.additive_mean for lost in missing], axis=0)[used],
            np.sum([lost.variance for lost in missing], axis=0)[used],
        )


class Expectation(NamedTuple):
    """The means of a mixture's missing inputs, in the components that have any weight."""

    weights: Float[np.ndarray, "rows components"]  # P(c | known)
    factors: Polynomial  # Their product.
    curves: Float[np.ndarray, " components"]  # Their sum.
    variance: Float[np.ndarray, " components"]


@dataclass(frozen=True)
class InputMixture:
    mixtures: tuple[GroupMixture, ...]

    @cached_property
    def inputs(self) -> list[int]:
        return [coordinate.index for mixture in self.mixtures for coordinate in mixture.coordinates]

    def map_coordinates(self, change: Callable[[Coordinate], Coordinate]) -> "InputMixture":
        return InputMixture(
            tuple(replace(old, coordinates=tuple(map(change, old.coordinates))) for old in self.mixtures)
        )

    def moments(self, network: ProductNetwork, x: Points) -> Float[np.ndarray, "2 rows"]:
        """The mean and variance of f given each row. Missing inputs outside the mixtures are integrated out,
        and add no variance here."""
        return self.moments_without(network, x, [()])[:, 0]

    def moments_without(
        self, network: ProductNetwork, x: Points, lost: Sequence[Subset]
    ) -> Float[np.ndarray, "2 lost rows"]:
        """The same with each of these sets of inputs hidden in turn. They share the work on the others."""
        moments = np.empty((2, len(lost), len(x)))
        for rows in self._alike(network, x):
            seen = _OnePattern(self, network, x[rows])
            for n, subset in enumerate(lost):
                mean, outcomes = seen.outcomes(subset)
                variances = (
                    (weights * (changes**2 + within)).sum(axis=1) for weights, changes, within in outcomes
                )
                moments[:, n, rows] = mean, sum(variances, np.zeros(len(rows)))
        return moments

    def scatters(self, network: ProductNetwork, x: Points) -> Iterator[MissingOutcomes]:
        """Within a component, two points stand for what is left: one standard deviation to either side."""
        lacking = np.flatnonzero(np.isnan(x[:, self.inputs]).any(axis=1))
        for rows in (lacking[alike] for alike in self._alike(network, x[lacking])):
            for weights, changes, within in _OnePattern(self, network, x[rows]).outcomes(())[1]:
                sides = [changes + sign * np.sqrt(within) for sign in (-1, 1)]
                yield MissingOutcomes(rows, np.tile(weights / 2, 2), np.hstack(sides))

    def _alike(self, network: ProductNetwork, x: Points) -> Iterator[list[int]]:
        """The rows, in chunks that lack the same inputs."""
        by_pattern = defaultdict[bytes, list[int]](list)
        for row, pattern in enumerate(np.isnan(x[:, self.inputs])):
            by_pattern[pattern.tobytes()].append(row)
        step = max(1, CHUNK_NUMBERS // (network.weights.constant.size + len(self.mixtures[0].log_weights)))
        for alike in by_pattern.values():
            yield from (alike[first : first + step] for first in range(0, len(alike), step))


class _Outcomes(NamedTuple):
    """How f varies with one mixture's missing inputs."""

    weights: Float[np.ndarray, "rows components"]  # P(c | known)
    changes: Float[np.ndarray, "rows components"]  # E[f | c] − E[f]
    within: Float[np.ndarray, " components"]  # Var[f | c]


class _OnePattern:
    """Rows that all lack the same inputs of the mixtures."""

    def __init__(self, joint: InputMixture, network: ProductNetwork, x: Points) -> None:
        self.joint, self.network, self.x = joint, network, x
        curves, self.products = network.parts(x)
        self.curves = np.array(curves)
        self.lacking = {k for k in joint.inputs if math.isnan(x[0, k])}
        self.logits = cache(lambda n: joint.mixtures[n].logits(x))
        # Hiding an input changes only its own block's product, so the others are kept.
        self._blocks = [
            network.interacting[n : n + _BLOCK] for n in range(0, len(network.interacting) or 1, _BLOCK)
        ]
        self._known = lru_cache(3 * len(self._blocks))(partial(_known, joint, network, self.products))

    def outcomes(self, hidden: Subset) -> tuple[PerRow, list[_Outcomes]]:
        """The mean of f, and how it varies with one mixture at a time."""
        network, x, gone = self.network, self.x, self.lacking.union(hidden)
        additive = network.weights.offset.mean() + np.delete(self.curves, hidden, axis=0).sum(axis=0)
        blocks = (self._known(block, frozenset(gone.intersection(block))) for block in self._blocks)
        known = reduce(truncated_polynomial.multiply, blocks) / network.n_draws
        expectations = [
            mixture.expectation(network, x, self.logits(n), gone)
            for n, mixture in enumerate(self.joint.mixtures)
            if any(coordinate.index in gone for coordinate in mixture.coordinates)
        ]
        mixed = [expected.weights @ expected.factors for expected in expectations]
        mean, outcomes = additive + reduce(truncated_polynomial.multiply, mixed, known).sum(axis=(0, 2)), []
        for n, (weights, factors, curves, within) in enumerate(expectations):
            others = reduce(truncated_polynomial.multiply, mixed[:n] + mixed[n + 1 :], known).cumsum(axis=0)[
                ::-1
            ]
            values = curves + (others @ factors.swapaxes(1, 2)).sum(axis=0)
            outcomes.append(
                _Outcomes(weights, values - (weights * values).sum(axis=1, keepdims=True), within)
            )
            mean += weights @ curves
        return mean, outcomes


def _known(
    joint: InputMixture, network: ProductNetwork, products: Expansion, block: Subset, gone: Set[int]
) -> Polynomial:
    """The product of the block's factors that no mixture has to supply."""
    parts = zip(network.interacting, products.constant, products.varying, strict=True)
    outside = (
        (constant, 0 if k in gone else varying)
        for k, constant, varying in parts
        if k in block and (k not in gone or k not in joint.inputs)
    )
    return _product(network, outside, products.varying.shape[1])


def _product(network: ProductNetwork, parts: Iterable[tuple[Any, Any]], size: int) -> Polynomial:
    """The product of factors, each given as its constant and a batch of this size of its varying part."""
    n_orders = truncated_polynomial.n_coefficients(network.fit_order, len(network.interacting))
    factors = (truncated_polynomial.linear_factor(*both, n_orders) for both in parts)
    product = reduce(
        truncated_polynomial.multiply,
        factors,
        truncated_polynomial.constant_one(n_orders, (size, network.n_draws, network.rank)),
    )
    return product.reshape(n_orders, size, network.n_draws * network.rank)
