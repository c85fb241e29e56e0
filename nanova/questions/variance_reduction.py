"""Choose the runs that take the most off the posterior variance of what is to be learned (Cohn 1996)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points, RowMask

NUGGET = 0.03  # About the share of the posterior variance at a point that a run there is taken to leave.
_N_PASSES = 3  # Of exchanges, over all the runs.
_MAX_EXCHANGES = 300
_EPSILON = 1e-200  # It keeps a variance from being zero.


@dataclass(frozen=True)
class PosteriorCovariance:
    """The posterior as a Gaussian with the draws' covariance. A run shrinks that, whatever its result.

    Attributes
    ----------
    deviations
        Of each draw from the draws' mean, at the candidate runs.
    of_interest
        The same for the quantities that are to be learned.
    pending
        What earlier runs are still to show, as `Component.pending` has it.
    """

    deviations: Float[np.ndarray, "candidates draws"]
    of_interest: Float[np.ndarray, "quantities draws"]
    pending: Float[np.ndarray, "directions draws"] | None = None

    def variance_reductions(self, planned: Sequence[int]) -> PerRow:
        """Compute how much each candidate would lower the quantities' mean variance, after the planned runs.

        That is the mean of cov(run, quantity)² / var(run).
        """
        conditioned = self._condition(planned)
        variances = (conditioned * self.deviations).sum(axis=1) + self.nugget
        return (conditioned @ self._gram * conditioned).sum(axis=1) / variances

    def is_pending(self) -> RowMask:
        """Tell at which candidates the pending runs leave no more variance than at their own settings."""
        return (self._condition([]) * self.deviations).sum(axis=1) < self.nugget

    def _condition(self, planned: Sequence[int]) -> Float[np.ndarray, "candidates draws"]:
        # With D the planned runs' deviations, cov(a, b) = aᵀ (I + Dᵀ diag(nugget)⁻¹ D)⁻¹ b.
        d = self.deviations[planned]
        precision = np.eye(d.shape[1]) + d.T / self.nugget[planned] @ d
        if self.pending is not None:
            precision += self.pending.T @ self.pending / NUGGET
        return self.deviations @ np.linalg.inv(precision)

    @cached_property
    def nugget(self) -> PerRow:
        """A run's error variance. The fitted noise is mostly misfit if runs are few, and would crowd them."""
        return NUGGET * (self.deviations**2).sum(axis=1) + _EPSILON

    @cached_property
    def _gram(self) -> Float[np.ndarray, "draws draws"]:
        return self.of_interest.T @ self.of_interest / self.of_interest.size


def choose_runs(
    x: Points,
    covariances: Sequence[PosteriorCovariance],
    n_runs: int,
    radius: np.ndarray,
    avoided: Points,
    fixed: Sequence[int] = (),
) -> Points:
    """Choose runs among the candidates `x` greedily, and then exchange each in turn for the best one.

    No run is within `radius` of another, or of an `avoided` one, in every input, as long as any candidate
    allows that. The candidates with the indices `fixed` come first, and stay.
    """
    n_runs = min(n_runs, len(x)) - len(fixed)
    n_neighbours = is_near_any(x, np.vstack([avoided, x[list(fixed)]]), radius).astype(int)
    chosen: list[int] = []
    for _ in range(n_runs + min(_N_PASSES * n_runs * (n_runs > 1), _MAX_EXCHANGES)):
        if len(chosen) == n_runs:
            n_neighbours -= is_near(x, x[chosen.pop(0)], radius)
        planned = [*fixed, *chosen]
        gains = np.sum([covariance.variance_reductions(planned) for covariance in covariances], axis=0)
        is_taken = np.isin(range(len(x)), planned)
        run = int(np.lexsort([-gains, n_neighbours, is_taken])[0])  # The last key counts most.
        chosen.append(run)
        n_neighbours += is_near(x, x[run], radius)
    return x[[*fixed, *chosen]]


def is_near(x: Points, point: np.ndarray, radius: Float[np.ndarray, " inputs"]) -> RowMask:
    """Tell which rows are within the radius of a point, in every input."""
    return (np.abs(x - point) <= radius).all(axis=1)


def is_near_any(x: Points, points: Points, radius: Float[np.ndarray, " inputs"]) -> RowMask:
    """Tell which rows are that near to one of several points."""
    return reduce(np.logical_or, (is_near(x, point, radius) for point in points), np.zeros(len(x), bool))
