"""Several targets, fitted side by side."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

import numpy as np

from nanova.base.errors import InputError, RunError
from nanova.base.workers import side_by_side
from nanova.data.dataset import Dataset
from nanova.fitting.config import FitConfig
from nanova.fitting.fit import fit
from nanova.fitting.splits import Splitter
from nanova.model.evaluation import ReportOptions
from nanova.model.outputs import Several
from nanova.storage import archive


def fit_several(
    datasets: Sequence[Dataset],
    recipe: FitConfig,
    splitter: Splitter,
    rng: np.random.Generator,
    request: ReportOptions,
) -> Several:
    """Each target starts from the same random numbers, so its model is the one that it would get alone."""
    jobs = [partial(_file_of, dataset, recipe, splitter, deepcopy(rng), request) for dataset in datasets]
    return archive.joined(side_by_side(__name__, jobs, "target"))


def _file_of(
    dataset: Dataset, recipe: FitConfig, splitter: Splitter, rng: np.random.Generator, request: ReportOptions
) -> bytes:
    with named_in_errors(dataset):
        return archive.to_bytes(fit(dataset, recipe, splitter, rng, request).model)


@contextmanager
def named_in_errors(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except (InputError, RunError) as error:
        raise type(error)(f"For {dataset.target.name!r}: {error}") from error
