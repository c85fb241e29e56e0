"""Fit a mixture of Gaussians by expectation–maximisation (EM), with as many components as the rows bear out.

The components are doubled for as long as held-out rows gain in likelihood. Each covariance is shrunk toward
the pooled one, as under an inverse Wishart prior, and then toward the pooled variances.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, softmax

from nanova.joint.mixture import GaussianMixture, Scores
from nanova.joint.scores import normal_scores

_SHRINKAGES = 10.0 ** -np.array([0.5, 1, 1.5, 2, 3, 4, 5, 6, 8])  # The candidates, toward the diagonal.
_RELAXATION = 10
_MAX_COMPONENTS = 32
_MAX_NUMBERS = 40_000  # In all the covariances together.
_MIN_ROWS = 10  # Of a component. A smaller one would disclose its rows.
_MIN_GAIN = 2  # Of a doubling, in standard errors.
_ITERATIONS = 15  # After each doubling.
_GIBBS_SWEEPS = 20
_GIBBS_RIDGE = 0.3  # Times the inputs per row. It keeps the covariance from closing in on a plane.

Responsibilities = Float[np.ndarray, "components rows"]


class _Tuned(NamedTuple):
    """A mixture, the shrinkage that held-out rows chose for it, and their log densities."""

    mixture: GaussianMixture
    shrinkage: float
    log_densities: Float[np.ndarray, " held_out"]


def fit_gaussian_mixture(
    z: Scores, n_held_out: int, strata: np.ndarray | None = None
) -> tuple[GaussianMixture, GaussianMixture]:
    """Fit a mixture to complete rows, which are in a random order.

    It starts from a component for each of their `strata`, if they are numbered so, and otherwise from one.

    Returns
    -------
    final, tested
        The mixture of all the rows, and the one that has not seen the first `n_held_out`.
    """
    held_out, train = np.split(z, [n_held_out])
    strata = np.zeros(len(z), int) if strata is None else strata
    start = np.eye(strata.max() + 1)[:, strata[n_held_out:]]

    def tune(responsibilities: Responsibilities) -> _Tuned:
        fitted = _m_step(train, responsibilities)
        mixtures = {each: _shrink(fitted, each) for each in _SHRINKAGES}
        scores = {each: mixture.log_density(held_out) for each, mixture in mixtures.items()}
        shrinkage = max(scores, key=lambda each: scores[each].sum())
        return _Tuned(mixtures[shrinkage], shrinkage, scores[shrinkage])

    best = trial = tune(start)
    n_failures = 0
    for _ in range(int(np.log2(max(max_components(*train.shape) / len(start), 1)))):
        # Smaller components may be far thinner, so the shrinkage is first relaxed and then chosen anew.
        trial = tune(_iterate(train, _split(train, trial.mixture), trial.shrinkage / _RELAXATION))
        gains = trial.log_densities - best.log_densities
        if gains.mean() > _MIN_GAIN * gains.std() / np.sqrt(len(gains)):
            best, n_failures = trial, 0
        else:
            n_failures += 1
        if n_failures == 2:
            break
    responsibilities = _iterate(z, _e_step(z, best.mixture), best.shrinkage)
    return _shrink(_m_step(z, responsibilities), best.shrinkage), best.mixture


def max_components(n_rows: int, n_coordinates: int) -> int:
    """Return the most components that so many rows support, and that a model can afford."""
    return min(_MAX_COMPONENTS, _MAX_NUMBERS // n_coordinates**2, n_rows // (2 * _MIN_ROWS))


def _iterate(z: Scores, responsibilities: Responsibilities, shrinkage: float) -> Responsibilities:
    for _ in range(_ITERATIONS if len(responsibilities) > 1 else 0):
        responsibilities = _e_step(z, _shrink(_m_step(z, responsibilities), shrinkage))
    return responsibilities


def _e_step(z: Scores, mixture: GaussianMixture) -> Responsibilities:
    return softmax(mixture.log_joint(z), axis=0)


def _m_step(z: Scores, responsibilities: Responsibilities) -> GaussianMixture:
    counts = responsibilities.sum(axis=1)
    is_kept = counts >= min(_MIN_ROWS, counts.max())
    responsibilities, counts = responsibilities[is_kept], counts[is_kept]
    means = responsibilities @ z / counts[:, None]
    deviations = (z - means[:, None]) * np.sqrt(responsibilities)[..., None]
    scatters = deviations.mT @ deviations

    # Σ_c = (scatter_c + ν · pooled) / (count_c + ν), where the prior is worth ν rows.
    pooled = scatters.sum(axis=0) / counts.sum()
    prior_rows = z.shape[1]
    covariances = (scatters + prior_rows * pooled) / (counts[:, None, None] + prior_rows)
    return GaussianMixture(counts / counts.sum(), means, covariances)


def _shrink(mixture: GaussianMixture, shrinkage: float) -> GaussianMixture:
    """Move each covariance toward the pooled variances, by this share."""
    variances = mixture.weights @ mixture.covariances.diagonal(axis1=1, axis2=2) + 1e-6
    return replace(
        mixture, covariances=(1 - shrinkage) * mixture.covariances + shrinkage * np.diag(variances)
    )


def _split(z: Scores, mixture: GaussianMixture) -> Responsibilities:
    """Halve each component's rows across its longest axis, unless a half would be too small to keep."""
    axes = np.linalg.eigh(mixture.covariances)[1][..., -1]
    is_beyond = np.vecdot(z - mixture.means[:, None], axes[:, None]) > 0
    responsibilities = _e_step(z, mixture)
    halves = np.array([np.sum(responsibilities * side, axis=1) for side in (is_beyond, ~is_beyond)])
    is_beyond[halves.min(axis=0) < _MIN_ROWS] = True
    return np.vstack([responsibilities * is_beyond, responsibilities * ~is_beyond])


def draw_within(low: Scores, high: Scores, start: Scores, rng: np.random.Generator) -> Scores:
    """Draw each cell within its bounds, from a Gaussian that is fitted along with them (stochastic EM).

    An empty cell has infinite bounds, and one that is known exactly has equal ones.
    """
    z = start.copy()
    is_free = low < high
    for _ in range(_GIBBS_SWEEPS if is_free.any() else 0):
        mean = z.mean(axis=0)
        precision = np.linalg.inv(np.cov(z.T) + z.shape[1] / len(z) * np.eye(z.shape[1]) * _GIBBS_RIDGE)
        for k in np.flatnonzero(is_free.any(axis=0)):
            rows = is_free[:, k]
            # z_k | the others ~ N(z_k − P_k · (z − mean) / P_kk, 1 / P_kk), for the precision matrix P.
            centre = (z[:, k] - (z @ precision[k] - mean @ precision[k]) / precision[k, k])[rows]
            std = precision[k, k] ** -0.5
            bounds = low[rows, k], high[rows, k]
            first, last = ndtr((np.array(bounds) - centre) / std)
            z[rows, k] = (centre + std * normal_scores(rng.uniform(first, last))).clip(*bounds)
    return z
