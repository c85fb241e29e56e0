"""The ways in which a user says what is new: a group, a later time, a test table, or their own splits.

Each takes values for all the rows of the user's table, also for those that the dataset has left out.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError
from nanova.data.dataset import Dataset, SplitRule
from nanova.data.parsing import cells
from nanova.data.parsing.times import sort_keys
from nanova.data.rows import RowPositions, Rows

_OVERLAP = 0.02  # A share of the test rows.
_PERIODS = 20  # Each is a group, so that a drift is taken for noise.


def by_row(dataset: Dataset) -> Dataset:
    """As by default, but the fit does not look for clusters."""
    return replace(dataset, split_rule=replace(dataset.split_rule, ignore_clusters=True))


def by_group(dataset: Dataset, groups: pd.Series) -> Dataset:
    labels = cells.to_labels(_known(dataset, groups, "group"))
    return _with(
        dataset, pd.factorize(labels)[0], SplitRule("groups", _name(groups), labels.reset_index(drop=True))
    )


def by_time(dataset: Dataset, times: pd.Series, time_format: str | None = None) -> Dataset:
    """Rows of one time stay together."""
    times = _known(dataset, times, "time")
    earlier = sort_keys(times, time_format).rank(method="min").to_numpy() - 1
    period = np.unique(earlier * _PERIODS // len(times), return_inverse=True)[1]
    labels = cells.to_labels(times).reset_index(drop=True).iloc[earlier.argsort(kind="stable")]
    return _with(dataset, period, SplitRule("time", _name(times), labels))


def by_splits(dataset: Dataset, splits: Iterable[tuple[RowPositions, RowPositions]]) -> Dataset:
    assert dataset.table_positions is not None
    usable = [
        (
            np.flatnonzero(np.isin(dataset.table_positions, seen)),
            np.flatnonzero(np.isin(dataset.table_positions, tested)),
        )
        for seen, tested in splits
    ]
    if not usable:
        raise DataError("The validation gives no split. Use a splitter such as KFold(5), or 'auto'.")
    return replace(dataset, split_rule=replace(dataset.split_rule, kind="splitter", splits=usable))


def by_table(
    dataset: Dataset,
    table: pd.DataFrame,
    headings: Sequence[str | None],
    y: np.ndarray,
    weight: np.ndarray,
    name: str,
) -> Dataset:
    """`headings` are the table's for the inputs. A category that the dataset lacks is a missing input."""
    found = {column.name: heading for column, heading in zip(dataset.inputs, headings, strict=True)}
    if absent := [name for name, column in found.items() if column is None]:
        raise DataError(f"The test table has no column {absent[0]!r}. Add it, or drop it from the inputs.")
    if (usable := np.isfinite(y) & (weight > 0)).sum() < 2:
        raise DataError(f"The test table needs at least two rows with a finite {dataset.target.name!r}.")
    x = cells.to_matrix([table[column][usable] for column in found.values()], dataset.inputs)
    test, first = (
        Rows.from_arrays(np.where(np.isinf(x), np.nan, x), y[usable], weight[usable]),
        len(dataset.rows),
    )
    test = replace(test, weight=test.relative_weight)
    test = replace(
        test, group=first + test.group, sample_key=first + test.sample_key, index=first + test.index
    )
    notices = [*dataset.diagnostics, *_about_overlap(dataset.rows, test)]
    if n_failed := np.sum(~usable & (weight > 0)):
        notices.append(
            Diagnostic(
                "missing_targets",
                f"{n_failed} rows of the test table have no finite target. To use them, fill it in.",
            )
        )
    return replace(dataset, split_rule=SplitRule("table", name, test=test), diagnostics=tuple(notices))


def _about_overlap(rows: Rows, test: Rows) -> Iterator[Diagnostic]:
    """With few different values, rows repeat by chance: as often as the fitted ones do among themselves."""
    own, tested = (
        pd.util.hash_pandas_object(pd.DataFrame(np.c_[part.x, part.y]), index=False) for part in (rows, test)
    )
    if (shared := tested.isin(own)).mean() > own.duplicated(keep=False).mean() + _OVERLAP:
        yield Diagnostic.severe(
            "test_overlap",
            f"{shared.sum()} of the test table's {len(test)} rows are also in the fitted table, so its "
            "errors are too small, and the prediction intervals too narrow. Take those rows out of one of "
            "the two.",
            bears_on=["error"],
        )


def _with(dataset: Dataset, group: np.ndarray, novelty: SplitRule) -> Dataset:
    return replace(dataset, rows=replace(dataset.rows, group=group), split_rule=novelty)


def _name(column: pd.Series) -> str | None:
    return None if column.name is None else str(column.name)


def _known(dataset: Dataset, column: pd.Series, meaning: str) -> pd.Series:
    column = cells.with_default_dtype(column).iloc[dataset.table_positions]
    if (empty := cells.to_labels(column).isna().to_numpy()).any():
        where = "" if column.name is None else f", column {column.name!r}"
        raise DataError(f"Row {column.index[empty][0]}{where}: the {meaning} is empty. Fill it in.")
    return column
