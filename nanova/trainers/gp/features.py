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
from nanova.trainers.gp.kernel import Design, GPObservations, PerFeature
from nanova.trainers.hyperparameters import CURVES, ENSEMBLE, FEATURES, LIMITS, KernelSpec
from nanova.trainers.problem import Problem


@dataclass(frozen=True)
class GPFeatures:
    problem: Problem
    spec: KernelSpec
    feature_sets: tuple[FeatureSet, ...]
    interacting: Subset

    @classmethod
    def from_problem(cls, task: Problem, texture: KernelSpec, interacting: Subset | None = None) -> Self:
        if interacting is None:
            interacting = task.strongest if task.fit_order > 1 else ()

        def features(k: int) -> FeatureSet:
            values, marginal = task.known_values[k], task.marginals[k]
            if texture.basis == "cosine":
                found = axes.polyline_features(
                    values,
                    marginal,
                    "cosine",
                    task.n_knots,
                    task.screening.jumps[k],
                    texture.degree,
                    FEATURES.trend_margin,
                )
            else:
                found = axes.traced_polynomial_features(
                    values, marginal, axes.count_knots(task.columns), texture.degree
                )
            return _truncate_and_scale(
                found, None if k in interacting else LIMITS.gp_features // len(task.known_values)
            )

        return cls(task, texture, tuple(map(features, range(len(task.known_values)))), interacting)

    @property
    def tuning_rows(self) -> int:
        return min(ENSEMBLE.hasty_rows if self.problem.hasty else LIMITS.tuning_rows, self.max_centres)

    @property
    def max_centres(self) -> int:
        most = CURVES.max_centres if self.problem.hasty and self.problem.enough else LIMITS.centres
        return min(most, LIMITS.gp_factors // (len(self.interacting) or 1))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(feature_set.axis for feature_set in self.feature_sets)

    @cached_property
    def input_index(self) -> Int[np.ndarray, " features"]:
        """The input of each feature."""
        return np.repeat(range(len(self.axes)), [axis.feature_coefficients.shape[1] for axis in self.axes])

    @cached_property
    def blocks(self) -> list[slice]:
        """The features of each input."""
        return [slice(*ends) for ends in pairwise(self.input_index.searchsorted(range(len(self.axes) + 1)))]

    @cached_property
    def variance(self) -> PerFeature:
        """Each feature's variance."""
        return np.concatenate([axis.covariance.diagonal() for axis in self.axes])

    @cached_property
    def degree(self) -> PerFeature:
        return np.concatenate([feature_set.degree for feature_set in self.feature_sets])

    @cached_property
    def is_linear(self) -> Bool[np.ndarray, " features"]:
        """The features of a linear model: a number's line, and a category's indicators."""
        return ~self._ordered | (np.diff(self.input_index, prepend=-1) > 0)

    @cached_property
    def is_curved(self) -> Bool[np.ndarray, " features"]:
        """The features of curves and factors. A line is not one, so that those level off beyond the rows."""
        return ~(self.is_linear & self._ordered)

    @cached_property
    def _ordered(self) -> Bool[np.ndarray, " features"]:
        return np.array([feature_set.ordered for feature_set in self.feature_sets])[self.input_index]

    def design(self, x: Points) -> Design:
        return np.hstack(list(map(Axis.features, self.axes, x.T)))

    def tuning_sample(self, rows: Rows) -> GPObservations:
        """A sample to tune on, in which a row's chance goes with its information."""
        if (
            np.ptp(information := self.problem.likelihood.fisher_information(rows))
            and len(rows) > self.tuning_rows
        ):
            ranks = (rows.sample_positions().argsort() + 1 / 2) / len(rows)
            return self.observations(rows.take(np.argsort(ranks / information)[: self.tuning_rows]))
        return self.observations(rows.sample(self.tuning_rows))

    def observations(self, rows: Rows) -> GPObservations:
        """These must be training rows."""
        guessed = self.problem.imputed_x[self.problem.rows.positions_of(rows)]
        n_empty, group = np.isnan(rows.x).sum(axis=1), np.unique(rows.group, return_inverse=True)[1]
        return GPObservations(
            self.design(guessed), *self.problem.likelihood.working_response(rows), n_empty, group
        )


def _truncate_and_scale(feature_set: FeatureSet, most: int | None) -> FeatureSet:
    """The first features. A category's are scaled so that their variances sum to 1, as a line's is."""
    axis, degree, ordered, _ = feature_set
    scale, kept = 1 if ordered else np.sqrt(axis.covariance.trace()) or 1, slice(most and max(most, 2))
    return FeatureSet(
        replace(axis, feature_coefficients=axis.feature_coefficients[:, kept] / scale), degree[kept], ordered
    )
