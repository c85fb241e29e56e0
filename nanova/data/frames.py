"""A user's table as a dataset, with a notice for everything that is left out or looks wrong."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.errors import DataError
from nanova.data import cells
from nanova.data.dataset import Column, Dataset, wild
from nanova.data.distributions import Scipy
from nanova.data.rows import Rows
from nanova.io import limits
from nanova.io.names import find, folded

_FEW_ROWS, _FEW_ROWS_PER_INPUT = 50, 5
_WILD_INPUT = 20  # Inputs that span decades are common, so one must be further out than a target.
_UNSEEN_MASS = 0.05
_SPREADSHEET_ERRORS = ("#DIV/0!", "#NUM!", "#VALUE!")  # In the target, each marks a failed run.


def dataset_of(
    table: pd.DataFrame,
    target: pd.Series,
    *,
    categorical: Collection[str] = (),
    distributions: Mapping[str, Any] | None = None,
    required: Collection[str] = (),
) -> Dataset:
    """The arguments name columns exactly, and a column that one of them names is never set aside."""
    distributions = distributions or {}
    limits.check_inputs(table.shape[1])
    limits.check_size(*table.shape)
    for name in table.columns[table.columns.duplicated()]:
        find(name, list(table))
    y, notices = _target(target)
    usable = np.isfinite(y)
    table, y = table[usable], y[usable]
    named = {*categorical, *distributions, *required}
    aside = {name: why for name in table if name not in named and (why := cells.why_no_input(table[name]))}
    notices += [f"Column {name!r} is set aside: it {why}." for name, why in aside.items()]
    names = [name for name in table if name not in aside]
    read = [_input(table[name], name in categorical, distributions.get(name)) for name in names]
    if not any(np.unique(values[~np.isnan(values)]).size > 1 for _, values in read):
        raise DataError(
            " ".join([f"No input varies, so there is nothing to explain {target.name!r} by.", *notices])
        )
    for column, values in read:
        notices += _about_input(column, pd.Series(values, table.index))
    inputs, x = tuple(column for column, _ in read), np.column_stack([values for _, values in read])
    notices += _about_rows(inputs, x)
    notices += _about_outliers(str(target.name), pd.Series(y, table.index), wild(y))
    return Dataset(inputs, Column(str(target.name)), Rows.of(x, y), tuple(notices))


def _target(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    name, column = repr(column.name), column.mask(column.isin(_SPREADSHEET_ERRORS))
    if column.dtype.kind != "b" and (cells.holds_words(column.astype(object)) or column.dtype.kind in "mM"):
        raise DataError(
            f"The target {name} holds text, such as {str(column.dropna().iloc[0])!r}. nanova does "
            "regression, so the target must be numbers."
        )
    y = cells.numbers(column)
    usable, failed = y[np.isfinite(y)], column.index[~np.isfinite(y)]
    if len(usable) < limits.MIN_ROWS:
        raise DataError(
            f"Too few rows: {name} has a finite value in {len(usable)} sample row(s), and a fit needs at "
            f"least {limits.MIN_ROWS}."
        )
    if np.ptp(usable) == 0:
        raise DataError(
            f"The target {name} is constant ({usable[0]:g} in every row), so there is nothing to explain."
        )
    why = f"because {name} is empty or infinite: {_rows(failed)}"
    return y, [f"{len(failed)} of {len(y)} rows are left out, {why}."] if len(failed) else []


def _input(column: pd.Series, categorical: bool, frozen: Any) -> tuple[Column, np.ndarray]:
    name = str(column.name)
    if categorical or cells.holds_words(column):
        if frozen is not None:
            raise DataError(f"{name!r} is categorical, so it takes no distribution.")
        levels = tuple(sorted(cells.labels(column).dropna().unique()))
        if len(levels) > limits.MAX_CATEGORIES:
            raise DataError(
                f"{name!r} has {len(levels):,} categories, and the limit is {limits.MAX_CATEGORIES:,}. "
                "Merge the rare ones, or drop the column."
            )
        return Column(name, levels=levels), cells.codes(column, levels)
    values = cells.numbers(column, " If the column holds categories, mark it as categorical.")
    if np.isinf(values).any():
        row = column.index[np.isinf(values)][0]
        raise DataError(
            f"Row {row}, column {name!r}: an input cannot be infinite. Correct the cell, or leave it empty."
        )
    if frozen is None:
        return Column(name), values
    distribution = Scipy.of(name, frozen)
    low, high = distribution.icdf(np.array([0.0, 1.0]))
    slack = 1e-3 * np.ptp(distribution.icdf(np.array([0.01, 0.99])))  # For rounding.
    if (outside := (values < low - slack) | (values > high + slack)).any():
        n = outside.argmax()
        raise DataError(
            f"Row {column.index[n]}, column {name!r}: {values[n]:g} is outside its declared distribution, "
            f"which goes from {low:g} to {high:g}."
        )
    return Column(name, None, distribution), values


def _about_input(column: Column, values: pd.Series) -> Iterator[str]:
    known = values.dropna()
    if known.nunique() < 2:
        yield f"{column.name!r} is constant, so its indices are 0."
    elif column.levels:
        alike = pd.Series(column.levels)[pd.Series(map(folded, column.levels)).duplicated(keep=False)]
        if alike.size:
            yield f"In {column.name!r}, these are different categories: {', '.join(map(repr, alike[:6]))}."
    elif column.distribution:
        seen = np.ptp(column.distribution.cdf(np.array([np.nextafter(known.min(), -np.inf), known.max()])))
        if 1 - seen > max(_UNSEEN_MASS, 8 / len(known)):
            yield (
                f"{1 - seen:.0%} of the declared distribution of {column.name!r} lies outside its values, "
                f"{known.min():g} to {known.max():g}. The indices count that part, where the model only "
                "guesses."
            )
    else:
        yield from _about_outliers(column.name, known, wild(known.to_numpy(), _WILD_INPUT))


def _about_rows(inputs: Sequence[Column], x: np.ndarray) -> Iterator[str]:
    if (empty := np.isnan(x)).any():
        worst = empty.sum(axis=0).argmax()
        yield (
            f"{empty.sum()} input cells are empty, {empty[:, worst].sum()} of them in "
            f"{inputs[worst].name!r}. Their rows are kept."
        )
    if len(x) < max(_FEW_ROWS, _FEW_ROWS_PER_INPUT * len(inputs)):
        yield (
            f"{len(x)} rows are few for {len(inputs)} inputs: expect only the strongest effects to show, "
            "and read the intervals. More rows would help most."
        )


def _about_outliers(name: str, values: pd.Series, outliers: np.ndarray) -> Iterator[str]:
    if outliers.any():
        others, shown = values[~outliers], ", ".join(f"{value:g}" for value in values[outliers][:5])
        yield (
            f"{name!r} has a wild outlier in {_rows(values.index[outliers])}: {shown}, where the other rows "
            f"go from {others.min():g} to {others.max():g}. It is kept. If it is an error, correct or empty "
            "the cell."
        )


def _rows(rows: pd.Index) -> str:
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{', …' * (len(rows) > 5)}"
