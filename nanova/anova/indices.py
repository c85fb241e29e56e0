"""Sobol indices, and what follows from them (Sobol' 2001; Owen 2014; Caflisch, Morokoff & Owen 1997)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.networks.protocols import Subset

COVERAGE = 0.99  # The share of the variance that an effective dimension must hold.


@dataclass(frozen=True)
class Indices:
    subsets: Sequence[Subset]  # Every one but the empty set.
    shares: Float[np.ndarray, " terms"]  # Var f_S / Var f
    integration_errors: Float[np.ndarray, " terms"]  # The standard error of each share.

    @classmethod
    def from_variances(
        cls, subsets: Sequence[Subset], variances: Float[np.ndarray, "estimates terms"]
    ) -> Self:
        """From independent estimates of each Var f_S. The terms are orthogonal, so Var f is their sum."""
        shares = variances / variances.sum(axis=1, keepdims=True)
        errors = shares.std(axis=0, ddof=1) / np.sqrt(len(shares))
        return cls(subsets, variances.sum(axis=0) / variances.sum(), errors)

    @property
    def members(self) -> Bool[np.ndarray, "terms inputs"]:
        inputs = range(max(map(len, self.subsets)))
        return np.array([[k in subset for k in inputs] for subset in self.subsets])

    @property
    def orders(self) -> np.ndarray:
        return self.members.sum(axis=1)

    @property
    def first(self) -> Float[np.ndarray, " inputs"]:
        return (self.shares * (self.orders == 1)) @ self.members

    @property
    def total(self) -> Float[np.ndarray, " inputs"]:
        return self.shares @ self.members

    @property
    def shapley(self) -> Float[np.ndarray, " inputs"]:
        return (self.shares / self.orders) @ self.members

    @property
    def superposition_dimension(self) -> int:
        """The least order whose terms, with those below, hold `COVERAGE` of the variance."""
        return int(np.argmax(np.bincount(self.orders, self.shares).cumsum() >= COVERAGE))

    @property
    def truncation_dimension(self) -> int:
        """The size of the least set of inputs whose terms hold `COVERAGE` of the variance."""
        members = self.members
        within = ~(~members @ members.T)  # [S, U]: no input of U lies outside S.
        return int(self.orders[within @ self.shares >= COVERAGE].min())

    def strongest(self, order: int) -> list[Subset]:
        ranked = (self.subsets[n] for n in np.argsort(-self.shares, kind="stable"))
        return [subset for subset in ranked if len(subset) == order]
