"""Check the arguments of the public methods, and convert them to the forms that the library works with."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.data.parsing.dataframes import as_pandas
from nanova.io.names import find_name, resolve_input_index, resolve_name

TableLike = Any  # A DataFrame of any library, or anything that makes an array of rows.
Seed = int | np.random.RandomState | None


def make_rng(seed: Seed) -> np.random.Generator:
    """Make a generator from a `random_state` as scikit-learn understands it."""
    if not isinstance(seed, Integral):
        seed = check_random_state(seed).randint(2**31)
    return np.random.default_rng(seed)


def as_rows(X: TableLike) -> TableLike:
    """Convert new rows to a DataFrame, unless they are a plain array or list.

    A Series is one row, as `X.iloc[0]` is. MLflow sends a dict of columns, or a list of dicts.
    """
    if isinstance(X, pd.Series):
        return pd.DataFrame([X.to_list()], index=None if X.name is None else [X.name], columns=X.index)
    if isinstance(X, Mapping):
        columns = {name: np.atleast_1d(np.array(values, object)) for name, values in X.items()}
        return pd.DataFrame(columns).infer_objects()
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        return pd.concat(map(as_rows, X), ignore_index=True)
    return as_pandas(X)


def as_one_row(row: Any) -> TableLike:
    """Convert a Series, a dict, a list of values, or a table with one row, to a table."""
    table = as_rows(row)
    if not isinstance(table, pd.DataFrame):
        values = np.atleast_2d(np.array(row, dtype=object))
        table = np.where(pd.isna(values), np.nan, values)
    if len(table) != 1:
        raise InputError(f"plot_row takes one row, such as X.iloc[0]. It was given {len(table)}.")
    return table


def has_names(X: TableLike) -> bool:
    """Whether `X` is a DataFrame whose columns are not just numbered 0, 1, …."""
    return isinstance(X, pd.DataFrame) and set(X) != set(range(X.shape[1]))


def as_positional(X: TableLike, estimator_name: str, *, allow_text: bool) -> pd.DataFrame:
    """Convert `X` to a table whose columns count by their position. An array gets scikit-learn's checks."""
    if isinstance(X, pd.DataFrame):
        return X if has_names(X) else X.sort_index(axis=1)
    dtype = None if allow_text else float
    return pd.DataFrame(check_array(X, dtype=dtype, ensure_all_finite=False, estimator=estimator_name))


def split_targets(y: Any, estimator_name: str) -> list[pd.Series]:
    """Split `y` into a named Series for each target."""
    y = as_pandas(y)
    if y is None:
        raise InputError(f"{estimator_name} requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        return [y.rename("y" if y.name is None else str(y.name))]
    if not isinstance(y, pd.DataFrame):
        values = check_array(
            y, ensure_2d=False, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="y"
        )
        y = pd.DataFrame(values).infer_objects()
        y.columns = default_target_names(y.shape[1])
    if y.columns.empty:
        raise InputError("y has no column. Give it one for each target.")
    y = y.rename(columns=str)
    return [y[resolve_name(name, list(y))] for name in y]  # This refuses a name that is ambiguous.


def default_target_names(n_targets: int) -> list[str]:
    """Name the targets in an array: y, or else y1, y2, …."""
    return ["y"] if n_targets == 1 else [f"y{t + 1}" for t in range(n_targets)]


def parse_real_values(by_name: Any, names: Sequence[str]) -> dict[str, list[float]]:
    """Key the parameter `real_values` by the columns' exact names. Other names are kept as they are."""
    try:
        numbers = {str(name): np.ravel(np.array(by_name[name], float)).tolist() for name in by_name or {}}
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"real_values={by_name!r} must be a dict, such as {{'depth': -999}}.") from error
    return {find_name(name, names) or name: values for name, values in numbers.items()}


def as_list(names: Iterable[Hashable] | None) -> list[Hashable]:
    """Convert None, one name or several names to a list."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def input_indices(inputs: Iterable[Hashable], names: Sequence[str]) -> list[int]:
    """Find the index of each of `inputs` among a model's input `names`."""
    return [resolve_input_index(name, names) for name in as_list(inputs)]


def check_order(max_order: int | None, minimum: int) -> None:
    """Raise an `InputError` unless `max_order` is None, or a whole number from `minimum` up."""
    if max_order is not None and not (isinstance(max_order, Integral) and max_order >= minimum):
        raise InputError(f"max_order={max_order!r} must be None, or a whole number from {minimum} up.")


def warn(diagnostics: Iterable[Diagnostic], stacklevel: int = 3) -> None:
    """Issue each diagnostic as a `UserWarning`. By default it points at the line that called the caller."""
    for diagnostic in diagnostics:
        warnings.warn(diagnostic.message, UserWarning, stacklevel=stacklevel)
