"""The ANOVA kernel of the Gaussian process, and its evidence (marginal likelihood).

The kernel (Durrande et al. 2013, arXiv:1106.3571) is built from features φ_b whose means are zero:

    k(x, z) = 1 + Σ_b a_b · φ_b(x) · φ_b(z) + s · (Π_k (1 + G_k) − 1 − Σ_k G_k)
    G_k     = Σ_b v_b · φ_b(x) · φ_b(z),   over the features of input k

The first sum is the prior covariance of the main effects, and the last term that of the interactions. For a
fixed centre z, the product is one unit of a product network in the same features.

The rows of a group also share a random offset, which is noise to a new group. Without it, the process would
memorise each group, and count every copy of a row as independent evidence.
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
from nanova.product import truncated_polynomial as poly

Design = Float[np.ndarray, "rows features"]  # The features of all the inputs, side by side.
PerFeature = Float[np.ndarray, " features"]
_Square = Float[np.ndarray, "rows rows"]

JITTER = 1e-13  # The share by which a diagonal is raised, so that rounding cannot make a matrix indefinite.


class GPObservations(NamedTuple):
    """The rows that a Gaussian process is fitted to.

    Attributes
    ----------
    design
        The features at each row.
    target, precision
        The likelihood's working response, and its precision relative to the noise.
    n_missing
        The number of missing inputs in each row.
    group
        Each row's group, numbered from 0.
    """

    design: Design
    target: PerRow
    precision: PerRow
    n_missing: PerRow
    group: Int[np.ndarray, " rows"]


class KernelVariances(NamedTuple):
    """A kernel's hyperparameters, or a gradient with respect to their logarithms.

    Attributes
    ----------
    additive
        a_b, each feature's variance in its main effect.
    factor
        v_b, each feature's variance in its factor of the product, relative to the factor's constant.
    scale
        s, the variance that multiplies the product.
    noise
        The noise variance of a complete row of precision 1.
    missing_noise
        What each missing input adds to a row's noise variance.
    group_noise
        The variance of a group's offset.
    """

    additive: PerFeature
    factor: PerFeature
    scale: float
    noise: float
    missing_noise: float
    group_noise: float

    @property
    def total_noise(self) -> float:
        """The variance about the function of a row from a new group."""
        return self.noise + self.group_noise

    def row_noise(self, observations: GPObservations) -> PerRow:
        """Compute the variance of each row's independent noise, which excludes its group's offset."""
        return self.noise / observations.precision + self.missing_noise * observations.n_missing


@dataclass(frozen=True)
class ANOVAKernel:
    """The kernel at given hyperparameters.

    Attributes
    ----------
    blocks
        The design's columns for each interacting input.
    fit_order
        The most inputs in an interaction. The product's terms of higher order are left out.
    variances
        The hyperparameters.
    """

    blocks: Sequence[slice]
    fit_order: int
    variances: KernelVariances

    def interaction_covariance(self, x: Design, z: Design) -> Float[np.ndarray, "x z"]:
        """Compute the kernel's last term between two sets of points: s · (Π_k (1 + G_k) − 1 − Σ_k G_k)."""
        one = self._empty_product(x, z)
        product = reduce(poly.multiply, self._factors(x, z, len(one)), one)
        return self.variances.scale * (product.sum(axis=0) - 1 - x * self.variances.factor @ z.T)

    def neg_log_evidence(self, observations: GPObservations) -> tuple[float, KernelVariances]:
        """Compute the negative log marginal likelihood of the observations, and its gradient.

        Returns
        -------
        value
            −log p(target), without the constant rows / 2 · log 2π.
        gradient
            Its derivatives with respect to the logarithms of the variances.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the targets' covariance is not positive definite in floating point.
        """
        additive, factor, scale, noise, missing_noise, group_noise = self.variances
        design, target, precision, n_missing, group = observations
        one = self._empty_product(design, design)
        factors = list(self._factors(design, design, len(one)))
        prefixes = list(accumulate(factors, poly.multiply, initial=one))
        product = prefixes.pop().sum(axis=0) - 1
        same_group = (group[:, None] == group) / np.sqrt(np.outer(precision, precision)) if group_noise else 0

        # K = 1 + s · (Π_k (1 + G_k) − 1) + Φ · diag(a − s · v) · Φᵀ + the groups' offsets + the noise
        covariance = 1 + scale * product + design * (additive - scale * factor) @ design.T
        covariance += group_noise * same_group
        covariance[np.diag_indices(len(design))] += self.variances.row_noise(observations)
        value, adjoint, _ = neg_log_density(target, covariance)

        # Each derivative is Σ_ij W_ij · ∂K_ij, with W the adjoint. In the product, G_k is multiplied by the
        # factors before and after it. So one backward pass, which carries W along, serves all the inputs.
        in_sum = _quadratic_forms(design, adjoint)
        in_product = np.zeros_like(factor)
        suffix = one * adjoint
        for block, input_factor in zip(self.blocks[::-1], factors[::-1], strict=True):
            _, cofactor = poly.cofactors(prefixes.pop(), suffix)
            in_product[block] = _quadratic_forms(design[:, block], cofactor)
            suffix = poly.multiply(suffix, input_factor)
        return value, KernelVariances(
            additive=additive * in_sum,
            factor=scale * factor * (in_product - in_sum),
            scale=scale * (np.vdot(adjoint, product) - factor @ in_sum),
            noise=noise * adjoint.diagonal() @ (1 / precision),
            missing_noise=missing_noise * adjoint.diagonal() @ n_missing,
            group_noise=group_noise * np.vdot(adjoint, same_group) if group_noise else 0.0,
        )

    def _empty_product(self, x: Design, z: Design) -> poly.Polynomial:
        return poly.constant_one(poly.n_coefficients(self.fit_order, len(self.blocks)), (len(x), len(z)))

    def _factors(self, x: Design, z: Design, n_orders: int) -> Iterator[Sequence[poly.Values]]:
        """Yield 1 + G_k for each interacting input."""
        for block in self.blocks:
            varying = x[:, block] * self.variances.factor[block] @ z[:, block].T
            yield poly.linear_factor(np.ones(()), varying, n_orders)


def neg_log_density(y: PerRow, covariance: _Square) -> tuple[float, _Square, PerRow]:
    """Compute −log N(y | 0, K) up to a constant, its derivative W with respect to K, and that α in y.

    With α = K⁻¹y, the first two are (yᵀα + log det K) / 2 and W = (K⁻¹ − ααᵀ) / 2.
    """
    root, failed = lapack.dpotrf(covariance + np.diag(JITTER * covariance.diagonal()), lower=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance is not positive definite.")
    alpha = cho_solve((root, True), y, check_finite=False)
    lower_inverse, _ = lapack.dpotri(root, lower=True)
    adjoint = (lower_inverse + np.tril(lower_inverse, -1).T - np.outer(alpha, alpha)) / 2
    return y @ alpha / 2 + np.log(root.diagonal()).sum(), adjoint, alpha


def _quadratic_forms(design: Design, matrix: _Square) -> PerFeature:
    """Compute φᵀ · matrix · φ for each column φ of the design."""
    return np.einsum("nb,nb->b", matrix @ design, design)
