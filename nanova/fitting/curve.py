"""The fit of a curve: each sample is its mean plus a weighted sum of a few components' networks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.deferred import Deferred
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import subsets
from nanova.data.column import Column
from nanova.data.curves import NEGLIGIBLE_VARIANCE, CurveValues, whittaker_smooth
from nanova.data.dataset import Dataset
from nanova.data.marginals import Marginal
from nanova.data.rows import Rows
from nanova.data.screening.aliases import find_aliases
from nanova.data.screening.dependence import Dependence
from nanova.data.screening.informative_missing import fill_meaningful_blanks
from nanova.data.target_scale import TargetTransform
from nanova.fitting.build_model import build_model, final_model, options_for
from nanova.fitting.config import FitConfig
from nanova.fitting.curve_components import TrainedComponents, train_components
from nanova.fitting.diagnostics.residual_clusters import find_clusters
from nanova.fitting.drift_reference import build_drift_reference
from nanova.fitting.error_tables import blank_values, missing_table, predict_with_blanks
from nanova.fitting.metrics import scatter_table
from nanova.fitting.out_of_fold import FoldFit, HeldOutPredictions, OutOfFold
from nanova.fitting.splits import Splitter
from nanova.inference.posterior import LEVEL
from nanova.model.component import Component
from nanova.model.curve import CurveInfo, SampleInfo
from nanova.model.drift.reference import DriftReference
from nanova.model.evaluation import FAIR_R2, Evaluation, ReportOptions
from nanova.model.model import Model
from nanova.model.target import Assessment, Target
from nanova.product.bases import Basis, Polyline, QuadratureRule
from nanova.product.input_mixture import InputMixture
from nanova.trainers.hyperparameters import CURVES

PerSample = Float[np.ndarray, " samples"]
Loadings = Float[np.ndarray, "components samples"]

_SAMPLE_ROWS = 500  # That show how a network varies.
_TRACING_KNOTS = 256


class _CurvePredictions(NamedTuple):
    """Some rows' curves: as observed, as predicted, and the predictive variance that the components give."""

    rows: Rows
    observed: CurveValues
    predicted: CurveValues
    variances: CurveValues

    def mse(self, predicted: CurveValues) -> float:
        return float(
            np.average(np.nanmean((predicted - self.observed) ** 2, axis=1), weights=self.rows.weight)
        )

    def of_sample(self, t: int, transform: TargetTransform, noise: float) -> HeldOutPredictions:
        std = np.sqrt(noise / self.rows.weight + self.variances[:, t] / transform.scale**2)
        rows = replace(self.rows, y=transform.to_scaled(self.observed[:, t]))
        return HeldOutPredictions(rows, transform.to_scaled(self.predicted[:, t]), std).take(
            ~np.isnan(rows.y)
        )


@threadpool_limits.wrap(1)
def fit_curve(
    dataset: Dataset, config: FitConfig, splitter: Splitter, rng: np.random.Generator, options: ReportOptions
) -> Model:
    """Fit the samples of a curve, with one hold-out. The parameters are those of `fit`."""
    if config.model.name != "product":
        raise InputError("A curve needs model=product. Other models can take its samples as several targets.")
    assert dataset.curve
    columns, values = dataset.curve
    dataset = fill_meaningful_blanks(dataset)
    splits = replace(splitter, once=True).split(dataset, rng, config.scaling)
    encoding, rows = splits.encoding, splits.all
    components = train_components(values, splits, config, rng)
    means, oofs = components.pca.means, [trained.out_of_fold for trained in components.networks]
    loadings, noise = _smooth_loadings(components, values, rows)

    def to_curves(rows: Rows, scores: Sequence[np.ndarray], stds: Sequence[np.ndarray]) -> _CurvePredictions:
        predicted = means + np.transpose(scores) @ loadings
        return _CurvePredictions(rows, values[rows.index], predicted, np.transpose(stds) ** 2 @ loadings**2)

    test = splits.holdout.test if splits.holdout else Rows.concatenate(*(fold.test for fold in splits.folds))
    held_out = to_curves(
        test, [oof.predictions.predicted for oof in oofs], [oof.predictions.std for oof in oofs]
    )
    mse = held_out.mse(held_out.predicted)
    r2 = 1 - mse / (held_out.mse(means) or 1)

    # The strongest component is analysed as a target would be, for the inputs and the warnings.
    options, clusters = options_for(dataset, options), find_clusters(dataset, oofs[0])
    strongest = build_model(dataset, components.networks[0], options, clusters, explained=r2)
    reference = rows.reshuffled()
    shared = reference, Dependence.estimate(reference, encoding.inputs), find_aliases(rows, encoding.inputs)
    finals = [
        strongest.component.scaled,
        *(final_model(trained, *shared) for trained in components.networks[1:]),
    ]
    networks: list[Any] = [final.network for final in finals]
    sample = reference.sample(_SAMPLE_ROWS)
    in_sample = to_curves(
        sample,
        [final.conditional_mean(sample.x) for final in finals],
        [final.predictive_std(sample.x, sample.weight) for final in finals],
    )
    effects = np.transpose([network.total_effects(sample.x) for network in networks], (2, 1, 0))
    losses = np.sqrt(np.mean((effects @ loadings) ** 2, axis=1))

    variances = _weighted_mean((values - means) ** 2, rows)
    scales = np.where(loadings.any(axis=0), np.sqrt(variances), 1.0)
    omitted = components.omitted * oofs[-1].beats_constant() / scales**2  # Beyond noise there is only noise.
    targets, samples = [], []
    for t, column in enumerate(columns):
        transform = TargetTransform(float(means[t]), float(scales[t]))
        sample_noise = float(noise[t] / scales[t] ** 2 + 1e-30)
        tested, fitted = (curves.of_sample(t, transform, sample_noise) for curves in (held_out, in_sample))
        assessment = _assess_sample(column, tested, transform, losses[:, t] / scales[t], loadings[:, t].any())
        calibration = tested.calibrate().widened_to(fitted.calibrate())
        targets.append(
            Target(
                column,
                transform,
                calibration,
                assessment,
                residual_variance=sample_noise,
                is_deterministic=dataset.is_deterministic,
            )
        )
        n_known = int(np.sum(~np.isnan(values[rows.index, t])))
        samples.append(
            SampleInfo(n_known, float(omitted[t]), scatter_table(tested.rows.y, tested.predicted, transform))
        )

    def drift_reference() -> DriftReference:
        """Each sample's intervals are set on the held-out rows, so they hold the share that they should."""
        errors = held_out.predicted - held_out.observed
        return build_drift_reference(model, encoding, reference, test, errors, np.full(errors.shape, LEVEL))

    missing = partial(_errors_with_inputs_missing, dataset, oofs, held_out, means, loadings)
    assessment = replace(
        strongest.assessment,
        rmse=mse**0.5,
        r2=r2,
        diagnostics=(*strongest.assessment.diagnostics, *_check_samples(targets, omitted, variances, values)),
        evaluation=_evaluate(strongest.assessment, held_out, missing),
        drift_reference=Deferred(drift_reference),
    )
    choices = {"components": str(len(finals))}
    parts = tuple(
        Component(
            strongest.space,
            final.network,
            final.posterior,
            _share_densities(finals[0].input_mixture, final.input_mixture),
            choices,
            trained.result.holds_rows,
        )
        for final, trained in zip(finals, components.networks, strict=True)
    )
    rules = tuple(
        _common_rule([network.axes[k].basis for network in networks], marginal)
        for k, marginal in enumerate(encoding.reference_marginals)
    )
    curve = CurveInfo(strongest.response, assessment, tuple(samples), rules)
    model = Model(parts, tuple(targets), (loadings / scales).T.copy(), strongest.settings, options, curve)
    return model


def _weighted_mean(table: CurveValues, rows: Rows) -> PerSample:
    """Over these rows, without the blanks. The table is by `Rows.index`."""
    values = table[rows.index]
    return rows.weight @ np.nan_to_num(values) / (rows.weight @ ~np.isnan(values))


def _smooth_loadings(
    components: TrainedComponents, values: CurveValues, rows: Rows
) -> tuple[Loadings, PerSample]:
    """The loadings, with each sample's own noise evened out by its neighbours; and that noise's variance.

    A component that cannot be predicted is part of the noise.
    """
    pca, scores, networks, _ = components
    is_predictable = [True, *(trained.out_of_fold.beats_constant() for trained in networks[1:])]

    def noise_under(loadings: Loadings) -> PerSample:
        return _weighted_mean((values - pca.means - scores * is_predictable @ loadings) ** 2, rows)

    loadings = pca.loadings(len(networks))
    stderr = np.sqrt(noise_under(loadings) / np.sum(~np.isnan(values[rows.index]), axis=0))
    stderrs = np.outer(1 / pca.score_stds[: len(networks)], np.maximum(stderr, 1e-9 * pca.scales))
    varies = loadings.any(axis=0)
    loadings[:, varies] = whittaker_smooth(loadings[:, varies], stderrs[:, varies])
    return loadings, noise_under(loadings)


def _assess_sample(
    column: Column,
    tested: HeldOutPredictions,
    transform: TargetTransform,
    losses: np.ndarray,
    varies: np.bool,
) -> Assessment:
    rows, predicted, _ = tested
    if len(rows) < 2:
        raise InputError(
            f"Sample {column.name!r} is blank in nearly all the held-out rows, so the fit cannot be measured "
            "there. Leave that column out, or add rows."
        )
    r2 = 1 - rows.mse(predicted) / (rows.variance or 1) if varies else 1.0
    return Assessment(transform.difference_to_units(rows.rmse(predicted)), r2, losses)


def _evaluate(
    strongest: Assessment, held_out: _CurvePredictions, missing: Callable[[float], pd.DataFrame]
) -> Evaluation:
    """The strongest component's folds and learning curve, with the errors of the whole curve."""
    known = ~np.isnan(held_out.observed)
    observed, predicted = held_out.observed[known], held_out.predicted[known]
    transform = TargetTransform.min_max(observed)
    rmse = held_out.mse(held_out.predicted) ** 0.5 / transform.scale
    assert strongest.evaluation
    return replace(
        strongest.evaluation,
        linear_r2=None,
        interval_coverage=None,
        interval_width=None,
        by_group=None,
        over_time=None,
        errors=pd.DataFrame({"split": ["test"], "max_order": ["all"], "rmse": [rmse]}),
        missing=Deferred(partial(missing, transform.scale)),
        scatter=scatter_table(transform.to_scaled(observed), transform.to_scaled(predicted), transform),
    )


@threadpool_limits.wrap(1)
def _errors_with_inputs_missing(
    dataset: Dataset,
    oofs: Sequence[OutOfFold],
    held_out: _CurvePredictions,
    means: PerSample,
    loadings: Loadings,
    scale: float,
) -> pd.DataFrame:
    encoding = oofs[0].encoding
    missing = subsets(len(encoding.inputs), 1)[1:]

    def predict_without(fit: FoldFit) -> np.ndarray:
        return np.array(list(fit.dependent_model.conditional_mean_without(fit.test.x, missing)))

    def rmse(scores: Sequence[np.ndarray]) -> float:
        return held_out.mse(means + np.transpose(scores) @ loadings) ** 0.5 / scale

    conditional = np.array(
        [rmse(scores) for scores in np.stack([oof.pool(predict_without) for oof in oofs], axis=1)]
    )
    errors = conditional.copy()
    values = blank_values(encoding, dataset.blanks)
    for k in np.flatnonzero(~np.isnan(values)).tolist():
        errors[k] = rmse([oof.pool(partial(predict_with_blanks, (k,), values)) for oof in oofs])
    table = missing_table(missing, encoding.names, errors, scale)
    return table if np.isnan(values).all() else table.assign(rmse_conditional=conditional)


def _check_samples(
    targets: Sequence[Target], omitted: PerSample, variances: PerSample, values: CurveValues
) -> Iterator[Diagnostic]:
    notable = np.flatnonzero(variances >= NEGLIGIBLE_VARIANCE * variances.max())
    t = int(notable[omitted[notable].argmax()])
    if omitted[t] > CURVES.warn_omitted_variance:
        yield Diagnostic.severe(
            "too_few_components",
            f"The curve needs more than the {CURVES.max_components} components that are fitted: they miss "
            f"{omitted[t]:.1%} of the variance of {targets[t].column.name!r}. The bands allow for that. A "
            "jump or a wave that moves with the inputs does this. Fit a shorter stretch of the curve, or the "
            "samples that matter as several targets.",
            bears_on=["shares", "effects"],
        )
    poor = [targets[t] for t in notable.tolist() if targets[t].assessment.r2 < FAIR_R2]
    if 0 < len(poor) < len(notable):
        worst = min(poor, key=lambda target: target.assessment.r2)
        yield Diagnostic.severe(
            "poor_samples",
            f"{len(poor)} of the samples are fitted poorly, down to R² {worst.assessment.r2:z.2f} at "
            f"{worst.column.name!r}. Do not rely on their shares. targets.csv has each sample's R² (in "
            "Python, r2_).",
            bears_on=["shares"],
        )
    if np.isnan(values).any():
        yield Diagnostic(
            "blank_samples",
            f"{np.isnan(values).sum()} samples are blank. Their rows are kept, and the components are "
            "estimated from the rest of each curve.",
        )


def _common_rule(bases: Sequence[Basis], marginal: Marginal) -> QuadratureRule:
    """An input's quadrature rule, on the knots of all the components."""
    knots = [
        basis.knots if isinstance(basis, Polyline) else basis.chebyshev_knots(_TRACING_KNOTS)
        for basis in bases
    ]
    basis = Polyline(np.unique(np.concatenate(knots)))
    return basis.compress(QuadratureRule(*marginal.quadrature(basis.knots)))


def _share_densities(first: InputMixture | None, other: InputMixture | None) -> InputMixture | None:
    """Both have the same mixture components, but may have tempered their densities differently."""
    return (
        first
        and other
        and other.map_coordinates(
            lambda coordinate: replace(coordinate, density=first.coordinates[coordinate.index].density)
        )
    )
