"""The two Gaussian posteriors that the Gibbs sampler draws from, each with the evidence for its prior.

The data enter in information form: the likelihood of the weights w is exp(hᵀw − ½ wᵀΛw), with the precision Λ
and the information h. A log evidence is relative to that of w = 0.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpttrf, dpttrs

Vector = Float[np.ndarray, " size"]
PerPrior = Float[np.ndarray, " priors"]

_MIN_VARIANCE = 1e-30
_JITTER = 1e-11  # A share of Λ's diagonal, above its rounding errors.


class BayesianRegression(NamedTuple):
    """Weights with independent priors N(0, variance), and so the posterior precision L Lᵀ = Λ + 1 / variance.

    A variance may be zero. The factorisation is NumPy's, which unlike SciPy's lets other threads run.

    Attributes
    ----------
    precision, information
        Λ and h.
    """

    precision: Float[np.ndarray, "size size"]
    information: Vector

    def log_evidence(self, variances: Float[np.ndarray, "priors size"]) -> PerPrior:
        """Compute ½ ‖L⁻¹h‖² − log det L − ½ Σ log variance, for each of several priors."""
        size = len(self.information)
        prior_precision = self._prior_precision(variances)
        # With h as one more row of the matrix, the factor's last row is L⁻¹h, which saves a solve. The huge
        # corner keeps the matrix positive definite, and only the lower triangle is read.
        bordered = np.full((len(variances), size + 1, size + 1), 1e300)
        bordered[:, :size, :size] = self.precision
        bordered[:, size, :size] = self.information
        np.einsum("nii->ni", bordered)[:, :size] += prior_precision
        root = np.linalg.cholesky(bordered)
        diagonal = root.diagonal(axis1=1, axis2=2)[:, :size]
        return (root[:, size, :size] ** 2 + np.log(prior_precision / diagonal**2)).sum(axis=1) / 2

    def sample(self, variance: Vector, rng: np.random.Generator) -> Vector:
        """Draw the weights from their posterior under this prior: L⁻ᵀ (L⁻¹h + a standard normal)."""
        matrix = self.precision.copy()
        matrix.flat[:: len(matrix) + 1] += self._prior_precision(variance)
        upper = np.linalg.cholesky(matrix.T).T
        whitened = dtrsv(upper, self.information, trans=1) + rng.standard_normal(len(matrix))
        return dtrsv(upper, whitened) * (variance > 0)

    def _prior_precision(self, variance: np.ndarray) -> np.ndarray:
        return 1 / (variance + _MIN_VARIANCE) + _JITTER * self.precision.diagonal()


class OURegression(NamedTuple):
    """Values at knots under an Ornstein–Uhlenbeck prior N(0, variance · Q⁻¹), observed with a diagonal Λ.

    Q is tridiagonal, and so is A = Q + variance · Λ = L D Lᵀ. The cost is therefore linear in the knots.

    Attributes
    ----------
    precision, information
        The diagonal of Λ, and h.
    """

    precision: Vector
    information: Vector

    def log_evidence(
        self, variances: np.ndarray, correlations: Float[np.ndarray, "#priors size"]
    ) -> PerPrior:
        """Compute ½ variance · hᵀA⁻¹h − ½ log (det A / det Q), for each of several priors.

        Parameters
        ----------
        variances
            The variance of each prior, or one for all.
        correlations
            Each knot's correlation with the next, and zero at the last: for each prior, or one row for all.
        """
        # The priors stand end to end in one tridiagonal system. The zero correlations keep them apart.
        diagonal, below = self._factorise(variances[:, None], correlations)
        information = np.tile(self.information, len(diagonal) // len(self.information))
        by_knot = np.array([information * dpttrs(diagonal, below, information)[0], np.log(diagonal)])
        fit, log_det = by_knot.reshape(2, -1, len(self.information)).sum(axis=2)
        return (variances * fit - log_det - np.log1p(-(correlations**2)).sum(axis=1)) / 2

    def mean(self, variance: float, correlation: Vector) -> Vector:
        """Return the posterior mean under one such prior: A⁻¹ (variance · h)."""
        return dpttrs(*self._factorise(variance, correlation), variance * self.information)[0]

    def sample(self, variance: float, correlation: Vector, rng: np.random.Generator) -> Vector:
        """Draw the values under one such prior: A⁻¹ (variance · h + √variance · L √D · a standard normal)."""
        diagonal, below = self._factorise(variance, correlation)
        perturbation = np.sqrt(variance * diagonal) * rng.standard_normal(len(diagonal))
        perturbation[1:] += below * perturbation[:-1]
        return dpttrs(diagonal, below, variance * self.information + perturbation)[0]

    def _factorise(self, variance: np.ndarray | float, correlation: np.ndarray) -> tuple[Vector, Vector]:
        """Return D, and the subdiagonal of L.

        With ρ the correlation and g = ρ / (1 − ρ²), Q has −g beside its diagonal and 1 + ρg + ρ′g′ on it. The
        primes belong to the previous knot.
        """
        coupling = correlation / (1 - correlation**2)
        stiffness = correlation * coupling
        diagonal = 1 + stiffness + variance * self.precision
        diagonal[..., 1:] += stiffness[..., :-1]
        return dpttrf(diagonal.ravel(), np.broadcast_to(-coupling, diagonal.shape).ravel()[:-1])[:2]
