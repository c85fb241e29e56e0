"""Sample a posterior by sequential Monte Carlo with tempering (Del Moral et al. 2006).

The prior is standard normal. The particles follow prior · likelihood^t as t rises from 0 to 1. At each step
they are resampled, and then moved by differential evolution with a Metropolis test (ter Braak 2006). Its
steps are differences between particles, so they follow a narrow ridge, and can jump between modes.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq

from nanova.base.protocols import PerRow

Particles = Float[np.ndarray, "particles parameters"]
LogLikelihood = Callable[[Particles], PerRow]

_KEPT_SHARE = 0.4  # The effective sample size that each step leaves.
_MAX_STEPS = 60
_LEAST_LOG = -1e100
_SHRINK = (0.03, 1.5)  # The range of a move's size, relative to that which is best for a Gaussian.


def sample_posterior(
    log_likelihood: LogLikelihood, shape: tuple[int, int], rng: np.random.Generator, n_moves: int = 5
) -> Particles:
    """Draw equally weighted particles.

    Parameters
    ----------
    log_likelihood
        Of many particles at once. It may be −∞.
    shape
        The numbers of particles and of parameters.
    rng
        The source of randomness.
    n_moves
        At each step, and three times as many at the end.
    """
    z = rng.normal(size=shape)
    values = np.fmax(log_likelihood(z), _LEAST_LOG)
    power = 0.0
    for step in range(_MAX_STEPS, 0, -1):
        rise = _next_rise(values, 1 - power) if step > 1 else 1 - power
        is_last = rise == 1 - power
        power += rise
        kept = resample(np.exp(rise * (values - values.max())), len(z))
        z, values = z[kept], values[kept]
        for _ in range(n_moves * (3 if is_last else 1)):
            proposed = _propose(z, rng)
            of_proposed = np.fmax(log_likelihood(proposed), _LEAST_LOG)
            log_ratio = power * (of_proposed - values) + np.sum(z**2 - proposed**2, axis=1) / 2
            accepted = -rng.exponential(size=len(z)) < log_ratio
            z[accepted], values[accepted] = proposed[accepted], of_proposed[accepted]
        if is_last:
            break
    return z


def resample(weights: PerRow, count: int) -> np.ndarray:
    """Return `count` indices, each as often as its weight asks, by systematic resampling."""
    return np.searchsorted(weights.cumsum() / weights.sum(), (np.arange(count) + 0.5) / count)


def effective_size(weights: PerRow) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


def _next_rise(values: PerRow, most: float) -> float:
    """The rise of the power that leaves the particles their share of an effective sample size."""

    def excess(log_rise: float) -> float:
        return effective_size(np.exp(np.exp(log_rise) * (values - values.max()))) - _KEPT_SHARE * len(values)

    least = np.log(1e-3 / -_LEAST_LOG)
    return (
        most if excess(np.log(most)) >= 0 else float(np.exp(brentq(excess, least, np.log(most), xtol=0.01)))
    )


def _propose(z: Particles, rng: np.random.Generator) -> Particles:
    least, most = np.log(_SHRINK)
    sizes = 2.38 / np.sqrt(2 * z.shape[1]) * np.exp(rng.uniform(least, most, (len(z), 1)))
    differences = rng.permutation(z) - rng.permutation(z)
    return z + sizes * (differences + 1e-3 * z.std(axis=0) * rng.normal(size=z.shape))
