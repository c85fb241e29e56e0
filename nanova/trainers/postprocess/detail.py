"""Add rough detail to a network's main effects: jumps, and effects of single values or of rare levels.

A trainer's smooth features cannot follow these, so they are left in its residuals. Each input's detail is an
Ornstein–Uhlenbeck process at its knots. Its variance and its correlation length are those with the most
evidence, and it is left out unless that is clear.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg.lapack import dpttrf, dpttrs

from nanova.data.basis_functions import choose_knots
from nanova.product.bases import Axis, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.hyperparameters import DETAIL, ENSEMBLE, LIMITS
from nanova.trainers.postprocess.average import average_networks
from nanova.trainers.problem import Problem, rms

Vector = Float[np.ndarray, " knots"]
PerPrior = Float[np.ndarray, " priors"]
ByPrior = Float[np.ndarray, "priors knots"]

_VARIANCES = np.geomspace(1e-3, 3, 8)  # As shares of the noise.
_LENGTHS = np.array([1e-9, 0.003, 0.02])  # Of the correlation, as shares of the rows.
_PASSES = 2


class OURegression(NamedTuple):
    """Values at knots under an Ornstein–Uhlenbeck prior N(0, variance · Q⁻¹), observed with a diagonal Λ.

    The likelihood of the values w is exp(hᵀw − ½ wᵀΛw), and a log evidence is relative to that of w = 0.
    Q is tridiagonal, and so is A = Q + variance · Λ = L D Lᵀ. The cost is therefore linear in the knots.

    Attributes
    ----------
    precision, information
        The diagonal of Λ, and h.
    """

    precision: Vector
    information: Vector

    def solve(self, variance: PerPrior, correlation: ByPrior) -> tuple[ByPrior, PerPrior]:
        """Return the posterior mean and the log evidence, under each of several priors.

        They are m = A⁻¹ (variance · h), and ½ hᵀm − ½ log (det A / det Q). With ρ the correlation and
        g = ρ / (1 − ρ²), Q has −g beside its diagonal and 1 + ρg + ρ′g′ on it. The primes belong to the
        previous knot.

        `correlation` is each knot's with the next, and zero at the last. So the priors' systems, end to end,
        are one tridiagonal system.
        """
        coupling = correlation / (1 - correlation**2)
        stiffness = correlation * coupling
        diagonal = 1 + stiffness + np.outer(variance, self.precision)
        diagonal[:, 1:] += stiffness[:, :-1]
        pivots, below, _ = dpttrf(diagonal.ravel(), -coupling.ravel()[:-1])
        mean = dpttrs(pivots, below, np.outer(variance, self.information).ravel())[0].reshape(diagonal.shape)
        log_ratio = np.log(pivots.reshape(diagonal.shape) * (1 - correlation**2)).sum(axis=1)
        return mean, (mean @ self.information - log_ratio) / 2


def add_detail(network: ProductNetwork, problem: Problem) -> ProductNetwork:
    """Return the network with whatever detail its residuals in the training rows show, by backfitting."""
    rows = problem.rows.sample(LIMITS.rows)
    f = network.predict(rows.x)
    target, precision = problem.likelihood.working_response(rows, f)
    residual = target - f
    # Detail would take a group's offset for an effect of its inputs, and the misfit of a formula for noise.
    if rows.is_grouped or rms(residual) < ENSEMBLE.noise_free_rmse:
        return network
    bases, correlations = zip(*(_knots(problem, k) for k in range(len(problem.inputs))), strict=True)
    details = [np.zeros(basis.size) for basis in bases]
    for _ in range(_PASSES):
        for k, basis in enumerate(bases):
            known = ~np.isnan(rows.x[:, k])
            knot = basis.nearest_knot(rows.x[known, k])
            noise = problem.likelihood.known_noise or np.mean(precision * residual**2) + 1e-300
            partial = residual[known] + details[k][knot]
            sums = (np.bincount(knot, precision[known] * values, basis.size) for values in (1, partial))
            details[k] = _posterior_mean(
                OURegression(*(each / noise for each in sums)), correlations[k], noise
            )
            residual[known] = partial - details[k][knot]
        if not any(map(np.any, details)):
            return network
    axes = tuple(
        Axis.from_distribution(
            QuadratureRule(*marginal.quadrature(basis.breaks)), basis, np.zeros((basis.size, 0))
        )
        for marginal, basis in zip(problem.marginals, bases, strict=True)
    )
    offset = np.sum([axis.mean(detail[:, None]) for axis, detail in zip(axes, details, strict=True)], axis=0)
    additive = tuple(axis.centred(detail[:, None]) for axis, detail in zip(axes, details, strict=True))
    detail = ProductNetwork(axes, (), 1, Weights(offset, additive, np.zeros((0, 1, 0)), ()))
    return average_networks([network, detail], [1, 1], problem, 0)


def _knots(problem: Problem, k: int) -> tuple[Polyline, np.ndarray]:
    """An input's knots, and for each of the `_LENGTHS` every knot's correlation with the next."""
    n_levels = len(problem.columns[k].levels)
    if n_levels:
        knots, correlations = np.arange(float(n_levels)), np.zeros((1, n_levels))
    else:
        knots, positions = choose_knots(problem.known_values[k], problem.n_knots)
        correlations = np.exp(-np.diff(positions, append=np.inf) / _LENGTHS[:, None])
    return Polyline(knots), correlations


def _posterior_mean(regression: OURegression, correlations: np.ndarray, noise: float) -> np.ndarray:
    """That under the prior with the most evidence, or zero if no prior has clearly more than none."""
    means, log_evidence = regression.solve(
        np.repeat(noise * _VARIANCES, len(correlations)), np.tile(correlations, (len(_VARIANCES), 1))
    )
    return means[log_evidence.argmax()] * (log_evidence.max() > DETAIL.min_log_evidence)
