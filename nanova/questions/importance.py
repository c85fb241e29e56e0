"""Importance sampling of a rare event, in the space in which the random inputs are standard normal.

The event is that a margin is positive. The proposal is a mixture of unit Gaussians, whose centres walk out to
the event by the cross-entropy method (Kurtz & Song 2013). It also keeps the inputs' own distribution, which
bounds the weights, and a wider one, which finds the regions that the centres have missed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # It loads its modules on first use.
from jaxtyping import Bool, Float

from nanova.base.protocols import PerRow
from nanova.inference.tempering import effective_size, resample

Scores = Float[np.ndarray, "rows coordinates"]
Margin = Callable[[Scores], PerRow]

MAX_SCORE = 6.6  # As far as a declared distribution is tabulated.
_LEVEL_POINTS = 4096
_MAX_LEVELS = 12
_ELITE = 0.1  # The share of the points that each level keeps.
_LEAST_PROBABILITY = 1e-11  # The centres walk no further.
_N_CENTRES = 16
_N_CLUSTERED = 512
_OWN_SHARE = 0.12
_WIDE_SHARE = 0.2
_SIGNIFICANT_Z = 4
_STEP = 0.05  # Of a central difference. A shorter one would see the kinks of a tabulated distribution.
_ON_SURFACE = 1e-3


class Proposal(NamedTuple):
    """A mixture of spherical Gaussians, with these `centres`, standard deviations and `shares`."""

    centres: Scores
    widths: Float[np.ndarray, " components"]
    shares: Float[np.ndarray, " components"]

    @classmethod
    def around(cls, centres: Scores, shares: np.ndarray) -> "Proposal":
        """Add the inputs' own distribution and the wide one. That is less wide among many inputs."""
        n_dims = centres.shape[1]
        wide = 1 + min(1.5, 3 / np.sqrt(n_dims))
        shares = np.r_[_OWN_SHARE, _WIDE_SHARE, (1 - _OWN_SHARE - _WIDE_SHARE) * shares]
        widths = np.r_[1, wide, np.ones(len(centres))]
        return cls(np.vstack([np.zeros((2, n_dims)), centres]), widths, shares / shares.sum())

    def sample(self, n_points: int, seed: int = 0) -> tuple[Scores, PerRow]:
        """Draw scrambled Sobol' points, and their weights, which sum to 1."""
        n_dims = self.centres.shape[1]
        uniform = scipy.stats.qmc.Sobol(n_dims + 1, rng=seed).random(n_points) + 2.0**-31
        component = self.shares.cumsum()[:-1].searchsorted(uniform[:, 0])
        z = self.centres[component] + self.widths[component, None] * scipy.special.ndtri(uniform[:, 1:])
        squares = scipy.spatial.distance.cdist(z, self.centres, "sqeuclidean")
        log_densities = np.log(self.shares) - n_dims * np.log(self.widths) - squares / self.widths**2 / 2
        weights = 1 / np.exp(log_densities + squares[:, :1] / 2).sum(axis=1)
        return z.clip(-MAX_SCORE, MAX_SCORE), weights / weights.sum()


def adapt_proposal(margin: Margin, n_dims: int, probability: float | None = None) -> Proposal:
    """Find a proposal for the event, or for the highest margins that have this `probability`."""
    proposal = Proposal.around(np.zeros((0, n_dims)), np.zeros(0))
    n_reached = 0
    for level in range(_MAX_LEVELS):
        z, weights = proposal.sample(_LEVEL_POINTS, level + 1)
        margins = margin(z)
        wanted = 0.0 if probability is None else upper_quantile(margins, weights, probability)
        furthest = upper_quantile(margins, weights, _LEAST_PROBABILITY)
        threshold = min(np.quantile(margins, 1 - _ELITE), wanted, furthest)
        is_elite = margins > threshold if (margins > threshold).any() else margins == threshold
        proposal = _fit_mixture(z[is_elite], weights[is_elite])
        n_reached += threshold in (wanted, furthest)
        if n_reached == 2:
            break
    return proposal


def upper_quantile(values: PerRow, weights: PerRow, probability: float) -> float:
    """Return the value that is passed with this probability."""
    order = np.argsort(-values)
    return float(np.interp(probability, weights[order].cumsum() - weights[order] / 2, values[order]))


def _fit_mixture(z: Scores, weights: PerRow) -> Proposal:
    """Centre components on clusters of the points, and one on them all.

    The clusters are of tempered weights, so that a lesser region keeps a component. A coordinate in which the
    points look standard normal gets no shift, since noise in many of those would spoil the weights.
    """
    weights = weights / weights.sum()
    mean = weights @ z
    departures = np.hypot(mean, (weights @ z**2 - 1) / 2**0.5) * np.sqrt(effective_size(weights))
    matters = departures >= min(_SIGNIFICANT_Z, departures.max() / 4)
    points = np.unique(z[resample(weights**0.7, _N_CLUSTERED)] * matters, axis=0)
    centres, _ = scipy.cluster.vq.kmeans(points, min(_N_CENTRES, len(points)), iter=1, rng=0)
    labels, _ = scipy.cluster.vq.vq(z * matters, centres)
    shares = np.sqrt(np.bincount(labels, weights, len(centres))) + 1e-9
    of_mean = 0.5 * matters.sum() / (matters.sum() + _N_CENTRES)
    return Proposal.around(
        np.vstack([mean * matters, centres]), np.r_[of_mean, (1 - of_mean) * shares / shares.sum()]
    )


def find_design_point(
    margin: Margin, failures: Scores, is_free: Bool[np.ndarray, " coordinates"]
) -> np.ndarray:
    """Find the most likely point of the event: that nearest to the origin (Hasofer & Lind 1974).

    The search starts from the nearest of some `failures`, and moves only the free coordinates.
    """
    start = failures[np.sum(failures**2, axis=1).argmin()]
    size = np.ptp(margin(np.array([start, 0 * start]))) or 1.0

    def margins(free: Scores) -> PerRow:
        z = np.tile(start, (len(free), 1))
        z[:, is_free] = free
        return margin(z) / size

    def slopes(free: np.ndarray) -> np.ndarray:
        steps = _STEP * np.eye(len(free))
        return np.subtract(*np.split(margins(free + np.vstack([steps, -steps])), 2)) / (2 * _STEP)

    if not is_free.any():
        return start
    in_event = {"type": "ineq", "fun": lambda free: margins(free[None]), "jac": slopes}
    result = scipy.optimize.minimize(
        lambda free: (free @ free / 2, free),
        start[is_free],
        jac=True,
        method="SLSQP",
        constraints=in_event,
        tol=1e-6,
    )
    point = start.copy()
    if margins(result.x[None]) > -_ON_SURFACE and 2 * result.fun < start[is_free] @ start[is_free]:
        point[is_free] = result.x
    return point
