"""Sobol indices, and what follows from them (Sobol' 2001; Owen 2014; Caflisch, Morokoff & Owen 1997).

A term's share is Var f_S / Var f. Every index of an input k is a weighted sum of shares:

    first = share_{k},   total = Σ_{S∋k} share_S,   shapley = Σ_{S∋k} share_S / |S|
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.base.protocols import Subset

INDEX_KINDS = ("first", "total", "shapley")
EFFECTIVE_SHARE = 0.99  # The share of the variance that an effective dimension must account for.
TINY = 1e-300  # Keeps a denominator, such as the variance of a constant, from being zero.

GroupMasks = Bool[np.ndarray, "groups inputs"]
Fields = dict[str, Any]  # Arrays, keyed by the names of fields of `Indices`.


class GroupIndices(NamedTuple):
    """The indices of groups of inputs, each taken as one input.

    Attributes
    ----------
    values
        The indices, keyed by `INDEX_KINDS`.
    bounds
        The low and high ends of their credible intervals, with the same keys. Empty without posterior draws.
    """

    values: Mapping[str, Float[np.ndarray, " groups"]]
    bounds: Mapping[str, Float[np.ndarray, "2 groups"]]


@dataclass(frozen=True)
class Indices:
    """How the variance of a network divides among its terms and its inputs.

    Attributes
    ----------
    subsets
        The terms that are listed.
    shares
        Var f_S / Var f for each listed term.
    rest
        The share of all the other terms together.
    first, total, shapley
        Each input's first-order index, total index and Shapley effect.
    by_order
        The share of the terms of each order, from order 1.
    truncation_dimension
        The size of the smallest set of inputs whose terms hold `EFFECTIVE_SHARE`, if it was computed.
    integration_errors
        The standard error of each share that is due to numerical integration.
    bounds
        The low and high ends of credible intervals, keyed by the names of the fields above. Empty without
        posterior draws.
    """

    subsets: Sequence[Subset]
    shares: Float[np.ndarray, " terms"]
    rest: float
    first: Float[np.ndarray, " inputs"]
    total: Float[np.ndarray, " inputs"]
    shapley: Float[np.ndarray, " inputs"]
    by_order: Float[np.ndarray, " orders"]
    truncation_dimension: int | None
    integration_errors: Float[np.ndarray, " terms"]
    bounds: Mapping[str, Float[np.ndarray, "2 ..."]] = field(default_factory=dict)

    @classmethod
    def from_variances(
        cls, subsets: Sequence[Subset], variances: Float[np.ndarray, "estimates terms"]
    ) -> Self:
        """Compute the indices from the variances of all the terms, which sum to Var f.

        Parameters
        ----------
        subsets
            Every non-empty subset of the inputs.
        variances
            At least two independent estimates of each Var f_S. Their spread gives the integration errors.
        """
        shares = variances.sum(axis=0) / variances.sum()
        errors = np.std(variances.T / variances.sum(axis=1), axis=1, ddof=1) / np.sqrt(len(variances))
        masks = subset_masks(subsets, max(map(len, subsets)))
        orders = masks.sum(axis=1)
        contains = ~(~masks @ masks.T)  # [S, U]: no input of U lies outside S.
        return cls(
            subsets,
            shares,
            rest=0.0,
            first=(shares * (orders == 1)) @ masks,
            total=shares @ masks,
            shapley=(shares / orders) @ masks,
            by_order=np.bincount(orders, shares)[1:],
            truncation_dimension=int(orders[contains @ shares >= EFFECTIVE_SHARE].min()),
            integration_errors=errors,
        )

    @classmethod
    def from_fields(
        cls, subsets: Sequence[Subset], values: Fields, bounds: Fields, dimension: int | None
    ) -> Self:
        """Assemble exact indices from their values and bounds by field, and the truncation dimension."""
        exact = np.zeros(len(subsets))
        return cls(subsets, **values, truncation_dimension=dimension, integration_errors=exact, bounds=bounds)

    @property
    def superposition_dimension(self) -> int:
        """The lowest order whose terms, with those below it, hold `EFFECTIVE_SHARE` of the variance."""
        return 1 + int(np.argmax(self.by_order.cumsum() >= EFFECTIVE_SHARE))

    def for_groups(self, groups: Sequence[Subset]) -> GroupIndices:
        """Return the indices of each group, as if it were one input. Every term must be listed."""
        fractions = np.array([[np.isin(subset, group).mean() for subset in self.subsets] for group in groups])
        values = {kind: weights @ self.shares for kind, weights in index_weights(fractions).items()}
        return GroupIndices(values, {})

    def strongest_terms(self, order: int) -> list[Subset]:
        """Return the listed terms of this order, by falling share."""
        ranked = (self.subsets[n] for n in np.argsort(-self.shares, kind="stable"))
        return [subset for subset in ranked if len(subset) == order]


def subset_masks(subsets: Sequence[Subset], n_inputs: int) -> GroupMasks:
    """Mark the inputs that each subset contains."""
    return np.array([[k in subset for k in range(n_inputs)] for subset in subsets])


def index_weights(fraction: Float[np.ndarray, "*shape"]) -> dict[str, np.ndarray]:
    """Return a term's weight in each kind of index of a group that holds this fraction of its inputs."""
    return {"first": fraction == 1, "total": fraction > 0, "shapley": fraction}
