"""The features that least squares works in, at the rows that it fits and those that judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nanova.data.rows import Rows
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers import features as axes
from nanova.trainers.hyperparameters import LIMITS, LSQ
from nanova.trainers.least_squares.evidence import EvidenceFit, FeatureBatch
from nanova.trainers.least_squares.objective import WeightArray
from nanova.trainers.problem import Errors, Problem

_OUTERMOST_ROWS = 100


@dataclass(frozen=True)
class PolynomialFeatures:
    """The features of every input."""

    task: Problem
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, task: Problem, warps: Sequence[float]) -> Self:
        feature_sets = (
            axes.polyline_features(values, marginal, "cosine", task.n_knots)
            if task.structure.basis == "cosine"
            else axes.legendre_features(values, marginal, warp)
            for values, marginal, warp in zip(task.known_values, task.marginals, warps, strict=True)
        )
        return cls(task, tuple(feature_set.axis for feature_set in feature_sets))

    @cached_property
    def rows(self) -> Rows:
        return _with_the_outermost(self.task.rows).sample(LIMITS.rows)

    @cached_property
    def batches(self) -> list[FeatureBatch]:
        """The rows of each trial."""
        return [
            self.batch.take(~np.isin(self.rows.sample_key, fold.sample_key)) for fold in self.task.dealt
        ] or [self.batch]

    @cached_property
    def batch(self) -> FeatureBatch:
        return self._batch(self.rows)

    def errors(self, trials: Sequence[Sequence[EvidenceFit]]) -> Errors:
        """As the task would find them for the mean of each trial's fits, from features that are kept."""

        def of_mean(fits: Sequence[EvidenceFit], batch: FeatureBatch) -> np.ndarray:
            return batch.likelihood.deviance_residuals(
                batch.rows, np.mean([fit.predict(batch) for fit in fits], axis=0)
            )

        return {
            name: np.concatenate(list(map(of_mean, trials, parts))) for name, parts in self._watched.items()
        }

    @cached_property
    def _watched(self) -> dict[str, list[FeatureBatch]]:
        return {name: list(map(self._batch, parts)) for name, parts in self.task.watched.items()}

    def _batch(self, rows: Rows) -> FeatureBatch:
        sizes = np.array([axis.feature_coefficients.shape[1] for axis in self.axes])
        features = np.zeros((len(sizes), 1 + sizes.max(), len(rows)))
        features[:, 0] = 1
        for k, axis in enumerate(self.axes):
            features[k, 1 : 1 + sizes[k]] = axis.features(rows.x[:, k]).T
        available = np.arange(sizes.max()) < sizes[:, None]
        return FeatureBatch(features, rows, available, self.task.fit_order, self.task.likelihood)

    def network(self, members: Sequence[WeightArray]) -> ProductNetwork:
        weights = np.stack(members, axis=2)
        blocks = [
            block[1 : 1 + axis.feature_coefficients.shape[1]]
            for axis, block in zip(self.axes, weights, strict=True)
        ]
        additive = tuple(
            axis.feature_coefficients @ block[..., 0] for axis, block in zip(self.axes, blocks, strict=True)
        )
        interacting = tuple(range(len(blocks))) if weights.shape[-1] > 1 else ()
        varying = tuple(blocks[k][..., 1:] for k in interacting)
        offset, constant = weights[0, 0, :, 0], weights[: len(interacting), 0, :, 1:]
        return ProductNetwork(
            self.axes, interacting, self.task.fit_order, Weights(offset, additive, constant, varying)
        )


def _with_the_outermost(rows: Rows) -> Rows:
    """A fit may take only a sample, and polynomials run wild in a tail that it has not seen."""
    if len(rows) <= LSQ.ensemble_rows:
        return rows
    ordered, count = np.argsort(rows.x, axis=0), _OUTERMOST_ROWS // (2 * rows.x.shape[1])
    return rows.prioritised(np.isin(range(len(rows)), [ordered[:count], ordered[::-1][:count]]))
