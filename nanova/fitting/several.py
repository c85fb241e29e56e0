"""Several targets, fitted side by side."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

import numpy as np

from nanova.base.errors import InputError, RunError
from nanova.data.dataset import Dataset
from nanova.data.splits import Splitter
from nanova.fitting.fit import fit
from nanova.fitting.recipe import Recipe
from nanova.model import storage
from nanova.model.outputs import Several
from nanova.model.record import Request
from nanova.training.helper import side_by_side


def fit_several(
    datasets: Sequence[Dataset],
    recipe: Recipe,
    splitter: Splitter,
    rng: np.random.Generator,
    request: Request,
) -> Several:
    """Each target starts from the same random numbers, so its model is the one that it would get alone."""
    jobs = [partial(_file_of, dataset, recipe, splitter, deepcopy(rng), request) for dataset in datasets]
    return storage.joined(side_by_side(__name__, jobs, "target"))


def _file_of(
    dataset: Dataset, recipe: Recipe, splitter: Splitter, rng: np.random.Generator, request: Request
) -> bytes:
    with named_in_errors(dataset):
        return storage.to_bytes(fit(dataset, recipe, splitter, rng, request).model)


@contextmanager
def named_in_errors(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except (InputError, RunError) as error:
        raise type(error)(f"For {dataset.target.name!r}: {error}") from error
