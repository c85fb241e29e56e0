"""A Gaussian process given its kernel, as a product network with one unit for each centre.

The interactions are held to the span of the centres' units: the subset of regressors (Rasmussen & Williams
2006, section 8.3.1). That is nearly exact where there are as many centres as rows, and makes the fit a ridge
regression.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from nanova.base.protocols import PerRow
from nanova.inference.likelihood import WorkingResponse
from nanova.product.gp_draws import GPDraws
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.kernel import JITTER, ANOVAKernel, Design, GPObservations
from nanova.trainers.hyperparameters import GP

_RESOLUTION = 1e-8  # Of a unit beside the largest. Any less, and the amplitudes would cancel in a variance.
_CHUNK_NUMBERS = 2**16


@dataclass(frozen=True)
class GPPosterior:
    features: GPFeatures
    kernel: ANOVAKernel
    candidates: Design  # For centres.
    seen: GPObservations
    renewed: Callable[[PerRow], WorkingResponse] | None = (
        None  # The working problem at a fit, if it depends on that.
    )

    @cached_property
    def mean(self) -> ProductNetwork:
        return self._networks(self._solved[0][:, None]).draw(0)

    @property
    def noise(self) -> float:
        return self._solved[2] * self.kernel.variances.total_noise

    def sample(self, count: int, rng: np.random.Generator) -> GPDraws:
        """They leave out the last centres, which add little: every index needs all pairs of their units."""
        (mean, root, _), adds = self._solved, self._centres[1].diagonal() ** 2
        n_centres = max(GP.extra_centres, int(np.sum(adds > self.kernel.variances.total_noise / 5)))
        kept = slice(len(mean) - max(len(adds) - n_centres, 0))
        noisy = (mean @ root)[kept, None] + rng.normal(size=(kept.stop, count))
        return self._networks(solve_triangular(root[kept, kept], noisy, lower=True, trans="T"))

    @cached_property
    def _centres(self) -> tuple[Design, Float[np.ndarray, "centres centres"]]:
        """The candidates that add something beside the noise, and the root of their covariance."""
        if not self.kernel.blocks:
            return self.candidates[:0], np.eye(0)
        covariance = self.kernel.interaction_covariance(self.candidates, self.candidates)
        largest = covariance.diagonal().max() + JITTER / _RESOLUTION * self.kernel.variances.scale
        least = max(GP.min_centre_variance * self.kernel.variances.total_noise, _RESOLUTION * largest)
        root, order, rank, _ = lapack.dpstrf(covariance, least, lower=True)
        if not rank:  # A network with interacting inputs needs a unit, however small.
            return self.candidates[:1], np.sqrt([[least]])
        return self.candidates[order[:rank] - 1], np.tril(root[:rank, :rank])

    @cached_property
    def _solved(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The mean of weights that are standard normal in the prior, the root of their precision, and the
        factor on the noise. With a link, it takes a few rounds to find the mode."""
        (centres, root), design = self._centres, self.seen.design
        chunks = np.array_split(design, 1 + len(design) * len(centres) // _CHUNK_NUMBERS)
        units = np.vstack([self.kernel.interaction_covariance(chunk, centres) for chunk in chunks])
        whitened = solve_triangular(root, units.T, lower=True, check_finite=False).T
        regressors = np.c_[np.ones(len(design)), design * np.sqrt(self.kernel.variances.additive), whitened]
        solved = self._ridge(regressors, self.seen)
        for renewed in [self.renewed] * GP.irls_steps if self.renewed else ():
            target, precision = renewed(f := regressors @ solved[0])
            solved = self._ridge(regressors, self.seen._replace(target=target, precision=precision))
            change = np.mean(precision * (regressors @ solved[0] - f) ** 2)
            if change < GP.irls_tolerance * self.kernel.variances.total_noise:
                break
        return solved

    def _ridge(self, regressors: np.ndarray, seen: GPObservations) -> tuple[np.ndarray, np.ndarray, float]:
        """The noise was tuned on a sample. If the other rows belie it, a fit that believed it would swing
        wildly to meet them. So it is raised until the misfit yᵀK⁻¹y is about the number of rows."""
        regressors, (target,) = (
            self._decorrelated(regressors, seen),
            self._decorrelated(seen.target[:, None], seen).T,
        )
        gram, moments, factor = regressors.T @ regressors, target @ regressors, 1.0
        while True:
            precision = gram / factor
            precision[np.diag_indices_from(precision)] += 1 + JITTER * precision.diagonal()
            root = cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
            mean = cho_solve((root, True), moments / factor)
            misfit = (np.sum((target - regressors @ mean) ** 2) / factor + mean @ mean) / len(target)
            if not misfit > GP.max_misfit:
                return mean, root, factor
            factor *= misfit

    def _decorrelated(self, columns: Float[np.ndarray, "rows columns"], seen: GPObservations) -> np.ndarray:
        """The columns, transformed so that the noise is standard normal. Once each row is scaled, a group's
        noise has the covariance I + vvᵀ, whose inverse root is I − vvᵀ / (r² + r) for r² = 1 + vᵀv."""
        variances = self.kernel.variances
        columns = columns * (scale := variances.row_noise(seen) ** -0.5)[:, None]
        if variances.group_noise:
            v = scale * np.sqrt(variances.group_noise / seen.precision)
            r = np.sqrt(1 + np.bincount(seen.group, v**2))[seen.group]
            sums = sparse.csr_array((v, (seen.group, np.arange(len(v))))) @ columns
            columns -= (v / (r**2 + r))[:, None] * sums[seen.group]
        return columns

    def _networks(self, weights: Float[np.ndarray, "regressors members"]) -> GPDraws:
        """A unit has a mean and main effects, which the additive part takes back."""
        (centres, root), (additive, relative, scale, *_) = self._centres, self.kernel.variances
        axes, interacting = self.features.axes, self.features.interacting
        (offset,), of_features, of_units = np.split(weights, [1, 1 + len(additive)])
        centres, first = centres[: len(of_units)], slice(len(of_units))
        amplitudes = scale * solve_triangular(root[first, first], of_units, lower=True, trans="T")
        factors = (centres * relative).T
        of_features = np.sqrt(additive)[:, None] * of_features - factors @ amplitudes
        curves = (
            axis.feature_coefficients @ of_features[block]
            for axis, block in zip(axes, self.features.blocks, strict=True)
        )
        varying, n_members = [factors[block, :, None].copy() for block in self.kernel.blocks], len(offset)
        own = Weights(
            offset - amplitudes.sum(axis=0),
            tuple(curves),
            np.zeros((len(varying), n_members, 0)),
            tuple(np.zeros((len(block), n_members, 0)) for block in varying),
        )
        shared = Weights(
            np.zeros(len(centres)),
            tuple(np.zeros((axis.basis.size, 1)) for axis in axes),
            np.ones((len(varying), len(centres), 1)),
            tuple(varying),
        )
        order = min(self.kernel.fit_order, len(interacting) or 1)
        network = ProductNetwork(axes, interacting, order, own)
        return GPDraws(network, replace(network, weights=shared), amplitudes)
