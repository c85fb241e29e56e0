"""From a dataset of one target to its fitted model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nanova.base.errors import RunError
from nanova.data.dataset import Dataset
from nanova.data.links import LOGIT
from nanova.data.splits import Splitter
from nanova.fitting.blanks import with_blanks_read
from nanova.fitting.copies import with_copies_merged
from nanova.fitting.delivery import Delivery
from nanova.fitting.recipe import Recipe
from nanova.fitting.stages import Stages
from nanova.model.effects import strongest_pairs
from nanova.model.fitted import FittedModel
from nanova.model.record import Request
from nanova.model.spread import PairCounts

_PLOTTED_ROWS = 2000


@dataclass(frozen=True)
class Fit:
    """A fitted model while its rows are still at hand."""

    delivery: Delivery

    @property
    def stages(self) -> Stages:
        return self.delivery.stages

    @property
    def diverged(self) -> bool:
        return self.stages.first.diverged

    @property
    def model(self) -> FittedModel:
        """The model. It is an error to ask for it after training has diverged."""
        if self.diverged:
            raise RunError(" ".join(self.stages.first.warnings))
        return self.delivery.model

    def in_detail(self) -> FittedModel:
        """The model with what is too telling to be saved: single held-out rows in its scatter, and exact
        counts of rows in its strongest pairs. Its learning curve has the times too."""
        model, reference = self.model, self.delivery.reference
        pairs = strongest_pairs(model) if model.ranked else {}
        sides = {(j, k): (model.inputs[j].side, model.inputs[k].side) for j, k in pairs}
        counts = tuple(PairCounts.of(reference, pair, sides[pair], exact=True) for pair in sides)
        rows, predicted, _ = self.delivery.judging.outcome
        scaled = np.c_[rows.y, predicted][np.random.default_rng(0).permutation(len(rows))[:_PLOTTED_ROWS]]
        scatter = pd.DataFrame(model.transform.in_units(scaled), columns=["observed", "predicted"])
        assert model.evaluation
        scatter = model.evaluation.scatter if model.link == LOGIT else scatter
        evaluation = replace(model.evaluation, scatter=scatter, curve=self.stages.first.curve)
        return model.annotated(pair_counts=counts, evaluation=evaluation)


def fit(
    dataset: Dataset,
    recipe: Recipe,
    splitter: Splitter,
    rng: np.random.Generator,
    request: Request | None = None,
    *,
    label: str = "",
    watch_test: bool = False,
) -> Fit:
    """The splits depend on the dataset and on `rng` alone, so that different models meet the same rows."""
    dataset = with_copies_merged(dataset)
    if recipe.model.measure:  # The paper's networks take no empty cell.
        dataset = with_blanks_read(dataset)
    splits = splitter.split(dataset, rng, recipe.model.measure)
    stages = Stages.trained(recipe, splits, rng, label, watch_test=watch_test)
    return Fit(Delivery(dataset, stages, request_for(dataset, request or Request())))


def request_for(dataset: Dataset, request: Request) -> Request:
    """The request, with what the dataset says of itself."""
    names = "input_groups", "checksum", "weighted_by", "classes", "layout"
    return replace(request, **{name: getattr(dataset, name) for name in names})
