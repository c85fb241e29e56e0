"""The principal components of a curve: how many there are, and a network for each, on the same fold."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.workers import side_by_side
from nanova.data.curves import CurvePCA, CurveValues
from nanova.data.rows import Rows
from nanova.data.target_scale import UNSCALED, TargetTransform
from nanova.fitting.config import FitConfig
from nanova.fitting.splits import Splits
from nanova.fitting.training import Trained, train
from nanova.trainers.hyperparameters import CURVES
from nanova.trainers.interface import Budget
from nanova.trainers.postprocess.compression import compress_to_tolerance


class TrainedComponents(NamedTuple):
    """A curve's principal components, with their networks.

    Attributes
    ----------
    pca, scores
        The components, and each row's scores by `Rows.index`.
    networks
        What was trained for each score.
    omitted
        Each sample's variance in further components, as far as it is no noise.
    """

    pca: CurvePCA
    scores: Float[np.ndarray, "rows components"]
    networks: list[Trained]
    omitted: Float[np.ndarray, " samples"]


@threadpool_limits.wrap(1)
def train_components(
    values: CurveValues, splits: Splits, config: FitConfig, rng: np.random.Generator
) -> TrainedComponents:
    """Find the components that stand out from noise, and train a network for each.

    All but the strongest get the budget of a fold.
    """
    rows = splits.all
    pca = CurvePCA.fit(values[rows.index], rows.weight)
    omitted = _omitted_variances(pca, len(rows))
    count = int(np.clip(np.argmax(omitted.max(axis=1) <= CURVES.omitted_variance), 1, CURVES.max_components))
    scores, precisions = pca.scores(values, count)
    full = Budget(target_rmse=CURVES.target_rmse * float(np.linalg.norm(pca.score_stds)))
    small = replace(full.reduced(), max_centres=CURVES.max_centres)
    jobs = [
        partial(
            _train,
            _with_target(splits, scores[:, c], precisions[:, c]),
            config,
            child,
            small if c else full,
            c == 0,
        )
        for c, child in enumerate(rng.spawn(count))
    ]
    return TrainedComponents(
        pca, scores, side_by_side(__name__, jobs, "component"), omitted[count] * pca.scales**2
    )


def _omitted_variances(pca: CurvePCA, n_rows: int) -> Float[np.ndarray, "counts samples"]:
    """The scaled variance of the components beyond each count, as far as they stand out from noise.

    Each sample's noise is read from the components that are too weak to be fitted. It gives sizes up to
    1 + √aspect times its own (Marchenko & Pastur 1967). With few samples or rows, there is nothing to read.
    """
    eigenvalues, shares = pca.score_stds**2, pca.directions**2
    variances = eigenvalues[:, None] * shares
    if len(eigenvalues) > 2 * CURVES.max_components:
        weak = slice(CURVES.max_components, None)
        aspect = len(eigenvalues) / max(n_rows, len(pca.means))
        noise = shares @ (variances[weak].sum(axis=0) / shares[weak].sum(axis=0).clip(1e-300))
        variances[eigenvalues < CURVES.min_signal_to_noise * (1 + aspect**0.5) ** 2 * noise] = 0
    return np.vstack([variances[::-1].cumsum(axis=0)[::-1], np.zeros(len(pca.means))])


def _with_target(splits: Splits, y: np.ndarray, precision: np.ndarray) -> Splits:
    """Both are by `Rows.index`. The target is not scaled."""
    precision = precision / np.average(precision[splits.all.index], weights=splits.all.weight)

    def change(rows: Rows) -> Rows:
        return replace(rows, y=y[rows.index], weight=rows.weight * precision[rows.index])

    return replace(splits.map_rows(change), encoding=replace(splits.encoding, transform=UNSCALED))


@threadpool_limits.wrap(1)
def _train(
    splits: Splits, config: FitConfig, rng: np.random.Generator, budget: Budget, is_strongest: bool
) -> Trained:
    """Every variance of the curve needs all pairs of units, so each network is compressed to few.

    A weaker component that cannot be predicted is taken for noise, and for zero. Its posterior remains.
    """
    trained = train(splits, config, rng, budget)
    tolerance = CURVES.compression_tolerance * max(budget.target_rmse, trained.out_of_fold.rmse)
    kept = TargetTransform(0.0, float(is_strongest or trained.out_of_fold.beats_constant()))
    return trained.map_networks(
        lambda network: compress_to_tolerance(network, splits.all, tolerance, rng).to_units(kept)
    )
