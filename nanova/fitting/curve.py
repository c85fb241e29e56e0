"""The fit of a curve: a network for each of its few components, all on the same rows and folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.anova.tables import term_name
from nanova.base.deferred import Deferred
from nanova.base.errors import InputError, Reservation
from nanova.base.protocols import subsets
from nanova.data.curves import FAINT, Components, Table, smoothed
from nanova.data.dataset import Dataset
from nanova.data.folds import Fold
from nanova.data.rows import Rows
from nanova.data.splits import Splits, Splitter
from nanova.data.transform import UNSCALED, TargetTransform
from nanova.fitting.blanks import with_blanks_read
from nanova.fitting.delivery import Delivery
from nanova.fitting.evaluating import scatter
from nanova.fitting.fit import request_for
from nanova.fitting.judging import Judge, Judging, Outcome
from nanova.fitting.recipe import Recipe
from nanova.fitting.stages import Stages
from nanova.model.curve import Component, Curve, Sample
from nanova.model.fitted import FittedModel
from nanova.model.record import Request
from nanova.product.bases import Polyline, Rule
from nanova.product.joint import Joint
from nanova.product.trainers.compression import within
from nanova.product.trainers.tuning import CURVES
from nanova.training.helper import side_by_side

_ROWS = 500  # That show how a network varies.
_TRACING_KNOTS = 256


def fit_curve(
    dataset: Dataset, recipe: Recipe, splitter: Splitter, rng: np.random.Generator, request: Request
) -> Curve:
    if not recipe.model.measure:
        raise InputError("A curve needs model=product. Other models can take its samples as several targets.")
    assert dataset.samples
    values, dataset = dataset.samples.values, with_blanks_read(dataset)
    splits = replace(splitter, once=True).split(dataset, rng, recipe.model.measure)
    with threadpool_limits(1):
        components = Components.of(values[: len(dataset.rows)], dataset.rows.weight)
        scores = components.scores(values, count := _count(components, len(dataset.rows)))
    enough = CURVES.enough * float(np.linalg.norm(components.sizes))
    jobs = [
        partial(
            _trained,
            recipe,
            _with_target(splits, scores[:, c]),
            own,
            hasty=c >= CURVES.careful,
            enough=enough,
        )
        for c, own in enumerate(rng.spawn(count))
    ]
    stages = side_by_side(__name__, jobs, "component")
    with threadpool_limits(1):
        return _Assembly(dataset, components, stages, request_for(dataset, request)).curve


def _count(components: Components, n_rows: int) -> int:
    """The fewest that leave little of any sample, besides noise."""
    left = _left(components, n_rows)
    return int(np.clip(np.argmax(left.max(axis=1) <= CURVES.omitted), 1, CURVES.most))


def _left(components: Components, n_rows: int) -> Float[np.ndarray, "counts samples"]:
    """The scaled variance of the components beyond each count, as far as they stand out from noise.

    Each sample's noise is read from the components that are too weak to be fitted. It gives sizes up to
    1 + √aspect times its own (Marchenko & Pastur 1967). With few samples or rows, there is nothing to read.
    """
    squares, directions = components.sizes**2, components.directions**2
    variances = squares[:, None] * directions
    if len(squares) > 2 * CURVES.most:
        weak, aspect = slice(CURVES.most, None), len(squares) / max(n_rows, len(components.means))
        noise = directions @ (variances[weak].sum(axis=0) / directions[weak].sum(axis=0).clip(1e-300))
        variances[squares < CURVES.above_noise * (1 + aspect**0.5) ** 2 * noise] = 0
    return np.vstack([variances[::-1].cumsum(axis=0)[::-1], np.zeros(len(components.means))])


def _with_target(splits: Splits, y: np.ndarray) -> Splits:
    """`y` is by the rows' places, and is not scaled."""

    def changed(rows: Rows) -> Rows:
        return replace(rows, y=y[rows.place])

    return replace(
        splits,
        folds=tuple(Fold(*map(changed, fold)) for fold in splits.folds),
        all=changed(splits.all),
        encoding=replace(splits.encoding, transform=UNSCALED),
    )


def _trained(
    recipe: Recipe, splits: Splits, rng: np.random.Generator, *, hasty: bool, enough: float
) -> Stages:
    """Every variance of the curve needs all pairs of units, so each network is given few.

    A weaker component that cannot be predicted is taken for noise, and for zero. Its doubt remains.
    """
    stages = Stages.trained(recipe, splits, rng, hasty=hasty, enough=enough)
    with threadpool_limits(1):
        judging = Judging(stages)
        tolerance = CURVES.gap * max(enough, judging.rmse)
        kept = TargetTransform(0.0, float(judging.explains or not hasty))
        return stages.changed(lambda network: within(network, splits.all, tolerance, rng).in_units(kept))


@dataclass(frozen=True)
class _Assembly:
    dataset: Dataset
    found: Components
    stages: Sequence[Stages]
    request: Request

    @cached_property
    def curve(self) -> Curve:
        samples = tuple(map(self._sample, range(len(self.found.means))))
        parts = tuple(
            Component(
                model.network,
                model.uncertainty,
                model.joint and _weighed_as(self._finals[0].joint, model.joint),
            )
            for model in self._finals
        )
        return Curve(
            self._outline(samples), parts, tuple(map(self._rule, range(len(self.dataset.inputs)))), samples
        )

    @cached_property
    def _deliveries(self) -> list[Delivery]:
        return [Delivery(self.dataset, stages, self.request) for stages in self.stages]

    @cached_property
    def _finals(self) -> list[Any]:
        return [delivery.final for delivery in self._deliveries]

    @cached_property
    def _loadings(self) -> Float[np.ndarray, "components samples"]:
        """Each sample has noise of its own, which its neighbours can even out."""
        loadings, sizes = self.found.loadings(len(self.stages)), self.found.sizes[: len(self.stages)]
        noise = np.sqrt(np.nanmean(self._left_by(loadings) ** 2, axis=0) / len(self.dataset.rows))
        varies = loadings.any(axis=0)
        errors = np.outer(1 / sizes, np.maximum(noise, 1e-9 * self.found.scales))
        loadings[:, varies] = smoothed(loadings[:, varies], errors[:, varies])
        return loadings

    @cached_property
    def _values(self) -> Table:
        assert self.dataset.samples
        return self.dataset.samples.values

    @cached_property
    def _held_out(self) -> tuple[Rows, Table, Table]:
        """The judged rows, their predictions, and the components' part of their variances."""
        outcomes = [delivery.judging.outcome for delivery in self._deliveries]
        predicted, spreads = np.transpose([outcome[1:] for outcome in outcomes], (1, 2, 0))
        return outcomes[0].rows, self.found.means + predicted @ self._loadings, spreads**2 @ self._loadings**2

    @cached_property
    def _own(self) -> tuple[Rows, Table, Table]:
        """The same for some of the rows that the delivered networks were fitted to."""
        rows = self._deliveries[0].reference.sample(_ROWS)
        parts = [(model.expected(rows.x), model.spread(rows.x, rows.weight)) for model in self._finals]
        predicted, spreads = np.transpose(parts, (1, 2, 0))
        return rows, self.found.means + predicted @ self._loadings, spreads**2 @ self._loadings**2

    @cached_property
    def _losses(self) -> Float[np.ndarray, "inputs samples"]:
        effects = np.transpose(
            [model.network.total_effects(self._own[0].x) for model in self._finals], (2, 1, 0)
        )
        return np.sqrt(np.mean((effects @ self._loadings) ** 2, axis=1))

    @cached_property
    def _residuals(self) -> Table:
        return self._left_by(self._loadings)

    def _left_by(self, loadings: np.ndarray) -> Table:
        """The noise. A component that cannot be predicted is part of it."""
        predictable = [not c or one.judging.explains for c, one in enumerate(self._deliveries)]
        scores = self.found.scores(self._values, len(self.stages)) * predictable
        return self._values - self.found.means - scores @ loadings

    @cached_property
    def _omitted(self) -> Float[np.ndarray, " samples"]:
        """The variance beyond the last component. If that one was noise, so is this."""
        left = _left(self.found, len(self.dataset.rows))[len(self.stages)]
        return left * self.found.scales**2 * self._deliveries[-1].judging.explains

    def _sample(self, t: int) -> Sample:
        assert self.dataset.samples
        values = self._values[:, t]
        varies = self._loadings[:, t].any()
        transform = TargetTransform(float(self.found.means[t]), float(np.nanstd(values)) if varies else 1.0)
        noise = np.nanmean(self._residuals[:, t] ** 2) / transform.scale**2 + 1e-30

        def outcome_of(rows: Rows, predicted: Table, variances: Table) -> Outcome:
            spread = np.sqrt(noise / rows.weight + variances[:, t] / transform.scale**2)
            scaled = replace(rows, y=transform.scaled(values[rows.place]))
            return Outcome(scaled, transform.scaled(predicted[:, t]), spread).take(~np.isnan(scaled.y))

        rows, guesses, _ = outcome = outcome_of(*self._held_out)
        if len(rows) < 2:
            raise InputError(
                f"Sample {self.dataset.samples.columns[t].name!r} is blank in nearly all the held-out rows, "
                "so the fit cannot be judged there. Leave that column out, or add rows."
            )
        return Sample(
            self.dataset.samples.columns[t],
            transform,
            self._loadings[:, t] / transform.scale,
            self._losses[:, t] / transform.scale,
            float(noise),
            float(self._omitted[t] / transform.scale**2),
            outcome.calibration().at_least(outcome_of(*self._own).calibration()),
            least / 10 if (least := np.nanmin(values)) >= 0 else None,
            transform.change_in_units(rows.rmse(guesses)),
            1 - rows.mse(guesses) / (rows.variance or 1) if varies else 1.0,
            scatter(rows.y, guesses, transform),
        )

    def _mse(self, predicted: Table) -> float:
        """Over all the samples of the judged rows."""
        rows = self._held_out[0]
        squares = (predicted - self._values[rows.place]) ** 2
        return float(np.average(np.nanmean(squares, axis=1), weights=rows.weight))

    def _outline(self, samples: Sequence[Sample]) -> FittedModel:
        """The strongest component's model, with the errors of the whole curve."""
        delivery, (rows, predicted, _) = self._deliveries[0], self._held_out
        observed = self._values[rows.place]
        mse, known = self._mse(predicted), ~np.isnan(observed)
        r2 = 1 - mse / (self._mse(self.found.means) or 1)
        model = replace(delivery, explained=r2).model
        assert model.evaluation
        whole = TargetTransform.onto_unit_range(observed[known])
        evaluation = replace(
            model.evaluation,
            linear_r2=None,
            interval_coverage=None,
            interval_width=None,
            errors=pd.DataFrame({"split": ["test"], "max_order": ["all"], "rmse": [mse**0.5 / whole.scale]}),
            missing=Deferred(partial(self._with_inputs_missing, whole)),
            by_group=None,
            over_time=None,
            scatter=scatter(whole.scaled(observed[known]), whole.scaled(predicted[known]), whole),
        )
        own = list(self._warnings(samples))
        return replace(
            model,
            hooker=None,
            duplicates=None,
            rmse=mse**0.5,
            r2=r2,
            choices={"components": str(len(self.stages))},
            weighing=None,
            holds_rows=any(one.stages.final.holds_rows for one in self._deliveries),
            warnings=(*model.warnings, *map(str, own)),
            reserved=model.reserved or any(isinstance(text, Reservation) for text in own),
            evaluation=evaluation,
        )

    def _warnings(self, samples: Sequence[Sample]) -> Iterator[str]:
        variances = np.nanvar(self._values, axis=0)
        real = [
            sample for sample, size in zip(samples, variances, strict=True) if size >= FAINT * variances.max()
        ]
        if (worst := max(real, key=lambda sample: sample.omitted)).omitted > CURVES.too_much:
            yield Reservation(
                f"The curve needs more than the {CURVES.most} components that are fitted: they miss "
                f"{worst.omitted:.1%} of the variance of {worst.column.name!r}. The bands allow for that. A "
                "jump or a wave that moves with the inputs does this. Fit a shorter stretch of the curve, or "
                "the samples that matter as several targets."
            )
        if blanks := np.isnan(self._values).sum():
            yield (
                f"{blanks} samples are blank. Their rows are kept, and the components are estimated from the "
                "rest of each curve."
            )

    @threadpool_limits.wrap(1)
    def _with_inputs_missing(self, whole: TargetTransform) -> pd.DataFrame:
        names = self.stages[0].splits.encoding.names
        lost = subsets(len(names), 1)[1:]

        def without(judge: Judge) -> np.ndarray:
            return np.array(list(judge.informed.expected_without(judge.trial.test.x, lost)))

        scores = np.stack([one.judging.pooled(without) for one in self._deliveries], axis=-1)
        errors = np.sqrt([self._mse(self.found.means + one @ self._loadings) for one in scores])
        return pd.DataFrame(
            {
                "missing": [term_name(one, names) for one in lost],
                "n_missing": 1,
                "rmse": errors / whole.scale,
                "rmse_in_units": errors,
            }
        )

    def _rule(self, k: int) -> Rule:
        bases = (model.network.axes[k].basis for model in self._finals)
        knots = [one.knots if isinstance(one, Polyline) else one.spaced(_TRACING_KNOTS) for one in bases]
        basis = Polyline(np.unique(np.concatenate(knots)))
        return basis.compress(Rule(*self.stages[0].splits.encoding.marginals[k].points(basis.knots)))


def _weighed_as(first: Joint, other: Joint) -> Joint:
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
    return Joint(tuple(mixtures))
