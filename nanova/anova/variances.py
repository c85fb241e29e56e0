"""The variances of a product network's terms, from the covariances of its units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.anova.indices import TINY
from nanova.base.protocols import Subset
from nanova.base.threads import map_threads
from nanova.product.expansion import Expansion
from nanova.product.network import ProductNetwork
from nanova.product.shared_draws import NetworkDraws, SharedUnitDraws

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
        network = draws.units if isinstance(draws, SharedUnitDraws) else draws
        main = np.maximum([axis.variance(draws.main_effects[k]) for k, axis in enumerate(network.axes)], 0)
        if isinstance(draws, SharedUnitDraws):
            return cls(network, main, partial(_sum_for_shared_units, draws))
        return cls(network, main, partial(_sum_for_draws, draws))

    @cached_property
    def by_order(self) -> Float[np.ndarray, "orders functions"]:
        """The variance of the terms of each order, from order 1. These are variances, not shares."""
        order = self.network.unit_pairs.significant_order if self.network.interacting else 1
        interactions = self._interactions(lambda pairs: replace(pairs, max_order=order).by_order())
        return np.vstack([self.main.sum(axis=0), interactions[2:]])

    def shares(self, subsets: Sequence[Subset]) -> Float[np.ndarray, "terms functions"]:
        """Return Var f_S / Var f for each subset S."""
        inside = self.network.membership(subsets)
        orders = np.array([len(subset) for subset in subsets])
        variances = self.main[[subset[0] for subset in subsets]] * (orders == 1)[:, None]
        interacts = (orders > 1) & (inside.sum(axis=1) == orders)
        if interacts.any():
            variances[interacts] = self._interactions(lambda pairs: pairs.terms(inside[interacts]))
        return self.to_shares(variances)

    def by_input(self, *, shared: bool) -> Float[np.ndarray, "inputs functions"]:
        """Return each input's total index, or its Shapley effect if a term is `shared` among its inputs."""
        variances = self.main.copy()
        variances[list(self.network.interacting)] += self._interactions(
            partial(Expansion.interactions_by_input, shared=shared)
        )
        return self.to_shares(variances)

    def closed_index(self, kept: Bool[np.ndarray, " inputs"]) -> Float[np.ndarray, " functions"]:
        """Return the closed Sobol index of some inputs: the share of the terms that involve no others."""
        interacting = kept[list(self.network.interacting)]
        interactions = self._interactions(lambda pairs: pairs.restrict(interacting).interactions())
        return self.to_shares(kept @ self.main + interactions)

    def to_shares(self, variances: Float[np.ndarray, "*shape functions"]) -> np.ndarray:
        """Divide variances by Var f. A constant function has shares of zero."""
        return np.minimum(variances / self.by_order.sum(axis=0).clip(TINY), 1)

    def _interactions(self, term_sum: TermSum) -> np.ndarray:
        """Return a sum of variances, which rounding must not make negative."""
        if not (self.network.interacting and self.network.rank):  # There is no pair, so the sum is zero.
            none = np.zeros((len(self.network.interacting), 0))
            return term_sum(Expansion(none, none, self.network.fit_order))[..., None] * self.main[0]
        return np.maximum(self.over_pairs(term_sum), 0)


def _sum_for_mean(network: ProductNetwork, term_sum: TermSum) -> np.ndarray:
    """Var(mean of D draws) = Σ_{d,e} Cov(f_d, f_e) / D²."""
    pairs = network.unit_pairs

    def of_block(block: tuple[slice, slice, int]) -> np.ndarray:
        left, right, count = block
        return count * term_sum(pairs.between(left, right).flatten())

    return np.sum(map_threads(of_block, pairs.blocks()), axis=0)[..., None] / network.n_draws**2


def _sum_for_draws(network: ProductNetwork, term_sum: TermSum) -> np.ndarray:
    return np.stack([term_sum(network.covariances_within(d)) for d in range(network.n_draws)], axis=-1)


def _sum_for_shared_units(draws: SharedUnitDraws, term_sum: TermSum) -> np.ndarray:
    """Return αᵀ Q α for each draw's amplitudes α, where Q holds the term sum of each pair of units."""
    pairs = draws.units.unit_pairs

    def of_block(block: tuple[slice, slice, int]) -> np.ndarray:
        left, right, count = block
        q = term_sum(pairs.between(left, right))
        return count * (q @ draws.amplitudes[right] * draws.amplitudes[left]).sum(axis=-2)

    return np.sum(map_threads(of_block, pairs.blocks()), axis=0)
