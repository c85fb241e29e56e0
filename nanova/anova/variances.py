"""The variances of a product network's terms, from the covariances of its units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, starmap
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.base.protocols import Subset
from nanova.product.bases import Axis
from nanova.product.expansion import Expansion
from nanova.product.gp_draws import GPDraws, NetworkDraws
from nanova.product.network import ProductNetwork

_BLOCK_UNITS = 64

OfPairs = Callable[[Expansion], np.ndarray]


@dataclass(frozen=True)
class TermVariances:
    """Sums of Var f_S, for each of some functions. Main effects are taken whole, and the interactions come
    from the products."""

    network: ProductNetwork  # It says which inputs interact.
    main: Float[np.ndarray, "inputs functions"]
    # A linear function of the expansion over all pairs of units, for each of the functions.
    over_pairs: Callable[[OfPairs], Float[np.ndarray, "... functions"]]

    @classmethod
    def from_mean(cls, network: ProductNetwork) -> Self:
        return cls(network, network.main_variances[:, None], partial(_over_members, network))

    @classmethod
    def from_draws(cls, networks: NetworkDraws) -> Self:
        if isinstance(networks, GPDraws):
            network, over_pairs = networks.units, partial(_over_shared_units, networks)
        else:
            network, over_pairs = networks, partial(_within_members, networks)
        return cls(
            network, np.maximum(list(map(Axis.variance, network.axes, networks.main_effects)), 0), over_pairs
        )

    @cached_property
    def by_order(self) -> Float[np.ndarray, "orders functions"]:
        """The variance in the terms of each order, from order 1."""
        return np.vstack([self.main.sum(axis=0), self._sum(Expansion.by_order)[2:]])

    def shares(self, subsets: Sequence[Subset]) -> Float[np.ndarray, "terms functions"]:
        inside, orders = self.network.membership(subsets), np.array(list(map(len, subsets)))
        variances = self.main[[subset[0] for subset in subsets]] * (orders == 1)[:, None]
        if (inner := (orders > 1) & (inside.sum(axis=1) == orders)).any():
            variances[inner] = self._sum(lambda pairs: pairs.terms(inside[inner]))
        return self.share(variances)

    def by_input(self, weight: Callable[[np.ndarray], np.ndarray]) -> Float[np.ndarray, "inputs functions"]:
        """Each input's main share, plus that of each interaction that it is in, times `weight(order)`."""
        weights, variances = np.r_[0, 0, weight(np.arange(2, len(self.by_order) + 1))], self.main.copy()
        variances[list(self.network.interacting)] += self._sum(lambda pairs: pairs.by_input(weights))
        return self.share(variances)

    def closed_index(self, kept: Bool[np.ndarray, " inputs"]) -> Float[np.ndarray, " functions"]:
        """The share of the terms that need no other inputs."""
        interacting = kept[list(self.network.interacting)]
        interactions = self._sum(lambda pairs: pairs.only(interacting).by_order()[2:])
        return self.share(kept @ self.main + interactions.sum(axis=0))

    def share(self, variances: np.ndarray) -> np.ndarray:
        return np.minimum(variances / self.by_order.sum(axis=0).clip(1e-300), 1)

    def _sum(self, function: OfPairs) -> np.ndarray:
        return np.maximum(self.over_pairs(function), 0)


def _blocks(network: ProductNetwork) -> Iterator[tuple[slice, slice, int]]:
    """Pairs of blocks of members that fit the cache, and how often each pair counts."""
    size = max(1, _BLOCK_UNITS // (network.rank or 1))
    blocks = [slice(first, first + size) for first in range(0, network.n_draws, size)]
    return ((left, right, 1 + (left != right)) for left, right in combinations_with_replacement(blocks, 2))


def _over_members(network: ProductNetwork, function: OfPairs) -> np.ndarray:
    parts = [count * function(network.covariances(left, right)) for left, right, count in _blocks(network)]
    return np.sum(parts, axis=0)[..., None] / network.n_draws**2


def _within_members(network: ProductNetwork, function: OfPairs) -> np.ndarray:
    members = (slice(m, m + 1) for m in range(network.n_draws))
    return np.stack([function(network.covariances(member, member)) for member in members], axis=-1)


def _over_shared_units(shared: GPDraws, function: OfPairs) -> np.ndarray:
    """αᵀ Q α for each member's amplitudes α, where Q has the function's value for each pair of units."""

    def part(left: slice, right: slice, count: int) -> np.ndarray:
        pairs, first, second = (
            shared.units.covariances(left, right),
            shared.amplitudes[left],
            shared.amplitudes[right],
        )
        apart = replace(pairs, constant=pairs.constant[..., None], varying=pairs.varying[..., None])
        form = function(apart)
        return count * (form.reshape(*form.shape[:-1], len(first), len(second)) @ second * first).sum(axis=-2)

    return np.sum(list(starmap(part, _blocks(shared.units))), axis=0)
