"""What a user may ask an input to be: a distribution, a range, one value, or some of its categories."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.column import Column, UnivariateDistribution
from nanova.data.distributions import ScipyDistribution
from nanova.data.marginals import Atoms, Range
from nanova.data.parsing import cells

_MOST_COUNTS, _MOST_NAMED = 1000, 8


class Condition(NamedTuple):
    distribution: UnivariateDistribution
    words: str  # To follow the input's name.

    @classmethod
    def of(cls, column: Column, given: Any, *, is_count: bool = False) -> Self:
        if hasattr(given, "cdf"):
            if column.levels:
                raise InputError(
                    f"{column.name!r} is categorical, so it takes no distribution. Name its levels."
                )
            return cls(
                distribution := ScipyDistribution.from_frozen(column.name, given),
                f"follows {distribution.describe()}",
            )
        if isinstance(given, Mapping):
            return cls.among(column, _atoms(column, list(given), list(given.values())))
        listed = listed_values(given)
        if len(listed) == 1 or column.levels or (len(listed) > 2 and not isinstance(given, tuple)):
            return cls.among(column, _atoms(column, listed, np.ones(len(listed))))
        if len(listed) != 2:
            raise InputError(
                f"{column.name!r} is a number, so its range has two ends. It was given {len(listed)} values."
            )
        low, high = parse_values(column, listed)
        if low > high:
            raise InputError(
                f"The range of {column.name!r} goes from {low:g} down to {high:g}. Swap its ends."
            )
        if low == high:
            return cls.of(column, low)
        if is_count and not (low % 1 or high % 1) and high - low <= _MOST_COUNTS:
            counts = _atoms(column, list(np.arange(low, high + 1)), np.ones(int(high - low) + 1))
            return cls(counts, f"is any whole number from {low:g} to {high:g}, equally often")
        return cls(
            Range(low, high - low),
            f"is uniform from {format_value(column, low)} to {format_value(column, high)}",
        )

    @classmethod
    def among(cls, column: Column, atoms: Atoms) -> Self:
        names = [format_value(column, value) for value in atoms.values]
        if len(names) == 1:
            return cls(atoms, f"is fixed at {names[0]}")
        if len(names) > _MOST_NAMED:
            return cls(atoms, f"takes {len(names)} values, from {names[0]} to {names[-1]}")
        each = (f"{name} ({mass:.0%})" for name, mass in zip(names, atoms.masses, strict=True))
        return cls(atoms, f"is {' or '.join(each)}")


def listed_values(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def format_value(column: Column, value: float) -> str:
    return repr(column.levels[int(value)]) if column.levels else f"{value:.10g}"


def _atoms(column: Column, listed: list[Any], weights: Any) -> Atoms:
    weights = pd.to_numeric(pd.Series(weights), errors="coerce").to_numpy(float)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError(f"{column.name!r} needs at least one value, and weights that are not negative.")
    return Atoms.from_values(parse_values(column, listed), weights)


def parse_values(column: Column, listed: list[Any]) -> np.ndarray:
    """Each is read as a table's cell would be."""
    given = pd.Series([item if pd.api.types.is_scalar(item) else repr(item) for item in listed], dtype=object)
    given = cells.with_default_dtype(given.infer_objects())
    values = (
        cells.to_level_indices(given, column.levels)
        if column.levels
        else cells.coerce_numbers(given, column.stated_unit)
    )
    if not (known := np.isfinite(values)).all():
        stray = listed[known.argmin()]
        if column.levels:
            raise unknown_choice_error(f"level of {column.name!r}:", str(stray), column.levels)
        unit = f", in {column.stated_unit}" if column.stated_unit else ""
        raise InputError(f"{column.name!r} cannot be {stray!r}. It takes finite numbers{unit}.")
    return values
