"""E[f | the known inputs] for a product network whose inputs depend on each other.

Each group of dependent inputs follows a mixture, within whose components c they are independent. So

    E[f | known] = Σ_c P(c | known) · (f, with each missing input's factors replaced by their means in c)

Groups are independent of each other, and so each one mixes its own factors of the products.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from jaxtyping import Float

from nanova.networks.expansion import Expansion
from nanova.networks.product import ProductNetwork

Polynomial = Float[np.ndarray, "orders batch units"]  # With one order, that is the sum of them all.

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

    def weights(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows components"]:
        """P(c | known), for rows that lack the same inputs."""
        logits = np.tile(self.log_weights, (len(x), 1))
        for own in self.coordinates:
            if not np.isnan(x[0, own.place]):
                logits += own.log_density(x[:, own.place])
        weights = np.maximum(np.exp(logits - logits.max(axis=1, keepdims=True)) - LEAST_WEIGHT, 0)
        return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Joint:
    mixtures: tuple[Mixture, ...]

    @property
    def places(self) -> list[int]:
        return [own.place for mixture in self.mixtures for own in mixture.coordinates]

    def moments(
        self, network: ProductNetwork, x: Float[np.ndarray, "rows inputs"]
    ) -> Float[np.ndarray, "2 rows"]:
        """The mean and variance of f given each row. Missing inputs outside the mixtures are integrated out,
        and add no variance here."""
        patterns = np.packbits(np.isnan(x[:, self.places]), axis=1)
        order = np.lexsort(patterns.T)
        changes = 1 + np.flatnonzero(np.diff(patterns[order], axis=0).any(axis=1))
        step = max(1, _CHUNK_NUMBERS // (network.weights.constant.size + len(self.mixtures[0].log_weights)))
        moments = np.empty((2, len(x)))
        for rows in (
            np.split(order, np.union1d(changes, range(step, len(x), step)).astype(int)) if len(x) else ()
        ):
            moments[:, rows] = self._of_one_pattern(network, x[rows])
        return moments

    def _of_one_pattern(self, network: ProductNetwork, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lacking = [
            (mixture.weights(x), missing)
            for mixture in self.mixtures
            if (missing := [own for own in mixture.coordinates if np.isnan(x[0, own.place])])
        ]
        additive, products = network.parts(x)
        gone = np.isin(network.interacting, [own.place for _, missing in lacking for own in missing])
        known = _product(network, products.constant[~gone], products.varying[~gone]) / network.n_members
        by_component = [expected_factors(network, missing) for _, missing in lacking]
        mixed = [weights @ factors for (weights, _), factors in zip(lacking, by_component, strict=True)]
        mean, variance = additive + reduce(_times, mixed, known).sum(axis=(0, 2)), np.zeros(len(x))
        for n, ((weights, missing), factors) in enumerate(zip(lacking, by_component, strict=True)):
            others = reduce(_times, mixed[:n] + mixed[n + 1 :], known).cumsum(axis=0)[::-1]
            curves = np.sum([own.curve for own in missing], axis=0)
            values = curves + (others @ factors.swapaxes(1, 2)).sum(axis=0)
            between = (values - (weights * values).sum(axis=1, keepdims=True)) ** 2
            mean += weights @ curves
            variance += (weights * (between + np.sum([own.variance for own in missing], axis=0))).sum(axis=1)
        return mean, variance


def expected_factors(network: ProductNetwork, missing: Sequence[Coordinate]) -> Polynomial:
    """The product of these inputs' factors, in each component."""
    _, _, constant, varying = network.weights
    inside = {
        network.interacting.index(own.place): own for own in missing if own.place in network.interacting
    }
    means = [np.tensordot(own.features, varying[n], 1) for n, own in inside.items()]
    shape = len(inside), len(missing[0].curve), *constant.shape[1:]
    return _product(network, constant[list(inside), None], np.reshape(means, shape))


def _product(
    network: ProductNetwork,
    constant: Float[np.ndarray, "inputs 1 members rank"],
    varying: Float[np.ndarray, "inputs batch members rank"],
) -> Polynomial:
    shape = varying.shape[1], network.n_members * network.rank
    if network.fit_order >= len(network.interacting):
        return (constant + varying).prod(axis=0).reshape(1, *shape)
    return Expansion(constant, varying, network.fit_order).polynomial().reshape(network.fit_order + 1, *shape)


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    return np.array([(left[: n + 1] * right[n::-1]).sum(axis=0) for n in range(len(left))])
