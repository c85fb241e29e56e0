"""Sums over all 2^K terms of a product, without listing them.

Multiplied out, Σ_r Π_k (constant_kr + t · varying_kr) has one term for each subset S of the inputs:

    term_S = Σ_r Π_{k∈S} varying_kr · Π_{k∉S} constant_kr,   times t^|S|

So a sum over the terms of each order is a product of K polynomials in t. With means and deviations of the
factors, term_S is f_S at a row. With products of means and covariances, over pairs of units, it is Var f_S.

The factors may be complex. A sum over the units then stands for its real part.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Inexact
from numpy.polynomial.legendre import leggauss

from nanova.product import truncated_polynomial
from nanova.product.truncated_polynomial import Polynomial, cofactors, constant_one, linear_factor, multiply

_FEW_INPUTS = 6
_MAX_NODES = 12

_Factors = Inexact[np.ndarray, "inputs *batch units"]
_PerInput = Float[np.ndarray, "inputs *batch"]


@dataclass(frozen=True)
class Expansion:
    """A sum of products, Σ_r Π_k (constant_kr + varying_kr), seen as a sum of terms.

    Attributes
    ----------
    constant, varying
        The two parts of each factor. The last axis runs over the products r, which are called units.
    max_order
        Terms of more inputs than this are no part of the sum.
    """

    constant: Inexact[np.ndarray, "inputs *#batch units"]
    varying: _Factors
    max_order: int

    @property
    def n_inputs(self) -> int:
        """The number of factors in each unit."""
        return len(self.varying)

    @property
    def _is_long(self) -> bool:
        """Whether it has many inputs and all their terms, so that a polynomial in t would be slow."""
        return _FEW_INPUTS < self.n_inputs <= self.max_order

    def flatten(self, n_batch_axes: int = 0) -> Self:
        """Return the expansion in which all but so many leading batch axes run over the units too."""
        shape = (*self.varying.shape[: 1 + n_batch_axes], -1)
        return replace(self, constant=self.constant.reshape(shape), varying=self.varying.reshape(shape))

    def restrict(self, kept: Bool[np.ndarray, " inputs"]) -> Self:
        """Return the expansion of the terms that involve only the `kept` inputs."""
        return replace(self, varying=(self.varying.T * kept).T)

    def total(self) -> Float[np.ndarray, "*batch"]:
        """Return the sum of all the terms."""
        if self.max_order < self.n_inputs:
            return self.by_order().sum(axis=0)
        return (self.constant + self.varying).prod(axis=0).real.sum(axis=-1)

    def terms(self, subsets: Bool[np.ndarray, "terms inputs"]) -> Float[np.ndarray, "terms *batch"]:
        """Return term_S for each subset S, which is given as a mask of the inputs."""
        products = np.ones((len(subsets), *self.varying.shape[1:]), self.varying.dtype)
        for product, subset in zip(products, subsets, strict=True):
            for constant, varying, inside in zip(self.constant, self.varying, subset, strict=True):
                product *= varying if inside else constant
        products[subsets.sum(axis=1) > self.max_order] = 0
        return products.real.sum(axis=-1)

    def by_order(self) -> Float[np.ndarray, "orders *batch"]:
        """Return the sum of the terms of each order, from 0 to `max_order`."""
        return reduce(self._times_factor, range(self.n_inputs), self._one(by_order=True)).real.sum(axis=-1)

    def interactions(self) -> Float[np.ndarray, "*batch"]:
        """Return the sum of the terms of two or more inputs."""
        if self._is_long:
            return self.total() - replace(self, max_order=1).total()
        return self.by_order()[2:].sum(axis=0)

    def interactions_by_input(self, *, shared: bool) -> _PerInput:
        """Return the sum of each input's interactions: whole, or each `shared` equally among its inputs.

        A long product avoids the polynomials, by t^|S| / |S| = ∫₀ᵗ u^(|S|−1) du. Gauss's rule for that is
        exact for terms of up to twice as many inputs as it has nodes, and within 1e-9 up to 30. Larger terms
        are tiny.
        """
        if not self._is_long:
            orders = np.arange(2.0, self.max_order + 1)
            return self._by_input(np.r_[0, 0, 1 / orders if shared else np.ones_like(orders)])
        nodes, weights = leggauss(min(_MAX_NODES, (self.n_inputs + 1) // 2)) if shared else ([1.0], [2.0])
        sums = -replace(self, varying=np.zeros_like(self.varying)).total_effects(self.varying)
        for node, weight in zip(nodes, weights, strict=True):
            sums += (
                weight / 2 * replace(self, varying=(node + 1) / 2 * self.varying).total_effects(self.varying)
            )
        return sums

    def _by_input(self, weights: Float[np.ndarray, " orders"]) -> _PerInput:
        """Return Σ_{S∋k} weights[|S|] · term_S for each input k, by backpropagation through `by_order`."""
        # sum_k = Σ_j prefix_k[j] · varying_k · adjoint_k[j + 1]. Here prefix_k is the product before
        # input k, and adjoint_k[j] = Σ_i weights[j + i] · (the product after input k)[i].
        empty = self._one(by_order=True)
        prefixes = list(accumulate(range(self.n_inputs - 1), self._times_factor, initial=empty))
        adjoint = (np.ones_like(empty).T * weights).T
        sums = np.zeros(self.varying.shape[:-1])
        for k in reversed(range(self.n_inputs)):
            raised = adjoint[1:] * self.varying[k]
            sums[k] = np.einsum("j...r,j...r->...", prefixes[k][:-1], raised).real
            adjoint *= self.constant[k]
            adjoint[:-1] += raised
        return sums

    def total_effects(self, varying: _Factors) -> _PerInput:
        """Return Σ_{S∋k} term_S for each input k, with `varying[k]` in place of that input's varying part.

        This is cheap, because it need not tell the orders apart.
        """
        sums = np.zeros(self.varying.shape[:-1])
        for k, cofactor in enumerate(self.all_cofactors()):
            sums[k] = np.einsum("...r,...r->...", cofactor, varying[k]).real
        return sums

    def all_cofactors(self) -> Iterator[Inexact[np.ndarray, "*batch units"]]:
        """Yield the `cofactor` of each input in turn. They share their work."""
        prefix = self._one(by_order=False)
        suffixes = self._suffixes(prefix)
        for k in range(self.n_inputs):
            yield cofactors(prefix, suffixes.pop())[1]
            prefix = self._times_factor(prefix, k)

    def cofactor(self, k: int) -> Inexact[np.ndarray, "*batch units"]:
        """Return what multiplies the varying part of input k in the total."""
        empty = self._one(by_order=False)
        others = reduce(self._times_factor, np.delete(range(self.n_inputs), k), empty)
        return cofactors(others, empty)[1]

    def largest_terms(self, width: int) -> Bool[np.ndarray, "terms inputs"]:
        """Find up to `width` large terms by a beam search, and return their subsets, largest first.

        The inputs are decided one by one. A partial choice is ranked by the sum of all the terms that it
        leaves possible. So if no term is negative, every term above 1/width of the total is found.
        """
        suffixes = self._suffixes(self._one(by_order=True))[::-1]
        subsets = np.zeros((1, 0), bool)
        products = np.ones((1, self.varying[0].size))
        for constant, varying, suffix in zip(self.constant, self.varying, suffixes, strict=True):
            subsets = np.vstack([np.c_[subsets, np.full(len(subsets), inside)] for inside in (False, True)])
            products = np.vstack([products * constant.ravel(), products * varying.ravel()])
            room = self.max_order - subsets.sum(axis=1)
            # sums[i, j]: the terms that complete choice i with at most j further inputs.
            sums = (products @ suffix.reshape(len(suffix), -1).T).real.cumsum(axis=1)
            possible = np.flatnonzero(room >= 0)
            beam = possible[np.argsort(-sums[possible, room[possible]], kind="stable")[:width]]
            subsets, products = subsets[beam], products[beam]
        return subsets

    def _one(self, *, by_order: bool) -> Polynomial:
        """Return the empty product, with a coefficient for each order or with just enough for the total."""
        for_total = truncated_polynomial.n_coefficients(self.max_order, self.n_inputs)
        n_orders = self.max_order + 1 if by_order else for_total
        return constant_one(n_orders, self.varying.shape[1:], self.varying.dtype)

    def _suffixes(self, empty: Polynomial) -> list[Polynomial]:
        """Return the product of the factors after each input, from the last input to the first."""
        return list(accumulate(range(self.n_inputs - 1, 0, -1), self._times_factor, initial=empty))

    def _times_factor(self, product: Polynomial, k: int) -> Polynomial:
        return multiply(product, linear_factor(self.constant[k], self.varying[k], len(product)))
