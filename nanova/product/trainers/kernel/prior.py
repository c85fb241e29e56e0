"""A prior on a kernel's variances, and their most probable values.

Their logarithms are linear in standard normal parameters. Some of those are common to all inputs, so that
the inputs learn from each other how large and how smooth an effect tends to be. Others belong to one input,
or to one feature.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize

from nanova.product.trainers.kernel.dictionary import Dictionary
from nanova.product.trainers.kernel.kernel import Kernel, Observations, Variances
from nanova.product.trainers.tuning import KERNELS

Parameters = Float[np.ndarray, " parameters"]

_LOG_RANGE = (-60, 12)  # Of a variance.
_LEAST_NOISE = 1e-10


@dataclass(frozen=True)
class Prior:
    """The logarithms are those of each feature's variance in a factor, in a curve and as a line, and then
    of the products' whole variance, the noise, and an empty cell's excess."""

    dictionary: Dictionary

    @property
    def n_parameters(self) -> int:
        return self._spreads.shape[1]

    def kernel(self, parameters: Parameters) -> Kernel:
        return self._kernel(*self._variances(parameters))

    def most_probable(
        self, seen: Observations, max_steps: int, start: Parameters | None = None
    ) -> tuple[Parameters, int]:
        """By L-BFGS, until the evidence stops rising. Also returns the number of steps."""
        history: list[float] = []

        def stop_once_settled(intermediate_result: OptimizeResult) -> None:
            history.append(intermediate_result.fun / len(seen.target))
            if len(history) > 4 and history[-5] - history[-1] < KERNELS.progress:
                raise StopIteration

        found = minimize(
            self.surprise,
            np.zeros(self.n_parameters) if start is None else start,
            args=(seen,),
            jac=True,
            method="L-BFGS-B",
            callback=stop_once_settled,
            options={"maxiter": max_steps},
        )
        return found.x, found.nit

    def surprise(self, parameters: Parameters, seen: Observations) -> tuple[float, Parameters]:
        """Minus the log posterior, and its gradient."""
        factor, curve, line, rest = parts = self._variances(parameters)
        kernel = self._kernel(*parts)
        try:
            value, (additive, relative, scale, noise, excess) = kernel.surprise(seen)
        except np.linalg.LinAlgError:
            return 1e10, np.zeros_like(parameters)
        per_additive = additive / kernel.variances.additive
        through_scale = kernel.variances.scale * factor * per_additive
        scale += through_scale.sum()
        share = factor * self.dictionary.size / self._norms(factor)[self.dictionary.owner]
        gradient = np.r_[
            relative + through_scale - scale * share,
            curve * per_additive,
            line * per_additive,
            scale,
            noise * rest[1] / kernel.variances.noise,
            excess,
        ]
        return value + parameters @ parameters / 2, gradient @ self._spreads + parameters

    def _kernel(self, factor: np.ndarray, curve: np.ndarray, line: np.ndarray, rest: np.ndarray) -> Kernel:
        """The products hold main effects too, which count with the additive part."""
        dictionary, (whole, noise, excess) = self.dictionary, rest
        scale = whole / self._norms(factor).prod()
        variances = Variances(curve + line + scale * factor, factor, scale, noise + _LEAST_NOISE, excess)
        blocks = [dictionary.blocks[k] for k in dictionary.interacting]
        return Kernel(blocks, dictionary.task.fit_order, variances)

    def _norms(self, factor: np.ndarray) -> Float[np.ndarray, " inputs"]:
        """The mean square of each input's factor."""
        return 1 + np.bincount(self.dictionary.owner, factor * self.dictionary.size)

    def _variances(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        dictionary, values = (
            self.dictionary,
            np.exp((self._means + self._spreads @ parameters).clip(*_LOG_RANGE)),
        )
        factor, curve, line = values[:-3].reshape(3, -1)
        factor = factor * dictionary.curved * np.isin(dictionary.owner, dictionary.interacting)
        return factor, curve * dictionary.curved, line * dictionary.linear, values[-3:]

    @cached_property
    def _speed(self) -> np.ndarray:
        """A feature's variance is in proportion to exp(−decay · speed): geometric, or a power law."""
        degree = self.dictionary.degree
        return np.log(degree) if self.dictionary.texture.basis == "cosine" else degree - 1

    @cached_property
    def _means(self) -> np.ndarray:
        """The products, the curves and the lines are each expected to hold about the whole variance."""
        each = np.full_like(self._speed, -np.log(len(self.dictionary.axes)))
        falling = each - self.dictionary.texture.decay * self._speed
        return np.r_[falling, falling, each, 0, KERNELS.log_noise, KERNELS.log_noise]

    @cached_property
    def _spreads(self) -> sparse.csr_array:
        """How far each parameter moves each logarithm."""
        owner, speed, spread = self.dictionary.owner, self._speed[:, None], KERNELS
        every = sparse.csr_array(np.ones_like(speed))
        own = sparse.csr_array((np.ones(len(owner)), (range(len(owner)), owner)))
        faster = self.dictionary.texture.unevenness * sparse.diags_array(1.0 * (self._speed > 0))
        common, of_input, of_decay = (
            spread.common * every,
            spread.of_input * own,
            spread.of_decay * own * speed,
        )
        steeper = 2 * spread.of_decay * every * speed
        columns = [
            # In a factor, in a curve, as a line.
            (common / 2, None, None),
            (None, common, None),
            (None, None, common * 2),
            (steeper, None, None),
            (None, steeper, None),
            (of_input, of_input, None),
            (None, of_input, None),
            (None, None, of_input / 2),
            (of_decay, of_decay, None),
            (None, of_decay, None),
            (faster, faster, None),
        ]
        by_feature = sparse.block_array(list(zip(*columns, strict=True)))
        rest = sparse.diags_array([spread.common, -spread.log_noise, -spread.log_noise])
        return sparse.csr_array(sparse.block_diag([by_feature, rest]))
