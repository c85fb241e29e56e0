"""The fit of a curve: a network for each of its few components, all on the same rows and folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import ScaledModel
from nanova.anova.naming import term_name
from nanova.base.deferred import Deferred
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import subsets
from nanova.data.curves import NEGLIGIBLE_VARIANCE, CurveValues, whittaker_smooth
from nanova.data.dataset import CurveTargets, Dataset
from nanova.data.rows import Rows
from nanova.data.screening.informative_missing import fill_meaningful_blanks
from nanova.data.target_scale import TargetTransform
from nanova.fitting.build_model import Delivery
from nanova.fitting.config import FitConfig
from nanova.fitting.curve_components import Trained
from nanova.fitting.drift_reference import build_drift_reference
from nanova.fitting.error_tables import scaled_blanks, scatter_table, with_blanks
from nanova.fitting.fit import request_for
from nanova.fitting.folds import Fold
from nanova.fitting.out_of_fold import Judge, Outcome
from nanova.fitting.splits import Splits, Splitter
from nanova.inference.posterior import LEVEL
from nanova.model.component import Component
from nanova.model.curve import CurveInfo, SampleInfo
from nanova.model.drift.reference import DriftReference
from nanova.model.evaluation import FAIR_R2, Evaluation, ReportOptions
from nanova.model.model import Model
from nanova.model.target import Assessment, Target
from nanova.product.bases import Polyline, QuadratureRule
from nanova.product.input_mixture import InputMixture
from nanova.trainers.hyperparameters import CURVES

_ROWS = 500  # That show how a network varies.
_TRACING_KNOTS = 256


def fit_curve(
    dataset: Dataset, recipe: FitConfig, splitter: Splitter, rng: np.random.Generator, request: ReportOptions
) -> Model:
    if not recipe.model.measure:
        raise InputError("A curve needs model=product. Other models can take its samples as several targets.")
    assert dataset.curve
    samples, dataset = dataset.curve, fill_meaningful_blanks(dataset)
    splits = replace(splitter, once=True).split(dataset, rng, recipe.model.measure)
    trained = Trained.of(samples.values, splits, recipe, rng)
    with threadpool_limits(1):
        return _Assembly(dataset, samples, splits, trained, request_for(dataset, request)).model


class _Predicted(NamedTuple):
    rows: Rows
    values: CurveValues
    variances: CurveValues  # The components' part of them.


@dataclass(frozen=True)
class _Assembly:
    dataset: Dataset
    samples: CurveTargets
    splits: Splits
    trained: Trained
    request: ReportOptions

    @cached_property
    def model(self) -> Model:
        """The strongest component is analysed as a target would be, for the inputs and the warnings."""
        targets, samples = zip(*map(self._sample, range(len(self._means))), strict=True)
        mse = self._mse(self._held_out.values)
        r2 = 1 - mse / (self._mse(self._means) or 1)
        strongest = replace(self._deliveries[0], explained=r2).model
        assessment = replace(
            strongest.assessment,
            rmse=mse**0.5,
            r2=r2,
            diagnostics=(*strongest.assessment.diagnostics, *self._warnings(targets, samples)),
            evaluation=self._evaluation(strongest.assessment, mse**0.5),
            drift_reference=Deferred(self._baseline),
        )
        components = tuple(
            Component(
                strongest.space,
                final.network,
                final.posterior,
                final.input_mixture and _weighed_as(self._finals[0].input_mixture, final.input_mixture),
                {"components": str(len(self._finals))},
                stages.final.holds_rows,
            )
            for final, stages in zip(self._finals, self.trained.stages, strict=True)
        )
        rules = tuple(map(self._rule, range(len(self.dataset.inputs))))
        loadings = np.array(
            [self._loadings[:, t] / target.transform.scale for t, target in enumerate(targets)]
        )
        curve = CurveInfo(strongest.response, assessment, samples, rules)
        return Model(components, targets, loadings, strongest.settings, self.request, curve)

    @cached_property
    def _deliveries(self) -> list[Delivery]:
        return [Delivery(self.dataset, stages, self.request) for stages in self.trained.stages]

    @cached_property
    def _finals(self) -> list[Any]:
        return [delivery.final for delivery in self._deliveries]

    @cached_property
    def _loadings(self) -> Float[np.ndarray, "components samples"]:
        """Each sample has noise of its own, which its neighbours can even out."""
        found, count = self.trained.found, len(self._deliveries)
        noise = np.sqrt(self._noise_under(loadings := found.loadings(count)) / self._n_known)
        errors = np.outer(1 / found.score_stds[:count], np.maximum(noise, 1e-9 * found.scales))
        varies = loadings.any(axis=0)
        loadings[:, varies] = whittaker_smooth(loadings[:, varies], errors[:, varies])
        return loadings

    @cached_property
    def _n_known(self) -> np.ndarray:
        return np.sum(~np.isnan(self.samples.values[self.splits.all.index]), axis=0)

    def _mean(self, table: CurveValues, rows: Rows) -> Float[np.ndarray, " samples"]:
        """Over these rows, by their weights and without the blanks. The table is by `Rows.place`."""
        values = table[rows.index]
        return rows.weight @ np.nan_to_num(values) / (rows.weight @ ~np.isnan(values))

    def _noise_under(self, loadings: np.ndarray) -> Float[np.ndarray, " samples"]:
        """A variance. A component that cannot be predicted is part of it."""
        predictable = [not c or one.judging.explains for c, one in enumerate(self._deliveries)]
        left = self.samples.values - self._means - self.trained.scores * predictable @ loadings
        return self._mean(left**2, self.splits.all)

    @cached_property
    def _noise(self) -> Float[np.ndarray, " samples"]:
        return self._noise_under(self._loadings)

    @cached_property
    def _variances(self) -> Float[np.ndarray, " samples"]:
        return self._mean((self.samples.values - self._means) ** 2, self.splits.all)

    @property
    def _means(self) -> Float[np.ndarray, " samples"]:
        return self.trained.found.means

    def _predicted(self, rows: Rows, models: Sequence[ScaledModel]) -> _Predicted:
        parts = [
            (model.conditional_mean(rows.x), model.predictive_std(rows.x, rows.weight)) for model in models
        ]
        scores, spreads = np.transpose(parts, (1, 2, 0))
        return _Predicted(rows, self._means + scores @ self._loadings, spreads**2 @ self._loadings**2)

    @cached_property
    def _held_out(self) -> _Predicted:
        def of_fold(fold: Fold, *judges: Judge) -> _Predicted:
            return self._predicted(fold.test, [judge.asked(fold.test.x) for judge in judges])

        folds = map(of_fold, self.splits.folds, *(one.judging.judges for one in self._deliveries))
        rows, predicted, variances = zip(*folds, strict=True)
        return _Predicted(Rows.concatenate(*rows), np.vstack(predicted), np.vstack(variances))

    @cached_property
    def _own(self) -> _Predicted:
        """Some of the rows that the delivered networks were fitted to."""
        return self._predicted(self.splits.all.reshuffled().sample(_ROWS), self._finals)

    @cached_property
    def _losses(self) -> Float[np.ndarray, "inputs samples"]:
        effects = np.transpose(
            [model.network.total_effects(self._own[0].x) for model in self._finals], (2, 1, 0)
        )
        return np.sqrt(np.mean((effects @ self._loadings) ** 2, axis=1))

    @cached_property
    def _omitted(self) -> Float[np.ndarray, " samples"]:
        """The variance beyond the last component. If that one was noise, so is this."""
        return self.trained.left * self._deliveries[-1].judging.explains

    def _sample(self, t: int) -> tuple[Target, SampleInfo]:
        values = self.samples.values[:, t]
        varies = self._loadings[:, t].any()
        transform = TargetTransform(
            float(self._means[t]), float(self._variances[t] ** 0.5) if varies else 1.0
        )
        noise = self._noise[t] / transform.scale**2 + 1e-30

        def outcome_of(rows: Rows, predicted: CurveValues, variances: CurveValues) -> Outcome:
            spread = np.sqrt(noise / rows.weight + variances[:, t] / transform.scale**2)
            scaled = replace(rows, y=transform.to_scaled(values[rows.index]))
            return Outcome(scaled, transform.to_scaled(predicted[:, t]), spread).take(~np.isnan(scaled.y))

        rows, guesses, _ = outcome = outcome_of(*self._held_out)
        if len(rows) < 2:
            raise InputError(
                f"Sample {self.samples.columns[t].name!r} is blank in nearly all the held-out rows, "
                "so the fit cannot be judged there. Leave that column out, or add rows."
            )
        r2 = 1 - rows.mse(guesses) / (rows.variance or 1) if varies else 1.0
        target = Target(
            self.samples.columns[t],
            transform,
            outcome.calibration().widened_to(outcome_of(*self._own).calibration()),
            Assessment(
                transform.difference_to_units(rows.rmse(guesses)), r2, self._losses[:, t] / transform.scale
            ),
            residual_variance=float(noise),
        )
        omitted = float(self._omitted[t] / transform.scale**2)
        return target, SampleInfo(int(self._n_known[t]), omitted, scatter_table(rows.y, guesses, transform))

    def _mse(self, predicted: CurveValues) -> float:
        """Over all the samples of the judged rows."""
        rows = self._held_out[0]
        squares = (predicted - self.samples.values[rows.index]) ** 2
        return float(np.average(np.nanmean(squares, axis=1), weights=rows.weight))

    def _evaluation(self, strongest: Assessment, rmse: float) -> Evaluation:
        """The strongest component's folds and learning curve, with the errors of the whole curve."""
        rows, predicted, _ = self._held_out
        observed = self.samples.values[rows.index]
        known = ~np.isnan(observed)
        whole = TargetTransform.min_max(observed[known])
        assert strongest.evaluation
        return replace(
            strongest.evaluation,
            linear_r2=None,
            interval_coverage=None,
            interval_width=None,
            errors=pd.DataFrame({"split": ["test"], "max_order": ["all"], "rmse": [rmse / whole.scale]}),
            missing=Deferred(partial(self._with_inputs_missing, whole)),
            by_group=None,
            over_time=None,
            scatter=scatter_table(whole.to_scaled(observed[known]), whole.to_scaled(predicted[known]), whole),
        )

    def _baseline(self) -> DriftReference:
        """Each sample's intervals are set on these rows, so they hold the share that they should."""
        rows, predicted, _ = self._held_out
        errors, reference = predicted - self.samples.values[rows.index], self._deliveries[0].reference
        return build_drift_reference(
            self.model, self.splits.encoding, reference, rows, errors, np.full(errors.shape, LEVEL)
        )

    def _warnings(self, targets: Sequence[Target], samples: Sequence[SampleInfo]) -> Iterator[Diagnostic]:
        real = np.flatnonzero(self._variances >= NEGLIGIBLE_VARIANCE * self._variances.max()).tolist()
        t = max(real, key=lambda t: samples[t].omitted_variance)
        if (omitted := samples[t].omitted_variance) > CURVES.warn_omitted_variance:
            yield Diagnostic.severe(
                "too_few_components",
                f"The curve needs more than the {CURVES.max_components} components that are fitted: they "
                f"miss {omitted:.1%} of the variance of {targets[t].column.name!r}. The bands allow for "
                "that. A jump or a wave that moves with the inputs does this. Fit a shorter stretch of the "
                "curve, or the samples that matter as several targets.",
                bears_on=["shares", "effects"],
            )
        poor = [targets[t] for t in real if targets[t].assessment.r2 < FAIR_R2]
        if 0 < len(poor) < len(real):
            worst = min(poor, key=lambda target: target.assessment.r2)
            yield Diagnostic.severe(
                "poor_samples",
                f"{len(poor)} of the samples are fitted poorly, down to R² {worst.assessment.r2:z.2f} at "
                f"{worst.column.name!r}. Do not rely on their shares. targets.csv has each sample's R² (in "
                "Python, r2_).",
                bears_on=["shares"],
            )
        if blanks := np.isnan(self.samples.values).sum():
            yield (
                Diagnostic(
                    "blank_samples",
                    f"{blanks} samples are blank. Their rows are kept, and the components are estimated from "
                    "the rest of each curve.",
                )
            )

    @threadpool_limits.wrap(1)
    def _with_inputs_missing(self, whole: TargetTransform) -> pd.DataFrame:
        names = self.splits.encoding.names
        lost = subsets(len(names), 1)[1:]

        fills = scaled_blanks(self.splits.encoding, self.dataset.blanks)

        def without(judge: Judge) -> np.ndarray:
            return np.array(list(judge.informed.conditional_mean_without(judge.trial.test.x, lost)))

        def rmse(scores: Sequence[np.ndarray]) -> float:
            return self._mse(self._means + np.transpose(scores) @ self._loadings) ** 0.5

        judgings = [one.judging for one in self._deliveries]
        conditional = np.array(list(map(rmse, np.stack([one.pooled(without) for one in judgings], axis=1))))
        errors = conditional.copy()
        for k in np.flatnonzero(~np.isnan(fills)).tolist():
            errors[k] = rmse([one.pooled(partial(with_blanks, (k,), fills)) for one in judgings])
        table = {
            "missing": [term_name(one, names) for one in lost],
            "n_missing": 1,
            "rmse": errors / whole.scale,
            "rmse_in_units": errors,
        }
        return pd.DataFrame(
            table if np.isnan(fills).all() else table | {"rmse_conditional": conditional / whole.scale}
        )

    def _rule(self, k: int) -> QuadratureRule:
        bases = (model.network.axes[k].basis for model in self._finals)
        knots = [
            one.knots if isinstance(one, Polyline) else one.chebyshev_knots(_TRACING_KNOTS) for one in bases
        ]
        basis = Polyline(np.unique(np.concatenate(knots)))
        return basis.compress(
            QuadratureRule(*self.splits.encoding.reference_marginals[k].quadrature(basis.knots))
        )


def _weighed_as(first: InputMixture, other: InputMixture) -> InputMixture:
    """Both have the same mixtures, but may have tempered their densities differently."""
    mixtures = (
        replace(
            own,
            coordinates=tuple(
                replace(b, density=a.density) for a, b in zip(lead.coordinates, own.coordinates, strict=True)
            ),
        )
        for lead, own in zip(first.mixtures, other.mixtures, strict=True)
    )
    return InputMixture(tuple(mixtures))
