"""A user's table as a dataset, with a notice for everything that is left out or looks wrong."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.errors import DataError
from nanova.data import cells
from nanova.data.bookkeeping import set_aside, why_no_input
from nanova.data.dataset import Column, Dataset
from nanova.data.distributions import Scipy
from nanova.data.notices import about_errors, about_failures, about_input, about_rows, about_target
from nanova.data.novelty import Novelty
from nanova.data.rows import Rows
from nanova.data.ties import ties
from nanova.io import limits
from nanova.io.names import find

_ROUND_OFF = 64  # In steps between neighbouring floating-point numbers.


def dataset_of(
    table: pd.DataFrame,
    target: pd.Series,
    *,
    categorical: Collection[str] = (),
    distributions: Mapping[str, Any] | None = None,
    required: Collection[str] = (),
    units: Mapping[str, str] | None = None,
) -> Dataset:
    """The arguments name columns exactly, and a column that one of them names is never set aside."""
    distributions, units = distributions or {}, units or {}
    limits.check_inputs(table.shape[1])
    limits.check_size(*table.shape)
    for name in table.columns[table.columns.duplicated()]:
        find(name, list(table))
    table, target = (
        pd.concat([cells.plain(column) for _, column in table.items()] or [table], axis=1),
        cells.plain(target),
    )
    explained = Column(str(target.name), cells.unit_of(target) or units.get(str(target.name)))
    y = _checked(target_values(target, explained.unit), repr(target.name))
    usable = np.isfinite(y)
    whole, table, y = table, table if usable.all() else table[usable], y[usable]
    named = {*categorical, *distributions, *required}
    aside = {name: why for name in table if name not in named and (why := why_no_input(table[name]))}
    notices = [set_aside(name, why) for name, why in aside.items()]
    names = [name for name in table if name not in aside]
    read = [
        _input(table[name], name in categorical, distributions.get(name), units.get(name)) for name in names
    ]
    if not any(np.fmin.reduce(values) < np.fmax.reduce(values) for _, values in read):
        raise DataError(
            " ".join([f"No input varies, so there is nothing to explain {target.name!r} by.", *notices])
        )
    inputs, x = tuple(column for column, _ in read), np.column_stack([values for _, values in read])
    notices += [*about_errors(table[names]), *about_failures(~usable, whole, inputs, name := explained.name)]
    for column, values in read:
        notices += about_input(column, pd.Series(values, table.index))
    notices += [*about_rows(inputs, x), *about_target(pd.Series(y, table.index, name=name), inputs, x)]
    kind, group = ties(Rows.of(x, y), inputs)
    return Dataset(
        inputs,
        explained,
        Rows.of(x, y, group=group),
        tuple(notices),
        novelty=Novelty(kind),
        origin=np.flatnonzero(usable),
        unused=table[list(aside)],
        checksum=_checksum(x, y),
    )


def target_values(column: pd.Series, unit: str | None) -> np.ndarray:
    """NaN where a run has failed."""
    is_text = column.dtype.kind not in "biuf" and cells.holds_words(column.astype(object))
    if is_text or column.dtype.kind in "mM":
        raise DataError(
            f"The target {column.name!r} holds text, such as {str(column.dropna().iloc[0])!r}. nanova does "
            "regression, so the target must be numbers."
        )
    return cells.numbers(column, unit)


def _checksum(x: np.ndarray, y: np.ndarray) -> str:
    digest, step = sha256(), 2**20 // x.shape[1]
    for start in range(0, len(y), step):
        digest.update(np.c_[x[start : start + step], y[start : start + step]].astype("<f8", order="C"))
    return digest.hexdigest()


def _checked(y: np.ndarray, name: str) -> np.ndarray:
    usable = y[np.isfinite(y)]
    if len(usable) < limits.MIN_ROWS:
        raise DataError(
            f"Too few rows: {name} has a finite value in {len(usable)} sample row(s), and a fit needs at "
            f"least {limits.MIN_ROWS}."
        )
    if np.ptp(usable) == 0:
        raise DataError(
            f"The target {name} is constant ({usable[0]:g} in every row), so there is nothing to explain."
        )
    if np.ptp(usable) <= _ROUND_OFF * np.spacing(np.abs(usable).max()):
        raise DataError(
            f"The target {name} varies only by round-off: it is {usable[0]:g} ± {np.ptp(usable) / 2:.1g}, so "
            "there is nothing to explain. Check that it is the right column, and that the inputs reach it."
        )
    return y


def _input(column: pd.Series, categorical: bool, frozen: Any, unit: str | None) -> tuple[Column, np.ndarray]:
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
    unit = cells.unit_of(column) or unit
    values = cells.numbers(column, unit, " If the column holds categories, mark it as categorical.")
    if np.isinf(values).any():
        row = column.index[np.isinf(values)][0]
        raise DataError(
            f"Row {row}, column {name!r}: an input cannot be infinite. Correct the cell, or leave it empty."
        )
    if frozen is None:
        return Column(name, unit), values
    distribution = Scipy.of(name, frozen)
    low, high = distribution.icdf(np.array([0.0, 1.0]))
    slack = 1e-3 * np.ptp(distribution.icdf(np.array([0.01, 0.99])))  # For rounding.
    if (outside := (values < low - slack) | (values > high + slack)).any():
        n = outside.argmax()
        raise DataError(
            f"Row {column.index[n]}, column {name!r}: {values[n]:g} is outside its declared distribution, "
            f"which goes from {low:g} to {high:g}."
        )
    return Column(name, unit, distribution), values
