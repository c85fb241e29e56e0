"""From trained networks to the fitted model: everything that needs the rows is worked out here, once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.anova.choosing import scaled_model
from nanova.anova.decomposition import Decomposition, ScaledModel
from nanova.anova.hooker import Hooker, hooker
from nanova.anova.tables import term_name
from nanova.base.deferred import Deferred
from nanova.base.progress import progress_bar
from nanova.base.protocols import PerRow
from nanova.data.aliases import Aliases, aliases
from nanova.data.dependence import Dependence
from nanova.data.encoding import Quantiles, Range
from nanova.data.rows import Rows
from nanova.fitting.doubts import Doubts, doubts_about
from nanova.fitting.evaluating import evaluate
from nanova.fitting.recipe import Recipe
from nanova.fitting.stages import Stages
from nanova.model.fitted import FittedModel, Input
from nanova.model.record import Request
from nanova.model.spread import PairCounts, Spread
from nanova.product.joint import Joint
from nanova.training.assignment import Training
from nanova.training.threads import together
from nanova.training.uncertainty import scores_of

_ROWS_FOR_LOSSES = 200
_PAIRED_INPUTS = 20  # The rows are counted over the pairs of this many inputs, the strongest ones.
_MAX_CELLS = 10_000  # In the map of such a pair. Only inputs with very many categories have more.


@dataclass(frozen=True)
class Delivery:
    stages: Stages
    request: Request
    notices: Sequence[str] = ()  # About the dataset.
    # The rows that stand for the inputs' distribution, if they are not those that the network was fitted to.
    stand_in: Rows | None = None

    @cached_property
    def model(self) -> FittedModel:
        splits, encoding, final = self.stages.splits, self.stages.splits.encoding, self.stages.final
        with threadpool_limits(1), progress_bar(4, "analysis") as progress:
            if splits.refit:  # Each fit then has mixtures of its own to learn.
                together(lambda: self.first, lambda: self.final)
            first, doubts = self.first, self._doubts()
            progress.update()
            evaluation = evaluate(first, self.judged, self.stages, self.request, ranked=doubts.ranked)
            progress.update()
            inputs = self._inputs()
            progress.update()
            pair_counts = self._pair_counts(inputs)
            predicted = first.expected((unseen := splits.calibrating).x)
        return FittedModel(
            inputs,
            encoding.target,
            encoding.transform,
            final.network,
            self.final.uncertainty,
            self.final.joint,
            self._hooker(),
            error_sizes=scores_of(predicted - unseen.y, unseen.x),
            rmse=encoding.transform.change_in_units(unseen.mse(predicted) ** 0.5),
            r2=1 - unseen.mse(predicted) / (unseen.variance or splits.fitted.variance),
            n_rows=len(splits.fitted),
            measure=encoding.measure,
            settings=self.stages.recipe.model_dump(include=set(Recipe.model_fields)),
            weighing=final.weighing,
            holds_rows=final.holds_rows,
            request=self.request,
            ranked=doubts.ranked,
            warnings=(*self.notices, *final.warnings, *doubts.warnings),
            evaluation=evaluation,
            pair_counts=pair_counts,
            dependence=self._clear_pairs(),
            duplicates=doubts.duplicates,
        )

    @cached_property
    def reference(self) -> Rows:
        """The rows that stand for the inputs' distribution. New lots take away the favour of wild rows."""
        return (self.stand_in or self.stages.splits.fitted).redrawn(np.random.default_rng(0))

    @cached_property
    def first(self) -> ScaledModel:
        """The first fit, with what the training rows alone say of missing inputs."""
        training, train = self.stages.first, self.stages.splits.train
        if self.stages.splits.refit:
            rows = train.redrawn(np.random.default_rng(0))
            joint = self._joint(training, rows, Dependence.of(rows, self.stages.splits.encoding.inputs))
        else:
            joint = self.final.joint
        return scaled_model(training.network, train.x.mean(axis=0), len(train), training.uncertainty, joint)

    @cached_property
    def judged(self) -> PerRow:
        """The first fit's predictions for the judging rows."""
        return self.first.expected(self.stages.splits.judging.x)

    @cached_property
    def final(self) -> ScaledModel:
        """The fit that is delivered."""
        training, rows = self.stages.final, self.stages.splits.fitted
        means = np.array([values.mean() for values in self._known])
        joint = self._joint(training, self.reference, self._dependence)
        uncertainty = training.uncertainty and replace(training.uncertainty, aliased=self._aliases.rivals)
        return scaled_model(training.network, means, len(rows), uncertainty, joint)

    @cached_property
    def _aliases(self) -> Aliases:
        return aliases(self.stages.splits.fitted, self.stages.splits.encoding.inputs)

    @cached_property
    def _known(self) -> list[np.ndarray]:
        """Each input's values in the fitted rows. One that is always empty counts as 0."""
        rows = self.stages.splits.fitted
        return [values if len(values) else np.zeros(1) for values in map(rows.known, range(rows.x.shape[1]))]

    @cached_property
    def _dependence(self) -> Dependence:
        return Dependence.of(self.reference, self.stages.splits.encoding.inputs)

    def _joint(self, training: Training[Any], rows: Rows, dependence: Dependence) -> Joint | None:
        columns = self.stages.splits.encoding.inputs
        return self.stages.recipe.model.joint(training.network, rows, columns, dependence.groups)

    def _doubts(self) -> Doubts:
        if self.request.decompose and isinstance(self.final, Decomposition):
            return doubts_about(self.final, self.first.network, self.stages.splits, self._aliases)
        return Doubts([self.final.obstacle] if self.final.obstacle else [])

    def _hooker(self) -> Deferred[Hooker] | None:
        if not isinstance(self.final, Decomposition):
            return None
        columns = self.stages.splits.encoding.inputs
        return Deferred(partial(hooker, self.final, self.reference, columns))

    def _inputs(self) -> tuple[Input, ...]:
        encoding, x = self.stages.splits.encoding, self.reference.sample(_ROWS_FOR_LOSSES).x
        losses = np.sqrt(self.final.squared_losses(x).sum(axis=0) / np.maximum((~np.isnan(x)).sum(axis=0), 1))

        def entry(k: int) -> Input:
            column, scale, known = encoding.inputs[k], encoding.input_scales[k], self._known[k]
            low, high = scale.icdf(np.array([known.min(), known.max()])).tolist()
            saved = scale if isinstance(scale, Range) else Quantiles.of(scale)
            spread = Spread.of(column, scale, encoding.marginals[k], self.reference.known(k))
            return Input(
                replace(column, distribution=None), saved, low, high, self.final.means[k], losses[k], spread
            )

        return tuple(map(entry, range(len(encoding.inputs))))

    def _pair_counts(self, inputs: Sequence[Input]) -> tuple[PairCounts, ...]:
        strongest = sorted(sorted(range(len(inputs)), key=lambda k: -inputs[k].loss)[:_PAIRED_INPUTS])
        return tuple(
            PairCounts.of(self.reference, (j, k), (inputs[j].side, inputs[k].side))
            for j, k in combinations(strongest, 2)
            if len(inputs[j].side.grid.scaled) * len(inputs[k].side.grid.scaled) <= _MAX_CELLS
        )

    def _clear_pairs(self) -> pd.DataFrame | None:
        names, dependence = self.stages.splits.encoding.names, self._dependence
        rows = [(term_name(pair, names), dependence.strength[pair]) for pair in dependence.clear_pairs]
        return pd.DataFrame(rows, columns=["pair", "strength"]) if rows else None
