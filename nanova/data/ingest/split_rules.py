"""Set how a dataset is split for validation: by row, by group, by time, or by the user's own splits.

Each function returns a copy of the dataset with that rule. Its arguments refer to all the rows of the user's
table, including those that the dataset has left out. For a separate test table, see `held_out_table`.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.base.errors import DataError
from nanova.data.dataset import Dataset, SplitRule
from nanova.data.parsing import cells
from nanova.data.parsing.times import time_sort_keys
from nanova.data.rows import RowPositions

_N_PERIODS = 20  # Each period is a group, so that a slow drift counts as noise and is not fitted.


def by_row(dataset: Dataset) -> Dataset:
    """Hold out single rows, as by default, but even if the fit finds that they come in clusters."""
    return replace(dataset, split_rule=replace(dataset.split_rule, ignore_clusters=True))


def by_group(dataset: Dataset, groups: pd.Series) -> Dataset:
    """Hold out whole groups, given each row's group label."""
    labels = cells.to_labels(_select_rows(dataset, groups, "group")).reset_index(drop=True)
    rows = replace(dataset.rows, group=pd.factorize(labels)[0])
    return replace(dataset, rows=rows, split_rule=SplitRule("groups", _column_name(groups), labels))


def by_time(dataset: Dataset, times: pd.Series, time_format: str | None = None) -> Dataset:
    """Hold out later rows, given each row's time (see `time_sort_keys`). Rows of one time stay together."""
    times = _select_rows(dataset, times, "time")
    n_earlier = time_sort_keys(times, time_format).rank(method="min").to_numpy() - 1
    _, period = np.unique(n_earlier * _N_PERIODS // len(times), return_inverse=True)
    labels = cells.to_labels(times).reset_index(drop=True).iloc[n_earlier.argsort(kind="stable")]
    rows = replace(dataset.rows, group=period)
    return replace(dataset, rows=rows, split_rule=SplitRule("time", _column_name(times), labels))


def by_splits(dataset: Dataset, splits: Iterable[tuple[RowPositions, RowPositions]]) -> Dataset:
    """Use these pairs of training and test positions, as a scikit-learn splitter gives them."""
    positions = dataset.table_positions
    assert positions is not None
    in_dataset = [
        (np.flatnonzero(np.isin(positions, train)), np.flatnonzero(np.isin(positions, test)))
        for train, test in splits
    ]
    if not in_dataset:
        raise DataError("The validation gives no split. Use a splitter such as KFold(5), or 'auto'.")
    return replace(dataset, split_rule=replace(dataset.split_rule, kind="splitter", splits=in_dataset))


def _select_rows(dataset: Dataset, column: pd.Series, meaning: str) -> pd.Series:
    """Take the cells of the dataset's rows. None of them may be empty."""
    column = cells.with_default_dtype(column).iloc[dataset.table_positions]
    is_empty = cells.to_labels(column).isna().to_numpy()
    if is_empty.any():
        where = "" if column.name is None else f", column {column.name!r}"
        raise DataError(f"Row {column.index[is_empty][0]}{where}: the {meaning} is empty. Fill it in.")
    return column


def _column_name(column: pd.Series) -> str | None:
    return None if column.name is None else str(column.name)
