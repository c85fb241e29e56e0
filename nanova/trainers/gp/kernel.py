"""An ANOVA kernel (Durrande et al. 2013, arXiv:1106.3571), from features φ_b whose means are zero:

    k(x, z) = 1 + Σ_b a_b · φ_b(x) · φ_b(z) + s · (Π_k (1 + G_k) − 1 − Σ_k G_k)
    G_k     = Σ_b v_b · φ_b(x) · φ_b(z),   over the features of input k

The first sum is the prior of the main effects, and the last term that of the interactions. For a fixed centre
z the product is one unit of a product network, in the same features.

Rows of one group also share an offset, which is noise to a new group. Without it, a kernel would learn each
batch by heart, and count every copy of a row as further proof.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import cho_solve, lapack

from nanova.base.protocols import PerRow
from nanova.product import truncated_polynomial
from nanova.product.truncated_polynomial import Polynomial

Design = Float[np.ndarray, "rows features"]  # The features of all the inputs, side by side.
PerFeature = Float[np.ndarray, " features"]

JITTER = 1e-13  # Of a diagonal, against rounding.


class GPObservations(NamedTuple):
    design: Design
    target: PerRow
    precision: PerRow
    n_missing: PerRow  # Cells in each row.
    group: Int[np.ndarray, " rows"]  # From 0 up.


class KernelVariances(NamedTuple):
    """A kernel's parameters, or a gradient with respect to their logarithms."""

    additive: PerFeature  # a
    factor: PerFeature  # v
    scale: float  # s
    noise: float
    missing_noise: float  # What an empty cell adds to the noise.
    group_noise: float  # Of a group's offset.

    @property
    def total_noise(self) -> float:
        """The variance of a new group's row about the function."""
        return self.noise + self.group_noise

    def row_noise(self, seen: GPObservations) -> PerRow:
        return self.noise / seen.precision + self.missing_noise * seen.n_missing


@dataclass(frozen=True)
class ANOVAKernel:
    blocks: Sequence[slice]  # The features of each interacting input.
    fit_order: int
    variances: KernelVariances

    def interaction_covariance(self, left: Design, right: Design) -> Float[np.ndarray, "left right"]:
        product = reduce(truncated_polynomial.multiply, self._factors(left, right), self._one(left, right))
        return self.variances.scale * (product.sum(axis=0) - 1 - left * self.variances.factor @ right.T)

    def neg_log_evidence(self, seen: GPObservations) -> tuple[float, KernelVariances]:
        """Minus the log evidence, and its gradient. With K the covariance of the targets y, and α = K⁻¹y:

        surprise = (yᵀα + log det K) / 2,   ∂ surprise = Σ_ij W_ij · ∂K_ij,   W = (K⁻¹ − ααᵀ) / 2
        """
        additive, relative, scale, noise, excess, shared = self.variances
        design, target, precision, n_empty, group = seen
        together = (group[:, None] == group) / np.sqrt(np.outer(precision, precision)) if shared else 0
        factors = list(self._factors(design, design))
        befores = list(accumulate(factors, truncated_polynomial.multiply, initial=self._one(design, design)))
        product = befores.pop().sum(axis=0) - 1
        covariance = 1 + scale * product + design * (additive - scale * relative) @ design.T
        covariance += shared * together
        covariance[np.diag_indices(len(design))] += self.variances.row_noise(seen)
        root, failed = lapack.dpotrf(covariance + np.diag(JITTER * covariance.diagonal()), lower=True)
        if failed:
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        alpha, inverse = cho_solve((root, True), target, check_finite=False), lapack.dpotri(root, True)[0]
        weights = (inverse + np.tril(inverse, -1).T - np.outer(alpha, alpha)) / 2

        alone, within = _along(design, weights), np.zeros_like(relative)
        after = self._one(design, design) * weights
        for block, factor in zip(self.blocks[::-1], factors[::-1], strict=True):
            within[block] = _along(design[:, block], truncated_polynomial.cofactors(befores.pop(), after)[1])
            after = truncated_polynomial.multiply(after, factor)
        gradient = KernelVariances(
            additive * alone,
            scale * relative * (within - alone),
            scale * (np.vdot(weights, product) - relative @ alone),
            noise * weights.diagonal() @ (1 / precision),
            excess * weights.diagonal() @ n_empty,
            shared and shared * np.vdot(weights, together),
        )
        return target @ alpha / 2 + np.log(root.diagonal()).sum(), gradient

    @property
    def _n_orders(self) -> int:
        return truncated_polynomial.n_coefficients(self.fit_order, len(self.blocks))

    def _one(self, left: Design, right: Design) -> Polynomial:
        return truncated_polynomial.constant_one(self._n_orders, (len(left), len(right)))

    def _factors(self, left: Design, right: Design) -> Iterator[Sequence[truncated_polynomial.Values]]:
        for block in self.blocks:
            varying = left[:, block] * self.variances.factor[block] @ right[:, block].T
            yield truncated_polynomial.linear_factor(np.ones(()), varying, self._n_orders)


def _along(design: Design, matrix: Float[np.ndarray, "rows rows"]) -> PerFeature:
    """φᵀ · matrix · φ, for each feature."""
    return np.einsum("nb,nb->b", matrix @ design, design)
