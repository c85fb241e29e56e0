"""The variances of a product network's terms, from the covariances of its units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.anova.indices import TINY
from nanova.base.protocols import Subset
from nanova.product.expansion import Expansion
from nanova.product.gp_draws import GPDraws, NetworkDraws
from nanova.product.network import ProductNetwork

_BLOCK_UNITS = 64  # Pairs of units are formed in blocks of this many a side, which fit the processor's cache.

# A sum of some terms of an expansion over pairs of units, such as `Expansion.by_order`.
TermSum = Callable[[Expansion], np.ndarray]


@dataclass(frozen=True)
class TermVariances:
    """Sums of Var f_S over sets of terms, for several functions f at once, along the last axis.

    The functions may be the draws of a posterior, or the samples of a curve. The variances of main effects
    are stored. Those of interactions are sums over pairs of units, and are computed when they are asked for.

    Attributes
    ----------
    network
        A network that says which inputs interact.
    main
        The variance of each main effect.
    over_pairs
        Applies a `TermSum` to the covariances of all pairs of units, for each of the functions.
    """

    network: ProductNetwork
    main: Float[np.ndarray, "inputs functions"]
    over_pairs: Callable[[TermSum], Float[np.ndarray, "... functions"]]

    @classmethod
    def from_mean(cls, network: ProductNetwork) -> Self:
        """Return the variances of one function, the mean of the network's draws."""
        return cls(network, network.main_variances[:, None], partial(_sum_for_mean, network))

    @classmethod
    def from_draws(cls, draws: NetworkDraws) -> Self:
        """Return the variances of each draw."""
        network = draws.units if isinstance(draws, GPDraws) else draws
        main = np.maximum([axis.variance(draws.main_effects[k]) for k, axis in enumerate(network.axes)], 0)
        if isinstance(draws, GPDraws):
            return cls(network, main, partial(_sum_for_gp_draws, draws))
        return cls(network, main, partial(_sum_for_draws, draws))

    @cached_property
    def by_order(self) -> Float[np.ndarray, "orders functions"]:
        """The variance of the terms of each order, from order 1. These are variances, not shares."""
        return np.vstack([self.main.sum(axis=0), self._interactions(Expansion.by_order)[2:]])

    def shares(self, subsets: Sequence[Subset]) -> Float[np.ndarray, "terms functions"]:
        """Return Var f_S / Var f for each subset S."""
        inside = self.network.membership(subsets)
        orders = np.array([len(subset) for subset in subsets])
        variances = self.main[[subset[0] for subset in subsets]] * (orders == 1)[:, None]
        interacts = (orders > 1) & (inside.sum(axis=1) == orders)
        if interacts.any():
            variances[interacts] = self._interactions(lambda pairs: pairs.terms(inside[interacts]))
        return self.to_shares(variances)

    def by_input(self, weight: Callable[[np.ndarray], np.ndarray]) -> Float[np.ndarray, "inputs functions"]:
        """Return share_{k} + Σ_{S∋k, |S|>1} weight(|S|) · share_S for each input k.

        A weight of 1 gives the total indices, and 1 / |S| the Shapley effects.
        """
        weights = np.r_[0, 0, weight(np.arange(2, len(self.by_order) + 1))]
        variances = self.main.copy()
        variances[list(self.network.interacting)] += self._interactions(lambda pairs: pairs.by_input(weights))
        return self.to_shares(variances)

    def closed_index(self, kept: Bool[np.ndarray, " inputs"]) -> Float[np.ndarray, " functions"]:
        """Return the closed Sobol index of some inputs: the share of the terms that involve no others."""
        interacting = kept[list(self.network.interacting)]
        interactions = self._interactions(lambda pairs: pairs.restrict(interacting).by_order()[2:])
        return self.to_shares(kept @ self.main + interactions.sum(axis=0))

    def to_shares(self, variances: Float[np.ndarray, "*shape functions"]) -> np.ndarray:
        """Divide variances by Var f. A constant function has shares of zero."""
        return np.minimum(variances / self.by_order.sum(axis=0).clip(TINY), 1)

    def _interactions(self, term_sum: TermSum) -> np.ndarray:
        """Return a sum of variances, which rounding must not make negative."""
        return np.maximum(self.over_pairs(term_sum), 0)


def _block_pairs(network: ProductNetwork) -> Iterator[tuple[slice, slice, int]]:
    """Yield each unordered pair of blocks of draws, and how often it counts in the symmetric double sum."""
    size = max(1, _BLOCK_UNITS // (network.rank or 1))
    blocks = [slice(start, start + size) for start in range(0, network.n_draws, size)]
    for left, right in combinations_with_replacement(blocks, 2):
        yield left, right, 1 if left == right else 2


def _sum_for_mean(network: ProductNetwork, term_sum: TermSum) -> np.ndarray:
    """Var(mean of D draws) = Σ_{d,e} Cov(f_d, f_e) / D²."""
    blocks = _block_pairs(network)
    sums = [count * term_sum(network.covariances(left, right)) for left, right, count in blocks]
    return np.sum(sums, axis=0)[..., None] / network.n_draws**2


def _sum_for_draws(network: ProductNetwork, term_sum: TermSum) -> np.ndarray:
    draws = (slice(d, d + 1) for d in range(network.n_draws))
    return np.stack([term_sum(network.covariances(draw, draw)) for draw in draws], axis=-1)


def _sum_for_gp_draws(draws: GPDraws, term_sum: TermSum) -> np.ndarray:
    """Return αᵀ Q α for each draw's amplitudes α, where Q holds the term sum of each pair of units."""
    sums = []
    for left, right, count in _block_pairs(draws.units):
        pairs = draws.units.covariances(left, right)
        first, second = draws.amplitudes[left], draws.amplitudes[right]
        # The pairs become a batch, so that they are not added up. Only a unit and its conjugate are.
        shape = (pairs.n_inputs, len(first), len(second), 2 if draws.units.is_complex else 1)
        q = term_sum(
            replace(pairs, constant=pairs.constant.reshape(shape), varying=pairs.varying.reshape(shape))
        )
        sums.append(count * (q @ second * first).sum(axis=-2))
    return np.sum(sums, axis=0)
