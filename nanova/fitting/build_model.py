"""From trained networks to the fitted model: everything that needs the rows is worked out here, once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, PerInput, ScaledModel
from nanova.anova.dispatch import build_scaled_model
from nanova.anova.hooker import Hooker, fit_hooker
from nanova.anova.naming import term_name
from nanova.base.deferred import Deferred
from nanova.base.diagnostics import Diagnostic
from nanova.base.progress import progress_bar
from nanova.base.threads import run_concurrently
from nanova.data.dataset import Dataset
from nanova.data.links import IDENTITY
from nanova.data.marginals import EmpiricalMarginal, Marginal, Quantiles, Range
from nanova.data.rows import Rows
from nanova.data.screening.aliases import Aliases, find_aliases
from nanova.data.screening.dependence import Dependence
from nanova.data.target_scale import TargetSupport
from nanova.fitting.config import FitConfig
from nanova.fitting.cross_validate import Stages
from nanova.fitting.diagnostics.fit_warnings import Doubts, about_a_link, about_zeros, doubts_about
from nanova.fitting.diagnostics.monotone_cost import Constraining
from nanova.fitting.diagnostics.residual_clusters import Clusters, find_clusters
from nanova.fitting.drift_reference import build_drift_reference
from nanova.fitting.error_tables import evaluate
from nanova.fitting.out_of_fold import Judging
from nanova.model.component import Component
from nanova.model.drift.reference import DriftReference
from nanova.model.evaluation import ReportOptions
from nanova.model.input_distribution import InputDistribution
from nanova.model.input_space import InputSpace
from nanova.model.inputs import Input
from nanova.model.marginal_grid import MarginalGrid, PairCounts, few_distinct_values
from nanova.model.model import Model
from nanova.model.target import Assessment, Target

_ROWS_FOR_LOSSES = 200
_PAIRED_INPUTS = 20  # The rows are counted over the pairs of this many inputs, the strongest ones.
_MAX_CELLS = 10_000  # In the map of such a pair. Only inputs with very many categories have more.


@dataclass(frozen=True)
class Delivery:
    dataset: Dataset
    stages: Stages
    request: ReportOptions
    # The rows that stand for the inputs' distribution, if they are not those that the network was fitted to.
    stand_in: Rows | None = None
    explained: float | None = None  # The R² of a whole curve, if this is one of its components.
    held_out_by: Clusters | None = None  # If the trials were tested on clusters that earlier ones have shown.

    @cached_property
    def clusters(self) -> Clusters:
        with threadpool_limits(1):
            run_concurrently(
                lambda: self.judging.outcome, lambda: self.final
            )  # Both take long, and both are needed.
            return self.held_out_by or find_clusters(self.dataset, self.judging)

    @cached_property
    def model(self) -> Model:
        encoding, final, judging = self.stages.splits.encoding, self.stages.final, self.judging
        with threadpool_limits(1), progress_bar(4, "analysis") as progress:
            clustered = self.clusters
            doubts = self._doubts()
            progress.update()
            evaluation = evaluate(judging, clustered, self.dataset.blanks, self.request, ranked=doubts.ranked)
            constraining, objections = Constraining(judging), list[Diagnostic]()
            if encoding.monotone:
                evaluation = replace(evaluation, scores={**evaluation.scores, **constraining.scores})
                objections += constraining.warnings()
            progress.update()
            losses = self._losses()
            progress.update()
            space = self._space(losses)
            calibration = judging.calibration(self.final)
        diagnostics = (
            *self.dataset.diagnostics,
            *final.warnings,
            *clustered.warnings,
            *objections,
            *doubts.warnings,
            *self._about_a_link(),
        )
        component = Component(
            space,
            final.network,
            self.final.posterior,
            self.final.input_mixture,
            {name: str(choice) for name, choice in final.choices.items()},
            final.holds_rows,
            encoding.monotone,
            final.stacking,
            self._hooker(),
            doubts.duplicates,
        )
        rmse = encoding.transform.difference_to_units(judging.rmse)
        target = Target(
            encoding.target,
            encoding.transform,
            calibration,
            Assessment(
                rmse, judging.r2, losses, doubts.ranked, diagnostics, evaluation, Deferred(self._baseline)
            ),
            encoding.link,
            encoding.floor,
            TargetSupport.from_values(self.dataset.rows.y),
            self.dataset.classes,
        )
        settings = self.stages.recipe.model_dump(include=set(FitConfig.model_fields))
        return Model((component,), (target,), np.eye(1), settings, self.request)

    @cached_property
    def reference(self) -> Rows:
        """The rows that stand for the inputs' distribution. New lots take away the favour of wild rows."""
        return (self.stand_in or self.stages.fitted).reshuffled()

    @cached_property
    def judging(self) -> Judging:
        return Judging(self.stages)

    @cached_property
    def final(self) -> ScaledModel:
        """The fit that is delivered."""
        training, rows = self.stages.final, self.stages.fitted
        means = np.array([values.mean() for values in self._known])
        encoding, groups = self.stages.splits.encoding, self._dependence.groups
        joint = self.stages.recipe.model.joint(training.network, self.reference, encoding, groups)
        if uncertainty := training.uncertainty:
            # If it claims less noise than the trials, no unseen row bears that out.
            noise = max(uncertainty.noise, self.judging.noise)
            uncertainty = replace(uncertainty, noise=noise, aliased=self._aliases.low_order_chains)
        return build_scaled_model(training.network, means, len(rows), uncertainty, joint)

    @cached_property
    def _aliases(self) -> Aliases:
        return find_aliases(self.stages.fitted, self.stages.splits.encoding.inputs)

    @cached_property
    def _known(self) -> list[np.ndarray]:
        """Each input's values in the fitted rows. One that is always empty counts as 0."""
        rows = self.stages.fitted
        return [
            values if len(values) else np.zeros(1)
            for values in map(rows.observed_values, range(rows.x.shape[1]))
        ]

    @cached_property
    def _dependence(self) -> Dependence:
        return Dependence.estimate(self.reference, self.stages.splits.encoding.inputs)

    def _doubts(self) -> Doubts:
        if self.request.decompose and isinstance(self.final, Decomposition):
            return doubts_about(self.final, self.judging, self._aliases, self.explained)
        return Doubts([Diagnostic("no_terms", self.final.obstacle)] if self.final.obstacle else [])

    def _about_a_link(self) -> Iterator[Diagnostic]:
        dataset, judging = self.dataset, self.judging
        if judging.explains:
            yield from about_zeros(dataset.target.name, dataset.link, *judging.outcome[:2])
        if dataset.table_positions is not None and dataset.link == IDENTITY and not dataset.curve:
            outcome = judging.outcome
            yield from about_a_link(
                dataset.target.name, dataset.rows.y, outcome.errors, outcome.predicted, judging.r2
            )

    def _hooker(self) -> Deferred[Hooker] | None:
        if not isinstance(self.final, Decomposition):
            return None
        columns = self.stages.splits.encoding.inputs
        return Deferred(partial(fit_hooker, self.final, self.reference, columns))

    def _baseline(self) -> DriftReference:
        model, (rows, predicted, _) = self.model, self.judging.outcome
        errors = model.target.transform.difference_to_units(predicted - rows.y)
        inside = self.judging.unfloored.is_inside(model.target.calibration, model.link)
        return build_drift_reference(
            model, self.stages.splits.encoding, self.reference, rows, errors[:, None], inside[:, None]
        )

    def _losses(self) -> PerInput:
        x = self.reference.sample(_ROWS_FOR_LOSSES).x
        n_known = np.maximum((~np.isnan(x)).sum(axis=0), 1)
        return np.sqrt(self.final.squared_total_effects(x).sum(axis=0) / n_known)

    def _space(self, losses: PerInput) -> InputSpace:
        encoding, inputs = self.stages.splits.encoding, self._inputs()
        return InputSpace(
            inputs,
            len(self.stages.fitted),
            self.dataset.checksum,
            encoding.measure_description,
            encoding.measure_is_empirical,
            self._pair_counts(inputs, losses),
            self._clear_pairs(),
            self.dataset.failure_regions,
        )

    def _inputs(self) -> tuple[Input, ...]:
        encoding = self.stages.splits.encoding

        def entry(k: int) -> Input:
            column, scale, known = encoding.inputs[k], encoding.input_scales[k], self._known[k]
            blank, values = self.dataset.blanks.get(k), scale.icdf(known)
            if blank and blank.informative and not column.levels:
                values = values[~np.isclose(known, scale.cdf(np.array(blank.value)))]
            return Input(
                replace(column, distribution=None),
                scale if isinstance(scale, Range) else Quantiles.from_distribution(scale),
                low := float(values.min()),
                high := float(values.max()),
                self.final.means[k],
                MarginalGrid.from_marginal(
                    column, scale, encoding.marginals[k], self.reference.observed_values(k)
                ),
                few_distinct_values(values[:0] if column.levels else values),
                blank,
                InputDistribution.from_marginal(column, scale, self._where_it_applies(k), low, high),
                "follows its declared distribution" if k in encoding.narrow_marginals else None,
            ).with_grid_snapped_to_blank()

        return tuple(map(entry, range(len(encoding.inputs))))

    def _where_it_applies(self, k: int) -> Marginal:
        """An input's marginal, without the value at which it is held elsewhere."""
        encoding, blank = self.stages.splits.encoding, self.dataset.blanks.get(k)
        if not (
            blank and blank.region.cuts and isinstance(encoding.reference_marginals[k], EmpiricalMarginal)
        ):
            return encoding.reference_marginals[k]
        x = self.dataset.rows.sample().x
        return EmpiricalMarginal(
            encoding.input_scales[k].cdf(x[~blank.region.contains(x) & ~np.isnan(x[:, k]), k])
        )

    def _pair_counts(self, inputs: Sequence[Input], losses: PerInput) -> tuple[PairCounts, ...]:
        strongest = sorted(sorted(range(len(inputs)), key=lambda k: -losses[k])[:_PAIRED_INPUTS])
        return tuple(
            PairCounts.from_rows(self.reference, (j, k), (inputs[j].map_axis, inputs[k].map_axis))
            for j, k in combinations(strongest, 2)
            if len(inputs[j].map_axis.grid.scaled) * len(inputs[k].map_axis.grid.scaled) <= _MAX_CELLS
        )

    def _clear_pairs(self) -> pd.DataFrame | None:
        names, dependence = self.stages.splits.encoding.names, self._dependence
        rows = [(term_name(pair, names), dependence.strength[pair]) for pair in dependence.strong_pairs]
        return pd.DataFrame(rows, columns=["pair", "strength"]) if rows else None
