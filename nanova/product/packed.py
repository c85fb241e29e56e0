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
from jaxtyping import Float, Inexact

from nanova.base.protocols import PerRow, Points
from nanova.product.bases import Basis
from nanova.product.truncated_polynomial import constant_one, multiply, n_coefficients

_CHUNK_NUMBERS = 2**17  # In the running products of one chunk of rows, so that they stay in the cache.
_MIN_CHUNK_ROWS = 32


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
        step = max(_MIN_CHUNK_ROWS, _CHUNK_NUMBERS // (1 + self.n_orders * self.n_units))
        f = np.empty(len(x))
        for start in range(0, len(x), step):
            f[start : start + step] = self._predict_chunk(x[start : start + step])
        return f

    def _predict_chunk(self, x: Points) -> PerRow:
        additive = np.full(len(x), self.offset)
        products = constant_one(self.n_orders, (len(x), self.n_units), np.result_type(float, *self.factors))
        has_missing = np.isnan(x).any(axis=0).tolist()
        for k, (basis, coefficients, factors) in enumerate(self.inputs):
            values = basis.evaluate(x[:, k], coefficients)
            if has_missing[k]:
                values[np.isnan(x[:, k])] = 0
            additive = additive + values[:, 0]
            if factors is None:
                continue
            varying = combine_features(values[:, 1:], factors[1:], np.empty_like(products[0]))
            if len(products) == 1:  # No term is left out, so the products can be updated in place.
                varying += factors[:1]
                products *= varying[None]
            else:
                products = multiply(products, (factors[0], varying))
        return additive + products.sum(axis=2).sum(axis=0).real


def combine_features(
    features: Float[np.ndarray, "rows features"],
    weights: Inexact[np.ndarray, "features units"],
    out: Inexact[np.ndarray, "rows units"],
) -> Inexact[np.ndarray, "rows units"]:
    """Write features @ weights to `out`. Complex weights count as pairs of reals, which halves the work."""
    np.matmul(features, np.ascontiguousarray(weights).view(float), out=out.view(float))
    return out
