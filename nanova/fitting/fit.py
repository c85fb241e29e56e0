"""From datasets to their fitted model. Several targets are fitted side by side, each as if it were alone."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from nanova.base.errors import InputError, RunError
from nanova.base.workers import side_by_side
from nanova.data.dataset import Dataset
from nanova.data.links import LOGIT
from nanova.data.screening.duplicate_rows import merge_duplicate_rows
from nanova.data.screening.informative_missing import fill_meaningful_blanks
from nanova.fitting.build_model import build_model, options_for
from nanova.fitting.config import FitConfig
from nanova.fitting.curve import fit_curve
from nanova.fitting.diagnostics.residual_clusters import Clusters, find_clusters
from nanova.fitting.splits import Splitter
from nanova.fitting.training import NO_CONTEXT, Trained, retest_by_clusters, train
from nanova.model.evaluation import ReportOptions
from nanova.model.model import Model
from nanova.storage import archive
from nanova.trainers.interface import RunContext

Result = TypeVar("Result")

_LISTED_ROWS = 2000
_MEMORISED = 2  # A fit has memorised the clusters if it errs this many times as much on new ones.
_MIN_R2_ANEW = -1  # Below this, a fit that is made anew is far worse than a constant on new clusters.


@dataclass(frozen=True)
class Fit:
    """A fitted `model`, with what was `trained` for it. That still has the rows, which no model holds."""

    model: Model
    trained: Trained

    def with_times(self) -> Model:
        """Return the model with the seconds in its learning curve. A saved one has none, to be repeatable."""
        evaluation = self.model.assessment.evaluation
        assert evaluation
        return self.model.with_assessment(evaluation=replace(evaluation, history=self.trained.result.history))

    def held_out_rows(self) -> pd.DataFrame | None:
        """Return the observed and predicted targets of some held-out rows, or None for classes."""
        if self.model.link == LOGIT:
            return None
        rows, predicted, _ = self.trained.out_of_fold.predictions
        scaled = np.c_[rows.y, predicted][np.random.default_rng(0).permutation(len(rows))[:_LISTED_ROWS]]
        return pd.DataFrame(self.model.target.transform.to_units(scaled), columns=["observed", "predicted"])


def fit(
    dataset: Dataset,
    config: FitConfig,
    splitter: Splitter,
    rng: np.random.Generator,
    options: ReportOptions | None = None,
    context: RunContext = NO_CONTEXT,
) -> Fit:
    """Fit a dataset's target.

    If the rows come in clusters, random folds flatter the fit, so it is tested on whole clusters. If it fails
    there, it has memorised them. It is then made anew, as if the user had named them. If that fails on
    new clusters too, the first fit stays, since it at least serves the known ones.

    Parameters
    ----------
    dataset, config, splitter, rng
        The rows, the model with its optimizer, how to divide the rows, and the source of randomness.
    options
        What is to be reported.
    context
        What a run adds.
    """
    train_on = partial(train, config=config, rng=rng, context=context)
    dataset = prepare(dataset, config)
    trained = train_on(splitter.split(dataset, rng, config.scaling))

    clusters = find_clusters(dataset, trained.out_of_fold)
    numbers = clusters.number_rows(dataset.rows) if splitter.refit else None
    if numbers is not None:
        rmse_within = trained.out_of_fold.rmse
        clusters = clusters._replace(
            rmse_within=trained.splits.encoding.transform.difference_to_units(rmse_within)
        )
        trained = retest_by_clusters(trained, numbers, clusters.name, rng)
        if trained.out_of_fold.rmse > _MEMORISED * rmse_within:
            grouped = clusters.declare_in(dataset, numbers)
            anew = train_on(splitter.split(grouped, rng, config.scaling))
            if anew.out_of_fold.r2 > _MIN_R2_ANEW:
                dataset, clusters, trained = grouped, Clusters(), anew

    return Fit(
        build_model(dataset, trained, options_for(dataset, options or ReportOptions()), clusters), trained
    )


def prepare(dataset: Dataset, config: FitConfig) -> Dataset:
    """Turn copies of a row into its weight, and give a value to the empty cells that mean something."""
    dataset = merge_duplicate_rows(dataset)
    takes_blanks = config.model.name == "product"
    return fill_meaningful_blanks(dataset) if takes_blanks else dataset


def fit_model(
    datasets: Sequence[Dataset],
    config: FitConfig,
    splitter: Splitter,
    rng: np.random.Generator,
    options: ReportOptions,
) -> Model:
    """Fit a curve, or else each dataset's target."""
    if datasets[0].curve:
        return fit_curve(datasets[0], config, splitter, rng, options)
    if len(datasets) == 1:
        return fit(datasets[0], config, splitter, rng, options).model
    files = fit_targets(datasets, config, splitter, rng, options, _to_file)
    return Model.join([archive.from_bytes(file, "A target's model", config.user_code) for file in files])


def fit_targets(
    datasets: Sequence[Dataset],
    config: FitConfig,
    splitter: Splitter,
    rng: np.random.Generator,
    options: ReportOptions,
    finish: Callable[[Fit], Result],
    module: str = __name__,
    **keywords: Any,
) -> list[Result]:
    """Fit each dataset's target. Each starts from the same random numbers, as it would alone.

    Parameters
    ----------
    datasets
        One for each target.
    config, splitter, rng, options, **keywords
        As for `fit`.
    finish
        What to keep of each fit. It may run in another process, so it and its result must pickle.
    module
        What such a process imports while it waits for a target.

    Raises
    ------
    InputError, RunError
        If one of several targets cannot be fitted, or its training diverges. The message names it.
    """
    fits = [
        partial(fit, dataset, config, splitter, deepcopy(rng), options, **keywords) for dataset in datasets
    ]
    jobs = [partial(_fit_one, datasets[t].target.name, fits[t], finish) for t in range(len(fits))]
    return side_by_side(module, jobs, "target")


def _fit_one(name: str, run_fit: Callable[[], Fit], finish: Callable[[Fit], Result]) -> Result:
    try:
        return finish(run_fit())
    except (InputError, RunError) as error:
        raise (InputError if isinstance(error, InputError) else RunError)(f"For {name!r}: {error}") from error


def _to_file(fitted: Fit) -> bytes:
    """A model that still holds its rows can only go from one process to another as its file."""
    return archive.to_bytes(fitted.model)
