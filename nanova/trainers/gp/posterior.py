"""The posterior of a Gaussian process with a given kernel, as a product network with a unit for each centre.

The interactions are restricted to the span of the centres' units: the subset of regressors (Rasmussen &
Williams 2006, section 8.3.1). That is nearly exact if there are as many centres as rows, and it makes the fit
a ridge regression. The regressors are scaled so that their weights are standard normal in the prior:

    [1,   φ_b(x) · √a_b,   L⁻¹ k(centres, x)]

Here k is the kernel's interaction term, and L Lᵀ = k(centres, centres).
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from nanova.base.protocols import PerRow
from nanova.inference.likelihood import WorkingResponse
from nanova.product.network import ProductNetwork, Weights
from nanova.product.shared_draws import SharedUnitDraws
from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.kernel import JITTER, ANOVAKernel, Design, GPObservations, KernelVariances
from nanova.trainers.hyperparameters import GP

_Regressors = Float[np.ndarray, "rows regressors"]
_Root = Float[np.ndarray, "size size"]  # A lower Cholesky factor.
_WorkingResponseAt = Callable[[PerRow], WorkingResponse]

# The least variance that a centre must add, as a share of the largest. With less, the units' amplitudes would
# be so large that their cancellation would spoil the Sobol variances.
_RESOLUTION = 1e-8
_CHUNK_SIZE = 2**16  # Entries of the kernel matrix that are computed at once.


class _WeightPosterior(NamedTuple):
    """The weights are N(mean, (root · rootᵀ)⁻¹), with the kernel's noise multiplied by `noise_factor`."""

    mean: Float[np.ndarray, " regressors"]
    root: _Root
    noise_factor: float


class GPPosterior:
    """A Gaussian process conditioned on observations. Constructing it solves for the weights.

    Parameters
    ----------
    features
        The features that the kernel is built from.
    kernel
        The kernel, with its tuned variances.
    candidates
        The features of the points among which the centres are chosen.
    observations
        The rows to condition on.
    working_response_at
        For a likelihood with a link, the function that gives its working response at a fit f. The posterior
        is then Laplace's approximation.

    Attributes
    ----------
    noise
        The variance about the function of a row from a new group. It is the kernel's, unless the
        observations show far more.
    """

    def __init__(
        self,
        features: GPFeatures,
        kernel: ANOVAKernel,
        candidates: Design,
        observations: GPObservations,
        working_response_at: _WorkingResponseAt | None = None,
    ) -> None:
        self.features = features
        self.kernel = kernel
        self._centres, self._centre_root = _select_centres(kernel, candidates)
        regressors = self._regressors(observations.design)
        self._weights = _solve_ridge(regressors, observations, kernel.variances)
        if working_response_at:
            self._find_mode(regressors, observations, working_response_at)
        self.noise = self._weights.noise_factor * kernel.variances.total_noise

    @cached_property
    def mean(self) -> ProductNetwork:
        """The posterior mean."""
        return self._to_networks(self._weights.mean[:, None]).draw(0)

    def sample(self, count: int, rng: np.random.Generator) -> SharedUnitDraws:
        """Draw `count` functions from the posterior.

        The draws leave out the last centres, which add little. That saves time, because a Sobol index needs
        every pair of units.
        """
        added_variance = self._centre_root.diagonal() ** 2
        n_needed = int(np.sum(added_variance > self.kernel.variances.total_noise / 5))
        n_dropped = max(len(self._centres) - max(n_needed, GP.extra_centres), 0)
        mean, root, _ = self._weights
        n_kept = len(mean) - n_dropped
        # w = L⁻ᵀ (Lᵀ · mean + a standard normal). Its leading block is the posterior without the last units.
        whitened = (mean @ root)[:n_kept, None] + rng.normal(size=(n_kept, count))
        return self._to_networks(solve_triangular(root[:n_kept, :n_kept], whitened, lower=True, trans="T"))

    def _regressors(self, design: Design) -> _Regressors:
        """Evaluate the constant, the scaled features and the whitened units at each row."""
        chunks = np.array_split(design, 1 + len(design) * len(self._centres) // _CHUNK_SIZE)
        units = np.vstack([self.kernel.interaction_covariance(chunk, self._centres) for chunk in chunks])
        whitened = solve_triangular(self._centre_root, units.T, lower=True, check_finite=False).T
        return np.c_[np.ones(len(design)), design * np.sqrt(self.kernel.variances.additive), whitened]

    def _find_mode(self, x: _Regressors, observations: GPObservations, response: _WorkingResponseAt) -> None:
        """Move the weights to their posterior mode under a link, by iteratively reweighted least squares."""
        for _ in range(GP.irls_steps):
            f = x @ self._weights.mean
            target, precision = response(f)
            observations = observations._replace(target=target, precision=precision)
            self._weights = _solve_ridge(x, observations, self.kernel.variances)
            change = np.mean(precision * (x @ self._weights.mean - f) ** 2)
            if change < GP.irls_tolerance * self.kernel.variances.total_noise:
                break

    def _to_networks(self, weights: Float[np.ndarray, "regressors draws"]) -> SharedUnitDraws:
        """Turn each column of weights, on the leading regressors, into a product network."""
        variances = self.kernel.variances
        axes = self.features.axes
        (offset,), feature_weights, unit_weights = np.split(weights, [1, 1 + len(variances.additive)])
        n_units = len(unit_weights)
        root = self._centre_root[:n_units, :n_units]
        amplitudes = variances.scale * solve_triangular(root, unit_weights, lower=True, trans="T")

        # A unit is the whole product Π_k (1 + G_k(x, centre)), which has the mean 1 and the main effects G_k.
        # The kernel's interaction term has neither, so the additive part subtracts them.
        factors = (self._centres[:n_units] * variances.factor).T
        offset = offset - amplitudes.sum(axis=0)
        main = np.sqrt(variances.additive)[:, None] * feature_weights - factors @ amplitudes
        blocks = self.features.blocks
        main_effects = tuple(axes[k].feature_coefficients @ main[block] for k, block in enumerate(blocks))
        varying = tuple(factors[block, :, None].copy() for block in self.kernel.blocks)

        no_main_effects = tuple(np.zeros((axis.basis.size, 1)) for axis in axes)
        units = Weights(np.zeros(n_units), no_main_effects, np.ones((len(varying), n_units, 1)), varying)
        fit_order = min(self.kernel.fit_order, len(varying) or 1)
        network = ProductNetwork(axes, self.features.interacting, fit_order, units)
        return SharedUnitDraws.from_parts(offset, main_effects, network, amplitudes)


def _select_centres(kernel: ANOVAKernel, candidates: Design) -> tuple[Design, _Root]:
    """Choose centres by a pivoted Cholesky factorisation, while they add variance beside the noise.

    Returns them in the order of the variance that they add, and the Cholesky factor of their covariance.
    """
    if not kernel.blocks:
        return candidates[:0], np.eye(0)
    covariance = kernel.interaction_covariance(candidates, candidates)
    largest = covariance.diagonal().max() + JITTER / _RESOLUTION * kernel.variances.scale
    tolerance = max(GP.min_centre_variance * kernel.variances.total_noise, _RESOLUTION * largest)
    root, pivots, rank, _ = lapack.dpstrf(covariance, tolerance, lower=True)
    if not rank:  # A network with interacting inputs needs a unit, however small.
        return candidates[:1], np.sqrt([[tolerance]])
    return candidates[pivots[:rank] - 1], np.tril(root[:rank, :rank])


def _solve_ridge(
    x: _Regressors, observations: GPObservations, variances: KernelVariances
) -> _WeightPosterior:
    """Solve the ridge regression, raising the noise if the observations contradict it.

    The noise was tuned on a sample. If the other rows are far noisier, a fit that believed it would swing
    wildly to meet them. So it is raised until the misfit yᵀK⁻¹y is of the order of the number of rows.
    """
    x = _whiten(x, observations, variances)
    y = _whiten(observations.target[:, None], observations, variances)[:, 0]
    gram = x.T @ x
    moments = y @ x
    noise_factor = 1.0
    while True:
        # With c the factor:   (I + XᵀX / c) · mean = Xᵀy / c,   yᵀK⁻¹y = ‖y − X · mean‖² / c + ‖mean‖²
        precision = gram / noise_factor
        precision[np.diag_indices_from(precision)] += 1 + JITTER * precision.diagonal()
        root = cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
        mean = cho_solve((root, True), moments / noise_factor)
        misfit = (np.sum((y - x @ mean) ** 2) / noise_factor + mean @ mean) / len(y)
        if not misfit > GP.max_misfit:  # Written so that NaN ends the loop too.
            return _WeightPosterior(mean, root, noise_factor)
        noise_factor *= misfit


def _whiten(columns: _Regressors, observations: GPObservations, variances: KernelVariances) -> _Regressors:
    """Transform the columns so that the noise becomes independent and standard normal.

    Once each row is scaled, a group's noise has the covariance I + vvᵀ. Its inverse root is
    I − vvᵀ / (r² + r), with r² = 1 + vᵀv.
    """
    scale = variances.row_noise(observations) ** -0.5
    columns = columns * scale[:, None]
    if variances.group_noise:
        group = observations.group
        v = scale * np.sqrt(variances.group_noise / observations.precision)
        r = np.sqrt(1 + np.bincount(group, v**2))[group]
        group_sums = sparse.csr_array((v, (group, np.arange(len(v))))) @ columns
        columns -= (v / (r**2 + r))[:, None] * group_sums[group]
    return columns
