"""E[f | the known inputs] for a product network whose inputs depend on each other.

Each group of dependent inputs follows a mixture, within whose components c they are independent. So

    E[f | known] = Σ_c P(c | known) · (f, with each missing input's factors replaced by their means in c)

Groups are independent of each other, and so each one mixes its own factors of the products.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points
from nanova.product.expansion import Expansion, Graded
from nanova.product.network import ProductNetwork

LEAST_WEIGHT = 0.03  # Of the heaviest component's. All weights lose it, so that most need no work in C.
_CHUNK_NUMBERS = 2**19


@dataclass(frozen=True)
class Coordinate:
    """One input of a mixture."""

    place: int
    knots: Float[np.ndarray, " knots"]  # With `positions`, a number's map to u. A category has none.
    positions: Float[np.ndarray, " knots"]
    density: Float[np.ndarray, "statistics components"]  # Its logarithm: times 1, u and u², or by level.
    # What the network expects of this input in each component: its features, and its additive curve.
    features: Float[np.ndarray, "components features"]
    curve: Float[np.ndarray, " components"]
    variance: Float[np.ndarray, " components"]  # That its value still adds to f.

    def log_density(self, values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, "rows components"]:
        if not self.knots.size:
            return self.density[values.astype(int)]
        return np.interp(values, self.knots, self.positions)[:, None] ** np.arange(3) @ self.density


@dataclass(frozen=True)
class Mixture:
    log_weights: Float[np.ndarray, " components"]
    coordinates: tuple[Coordinate, ...]
    n_fine: int = 0  # The first components. If little is known, they add much work and nothing else.

    @property
    def few_missing(self) -> int:
        return max(4, len(self.coordinates) // 2)

    def expectation(self, network: ProductNetwork, x: Points) -> "Expectation":
        """What to expect of the missing inputs, in rows that all lack the same ones."""
        lacks = np.isnan(x[0]).tolist()
        missing = [coordinate for coordinate in self.coordinates if lacks[coordinate.place]]
        # log P(c | known) = log weight_c + Σ_known log density_kc(x_k) + a constant
        logits = np.tile(self.log_weights, (len(x), 1))
        for known in (coordinate for coordinate in self.coordinates if not lacks[coordinate.place]):
            logits += known.log_density(x[:, known.place])
        logits[:, : self.n_fine * (len(missing) > self.few_missing)] = -np.inf
        weights = np.maximum(np.exp(logits - logits.max(axis=1, keepdims=True)) - LEAST_WEIGHT, 0)
        used, (_, _, constant, varying) = weights.any(axis=0), network.weights
        inside = {network.interacting.index(lost.place): lost for lost in missing if lost.features.size}
        means = [lost.features[used] @ varying[n].reshape(len(varying[n]), -1) for n, lost in inside.items()]
        shape = len(inside), used.sum(), *constant.shape[1:]
        return Expectation(
            weights[:, used] / weights.sum(axis=1, keepdims=True),
            _product(network, constant[list(inside), None], np.reshape(means, shape)),
            np.sum([lost.curve for lost in missing], axis=0)[used],
            np.sum([lost.variance for lost in missing], axis=0)[used],
        )


class Expectation(NamedTuple):
    """The means of a mixture's missing inputs, in the components that have any weight."""

    weights: Float[np.ndarray, "rows components"]  # P(c | known)
    factors: Graded  # Their product.
    curves: Float[np.ndarray, " components"]  # Their sum.
    variance: Float[np.ndarray, " components"]


@dataclass(frozen=True)
class Joint:
    mixtures: tuple[Mixture, ...]

    @cached_property
    def places(self) -> list[int]:
        return [coordinate.place for mixture in self.mixtures for coordinate in mixture.coordinates]

    def moments(self, network: ProductNetwork, x: Points) -> Float[np.ndarray, "2 rows"]:
        """The mean and variance of f given each row. Missing inputs outside the mixtures are integrated out,
        and add no variance here."""
        by_pattern, moments = defaultdict[bytes, list[int]](list), np.empty((2, len(x)))
        for row, pattern in enumerate(np.isnan(x[:, self.places])):
            by_pattern[pattern.tobytes()].append(row)
        step = max(1, _CHUNK_NUMBERS // (network.weights.constant.size + len(self.mixtures[0].log_weights)))
        for alike in by_pattern.values():
            for rows in (alike[first : first + step] for first in range(0, len(alike), step)):
                moments[:, rows] = self._of_one_pattern(network, x[rows])
        return moments

    def _of_one_pattern(self, network: ProductNetwork, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gone, (additive, products) = {k for k in self.places if math.isnan(x[0, k])}, network.parts(x)
        kept = [n for n, k in enumerate(network.interacting) if k not in gone]
        known = _product(network, products.constant[kept], products.varying[kept]) / network.n_members
        lacking = (
            mixture
            for mixture in self.mixtures
            if any(coordinate.place in gone for coordinate in mixture.coordinates)
        )
        expectations = [mixture.expectation(network, x) for mixture in lacking]
        mixed = [expected.weights @ expected.factors for expected in expectations]
        mean, variance = additive + reduce(_times, mixed, known).sum(axis=(0, 2)), np.zeros(len(x))
        # Var = Σ_c P(c | known) · ((E[f | c] − E[f])² + Var[f | c]), for one mixture at a time.
        for n, (weights, factors, curves, within) in enumerate(expectations):
            others = reduce(_times, mixed[:n] + mixed[n + 1 :], known).cumsum(axis=0)[::-1]
            values = curves + (others @ factors.swapaxes(1, 2)).sum(axis=0)
            between = (values - (weights * values).sum(axis=1, keepdims=True)) ** 2
            mean += weights @ curves
            variance += (weights * (between + within)).sum(axis=1)
        return mean, variance


def _product(
    network: ProductNetwork,
    constant: Float[np.ndarray, "inputs 1 members rank"],
    varying: Float[np.ndarray, "inputs batch members rank"],
) -> Graded:
    """The product of these factors. If no order is left out, a single coefficient holds them all."""
    shape = varying.shape[1], network.n_members * network.rank
    if network.fit_order >= len(network.interacting):
        return (constant + varying).prod(axis=0).reshape(1, *shape)
    return Expansion(constant, varying, network.fit_order).polynomial().reshape(network.fit_order + 1, *shape)


def _times(left: Graded, right: Graded) -> Graded:
    return np.array([(left[: n + 1] * right[n::-1]).sum(axis=0) for n in range(len(left))])
