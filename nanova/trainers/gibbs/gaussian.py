"""The two Gaussian posteriors that the sampler draws from, each with the evidence for its priors.

The data enter through a precision Λ and an information h, as a likelihood exp(hᵀw − ½ wᵀΛw).
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpttrf, dpttrs

Vector = Float[np.ndarray, " size"]
ByPrior = Float[np.ndarray, " priors"]

_LEAST_VARIANCE = 1e-30
_JITTER = 1e-11  # A share of Λ's diagonal, above its rounding errors.


class BayesianRegression(NamedTuple):
    """Weights with independent priors N(0, variance), and so a posterior precision L Lᵀ = Λ + 1 / variance.

    A variance may be zero. Cholesky's factor is NumPy's, which unlike SciPy's lets other threads run.
    """

    precision: Float[np.ndarray, "size size"]
    information: Vector

    def log_evidence(self, variances: Float[np.ndarray, "priors size"]) -> ByPrior:
        """½ ‖L⁻¹h‖² − log det L − ½ Σ log variance. With h as one more row, the factor ends in L⁻¹h."""
        size, prior = len(self.information), self._prior(variances)
        bordered = np.full((len(variances), size + 1, size + 1), 1e300)
        bordered[:, :size, :size], bordered[:, size, :size] = self.precision, self.information
        np.einsum("nii->ni", bordered)[:, :size] += prior
        root = np.linalg.cholesky(bordered)
        whitened, diagonal = root[:, size, :size], root.diagonal(axis1=1, axis2=2)[:, :size]
        return (whitened**2 + np.log(prior / diagonal**2)).sum(axis=1) / 2

    def sample(self, variance: Vector, rng: np.random.Generator) -> Vector:
        """L⁻ᵀ (L⁻¹h + a standard normal)"""
        matrix = self.precision.copy()
        matrix.flat[:: len(matrix) + 1] += self._prior(variance)
        upper = np.linalg.cholesky(matrix.T).T
        whitened = dtrsv(upper, self.information, trans=1) + rng.standard_normal(len(matrix))
        return dtrsv(upper, whitened) * (variance > 0)

    def _prior(self, variance: np.ndarray) -> np.ndarray:
        return 1 / (variance + _LEAST_VARIANCE) + _JITTER * self.precision.diagonal()


class OURegression(NamedTuple):
    """Values at knots under an Ornstein–Uhlenbeck prior N(0, variance · Q⁻¹). Λ is diagonal.

    Q is tridiagonal, and so is A = Q + variance · Λ = L D Lᵀ. A `correlation` is that of each knot with the
    next one, and is zero at the last.
    """

    precision: Vector
    information: Vector

    def log_evidence(self, variances: np.ndarray, correlations: Float[np.ndarray, "#priors size"]) -> ByPrior:
        """½ variance · hᵀA⁻¹h − ½ log (det A / det Q). The priors stand end to end in one system."""
        diagonal, below = self._factors(variances[:, None], correlations)
        information = np.tile(self.information, len(diagonal) // len(self.information))
        by_knot = np.array([information * dpttrs(diagonal, below, information)[0], np.log(diagonal)])
        fit, log_det = by_knot.reshape(2, -1, len(self.information)).sum(axis=2)
        return (variances * fit - log_det - np.log1p(-(correlations**2)).sum(axis=1)) / 2

    def sample(self, variance: float, correlation: Vector, rng: np.random.Generator) -> Vector:
        """A⁻¹ (variance · h + √variance · L √D · a standard normal)"""
        diagonal, below = self._factors(variance, correlation)
        scatter = np.sqrt(variance * diagonal) * rng.standard_normal(len(diagonal))
        scatter[1:] += below * scatter[:-1]
        return dpttrs(diagonal, below, variance * self.information + scatter)[0]

    def _factors(self, variance: np.ndarray | float, correlation: np.ndarray) -> tuple[Vector, Vector]:
        """D, and what is below the diagonal of L. With g = ρ / (1 − ρ²), Q has −g beside 1 + ρg + ρ′g′."""
        coupling = correlation / (1 - correlation**2)
        stiffness = correlation * coupling
        diagonal = 1 + stiffness + variance * self.precision
        diagonal[..., 1:] += stiffness[..., :-1]
        return dpttrf(diagonal.ravel(), np.broadcast_to(-coupling, diagonal.shape).ravel()[:-1])[:2]
