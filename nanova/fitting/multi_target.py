"""One model from any number of targets. Several are fitted side by side, each as if it were alone."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

import numpy as np

from nanova.base.errors import InputError, RunError
from nanova.base.workers import side_by_side
from nanova.data.dataset import Dataset
from nanova.fitting.config import FitConfig
from nanova.fitting.curve import fit_curve
from nanova.fitting.fit import Fit, fit
from nanova.fitting.splits import Splitter
from nanova.model.evaluation import ReportOptions
from nanova.model.model import Model
from nanova.storage import archive

Result = TypeVar("Result")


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
    return Model.join([archive.from_bytes(file, "A target's model") for file in files])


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
