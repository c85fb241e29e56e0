"""Read the condition that a user states for one input: a distribution, a range, or certain values."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.column import Column, UnivariateDistribution
from nanova.data.distributions import ScipyDistribution, discrete
from nanova.data.marginals import Atoms, Range
from nanova.data.parsing import cells

_MAX_COUNTS = 1000  # A wider range of whole numbers is taken as continuous.
_MAX_LISTED = 8  # Values that a description names one by one.


class Condition(NamedTuple):
    """The distribution that an input is to follow.

    Attributes
    ----------
    distribution
        In the input's units. A category is its index among the levels.
    description
        The words that follow the input's name, such as "is fixed at 20".
    """

    distribution: UnivariateDistribution
    description: str


def parse_condition(column: Column, stated: Any, *, is_count: bool = False) -> Condition:
    """Read the condition on one input.

    Parameters
    ----------
    column
        The input.
    stated
        A frozen SciPy distribution, a range (low, high), one value, a list of categories or of three or more
        numbers, or a dict from such values to their weights.
    is_count
        Whether a range between two whole numbers means only the whole numbers in it.

    Examples
    --------
    >>> parse_condition(Column("load"), (10, 20)).description
    'is uniform from 10 to 20'
    """
    name = column.name
    if hasattr(stated, "cdf"):
        if column.levels:
            raise InputError(f"{name!r} is categorical, so it takes no distribution. Name its levels.")
        distribution = ScipyDistribution.from_frozen(name, stated)
        return Condition(distribution, f"follows {distribution.describe()}")
    if isinstance(stated, Mapping):
        return _discrete(column, list(stated), list(stated.values()))
    items = as_list(stated)
    if len(items) == 1 or column.levels or (len(items) > 2 and not isinstance(stated, tuple)):
        return _discrete(column, items, np.ones(len(items)))

    if len(items) != 2:
        raise InputError(
            f"{name!r} is a number, so its range has two ends. It was given {len(items)} values."
        )
    low, high = parse_values(column, items)
    if low > high:
        raise InputError(f"The range of {name!r} goes from {low:g} down to {high:g}. Swap its ends.")
    if low == high:
        return _discrete(column, [low], [1])
    if is_count and low.is_integer() and high.is_integer() and high - low <= _MAX_COUNTS:
        counts = np.arange(low, high + 1)
        atoms = Atoms.from_values(counts, np.ones(len(counts)))
        return Condition(atoms, f"is any whole number from {low:g} to {high:g}, equally often")
    return Condition(Range(low, high - low), f"is uniform from {low:.10g} to {high:.10g}")


def names_levels(stated: Any) -> bool:
    """Tell whether what is stated for an input that no table describes makes it categorical."""
    return not hasattr(stated, "cdf") and any(
        isinstance(item, str | bool | np.bool_) for item in as_list(stated)
    )


def as_frozen(name: str, stated: Any) -> Any:
    """Turn one number, or a list or a dict of them, into a SciPy distribution. Anything else stays."""
    is_listed = isinstance(stated, Mapping | Real) or (pd.api.types.is_list_like(stated) and len(stated) != 2)
    if not is_listed or names_levels(stated):
        return stated
    distribution = parse_condition(Column(name), stated).distribution
    assert isinstance(distribution, Atoms)
    return discrete(distribution.values, distribution.masses)


def known_levels(column: Column, stated: Any) -> Any:
    """Keep those stated levels of a categorical input that some row has, if there are any."""
    if hasattr(stated, "cdf"):
        return stated
    weights = stated if isinstance(stated, Mapping) else dict.fromkeys(as_list(stated), 1)
    indices = cells.to_level_indices(_as_cells(list(weights)), column.levels)
    present = {
        level: weights[level] for level, index in zip(weights, indices, strict=True) if np.isfinite(index)
    }
    return present or weights


def _discrete(column: Column, items: list[Any], weights: Any) -> Condition:
    weights = pd.to_numeric(pd.Series(weights), errors="coerce").to_numpy(float)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError(f"{column.name!r} needs at least one value, and weights that are not negative.")
    atoms = Atoms.from_values(parse_values(column, items), weights)
    labels = [format_value(column, value) for value in atoms.values]
    if len(labels) == 1:
        return Condition(atoms, f"is fixed at {labels[0]}")
    if len(labels) > _MAX_LISTED:
        return Condition(atoms, f"takes {len(labels)} values, from {labels[0]} to {labels[-1]}")
    shares = [f"{label} ({mass:.0%})" for label, mass in zip(labels, atoms.masses, strict=True)]
    return Condition(atoms, f"is {' or '.join(shares)}")


def parse_values(column: Column, items: list[Any]) -> np.ndarray:
    """Read values of an input as a table's cells are read: a number may have its unit, and so on.

    Returns
    -------
    The numbers, or the categories' indices among the levels.

    Raises
    ------
    InputError
        If an item is not a finite number, or not one of the levels.
    """
    series = _as_cells(items)
    if column.levels:
        values = cells.to_level_indices(series, column.levels)
    else:
        values = cells.coerce_numbers(series, column.stated_unit)
    if np.isfinite(values).all():
        return values
    invalid = items[np.isfinite(values).argmin()]
    if column.levels:
        raise unknown_choice_error(f"level of {column.name!r}:", str(invalid), column.levels)
    unit = f", in {column.stated_unit}" if column.stated_unit else ""
    raise InputError(f"{column.name!r} cannot be {invalid!r}. It takes finite numbers{unit}.")


def _as_cells(items: list[Any]) -> pd.Series:
    scalars = [item if pd.api.types.is_scalar(item) else repr(item) for item in items]
    return cells.with_default_dtype(pd.Series(scalars, dtype=object).infer_objects())


def format_value(column: Column, value: float) -> str:
    """Write a value of an input for a message: a category by its quoted name, or else the number."""
    return repr(column.levels[int(value)]) if column.levels else f"{value:.10g}"


def as_list(stated: Any) -> list[Any]:
    """Return the items of a collection, or a list of just this value."""
    return list(stated) if pd.api.types.is_list_like(stated) else [stated]
