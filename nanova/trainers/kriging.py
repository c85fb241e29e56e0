"""A Gaussian process that passes through its rows, for a study to plan its next runs by.

A search ends in a tight cluster of runs, where the product network's kernels, which have a few features for
each input, cannot resolve the function. This one can, but it has no terms, and holds its rows.

Each input and the target are warped, by one parameter each (Snelson et al. 2004). With r the distance between
two rows in their length scales, the kernel is

    k = 1 + a · u · u′ + b · exp(−r² / 2) + c · Matérn₅/₂(r) + noise

Draws are random Fourier features, conditioned on the rows (Wilson et al. 2020).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from nanova.base.protocols import PerRow, Points
from nanova.trainers.gp.kernel import neg_log_density
from nanova.trainers.hyperparameters import KRIGING

Square = Float[np.ndarray, "rows others"]

_N_FREQUENCIES = 512
_BLOCK_ROWS = 64
_JITTER = 1e-12
_STEP = 1e-5  # Of a finite difference in a warp's parameter.
_INFEASIBLE = 1e10


class _Parameters(NamedTuple):
    """The logarithms of the length scales and of the four variances, and the warps."""

    lengths: Float[np.ndarray, " inputs"]
    warps: Float[np.ndarray, " inputs"]
    variances: Float[np.ndarray, " 4"]
    target_warp: Float[np.ndarray, " 1"]

    @classmethod
    def split(cls, flat: np.ndarray) -> Self:
        n_inputs = (len(flat) - 5) // 2
        return cls(*np.split(flat, np.cumsum([n_inputs, n_inputs, 4])))


def _prior(n_inputs: int, *, deterministic: bool) -> Float[np.ndarray, "2 parameters"]:
    """The means and the standard deviations of the parameters."""
    length = np.log(KRIGING.length * np.sqrt(n_inputs)), KRIGING.length_sd
    noise = KRIGING.exact_noise if deterministic else KRIGING.noise
    warps = [(0, KRIGING.input_warp_sd)] * n_inputs
    return np.transpose(
        [*[length] * n_inputs, *warps, *KRIGING.variances, noise, (0, KRIGING.target_warp_sd)]
    )


def _warp(t: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """Map [0, 1] onto itself by a shifted logarithm, which stretches the low end if `bend` is positive.

    Beyond that interval it goes on as a line.
    """
    bend = _nonzero(bend)
    inside = t.clip(0, 1)
    return np.log1p(np.expm1(bend) * inside) / bend + (t - inside) * _slope(inside, bend)


def _radial_kernels(first: Points, second: Points) -> tuple[Square, Square, Square]:
    """The Gaussian kernel, Matérn's, and the squared distances."""
    squares = cdist(first, second, "sqeuclidean")
    root = np.sqrt(5 * squares)
    return np.exp(squares / -2), (1 + root + 5 / 3 * squares) * np.exp(-root), squares


def _nonzero(bend: np.ndarray) -> np.ndarray:
    return np.where(np.abs(bend) < 1e-8, 1e-8, bend)


def _slope(t: np.ndarray, bend: np.ndarray) -> np.ndarray:
    bend = _nonzero(bend)
    return np.expm1(bend) / bend / (1 + np.expm1(bend) * t)


def _unwarp(w: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """Invert `_warp`."""
    bend = _nonzero(bend)
    inside = w.clip(0, 1)
    t = np.expm1(bend * inside) / np.expm1(bend)
    return t + (w - inside) / _slope(t, bend)


@dataclass(frozen=True)
class Kriging:
    """The process, given rows `x` and targets `y` that are both scaled to [0, 1].

    Attributes
    ----------
    x, y
        The rows.
    n_levels
        For each input, the number of its categories, or 0.
    parameters
        Their most probable values.
    n_draws
        From the posterior.
    """

    x: Points
    y: PerRow
    n_levels: tuple[int, ...]
    parameters: _Parameters
    n_draws: int = 96

    @classmethod
    def fit(cls, x: Points, y: PerRow, n_levels: tuple[int, ...], *, deterministic: bool) -> Self:
        """Tune the parameters, from the prior's mean, and for few rows also from shorter length scales."""
        means, sds = _prior(x.shape[1], deterministic=deterministic)

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            try:
                value, gradient = cls(x, y, n_levels, _Parameters.split(means + sds * z)).neg_log_evidence()
            except np.linalg.LinAlgError:
                return _INFEASIBLE, np.zeros_like(z)
            return value + z @ z / 2, sds * gradient + z

        starts = [0 * means, -1.0 * (np.arange(len(means)) < x.shape[1])][
            : 2 if len(y) < KRIGING.few_rows else 1
        ]
        options = {"maxiter": KRIGING.max_steps, "ftol": 1e-5}
        results = [
            minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * len(means), options=options)
            for start in starts
        ]
        return cls(x, y, n_levels, _Parameters.split(means + sds * min(results, key=lambda each: each.fun).x))

    @classmethod
    def untuned(cls, x: Points, y: PerRow, n_levels: tuple[int, ...]) -> Self:
        """Take the prior's means as the parameters."""
        return cls(x, y, n_levels, _Parameters.split(_prior(x.shape[1], deterministic=True)[0]))

    @property
    def n_parameters(self) -> int:
        """One weight for each row."""
        return len(self.y)

    @property
    def noise(self) -> float:
        """The variance of what it does not follow, if the target were not warped."""
        return float(self._variances[3] * self._warped.var())

    def predict(self, x: Points) -> PerRow:
        """Return the posterior median."""
        return self._to_target(self._covariance(self._coordinates(x)) @ self._weights)

    def predict_draws(self, x: Points) -> Float[np.ndarray, "rows draws"]:
        """Return each draw's value at each row."""
        u = self._coordinates(x)
        return self._to_target(self._prior_draws(u) + self._covariance(u) @ self._draw_weights)

    def neg_log_evidence(self) -> tuple[float, np.ndarray]:
        """Compute it up to a constant, with its gradient in the flat parameters."""
        _, warps, _, target_warp = self.parameters
        u, (linear, smooth, rough, _) = self._u, self._variances
        bell, matern, squares = _radial_kernels(u / self._lengths, u / self._lengths)
        root = np.sqrt(5 * squares)
        parts = [u @ u.T, bell, matern, np.eye(len(u))]
        covariance = 1 + np.tensordot(self._variances, parts, 1)
        value, adjoint, alpha = neg_log_density(
            self._standardised, covariance + _JITTER * covariance.max() * parts[3]
        )

        # With W the adjoint and G = W ∘ ∂k/∂r², the slope in the scaled coordinates s is 4 (diag(G·1) − G) s.
        g = adjoint * (-smooth / 2 * bell - rough * 5 / 6 * (1 + root) * np.exp(-root))
        by_distance = 4 * (g.sum(axis=1)[:, None] * u - g @ u) / self._lengths**2
        by_warp = (
            (self._coordinates(self.x, warps + _STEP) - u) / _STEP * (by_distance + 2 * linear * adjoint @ u)
        )
        of_lengths, of_warps = (
            np.bincount(self._inputs, each.sum(axis=0)) for each in (-by_distance * u, by_warp)
        )
        of_variances = self._variances * [np.vdot(adjoint, part) for part in parts]

        (targets, log_slope), (moved, moved_log_slope) = map(
            self._standardise, (target_warp, target_warp + _STEP)
        )
        of_target_warp = (alpha @ (moved - targets) - moved_log_slope + log_slope) / _STEP
        return value - log_slope, np.r_[of_lengths, of_warps, of_variances, of_target_warp]

    def _standardise(self, bend: np.ndarray) -> tuple[PerRow, float]:
        """The warped targets in standard scores, and the logarithm of that map's Jacobian."""
        warped = _warp(self.y, bend)
        return (warped - warped.mean()) / warped.std(), np.log(_slope(self.y, bend) / warped.std()).sum()

    def _to_target(self, standardised: np.ndarray) -> np.ndarray:
        return _unwarp(self._warped.mean() + self._warped.std() * standardised, self.parameters.target_warp)

    def _coordinates(self, x: Points, warps: np.ndarray | None = None) -> Points:
        """A number is warped and centred. A category becomes an indicator for each level."""
        warped = _warp(x, self.parameters.warps if warps is None else warps)[:, self._inputs] - 0.5
        return np.where(self._levels < 0, warped, (x[:, self._inputs] == self._levels) / 2)

    def _covariance(self, u: Points) -> Square:
        """Work in blocks that stay in the cache."""
        linear, smooth, rough, _ = self._variances
        covariance = 1 + linear * u @ self._u.T
        for start in range(0, len(u), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            bell, matern, _ = _radial_kernels(u[rows] / self._lengths, self._u / self._lengths)
            covariance[rows] += smooth * bell + rough * matern
        return covariance

    def _prior_draws(self, u: Points) -> Float[np.ndarray, "rows draws"]:
        frequencies, phases, weights = self._features
        return np.c_[np.ones(len(u)), u, np.cos(u @ frequencies + phases)] @ weights

    @cached_property
    def _features(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Matérn's kernel is a mixture of Gaussian ones. Its short ones are oversampled, and weigh less."""
        rng = np.random.default_rng(0)
        linear, smooth, rough, _ = self._variances
        n_smooth = _N_FREQUENCIES // 4
        precisions = np.geomspace(1e-6, 5, _N_FREQUENCIES - n_smooth)  # They follow Gamma(5/2, 5/2).
        masses = precisions**2.5 * np.exp(-2.5 * precisions)
        scales = np.r_[np.ones(n_smooth), precisions**-0.5]
        frequencies = rng.normal(size=(len(self._lengths), _N_FREQUENCIES)) * scales / self._lengths[:, None]
        of_waves = 2 * np.r_[np.full(n_smooth, smooth / n_smooth), rough * masses / masses.sum()]
        sizes = np.sqrt(np.r_[1, np.full(len(self._lengths), linear), of_waves])
        weights = sizes[:, None] * rng.normal(size=(len(sizes), self.n_draws))
        return frequencies, rng.uniform(0, 2 * np.pi, _N_FREQUENCIES), weights

    @cached_property
    def _factor(self) -> tuple[Square, bool]:
        covariance = self._covariance(self._u)
        return cho_factor(
            covariance + (self._variances[3] + _JITTER * covariance.max()) * np.eye(len(covariance))
        )

    @cached_property
    def _weights(self) -> PerRow:
        return cho_solve(self._factor, self._standardised)

    @cached_property
    def _draw_weights(self) -> Float[np.ndarray, "rows draws"]:
        noise = np.random.default_rng(1).normal(0, self._variances[3] ** 0.5, (len(self.y), self.n_draws))
        return self._weights[:, None] - cho_solve(self._factor, self._prior_draws(self._u) + noise)

    @cached_property
    def _u(self) -> Points:
        return self._coordinates(self.x)

    @cached_property
    def _warped(self) -> PerRow:
        return _warp(self.y, self.parameters.target_warp)

    @cached_property
    def _standardised(self) -> PerRow:
        return self._standardise(self.parameters.target_warp)[0]

    @cached_property
    def _variances(self) -> np.ndarray:
        return np.exp(self.parameters.variances)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.exp(self.parameters.lengths)[self._inputs]

    @cached_property
    def _inputs(self) -> np.ndarray:
        return np.repeat(range(len(self.n_levels)), np.maximum(self.n_levels, 1))

    @cached_property
    def _levels(self) -> np.ndarray:
        return np.concatenate([range(count) or [-1] for count in self.n_levels])
