"""A mixture of Gaussians with full covariances: its density, and draws given some of its coordinates.

With Σ = L·Lᵀ for the coordinates in some order, a point is z = μ + L·ε. As L is triangular, the first j
coordinates of z fix the first j of ε, and no others. So a draw given those coordinates keeps that part of ε,
and takes the rest anew. Its component is drawn from P(c | the known coordinates).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

Scores = Float[np.ndarray, "rows coordinates"]

_USUAL_SCORE = 3.5  # No row of a few thousand has a normal score beyond this.


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """The distribution Σ_c weights[c] · N(means[c], covariances[c])."""

    weights: Float[np.ndarray, " components"]
    means: Float[np.ndarray, "components coordinates"]
    covariances: Float[np.ndarray, "components coordinates coordinates"]

    @classmethod
    def centred(cls, covariance: Float[np.ndarray, "coordinates coordinates"]) -> Self:
        """Make a single Gaussian with the mean zero."""
        return cls(np.ones(1), np.zeros((1, len(covariance))), covariance[None])

    @cached_property
    def mean(self) -> Float[np.ndarray, " coordinates"]:
        """The mean of the whole mixture."""
        return self.weights @ self.means

    @cached_property
    def covariance(self) -> Float[np.ndarray, "coordinates coordinates"]:
        """The covariance of the whole mixture."""
        between = (self.means - self.mean).T * self.weights @ (self.means - self.mean)
        return np.tensordot(self.weights, self.covariances, 1) + between

    def marginal(self, coordinates: Sequence[int] | np.ndarray) -> Self:
        """Return the distribution of some coordinates, in this order."""
        covariances = self.covariances[:, coordinates][:, :, coordinates]
        return type(self)(self.weights, self.means[:, coordinates], covariances)

    def log_joint(self, z: Scores) -> Float[np.ndarray, "components rows"]:
        """Return log p(z, c), up to a constant."""
        whitened = self._whiten(z)
        return self._log_factors[:, -1:] - np.vecdot(whitened, whitened) / 2

    def log_density(self, z: Scores) -> Float[np.ndarray, " rows"]:
        """Return log p(z), up to a constant."""
        terms = self.log_joint(z)
        largest = terms.max(axis=0)
        return largest + np.log(np.exp(terms - largest).sum(axis=0))

    def anomaly_score(self, z: Scores) -> Float[np.ndarray, " rows"]:
        """Return −log p(z), less the part that extreme coordinates account for, however they combine.

        That part is −log of a Gaussian which has this mixture's covariance, but no variance below 1.
        """
        usual = z.clip(-_USUAL_SCORE, _USUAL_SCORE) @ self._wide_inverse_root
        return -self.log_density(z) - np.vecdot(usual, usual) / 2

    @cached_property
    def explained(self) -> Float[np.ndarray, " coordinates"]:
        """About the share of each coordinate's variance that the others account for."""
        left = 1 / np.sum(self._inverse_roots**2, axis=1)
        return 1 - self.weights @ left / self.covariance.diagonal()

    def residuals(self, z: Scores) -> Scores:
        """Standardise each coordinate given all the others, in the row's likeliest component."""
        components = self.log_joint(z).argmax(axis=0)
        residuals = np.empty(z.shape)
        for c, inverse in enumerate(self._inverse_roots):
            precision = inverse.T @ inverse
            rows = components == c
            residuals[rows] = (z[rows] - self.means[c]) @ precision / np.sqrt(precision.diagonal())
        return residuals

    def redraw(
        self, z: Scores, n_known: Sequence[int], normals: Scores, uniforms: Float[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "cuts rows coordinates"]:
        """Draw each row anew, given its first so many coordinates.

        Parameters
        ----------
        z
            The rows. They must be finite, also where they are not known.
        n_known
            There is a draw for each of these numbers. They share their random numbers, so that they differ
            no more than they must.
        normals, uniforms
            The random numbers: standard normal ones for the coordinates, and uniform ones for the component.
        """
        whitened = self._whiten(z)
        is_known = np.arange(z.shape[1]) < np.array(n_known)[:, None]
        logits = self._log_factors[:, None, n_known] - whitened**2 @ is_known.T / 2  # (c, rows, cuts)
        cdf = np.exp(logits - logits.max(axis=0)).cumsum(axis=0)
        components = (cdf[:-1] < uniforms[:, None] * cdf[-1]).sum(axis=0).T

        drawn = np.empty((len(n_known), *z.shape))
        for c, root in enumerate(self._roots):
            cuts, rows = np.nonzero(components == c)
            mixed = np.where(is_known[cuts], whitened[c, rows], normals[rows])
            drawn[cuts, rows] = self.means[c] + mixed @ root.T
        return np.where(is_known[:, None], z, drawn)

    def _whiten(self, z: Scores) -> Float[np.ndarray, "components rows coordinates"]:
        return (z - self.means[:, None]) @ self._inverse_roots.mT

    @cached_property
    def _wide_inverse_root(self) -> np.ndarray:
        variances, axes = np.linalg.eigh(self.covariance)
        return axes / np.sqrt(variances.clip(1))

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def _inverse_roots(self) -> np.ndarray:
        return np.tril(np.linalg.inv(self._roots))

    @cached_property
    def _log_factors(self) -> Float[np.ndarray, "components 1+coordinates"]:
        """log weight − log √det Σ, for the first 0, 1, 2, … coordinates."""
        return np.c_[np.log(self.weights), -np.log(self._roots.diagonal(axis1=1, axis2=2))].cumsum(axis=1)
