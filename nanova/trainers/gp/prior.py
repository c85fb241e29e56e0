"""A prior on a kernel's variances, and their most probable values.

Their logarithms are linear in standard normal parameters. Some of those are common to all inputs, so that
the inputs learn from each other how large and how smooth an effect tends to be. Others belong to one input,
or to one feature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize

from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.kernel import ANOVAKernel, GPObservations, KernelVariances
from nanova.trainers.hyperparameters import GP

Hyperparameters = Float[np.ndarray, " parameters"]

_LOG_RANGE = (-60, 12)  # Of a variance.
_LEAST_NOISE = 1e-10
_N_COMMON = 9  # Parameters.


@dataclass(frozen=True)
class KernelPrior:
    """The logarithms are those of each feature's variance in a factor, in a curve and as a line, and then
    of the products' whole variance, the noise, an empty cell's excess, and a group's offset."""

    features: GPFeatures

    @property
    def n_parameters(self) -> int:
        return self._spreads.shape[1]

    def warm_start(self, parameters: Hyperparameters, places: Sequence[int]) -> Hyperparameters:
        """Parameters from a prior that had only the inputs at these places. The others' are zero."""
        common, of_inputs = np.split(parameters, [_N_COMMON])
        blocks = of_inputs.reshape(-1, len(places)) @ np.eye(len(self.features.axes))[list(places)]
        return np.r_[common, blocks.ravel()]

    def kernel(self, parameters: Hyperparameters) -> ANOVAKernel:
        return self._kernel(*self._variances(parameters))

    def map_estimate(
        self, seen: GPObservations, max_steps: int, start: Hyperparameters | None = None
    ) -> tuple[Hyperparameters, int]:
        """By L-BFGS, until the evidence stops rising. Also returns the number of steps."""
        history: list[float] = []
        least = GP.tolerance if len(seen.target) < self.features.tuning_rows else GP.hasty_progress

        def stop_once_settled(intermediate_result: OptimizeResult) -> None:
            history.append(intermediate_result.fun / len(seen.target))
            if len(history) > 4 and history[-5] - history[-1] < least:
                raise StopIteration

        found = minimize(
            self.neg_log_posterior,
            np.zeros(self.n_parameters) if start is None else start,
            args=(seen,),
            jac=True,
            method="L-BFGS-B",
            callback=stop_once_settled,
            options={"maxiter": max_steps},
        )
        return found.x, found.nit

    def neg_log_posterior(
        self, parameters: Hyperparameters, seen: GPObservations
    ) -> tuple[float, Hyperparameters]:
        """Minus the log posterior, and its gradient."""
        factor, curve, line, rest = parts = self._variances(parameters)
        kernel = self._kernel(*parts)
        try:
            value, (additive, relative, scale, noise, excess, shared) = kernel.neg_log_evidence(seen)
        except np.linalg.LinAlgError:
            return 1e10, np.zeros_like(parameters)
        per_additive = additive / kernel.variances.additive
        through_scale = kernel.variances.scale * factor * per_additive
        scale += through_scale.sum()
        share = factor * self.features.variance / self._norms(factor)[self.features.input_index]
        gradient = np.r_[
            relative + through_scale - scale * share,
            curve * per_additive,
            line * per_additive,
            scale,
            0 if self.features.problem.likelihood.known_noise else noise * rest[1] / kernel.variances.noise,
            excess,
            shared,
        ]
        return value + parameters @ parameters / 2, gradient @ self._spreads + parameters

    def _kernel(
        self, factor: np.ndarray, curve: np.ndarray, line: np.ndarray, rest: np.ndarray
    ) -> ANOVAKernel:
        """The products hold main effects too, which count with the additive part."""
        dictionary, (whole, noise, excess, shared) = self.features, rest
        scale = whole / self._norms(factor).prod()
        additive, shared = curve + line + scale * factor, shared * dictionary.problem.rows.is_grouped
        likelihood = dictionary.problem.likelihood
        noise = likelihood.known_noise or noise + likelihood.min_noise + _LEAST_NOISE
        variances = KernelVariances(additive, factor, scale, noise, excess, shared)
        blocks = [dictionary.blocks[k] for k in dictionary.interacting]
        return ANOVAKernel(blocks, dictionary.problem.fit_order, variances)

    def _norms(self, factor: np.ndarray) -> Float[np.ndarray, " inputs"]:
        """The mean square of each input's factor."""
        return 1 + np.bincount(self.features.input_index, factor * self.features.variance)

    def _variances(
        self, parameters: Hyperparameters
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        dictionary, values = (
            self.features,
            np.exp((self._means + self._spreads @ parameters).clip(*_LOG_RANGE)),
        )
        factor, curve, line = values[:-4].reshape(3, -1)
        factor = factor * dictionary.is_curved * np.isin(dictionary.input_index, dictionary.interacting)
        return factor, curve * dictionary.is_curved, line * dictionary.is_linear, values[-4:]

    @cached_property
    def _speed(self) -> np.ndarray:
        """A feature's variance is in proportion to exp(−decay · speed): geometric, or a power law."""
        degree = self.features.degree
        return np.log(degree) if self.features.spec.basis == "cosine" else degree - 1

    @cached_property
    def _means(self) -> np.ndarray:
        """The products, the curves and the lines are each expected to hold about the whole variance."""
        each = np.full_like(self._speed, -np.log(len(self.features.axes)))
        falling = each - self.features.spec.decay * self._speed
        return np.r_[falling, falling, each, 0, [GP.log_noise_mean] * 3]

    @cached_property
    def _spreads(self) -> sparse.csr_array:
        """How far each parameter moves each logarithm: first the common ones, and then blocks with one for
        each input."""
        dictionary, speed = self.features, self._speed[:, None]
        common, of_input, of_decay, log_noise = (
            GP.common_sd,
            GP.input_sd,
            GP.decay_sd,
            GP.log_noise_mean,
        )
        every, texture = sparse.csr_array(np.ones_like(speed)), dictionary.spec
        own = sparse.csr_array((np.ones(len(speed)), (range(len(speed)), dictionary.input_index)))
        uneven = range(2, texture.degree + 1) if texture.degree_sd else ()
        of_degrees = (texture.degree_sd * own * (dictionary.degree == degree)[:, None] for degree in uneven)
        parameters = [
            # In a factor, in a curve, as a line.
            (common / 2 * every, None, None),
            (None, common * every, None),
            (None, None, 2 * common * every),
            (2 * of_decay * every * speed, None, None),
            (None, 2 * of_decay * every * speed, None),
            (of_input * own, of_input * own, None),
            (None, of_input * own, None),
            (None, None, of_input / 2 * own),
            (of_decay * own * speed, of_decay * own * speed, None),
            (None, of_decay * own * speed, None),
            *((of_degree, of_degree, None) for of_degree in of_degrees),
        ]
        by_feature = sparse.block_array(list(zip(*parameters, strict=True)))
        rest = sparse.diags_array([common, *[-log_noise] * 3])
        return sparse.block_array([[None, by_feature], [rest, None]], format="csr")
