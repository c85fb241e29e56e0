"""The first runs of a simulator: a Latin hypercube that is spread evenly over pairs of inputs too."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from nanova.base.errors import InputError
from nanova.data.column import Column, DiscreteDistribution
from nanova.io import limits
from nanova.model.input_distribution import round_settings
from nanova.questions.parse_conditions import Condition, listed_values

_MOST_CELLS = 10_000_000
_MOST_TO_SPREAD = 20_000  # Cells. A larger hypercube is even enough as it is.


def design(distributions: Mapping[str, Any], n_runs: int, rng: np.random.Generator) -> pd.DataFrame:
    if not (isinstance(distributions, Mapping) and distributions):
        raise InputError(
            f"The distributions are {distributions!r}. They must be a dict, such as {{'load': norm(20, 3)}}."
        )
    limits.check_input_count(len(names := list(map(str, distributions))))
    limits.check_run_count(n_runs, _MOST_CELLS // len(names))
    spread = "random-cd" if n_runs * len(names) <= _MOST_TO_SPREAD else None
    probabilities = qmc.LatinHypercube(len(names), optimization=spread, rng=rng).random(n_runs)
    columns = map(_column, names, distributions.values(), probabilities.T)
    return pd.DataFrame(dict(zip(distributions, columns, strict=True)))


def _column(name: str, given: Any, probabilities: np.ndarray) -> np.ndarray:
    """Words are a category's levels. So are more than two numbers, which no range has."""
    weighted = isinstance(given, Mapping)
    items = [] if hasattr(given, "cdf") else listed_values(given.keys() if weighted else given)
    if any(isinstance(item, str | bool | np.bool_) for item in items) or len(items) > 2:
        places = dict(enumerate(map(given.get, items))) if weighted else dict.fromkeys(range(len(items)), 1)
        return pd.Series(items).to_numpy()[
            Condition.of(Column(name), places).distribution.icdf(probabilities).astype(int)
        ]
    distribution = Condition.of(Column(name), given).distribution
    values = distribution.icdf(probabilities)
    if isinstance(distribution, DiscreteDistribution):
        return values if (values % 1).any() else values.astype(int)
    (low, high), bulk = distribution.icdf(np.array([[0, 1], [0.25, 0.75]]))
    return round_settings(values, np.ptp(bulk) / max(1, len(values) / 100), low).clip(low, high)
