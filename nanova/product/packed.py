"""The packed form of a product network: the few tables that a prediction needs, and nothing else.

`ProductNetwork.predict` evaluates this form. The C export and the report's profiler write it out as it is.
For each input k, with B_k(x_k) the row of its basis functions:

    [a_k, φ_k] = B_k(x_k) @ coefficients_k      its additive part, and its features
    g_k        = [1, φ_k] @ factors_k           its factor in every unit r
    f(x)       = offset + Σ_k a_k + Re Σ_r Π_k g_kr

The table from basis functions to factors is kept as the product of these two, because its rank is low. An
input has hundreds of knots and of units but only a few features, so the full table would be some tens of
times larger.

A missing input is integrated out by a_k = 0 and φ_k = 0. If `fit_order` is less than the number of inputs
with factors, the products lose their terms of more inputs than that (see `truncated_polynomial`).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Inexact

from nanova.base.protocols import PerRow, Points
from nanova.product.bases import Basis
from nanova.product.evaluation import Evaluator
from nanova.product.truncated_polynomial import Polynomial, n_coefficients


class PackedInput(NamedTuple):
    """The tables of one input.

    Attributes
    ----------
    basis
        The basis functions of the scaled input.
    coefficients
        In that basis: the additive part in column 0, and then the features. All have mean zero.
    factors
        For each unit: the factor's mean in row 0, and then the weights of the features. An input that does
        not interact has None, and no features.
    """

    basis: Basis
    coefficients: Float[np.ndarray, "size 1+features"]
    factors: Inexact[np.ndarray, "1+features units"] | None


@dataclass(frozen=True)
class PackedNetwork:
    """The mean of a network's draws, as a single network that has the units of them all.

    Attributes
    ----------
    offset
        The intercept.
    inputs
        The tables of each input. The first factors include the division by the number of draws.
    fit_order
        The most inputs in one term.
    """

    offset: float
    inputs: tuple[PackedInput, ...]
    fit_order: int

    @cached_property
    def factors(self) -> list[Inexact[np.ndarray, "_ units"]]:
        """The `factors` of the inputs that interact."""
        return [entry.factors for entry in self.inputs if entry.factors is not None]

    @cached_property
    def n_units(self) -> int:
        """The number of products."""
        return self.factors[0].shape[1] if self.factors else 0

    @cached_property
    def n_orders(self) -> int:
        """The number of coefficients in a running product: 1, unless `fit_order` leaves terms out."""
        return n_coefficients(self.fit_order, len(self.factors))

    def predict(self, x: Points) -> PerRow:
        """Return f at each row of scaled inputs."""
        return self.offset + self._evaluator(x, lambda units: units.sum(axis=1, keepdims=True))[:, 0]

    def partial_products(
        self, x: Points, skipped: Bool[np.ndarray, "rows inputs"]
    ) -> tuple[PerRow, Polynomial]:
        """Return offset + Σ_k a_k at each row, and the products without the `skipped` cells."""
        additive, products = self._evaluator.partial_products(x, skipped)
        return self.offset + additive[:, 0], products

    @cached_property
    def _evaluator(self) -> Evaluator:
        factors = {k: entry.factors for k, entry in enumerate(self.inputs) if entry.factors is not None}
        features = {k: self.inputs[k].coefficients[:, 1:] for k in factors}
        additive = [entry.coefficients[:, :1] for entry in self.inputs]
        return Evaluator([entry.basis for entry in self.inputs], additive, features, factors, self.n_orders)
