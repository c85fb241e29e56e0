"""The features that a kernel is made of: polynomials for a smooth one, and cosines for a rough one."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from nanova.base.protocols import Points, Subset
from nanova.data.rows import Rows
from nanova.product.bases import Axis
from nanova.trainers import features as axes
from nanova.trainers.features import FeatureSet
from nanova.trainers.gp.kernel import Design, Observations, PerFeature
from nanova.trainers.hyperparameters import AXES, CHOOSING, CURVES, LIMITS, Texture
from nanova.trainers.problem import Task


@dataclass(frozen=True)
class Dictionary:
    task: Task
    texture: Texture
    feature_sets: tuple[FeatureSet, ...]
    interacting: Subset

    @classmethod
    def of(cls, task: Task, texture: Texture, interacting: Subset | None = None) -> Self:
        if interacting is None:
            interacting = task.strongest if task.fit_order > 1 else ()

        def features(k: int) -> FeatureSet:
            values, marginal = task.values[k], task.marginals[k]
            if texture.basis == "cosine":
                found = axes.tabulated(
                    values, marginal, "cosine", task.n_knots, task.survey.steps[k], texture.degree, AXES.reach
                )
            else:
                found = axes.traced(values, marginal, axes.n_knots(task.columns), texture.degree)
            return _standardised(found, None if k in interacting else LIMITS.features // len(task.values))

        return cls(task, texture, tuple(map(features, range(len(task.values)))), interacting)

    @property
    def tuning_rows(self) -> int:
        return min(CHOOSING.hasty_rows if self.task.hasty else LIMITS.tuning_rows, self.most_centres)

    @property
    def most_centres(self) -> int:
        most = CURVES.centres if self.task.hasty and self.task.enough else LIMITS.centres
        return min(most, LIMITS.factors // (len(self.interacting) or 1))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(feature_set.axis for feature_set in self.feature_sets)

    @cached_property
    def owner(self) -> Int[np.ndarray, " features"]:
        """The input of each feature."""
        return np.repeat(range(len(self.axes)), [axis.shapes.shape[1] for axis in self.axes])

    @cached_property
    def blocks(self) -> list[slice]:
        """The features of each input."""
        return [slice(*ends) for ends in pairwise(self.owner.searchsorted(range(len(self.axes) + 1)))]

    @cached_property
    def size(self) -> PerFeature:
        """Each feature's variance."""
        return np.concatenate([axis.covariance.diagonal() for axis in self.axes])

    @cached_property
    def degree(self) -> PerFeature:
        return np.concatenate([feature_set.degree for feature_set in self.feature_sets])

    @cached_property
    def linear(self) -> Bool[np.ndarray, " features"]:
        """The features of a linear model: a number's line, and a category's indicators."""
        return ~self._ordered | (np.diff(self.owner, prepend=-1) > 0)

    @cached_property
    def curved(self) -> Bool[np.ndarray, " features"]:
        """The features of curves and factors. A line is not one, so that those level off beyond the rows."""
        return ~(self.linear & self._ordered)

    @cached_property
    def _ordered(self) -> Bool[np.ndarray, " features"]:
        return np.array([feature_set.ordered for feature_set in self.feature_sets])[self.owner]

    def at(self, x: Points) -> Design:
        return np.hstack(list(map(Axis.features, self.axes, x.T)))

    def telling(self, rows: Rows) -> Observations:
        """A sample to tune on, in which a row's chance goes with its information."""
        if np.ptp(information := self.task.likelihood.information(rows)) and len(rows) > self.tuning_rows:
            ranks = (rows.draw().argsort() + 1 / 2) / len(rows)
            return self.observations(rows.take(np.argsort(ranks / information)[: self.tuning_rows]))
        return self.observations(rows.sample(self.tuning_rows))

    def observations(self, rows: Rows) -> Observations:
        """These must be training rows."""
        guessed = self.task.guessed[self.task.rows.places_of(rows)]
        n_empty, group = np.isnan(rows.x).sum(axis=1), np.unique(rows.group, return_inverse=True)[1]
        return Observations(self.at(guessed), *self.task.likelihood.working(rows), n_empty, group)


def _standardised(feature_set: FeatureSet, most: int | None) -> FeatureSet:
    """The first features. A category's are scaled so that their variances sum to 1, as a line's is."""
    axis, degree, ordered, _ = feature_set
    scale, kept = 1 if ordered else np.sqrt(axis.covariance.trace()) or 1, slice(most and max(most, 2))
    return FeatureSet(replace(axis, shapes=axis.shapes[:, kept] / scale), degree[kept], ordered)
