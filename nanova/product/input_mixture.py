"""The joint distribution of a product network's dependent inputs, as it is stored.

Each group of dependent inputs follows a mixture, within whose components they are independent. Groups are
independent of each other. `conditional` predicts with it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points

# This fraction of the largest component's weight is subtracted from every weight. Most then become zero,
# which saves work in the exported C code.
WEIGHT_CUTOFF = 0.03

PerComponent = Float[np.ndarray, " components"]
RowsByComponent = Float[np.ndarray, "rows components"]


@dataclass(frozen=True)
class Coordinate:
    """One input of a mixture: its density in each component, and what it contributes to f there.

    Attributes
    ----------
    index
        The input's index in the network.
    knots, positions
        A piecewise linear map from a numeric input to the variable u of its densities. Empty for a category.
    density
        The log-density in each component: the coefficients of 1, u and u², or its value at each level.
    feature_means
        The means of the input's features in each component. It has no columns if the input does not interact.
    additive_mean
        The mean of its additive part a_k in each component.
    variance
        The variance that the input adds to f within each component.
    """

    index: int
    knots: Float[np.ndarray, " knots"]
    positions: Float[np.ndarray, " knots"]
    density: Float[np.ndarray, "statistics components"]
    feature_means: Float[np.ndarray, "components features"]
    additive_mean: PerComponent
    variance: PerComponent

    def log_density(self, x: Points) -> RowsByComponent:
        """Return the log-density of this input's column in each component, or 0 where it is missing."""
        is_known = ~np.isnan(x[:, self.index, None])
        values = np.where(is_known[:, 0], x[:, self.index], 0)
        if not self.knots.size:
            return is_known * self.density[values.astype(int)]
        u = np.interp(values, self.knots, self.positions)[:, None]
        return is_known * np.hstack([is_known, u, u * u]) @ self.density


@dataclass(frozen=True)
class GroupMixture:
    """The mixture distribution of one group of dependent inputs.

    Attributes
    ----------
    log_weights
        The logarithm of each component's prior probability.
    coordinates
        The inputs of the group.
    n_fine
        The first `n_fine` components are narrow ones. They are skipped if many inputs are missing, because
        they would then add much work and no accuracy.
    """

    log_weights: PerComponent
    coordinates: tuple[Coordinate, ...]
    n_fine: int = 0

    @property
    def max_missing_for_fine(self) -> int:
        """The largest number of missing inputs for which the fine components are used."""
        return max(4, len(self.coordinates) // 2)

    def weights(self, x: Points) -> RowsByComponent:
        """Return P(c | known), from weight_c · Π_known density_kc(x_k), less the `WEIGHT_CUTOFF`."""
        logits = np.tile(self.log_weights, (len(x), 1))
        for coordinate in self.coordinates:
            logits += coordinate.log_density(x)
        n_missing = np.isnan(x[:, [coordinate.index for coordinate in self.coordinates]]).sum(axis=1)
        logits[n_missing > self.max_missing_for_fine, : self.n_fine] = -np.inf
        weights = np.maximum(np.exp(logits - logits.max(axis=1, keepdims=True)) - WEIGHT_CUTOFF, 0)
        return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class InputMixture:
    """The joint distribution of a network's dependent inputs, as one mixture for each group of them."""

    mixtures: tuple[GroupMixture, ...]

    @cached_property
    def coordinates(self) -> dict[int, Coordinate]:
        """The coordinates of all the groups, by the index of their input."""
        return {entry.index: entry for mixture in self.mixtures for entry in mixture.coordinates}

    @cached_property
    def inputs(self) -> list[int]:
        """The indices of the dependent inputs, group by group."""
        return [coordinate.index for mixture in self.mixtures for coordinate in mixture.coordinates]

    @cached_property
    def group_of(self) -> dict[int, int]:
        """The number of each dependent input's group, by the input's index."""
        return {entry.index: n for n, mixture in enumerate(self.mixtures) for entry in mixture.coordinates}

    def map_coordinates(self, change: Callable[[Coordinate], Coordinate]) -> Self:
        """Return a copy with `change` applied to every coordinate."""
        mixtures = (replace(old, coordinates=tuple(map(change, old.coordinates))) for old in self.mixtures)
        return replace(self, mixtures=tuple(mixtures))
