"""From a dataset of one target to its fitted model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nanova.base.diagnostics import messages
from nanova.base.errors import RunError
from nanova.data.dataset import Dataset
from nanova.data.distributions import identify_family
from nanova.data.links import LOGIT
from nanova.data.screening.duplicate_rows import merge_duplicate_rows
from nanova.data.screening.informative_missing import fill_meaningful_blanks
from nanova.fitting.build_model import Delivery
from nanova.fitting.config import FitConfig
from nanova.fitting.cross_validate import Stages
from nanova.fitting.splits import Splitter
from nanova.model.evaluation import ReportOptions
from nanova.model.model import Model

_LISTED_ROWS = 2000
_MEMORISED = 2  # A fit has memorised the clusters if it errs this many times as much on new ones.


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

    def raise_if_diverged(self) -> None:
        if self.diverged:
            raise RunError(" ".join(messages(self.stages.first.warnings)))

    @property
    def model(self) -> Model:
        """The model. It is an error to ask for it after training has diverged."""
        self.raise_if_diverged()
        return self.delivery.model

    def with_times(self) -> Model:
        """The model with the seconds in its learning curve. A saved one has none, to be repeatable."""
        evaluation = self.model.assessment.evaluation
        assert evaluation
        return self.model.with_assessment(evaluation=replace(evaluation, history=self.stages.first.history))

    def held_out_rows(self) -> pd.DataFrame | None:
        """The observed and predicted targets of single rows, which no model holds. None for classes."""
        if self.model.link == LOGIT:
            return None
        rows, predicted, _ = self.delivery.judging.outcome
        scaled = np.c_[rows.y, predicted][np.random.default_rng(0).permutation(len(rows))[:_LISTED_ROWS]]
        return pd.DataFrame(self.model.target.transform.to_units(scaled), columns=["observed", "predicted"])


def fit(
    dataset: Dataset,
    recipe: FitConfig,
    splitter: Splitter,
    rng: np.random.Generator,
    request: ReportOptions | None = None,
    *,
    label: str = "",
    watch_test: bool = False,
) -> Fit:
    """The splits depend on the dataset and on `rng` alone, so that different models meet the same rows."""
    dataset = merge_duplicate_rows(dataset)
    if recipe.model.measure:  # The paper's networks take no empty cell.
        dataset = fill_meaningful_blanks(dataset)

    def train(dataset: Dataset) -> Delivery:
        splits = splitter.split(dataset, rng, recipe.model.measure)
        stages = Stages.trained(recipe, splits, rng, label, watch_test=watch_test)
        return Delivery(dataset, stages, request_for(dataset, request or ReportOptions()))

    delivery = train(dataset)
    if splitter.refit and not delivery.stages.first.diverged:
        delivery = _allowing_for_clusters(delivery, train, rng)
    return Fit(delivery)


def _allowing_for_clusters(
    delivery: Delivery, train: Callable[[Dataset], Delivery], rng: np.random.Generator
) -> Delivery:
    """If the rows come in clusters, random folds flatter the fit, so it is tested on whole clusters.

    If it fails there, it has memorised them. It is then made anew, as if the user had named them.
    """
    dataset, found = delivery.dataset, delivery.clusters
    if (numbers := found.numbers(dataset.rows)) is None:
        return delivery
    found = found._replace(
        rmse_within=delivery.stages.splits.encoding.transform.difference_to_units(delivery.judging.rmse)
    )
    retested = replace(
        delivery, stages=delivery.stages.held_out_by(numbers, found.name, rng), held_out_by=found
    )
    if retested.judging.rmse <= _MEMORISED * delivery.judging.rmse:
        return retested
    return train(found.declared_in(dataset, numbers))


def request_for(dataset: Dataset, request: ReportOptions) -> ReportOptions:
    """The request, with what the dataset says of itself."""
    families = {
        column.name: family for column in dataset.inputs if (family := identify_family(column.distribution))
    }
    return replace(
        request,
        families=families,
        weighted_by=dataset.weight_name,
        input_groups=dataset.input_groups,
        layout=dataset.layout,
    )
