"""Sums over all 2^K terms of a product, without listing them.

Multiplied out, Σ_r Π_k (constant_kr + t · varying_kr) has one term for each subset S of the inputs:

    term_S = Σ_r Π_{k∈S} varying_kr · Π_{k∉S} constant_kr,   times t^|S|

So a sum over the terms of each order is a product of K polynomials in t. With means and deviations of the
factors, term_S is f_S at a row. With products of means and covariances, over pairs of units, it is Var f_S.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.product import truncated_polynomial
from nanova.product.truncated_polynomial import Polynomial


@dataclass(frozen=True)
class Expansion:
    constant: Float[np.ndarray, "inputs *#batch units"]
    varying: Float[np.ndarray, "inputs *batch units"]
    max_order: int  # Terms of more inputs are no part of the sum.

    def only(self, kept: Bool[np.ndarray, " inputs"]) -> Self:
        """The terms that need no other inputs."""
        return replace(self, varying=(self.varying.T * kept).T)

    def total(self) -> Float[np.ndarray, "*batch"]:
        if self.max_order < len(self.varying):
            return self.by_order().sum(axis=0)
        return (self.constant + self.varying).prod(axis=0).sum(axis=-1)

    def terms(self, subsets: Bool[np.ndarray, "terms inputs"]) -> Float[np.ndarray, "terms *batch"]:
        products = np.ones((len(subsets), *self.varying.shape[1:]))
        for product, subset in zip(products, subsets, strict=True):
            for constant, varying, inside in zip(self.constant, self.varying, subset, strict=True):
                product *= varying if inside else constant
        products[subsets.sum(axis=1) > self.max_order] = 0
        return products.sum(axis=-1)

    def by_order(self) -> Float[np.ndarray, "orders *batch"]:
        """The terms, summed by order from 0 to `max_order`."""
        return reduce(self._times, range(len(self.varying)), self._one()).sum(axis=-1)

    def by_input(self, weights: Float[np.ndarray, " orders"]) -> Float[np.ndarray, "inputs *batch"]:
        """The sum Σ_{S∋k} weights[|S|] · term_S for each input k, by backpropagation through `by_order`."""
        # sum_k = Σ_j prefix_k[j] · varying_k · adjoint_k[j + 1]. Here prefix_k is the product before
        # input k, and adjoint_k[j] = Σ_i weights[j + i] · (the product after input k)[i].
        n_inputs = len(self.varying)
        prefixes = list(accumulate(range(n_inputs - 1), self._times, initial=self._one()))
        adjoint = (np.ones_like(prefixes[0]).T * weights).T
        sums = np.zeros(self.varying.shape[:-1])
        for k in reversed(range(n_inputs)):
            raised = adjoint[1:] * self.varying[k]
            sums[k] = np.einsum("j...r,j...r->...", prefixes[k][:-1], raised)
            adjoint *= self.constant[k]
            adjoint[:-1] += raised
        return sums

    def involving(self, own: Float[np.ndarray, "inputs *batch units"]) -> Float[np.ndarray, "inputs *batch"]:
        """The sum of the terms that each input is in, with its `own` varying part. Unlike `by_input`, it need
        not tell orders apart."""
        n_orders = truncated_polynomial.n_coefficients(self.max_order, n_inputs := len(self.varying))
        one, sums = (
            truncated_polynomial.constant_one(n_orders, self.varying.shape[1:]),
            np.zeros(self.varying.shape[:-1]),
        )
        before, afters = one, list(accumulate(range(n_inputs - 1, 0, -1), self._times, initial=one))
        for k in range(n_inputs):
            _, cofactor = truncated_polynomial.cofactors(before, afters.pop())
            sums[k] = np.einsum("...r,...r->...", cofactor, own[k])
            before = self._times(before, k)
        return sums

    def cofactor(self, k: int) -> Float[np.ndarray, "*batch units"]:
        """What multiplies the varying part of input k."""
        one = truncated_polynomial.constant_one(
            truncated_polynomial.n_coefficients(self.max_order, len(self.varying)), self.varying.shape[1:]
        )
        return truncated_polynomial.cofactors(
            reduce(self._times, np.delete(range(len(self.varying)), k), one), one
        )[1]

    def largest(self, width: int) -> Bool[np.ndarray, "terms inputs"]:
        """The largest terms, by a beam search. If none is negative, it finds each above 1/width of the sum.

        Inputs are decided one by one. A choice is ranked by the sum of all the terms that it leaves possible.
        """
        n_inputs = len(self.varying)
        suffixes = list(accumulate(range(n_inputs - 1, 0, -1), self._times, initial=self._one()))[::-1]
        subsets, products = np.zeros((1, 0), bool), np.ones((1, self.varying[0].size))
        for constant, varying, suffix in zip(self.constant, self.varying, suffixes, strict=True):
            subsets = np.vstack([np.c_[subsets, np.full(len(subsets), inside)] for inside in (False, True)])
            products = np.vstack([products * constant.ravel(), products * varying.ravel()])
            room = self.max_order - subsets.sum(axis=1)
            sums = (products @ suffix.reshape(len(suffix), -1).T).cumsum(axis=1)
            possible = np.flatnonzero(room >= 0)
            kept = possible[np.argsort(-sums[possible, room[possible]], kind="stable")[:width]]
            subsets, products = subsets[kept], products[kept]
        return subsets

    def _one(self) -> Polynomial:
        return truncated_polynomial.constant_one(self.max_order + 1, self.varying.shape[1:])

    def _times(self, polynomial: Polynomial, k: int) -> Polynomial:
        return truncated_polynomial.multiply(
            polynomial, truncated_polynomial.linear_factor(self.constant[k], self.varying[k], len(polynomial))
        )
