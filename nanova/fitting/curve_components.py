"""The networks of a curve's components: how many there are, and their training on the same folds."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.workers import side_by_side
from nanova.data.curves import CurvePCA, CurveValues
from nanova.data.rows import Rows
from nanova.data.target_scale import UNSCALED, TargetTransform
from nanova.fitting.config import FitConfig
from nanova.fitting.cross_validate import Stages
from nanova.fitting.folds import Fold
from nanova.fitting.out_of_fold import Judging
from nanova.fitting.splits import Splits
from nanova.trainers.hyperparameters import CURVES
from nanova.trainers.postprocess.compression import compress_to_tolerance


class Trained(NamedTuple):
    found: CurvePCA
    scores: Float[np.ndarray, "rows components"]  # By `Rows.place`.
    stages: list[Stages]  # Of each component.
    left: Float[np.ndarray, " samples"]  # The variance of the further ones, as far as it is no noise.

    @classmethod
    def of(cls, values: CurveValues, splits: Splits, recipe: FitConfig, rng: np.random.Generator) -> Self:
        rows = splits.all
        with threadpool_limits(1):
            found = CurvePCA.fit(values[rows.index], rows.weight)
            left = _left(found, len(rows))
            count = int(
                np.clip(np.argmax(left.max(axis=1) <= CURVES.omitted_variance), 1, CURVES.max_components)
            )
            scores, precisions = found.scores(values, count)
        enough = CURVES.target_rmse * float(np.linalg.norm(found.score_stds))
        tasks = map(partial(_with_target, splits), scores.T, precisions.T)
        jobs = [
            partial(_trained, recipe, task, own, hasty=c >= CURVES.full_budget_components, enough=enough)
            for c, (task, own) in enumerate(zip(tasks, rng.spawn(count), strict=True))
        ]
        return cls(found, scores, side_by_side(__name__, jobs, "component"), left[count] * found.scales**2)


def _left(components: CurvePCA, n_rows: int) -> Float[np.ndarray, "counts samples"]:
    """The scaled variance of the components beyond each count, as far as they stand out from noise.

    Each sample's noise is read from the components that are too weak to be fitted. It gives sizes up to
    1 + √aspect times its own (Marchenko & Pastur 1967). With few samples or rows, there is nothing to read.
    """
    squares, directions = components.score_stds**2, components.directions**2
    variances = squares[:, None] * directions
    if len(squares) > 2 * CURVES.max_components:
        weak, aspect = slice(CURVES.max_components, None), len(squares) / max(n_rows, len(components.means))
        noise = directions @ (variances[weak].sum(axis=0) / directions[weak].sum(axis=0).clip(1e-300))
        variances[squares < CURVES.min_signal_to_noise * (1 + aspect**0.5) ** 2 * noise] = 0
    return np.vstack([variances[::-1].cumsum(axis=0)[::-1], np.zeros(len(components.means))])


def _with_target(splits: Splits, y: np.ndarray, precision: np.ndarray) -> Splits:
    """Both are by the rows' places. The target is not scaled."""
    precision = precision / np.average(precision[splits.all.index], weights=splits.all.weight)

    def changed(rows: Rows) -> Rows:
        return replace(rows, y=y[rows.index], weight=rows.weight * precision[rows.index])

    return replace(
        splits,
        folds=tuple(Fold(*map(changed, fold)) for fold in splits.folds),
        all=changed(splits.all),
        encoding=replace(splits.encoding, transform=UNSCALED),
    )


def _trained(
    recipe: FitConfig, splits: Splits, rng: np.random.Generator, *, hasty: bool, enough: float
) -> Stages:
    """Every variance of the curve needs all pairs of units, so each network is given few.

    A weaker component that cannot be predicted is taken for noise, and for zero. Its doubt remains.
    """
    stages = Stages.trained(recipe, splits, rng, hasty=hasty, enough=enough)
    with threadpool_limits(1):
        judging = Judging(stages)
        tolerance = CURVES.compression_tolerance * max(enough, judging.rmse)
        kept = TargetTransform(0.0, float(judging.explains or not hasty))
        return stages.changed(
            lambda network: compress_to_tolerance(network, splits.all, tolerance, rng).in_units(kept)
        )
