"""Sobol indices, and what follows from them (Sobol' 2001; Owen 2014; Caflisch, Morokoff & Owen 1997)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Subset

INDEX_KINDS = ("first", "total", "shapley")  # Of an input's indices.
EFFECTIVE_SHARE = 0.99  # The share of the variance that an effective dimension must hold.


class GroupIndices(NamedTuple):
    """Both are by kind: first, total and shapley."""

    values: Mapping[str, Float[np.ndarray, " groups"]]
    bounds: Mapping[str, Float[np.ndarray, "2 groups"]]  # Empty if the network has no draws.


@dataclass(frozen=True)
class Indices:
    subsets: Sequence[Subset]  # The terms that are listed.
    shares: Float[np.ndarray, " terms"]  # Var f_S / Var f
    rest: float  # The share of all other terms.
    first: Float[np.ndarray, " inputs"]
    total: Float[np.ndarray, " inputs"]
    shapley: Float[np.ndarray, " inputs"]
    by_order: Float[np.ndarray, " orders"]  # From order 1.
    truncation_dimension: int | None  # The size of the least set of inputs whose terms hold `COVERAGE`.
    integration_errors: Float[np.ndarray, " terms"]  # The standard error of each share.
    bounds: Mapping[str, Float[np.ndarray, "2 ..."]] = field(default_factory=dict)  # By the field's name.

    @classmethod
    def from_variances(
        cls, subsets: Sequence[Subset], variances: Float[np.ndarray, "estimates terms"]
    ) -> Self:
        """The indices from independent estimates of every Var f_S. Those sum to Var f, being orthogonal."""
        shares = variances.sum(axis=0) / variances.sum()
        errors = np.std(variances.T / variances.sum(axis=1), axis=1, ddof=1) / np.sqrt(len(variances))
        members = np.array([[k in subset for k in range(max(map(len, subsets)))] for subset in subsets])
        orders = members.sum(axis=1)
        within = ~(~members @ members.T)  # [S, U]: no input of U lies outside S.
        return cls(
            subsets,
            shares,
            rest=0.0,
            first=(shares * (orders == 1)) @ members,
            total=shares @ members,
            shapley=(shares / orders) @ members,
            by_order=np.bincount(orders, shares)[1:],
            truncation_dimension=int(orders[within @ shares >= EFFECTIVE_SHARE].min()),
            integration_errors=errors,
        )

    @property
    def superposition_dimension(self) -> int:
        """The least order whose terms, with those below, hold `COVERAGE` of the variance."""
        return 1 + int(np.argmax(self.by_order.cumsum() >= EFFECTIVE_SHARE))

    def of_groups(self, groups: Sequence[Subset]) -> GroupIndices:
        """The indices of each group as if it were one input. Every term must be listed."""
        inside = np.array([[np.isin(subset, group).mean() for subset in self.subsets] for group in groups])
        values = {
            "first": (inside == 1) @ self.shares,
            "total": (inside > 0) @ self.shares,
            "shapley": inside @ self.shares,
        }
        return GroupIndices(values, {})

    def strongest_terms(self, order: int) -> list[Subset]:
        ranked = (self.subsets[n] for n in np.argsort(-self.shares, kind="stable"))
        return [subset for subset in ranked if len(subset) == order]
