"""A hierarchical prior on the kernel's variances, and the search for their most probable values.

The log variances are linear in parameters θ that are standard normal in the prior:

    log variances = means + loadings · θ

Some parameters are common to all inputs, so that the inputs learn from each other how large and how smooth an
effect tends to be. The others belong to one input, or to one degree of one input.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize

from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.kernel import ANOVAKernel, GPObservations, KernelVariances, PerFeature
from nanova.trainers.hyperparameters import GP

Hyperparameters = Float[np.ndarray, " parameters"]  # θ: the common ones, then blocks with one for each input.

_LOG_VARIANCE_RANGE = (-60, 12)
_MIN_NOISE = 1e-10
_N_COMMON = 9  # Parameters: one for each scalar variance, and five that the features share.
_PATIENCE = 4  # The steps over which the search's progress is measured.
_INFEASIBLE = 1e10  # The objective where the covariance cannot be factorised. The line search then retreats.


class _Components(NamedTuple):
    """The variances that the prior is stated for, in the order of the loadings' rows.

    Each feature has one in its factor of the product, in the smooth part of its main effect, and as a line.
    `product` is the mean square of the whole product. The rest are as in `KernelVariances`.
    """

    factor: PerFeature
    smooth: PerFeature
    line: PerFeature
    product: float
    noise: float
    missing_noise: float
    group_noise: float


@dataclass(frozen=True)
class KernelPrior:
    """The prior on the variances of an ANOVA kernel.

    Attributes
    ----------
    features
        The features that the kernel is built from.
    """

    features: GPFeatures

    @property
    def n_parameters(self) -> int:
        """The length of θ."""
        return self._loadings.shape[1]

    def kernel(self, parameters: Hyperparameters) -> ANOVAKernel:
        """Build the kernel that these parameters stand for."""
        return self._build_kernel(self._components(parameters))

    def warm_start(self, parameters: Hyperparameters, old_inputs: Sequence[int]) -> Hyperparameters:
        """Extend the parameters of a prior with fewer inputs. Those of the new inputs are zero.

        Parameters
        ----------
        parameters
            The other prior's θ.
        old_inputs
            The index that each of its inputs has here.
        """
        common, by_input = np.split(parameters, [_N_COMMON])
        embedding = np.eye(len(self.features.axes))[list(old_inputs)]
        return np.r_[common, (by_input.reshape(-1, len(old_inputs)) @ embedding).ravel()]

    def map_estimate(
        self, observations: GPObservations, max_steps: int, start: Hyperparameters | None = None
    ) -> tuple[Hyperparameters, int]:
        """Find the maximum a posteriori parameters by L-BFGS, stopping once the posterior hardly rises.

        Parameters
        ----------
        observations
            The rows to tune on. A full sample gets a looser tolerance, because its steps are slow.
        max_steps
            The limit on L-BFGS iterations.
        start
            The first guess. By default, the prior's mean.

        Returns
        -------
        The parameters, and the number of steps taken.
        """
        n_rows = len(observations.target)
        tolerance = GP.tolerance if n_rows < self.features.tuning_rows else GP.full_sample_tolerance
        history: list[float] = []

        def stop_if_converged(intermediate_result: OptimizeResult) -> None:
            history.append(intermediate_result.fun / n_rows)
            if len(history) > _PATIENCE and history[-1 - _PATIENCE] - history[-1] < tolerance:
                raise StopIteration

        loss = partial(self.neg_log_posterior, observations=observations)
        start = np.zeros(self.n_parameters) if start is None else start
        limit = {"maxiter": max_steps}
        result = minimize(loss, start, method="L-BFGS-B", jac=True, callback=stop_if_converged, options=limit)
        return result.x, result.nit

    def neg_log_posterior(
        self, parameters: Hyperparameters, observations: GPObservations
    ) -> tuple[float, Hyperparameters]:
        """Compute the negative log evidence plus ‖θ‖² / 2, and its gradient with respect to θ."""
        features = self.features
        parts = self._components(parameters)
        kernel = self._build_kernel(parts)
        try:
            value, gradient = kernel.neg_log_evidence(observations)
        except np.linalg.LinAlgError:
            return _INFEASIBLE, np.zeros_like(parameters)

        # The chain rule, from the logarithms of the kernel's variances to those of the components, through
        #     a = smooth + line + s · v,   s = product / Π_k mean_square_k,   v = factor
        d_additive = gradient.additive / kernel.variances.additive  # With respect to a, and not log a.
        via_additive = kernel.variances.scale * parts.factor * d_additive
        d_product = gradient.scale + via_additive.sum()
        share = parts.factor * features.variance / self._mean_squares(parts.factor)[features.input_index]
        d_factor = gradient.factor + via_additive - d_product * share
        is_noise_known = features.problem.likelihood.known_noise
        d_noise = 0 if is_noise_known else gradient.noise * parts.noise / kernel.variances.noise
        d_scalars = [d_product, d_noise, gradient.missing_noise, gradient.group_noise]
        d_components = np.r_[d_factor, parts.smooth * d_additive, parts.line * d_additive, d_scalars]
        return value + parameters @ parameters / 2, d_components @ self._loadings + parameters

    def _components(self, parameters: Hyperparameters) -> _Components:
        """Compute the variances. A feature's is zero in a part of the kernel that it does not enter."""
        features = self.features
        variances = np.exp((self._means + self._loadings @ parameters).clip(*_LOG_VARIANCE_RANGE))
        factor, smooth, line = variances[:-4].reshape(3, -1)
        factor = factor * features.is_curved * np.isin(features.input_index, features.interacting)
        return _Components(factor, smooth * features.is_curved, line * features.is_linear, *variances[-4:])

    def _build_kernel(self, parts: _Components) -> ANOVAKernel:
        problem = self.features.problem
        scale = parts.product / self._mean_squares(parts.factor).prod()
        # The product holds main effects too. The kernel counts them with the additive part.
        additive = parts.smooth + parts.line + scale * parts.factor
        noise = problem.likelihood.known_noise or parts.noise + problem.likelihood.min_noise + _MIN_NOISE
        has_offsets = problem.rows.is_grouped and not problem.encoding.is_deterministic
        group_noise = parts.group_noise if has_offsets else 0.0
        variances = KernelVariances(additive, parts.factor, scale, noise, parts.missing_noise, group_noise)
        blocks = [self.features.blocks[k] for k in self.features.interacting]
        return ANOVAKernel(blocks, problem.fit_order, variances)

    def _mean_squares(self, factor: PerFeature) -> Float[np.ndarray, " inputs"]:
        """Compute the prior mean square of each input's factor: 1 + Σ_b v_b · var(φ_b)."""
        return 1 + np.bincount(self.features.input_index, factor * self.features.variance)

    @cached_property
    def _roughness(self) -> PerFeature:
        """Variances fall as exp(−decay · roughness): a power law for cosines, geometric for polynomials."""
        degree = self.features.degree
        return np.log(degree) if self.features.spec.basis == "cosine" else degree - 1

    @cached_property
    def _means(self) -> Float[np.ndarray, " components"]:
        """The product, the smooth parts and the lines are each expected to hold about the whole variance."""
        per_input = np.full_like(self._roughness, -np.log(len(self.features.axes)))
        decaying = per_input - self.features.spec.decay * self._roughness
        return np.r_[decaying, decaying, per_input, 0, [GP.log_noise_mean] * 3]

    @cached_property
    def _loadings(self) -> sparse.csr_array:
        """How far each parameter moves each log variance."""
        features = self.features
        roughness = self._roughness[:, None]
        common = sparse.csr_array(np.ones_like(roughness))
        by_input = sparse.csr_array((np.ones(len(roughness)), (range(len(roughness)), features.input_index)))
        input_size = GP.input_sd * by_input
        input_decay = GP.decay_sd * by_input * roughness
        # Each entry is a block of parameters, with its loadings on (factor, smooth, line).
        blocks = [
            (GP.common_sd / 2 * common, None, None),
            (None, GP.common_sd * common, None),
            (None, None, 2 * GP.common_sd * common),
            (2 * GP.decay_sd * common * roughness, None, None),
            (None, 2 * GP.decay_sd * common * roughness, None),
            (input_size, input_size, None),
            (None, input_size, None),
            (None, None, input_size / 2),
            (input_decay, input_decay, None),
            (None, input_decay, None),
        ]
        if features.spec.degree_sd:
            for degree in range(2, features.spec.degree + 1):
                degree_size = features.spec.degree_sd * by_input * (features.degree == degree)[:, None]
                blocks.append((degree_size, degree_size, None))
        on_features = sparse.block_array(list(zip(*blocks, strict=True)))
        on_scalars = sparse.diags_array([GP.common_sd, *[-GP.log_noise_mean] * 3])
        return sparse.block_array([[None, on_features], [on_scalars, None]], format="csr")
