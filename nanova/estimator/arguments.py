"""The arguments of the public methods, checked and put into the forms that the rest works with."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.data.column import Column
from nanova.data.parsing.dataframes import as_pandas
from nanova.io.names import find_name, resolve_input_index, resolve_name

TableLike = Any  # A DataFrame of any library, or anything that makes an array of rows.
Seed = int | np.random.RandomState | None


def generator(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(
        seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
    )


def as_rows(X: TableLike) -> TableLike:
    """New rows. A Series is one row, as X.iloc[0] is. MLflow sends a dict of columns, or a list of dicts."""
    if isinstance(X, pd.Series):
        return pd.DataFrame([X.to_list()], None if X.name is None else [X.name], X.index)
    if isinstance(X, Mapping):
        return pd.DataFrame(
            {name: np.atleast_1d(np.array(values, object)) for name, values in X.items()}
        ).infer_objects()
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        return pd.concat(map(as_rows, X), ignore_index=True)
    return as_pandas(X)


def is_named(X: TableLike) -> bool:
    return isinstance(X, pd.DataFrame) and set(X) != set(range(X.shape[1]))


def in_order(X: TableLike, estimator: BaseEstimator, *, text: bool) -> pd.DataFrame:
    """A table whose columns count by their places. With `text`, an array may hold more than numbers."""
    if isinstance(X, pd.DataFrame):
        return X if is_named(X) else X.sort_index(axis=1)
    return pd.DataFrame(
        check_array(X, dtype=None if text else float, ensure_all_finite=False, estimator=estimator)
    )


def targets_in(y: Any, estimator: BaseEstimator) -> list[pd.Series]:
    """An array's one target is called y, and its several y1, y2, …."""
    if (y := as_pandas(y)) is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        return [y.rename("y" if y.name is None else str(y.name))]
    if not isinstance(y, pd.DataFrame):
        values = check_array(
            y, ensure_2d=False, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="y"
        )
        y = pd.DataFrame(values).infer_objects()
        y.columns = ["y"] if y.shape[1] == 1 else [f"y{n + 1}" for n in range(y.shape[1])]
    if y.columns.empty:
        raise InputError("y has no column. Give it one for each target.")
    y = y.rename(columns=str)
    return [y[resolve_name(name, list(y))] for name in y]


def targets_by_name(y: Any, estimator: Any, columns: Sequence[Column], n_rows: int) -> dict[str, pd.Series]:
    """New rows' targets, under a model's names. Several count in order only if either side has no names."""
    given, names = targets_in(y, estimator), [column.name for column in columns]
    if len(given[0]) != n_rows:
        raise InputError(f"X has {n_rows} rows, and y has {len(given[0])}.")
    has_names = is_named(as_pandas(y)) or isinstance(as_pandas(y), pd.Series)
    needs_names = has_names and names[1:] and names != [f"y{n + 1}" for n in range(len(names))]
    if len(given) == len(names) and not needs_names:
        return dict(zip(names, given, strict=True))
    if not has_names:
        raise InputError(f"y has {len(given)} column(s), and the model has {len(names)} target(s).")
    return {resolve_name(one.name, names, "target"): one for one in given}


def real_values_in(given: Any, names: Sequence[str]) -> dict[str, list[float]]:
    """The parameter `real_values`, by the columns' exact names. It may name another target's column too."""
    try:
        numbers = {str(name): np.ravel(np.array(given[name], float)).tolist() for name in given or {}}
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"real_values={given!r} must be a dict, such as {{'depth': -999}}.") from error
    return {find_name(name, names) or name: values for name, values in numbers.items()}


def one_row(row: Any) -> TableLike:
    """A table from a Series, a dict, a list of values, or a table with one row."""
    if not isinstance(table := as_rows(row), pd.DataFrame):
        values = np.atleast_2d(np.array(row, dtype=object))
        table = np.where(pd.isna(values), np.nan, values)
    if len(table) != 1:
        raise InputError(f"plot_row takes one row, such as X.iloc[0]. It was given {len(table)}.")
    return table


def listed(names: Iterable[Hashable] | None) -> list[Hashable]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def places_of(inputs: Iterable[Hashable], names: Sequence[str]) -> list[int]:
    return [resolve_input_index(name, names) for name in listed(inputs)]


def checked_order(max_order: int | None, least: int) -> int | None:
    if max_order is not None and not (isinstance(max_order, Integral) and max_order >= least):
        raise InputError(f"max_order={max_order!r} must be None, or a whole number from {least} up.")
    return max_order


def like(X: TableLike, result: pd.DataFrame) -> pd.DataFrame:
    """The result, with the index of X if that has one."""
    return result.set_axis(as_rows(X).index) if isinstance(X, pd.DataFrame | pd.Series) else result


def warn(diagnostics: Iterable[Diagnostic], depth: int = 3) -> None:
    for diagnostic in diagnostics:
        warnings.warn(diagnostic.message, UserWarning, stacklevel=depth)
