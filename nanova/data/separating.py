"""The ways in which a user says what is new: a group, a later time, a test table, or their own splits.

Each takes values for all the rows of the user's table, also for those that the dataset has left out.
"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from nanova.base.errors import DataError, Reservation
from nanova.data import cells
from nanova.data.dataset import Dataset
from nanova.data.novelty import Novelty
from nanova.data.rows import Places, Rows
from nanova.io.names import find

_OVERLAP = 0.02  # A share of the test rows.
_PERIODS = 20  # Each is a group, so that a drift is taken for noise.


def by_group(dataset: Dataset, groups: pd.Series) -> Dataset:
    labels = cells.labels(_known(dataset, groups, "group"))
    return _with(
        dataset, pd.factorize(labels)[0], Novelty("groups", _name(groups), labels.reset_index(drop=True))
    )


def by_time(dataset: Dataset, times: pd.Series) -> Dataset:
    """Rows of one time stay together."""
    times = _known(dataset, times, "time")
    earlier = _moments(times).rank(method="min").to_numpy() - 1
    period = np.unique(earlier * _PERIODS // len(times), return_inverse=True)[1]
    labels = cells.labels(times).reset_index(drop=True).iloc[earlier.argsort(kind="stable")]
    return _with(dataset, period, Novelty("time", _name(times), labels))


def by_splits(dataset: Dataset, splits: Iterable[tuple[Places, Places]]) -> Dataset:
    assert dataset.origin is not None
    usable = [
        (np.flatnonzero(np.isin(dataset.origin, seen)), np.flatnonzero(np.isin(dataset.origin, tested)))
        for seen, tested in splits
    ]
    if not usable:
        raise DataError("The validation gives no split. Use a splitter such as KFold(5), or 'auto'.")
    return replace(dataset, novelty=replace(dataset.novelty, kind="splitter", splits=usable))


def by_table(dataset: Dataset, table: pd.DataFrame, y: np.ndarray, weight: np.ndarray, name: str) -> Dataset:
    """A category that the dataset lacks is a missing input."""
    found = {column.name: find(column.name, list(table)) for column in dataset.inputs}
    if absent := [name for name, column in found.items() if column is None]:
        raise DataError(f"The test table has no column {absent[0]!r}. Add it, or drop it from the inputs.")
    if (usable := np.isfinite(y) & (weight > 0)).sum() < 2:
        raise DataError(f"The test table needs at least two rows with a finite {dataset.target.name!r}.")
    x = cells.matrix([table[column][usable] for column in found.values()], dataset.inputs)
    test, first = Rows.of(np.where(np.isinf(x), np.nan, x), y[usable], weight[usable]), len(dataset.rows)
    test = replace(test, weight=test.relative_weight)
    test = replace(test, group=first + test.group, lot=first + test.lot, place=first + test.place)
    notices = [*dataset.notices, *_about_overlap(dataset.rows, test)]
    if n_failed := np.sum(~usable & (weight > 0)):
        notices.append(f"{n_failed} rows of the test table have no finite target. To use them, fill it in.")
    return replace(dataset, novelty=Novelty("table", name, test=test), notices=tuple(notices))


def _about_overlap(rows: Rows, test: Rows) -> Iterator[str]:
    """With few different values, rows repeat by chance: as often as the fitted ones do among themselves."""
    own, tested = (
        pd.util.hash_pandas_object(pd.DataFrame(np.c_[part.x, part.y]), index=False) for part in (rows, test)
    )
    if (shared := tested.isin(own)).mean() > own.duplicated(keep=False).mean() + _OVERLAP:
        yield Reservation(
            f"{shared.sum()} of the test table's {len(test)} rows are also in the fitted table, so its "
            "errors are too small, and the prediction intervals too narrow. Take those rows out of one of "
            "the two."
        )


def _with(dataset: Dataset, group: np.ndarray, novelty: Novelty) -> Dataset:
    return replace(dataset, rows=replace(dataset.rows, group=group), novelty=novelty)


def _name(column: pd.Series) -> str | None:
    return None if column.name is None else str(column.name)


def _known(dataset: Dataset, column: pd.Series, meaning: str) -> pd.Series:
    column = cells.plain(column).iloc[dataset.origin]
    if (empty := cells.labels(column).isna().to_numpy()).any():
        where = "" if column.name is None else f", column {column.name!r}"
        raise DataError(f"Row {column.index[empty][0]}{where}: the {meaning} is empty. Fill it in.")
    return column


def _moments(times: pd.Series) -> pd.Series:
    """Numbers, or dates that are all written in one way."""
    if types.is_numeric_dtype(times) or times.dtype.kind in "mM":
        return times
    text = times.astype("str").str.strip()
    if (numbers := pd.to_numeric(text, errors="coerce")).notna().all():
        return numbers
    with warnings.catch_warnings(action="ignore"):  # pandas says which reading it has guessed.
        iso = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        guessed = (pd.to_datetime(text, dayfirst=first, errors="coerce", utc=True) for first in (True, False))
        readings = [iso] if iso.notna().all() else list(guessed)
    whole = [reading for reading in readings if reading.notna().all()]
    if not whole:
        unread = text[max(readings, key=pd.Series.count).isna().to_numpy()]
        raise DataError(
            f"Row {unread.index[0]}, column {times.name!r}: {unread.iloc[0]!r} is no number, and no date "
            "like the others. Write the times as numbers, or as in 2026-03-31 14:00."
        )
    if not whole[0].rank().equals(whole[-1].rank()):
        raise DataError(
            f"In column {times.name!r}, {text[(whole[0] != whole[-1]).to_numpy()].iloc[0]!r} could have the "
            "day or the month first. Write the dates as in 2026-03-31."
        )
    return whole[0]
