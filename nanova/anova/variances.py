"""The indices of a product network: exact, and without a sum over subsets."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement

import numpy as np
from jaxtyping import Bool, Float

from nanova.anova.indices import COVERAGE, GroupIndices, Indices
from nanova.base.progress import in_progress
from nanova.base.protocols import Subset
from nanova.product.expansion import Expansion
from nanova.product.network import ProductNetwork
from nanova.training.uncertainty import Uncertainty

_BLOCK_UNITS = 64
_BEAM = 256
_MAX_INTERACTIONS = 60
_EXACT_TRUNCATION_UP_TO = 15


@dataclass(frozen=True)
class Variances:
    """Sums of Var f_S. Main effects are taken whole, and the interactions come from the products."""

    network: ProductNetwork

    @cached_property
    def by_order(self) -> Float[np.ndarray, " orders"]:
        """The variance in the terms of each order, from order 1."""
        return np.r_[self.network.main_variances.sum(), self._sum(Expansion.by_order)[2:]]

    def shares(self, subsets: Sequence[Subset]) -> Float[np.ndarray, " terms"]:
        inside = self.network.membership(subsets)
        variances = self._sum(lambda pairs: pairs.terms(inside))
        for n, subset in enumerate(subsets):
            if len(subset) == 1:
                variances[n] = self.network.main_variances[subset]
            elif inside[n].sum() < len(subset):
                variances[n] = 0
        return self._share(variances)

    def by_input(self, weight: Callable[[np.ndarray], np.ndarray]) -> Float[np.ndarray, " inputs"]:
        """Each input's main share, plus that of each interaction that it is in, times `weight(order)`."""
        weights = np.r_[0, 0, weight(np.arange(2, len(self.by_order) + 1))]
        variances = self.network.main_variances.copy()
        variances[list(self.network.interacting)] += self._sum(lambda pairs: pairs.by_input(weights))
        return self._share(variances)

    def within(self, kept: Bool[np.ndarray, " inputs"]) -> float:
        """The share of the terms that need no other inputs."""
        interacting = kept[list(self.network.interacting)]
        interactions = self._sum(lambda pairs: pairs.only(interacting).by_order()[2:])
        return float(self._share(self.network.main_variances @ kept + interactions.sum()))

    @cached_property
    def _of_one_member(self) -> Expansion:
        return self.network.covariances(slice(1), slice(1))

    def _share(self, variances: np.ndarray) -> np.ndarray:
        return np.minimum(variances / (self.by_order.sum() or 1), 1)

    def _sum(self, function: Callable[[Expansion], np.ndarray]) -> np.ndarray:
        """The mean of `function` over all pairs of members, in blocks that fit the cache, and at least 0."""
        size, count = max(1, _BLOCK_UNITS // (self.network.rank or 1)), self.network.n_members
        if count == 1:
            return np.maximum(function(self._of_one_member), 0)
        blocks = [slice(first, first + size) for first in range(0, count, size)]
        parts = [
            function(self.network.covariances(left, right)) * (1 if left == right else 2)
            for left, right in combinations_with_replacement(blocks, 2)
        ]
        return np.maximum(np.sum(parts, axis=0) / count**2, 0)


def exact_indices(
    network: ProductNetwork, uncertainty: Uncertainty[ProductNetwork] | None, max_order: int | None
) -> Indices:
    """The indices, with the shares of all main effects and the strongest interactions up to `max_order`."""
    listed = [(k,) for k in range(network.n_inputs)] + strongest_interactions(network, max_order)

    def measure(variances: Variances) -> dict[str, np.ndarray]:
        shares = variances.shares(listed)
        return {
            "shares": shares,
            "rest": np.maximum(1 - shares.sum(), 0),
            "first": shares[: network.n_inputs],
            "total": variances.by_input(np.ones_like),
            "shapley": variances.by_input(lambda order: 1 / order),
            "by_order": variances.by_order / (variances.by_order.sum() or 1),
        }

    values = measure(variances := Variances(network))
    return Indices(
        listed,
        **values,  # type: ignore[arg-type]
        truncation_dimension=_truncation_dimension(variances, values["first"], values["total"]),
        integration_errors=np.zeros(len(listed)),
        bounds=_bounds(measure, values, uncertainty),
    )


def group_indices(
    network: ProductNetwork, uncertainty: Uncertainty[ProductNetwork] | None, groups: Sequence[Subset]
) -> GroupIndices:
    """The indices of each group as if it were one input."""
    inside = np.array([np.isin(range(network.n_inputs), group) for group in groups])

    def measure(variances: Variances) -> dict[str, np.ndarray]:
        return {
            "first": np.array([variances.within(group) for group in inside]),
            "total": np.array([1 - variances.within(~group) for group in inside]),
            "shapley": inside @ variances.by_input(lambda order: 1 / order),
        }

    values = measure(Variances(network))
    return GroupIndices(values, _bounds(measure, values, uncertainty))


def strongest_interactions(network: ProductNetwork, max_order: int | None) -> list[Subset]:
    """The search goes over the members one by one, which is far cheaper than over all their pairs."""
    if not network.interacting:
        return []
    chosen = np.unique(np.linspace(0, network.n_members - 1, 16, dtype=int))
    by_member = [network.covariances(slice(m, m + 1), slice(m, m + 1)) for m in chosen]
    pooled = Expansion(
        np.hstack([pairs.constant for pairs in by_member]),
        np.hstack([pairs.varying for pairs in by_member]),
        min(by_member[0].max_order, max_order or network.n_inputs),
    )
    found = [inside for inside in pooled.largest(_BEAM) if inside.sum() > 1][:_MAX_INTERACTIONS]
    return [tuple(np.compress(inside, network.interacting).tolist()) for inside in found]


def _bounds(
    measure: Callable[[Variances], dict[str, np.ndarray]],
    values: dict[str, np.ndarray],
    uncertainty: Uncertainty[ProductNetwork] | None,
) -> dict[str, np.ndarray]:
    if uncertainty is None:
        return {}
    draws = uncertainty.draws
    members = in_progress(range(draws.n_members), "intervals", unit="draw")
    of_draws = [measure(Variances(draws.members(slice(m, m + 1)))) for m in members]
    return {
        name: uncertainty.bounds(value, np.stack([draw[name] for draw in of_draws], axis=-1)).clip(0, 1)
        for name, value in values.items()
    }


def _truncation_dimension(variances: Variances, first: np.ndarray, total: np.ndarray) -> int:
    """Drop the weakest inputs while the others suffice. With few inputs, then look for a larger set to drop.

    A dropped set takes away no less than any of its total indices, or than the sum of its first-order ones.
    """
    n_inputs, spare = len(total), 1 - COVERAGE
    weak = [k for k in np.argsort(total) if total[k] <= spare]

    def can_drop(inputs: Sequence[int]) -> bool:
        kept = ~np.isin(range(n_inputs), inputs)
        return first[~kept].sum() <= spare and variances.within(kept) >= COVERAGE

    count = bisect_left(range(len(weak)), True, key=lambda n: not can_drop(weak[: n + 1]))
    while n_inputs <= _EXACT_TRUNCATION_UP_TO and any(map(can_drop, combinations(weak, count + 1))):
        count += 1
    return n_inputs - count
