"""Read the correlations that a user declares between inputs."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from nanova.base.errors import InputError
from nanova.base.protocols import Subset
from nanova.data.column import Column
from nanova.io.names import find_name, resolve_input_index

_MIN_EIGENVALUE = 1e-9


def parse_correlation(stated: Any, columns: Sequence[Column]) -> dict[Subset, float]:
    """Key correlations by the indices of their two inputs, in ascending order.

    Raises
    ------
    InputError
        If `stated` is no dict from pairs of numeric inputs to correlations that can hold together.
    """
    example = "such as {('load', 'wind'): 0.8}"
    if not isinstance(stated, Mapping):
        raise InputError(f"correlation={stated!r} must be a dict, {example}.")
    names = [column.name for column in columns]
    correlation: dict[Subset, float] = {}
    for key, value in stated.items():
        if not (isinstance(key, tuple) and len(key) == 2):
            raise InputError(f"A correlation is between two inputs, {example}. It was given {key!r}.")
        pair = tuple(sorted(resolve_input_index(name, names) for name in key))
        both = " and ".join(repr(names[k]) for k in pair)
        if pair[0] == pair[1]:
            raise InputError(f"A correlation is between two different inputs, and not {both}.")
        if categories := [names[k] for k in pair if columns[k].levels]:
            raise InputError(
                f"{categories[0]!r} is categorical, so it has no order in which to be correlated."
            )
        if not (isinstance(value, Real) and -1 < float(value) < 1):
            raise InputError(
                f"The correlation of {both} is {value!r}. It must lie strictly between -1 and 1."
            )
        if correlation.setdefault(pair, float(value)) != value:
            raise InputError(f"{both} are given two correlations. Choose one.")
    if np.linalg.eigvalsh(correlation_matrix(range(len(names)), correlation)).min() < _MIN_EIGENVALUE:
        raise InputError(
            "These correlations cannot hold together: their matrix is not positive definite. A pair that is "
            "not named has none, so name it too, or make the others weaker."
        )
    return correlation


def split_correlations(items: Sequence[str], names: Sequence[str]) -> dict[tuple[str, str], float]:
    """Read items such as "load,wind=0.8" into the dict that `parse_correlation` takes.

    A name may itself hold a comma, so the two are split where both are among the inputs' `names`.
    """
    correlation: dict[tuple[str, str], float] = {}
    for item in items:
        listed, _, value = item.rpartition("=")
        pairs = [
            (listed[:n].strip(), listed[n + 1 :].strip()) for n, sign in enumerate(listed) if sign == ","
        ]
        try:
            pair = next((pair for pair in pairs if all(find_name(name, names) for name in pair)), pairs[0])
            number = float(value)
        except (IndexError, ValueError):
            raise InputError(f"Cannot read {item!r}. Write --correlation INPUT,INPUT=0.8.") from None
        if correlation.setdefault(pair, number) != number and not np.isnan(number):
            raise InputError(f"{pair[0]!r} and {pair[1]!r} are given two correlations. Choose one.")
    return correlation


def correlation_matrix(inputs: Sequence[int], correlation: Mapping[Subset, float]) -> np.ndarray:
    """Arrange the correlations of some pairs of these inputs as a matrix."""
    matrix = np.eye(len(inputs))
    for pair, value in correlation.items():
        i, j = map(inputs.index, pair)
        matrix[i, j] = matrix[j, i] = value
    return matrix
