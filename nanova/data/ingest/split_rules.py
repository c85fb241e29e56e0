"""Set how a dataset is split for validation: by row, group or time, by the user's splits, or by a test table.

Each function returns a copy of the dataset with that rule. Labels, times and positions refer to all the rows
of the user's table, including those that the dataset has left out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError
from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column
from nanova.data.curves import read_curve_values
from nanova.data.dataset import Dataset, SplitRule
from nanova.data.parsing import cells
from nanova.data.parsing.headings import match_headings
from nanova.data.parsing.open_table import Dialect, OpenTable
from nanova.data.parsing.suspect_values import check_new_missing_codes, check_percentages, rescale_cells
from nanova.data.parsing.targets import booleans_as_labels, parse_target_values, parse_weights
from nanova.data.parsing.times import time_sort_keys
from nanova.data.rows import RowPositions, Rows
from nanova.data.screening.table_warnings import check_spreadsheet_errors
from nanova.io.names import find_name, resolve_name

_N_PERIODS = 20  # Each period is a group, so that a slow drift counts as noise and is not fitted.
_OVERLAP_TOLERANCE = 0.02  # The share of test rows that may repeat training rows, beyond chance.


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


def by_table(
    dataset: Dataset,
    table: pd.DataFrame,
    file: OpenTable,
    dialect: Dialect,
    path: str,
    row_notices: Sequence[Diagnostic],
) -> Dataset:
    """Return a copy of a dataset that is validated on the rows of another table.

    That table must have the targets and every input. If it lacks the column of weights, its rows weigh alike.
    A category that the dataset lacks counts as a missing input.

    Parameters
    ----------
    dataset
        The training data, read from a file.
    table, file
        The test table, and the open file that it was read from.
    dialect
        The user's options.
    path
        The test table's path, which is put before the warnings about it.
    row_notices
        Warnings about rows that were dropped from the table.
    """
    training_header = list(dataset.layout.header) if dataset.layout else []
    targets = dataset.curve.columns if dataset.curve else [dataset.target]
    target_headings, input_headings = _find_headings(dataset, targets, list(table), training_header)
    weight = dataset.weight_name and find_name(dataset.weight_name, list(table))
    notices = [*row_notices, *file.diagnose_columns([*target_headings, weight, *input_headings])]
    notices += file.diagnose_merged_targets(target_headings)
    notices += check_spreadsheet_errors(table[input_headings])
    file.check_units([*target_headings, *input_headings], [*targets, *dataset.inputs])

    # Parse the weights and the targets.
    weights = parse_weights(table[weight]) if weight else np.ones(len(table))
    target_cells = [
        booleans_as_labels(cells.mask_missing_codes(table[heading], column.codes))
        for heading, column in zip(target_headings, targets, strict=True)
    ]
    if dataset.curve:
        values = read_curve_values(target_cells, targets)
        y = np.where(np.isnan(values).all(axis=1), np.nan, 0.0)  # The components' scores replace it later.
        values = np.vstack([dataset.curve.values, values[np.isfinite(y) & (weights > 0)]])
        dataset = replace(dataset, curve=dataset.curve._replace(values=values))
    else:
        y = parse_target_values(target_cells[0], dataset.target, dataset.link.name)
    usable = np.isfinite(y) & (weights > 0)
    if usable.sum() < 2:
        raise DataError(f"The test table needs at least two rows with a finite {dataset.target.name!r}.")

    # Parse the inputs.
    real_values = dialect.real_values_by_column(training_header)
    factors = dialect.scale_factors([column.name for column in dataset.inputs])
    input_cells = []
    for k, (column, heading) in enumerate(zip(dataset.inputs, input_headings, strict=True)):
        new = table[heading]
        if factor := factors.get(column.name):
            old = dataset.rows.observed_values(k)
            new = rescale_cells(new, column, factor, old.min(), old.max(), real_values.get(column.name, ()))
        input_cells.append(new[usable])
    x = cells.to_matrix(input_cells, dataset.inputs)
    test = _make_test_rows(x, y[usable], weights[usable], len(dataset.rows))

    # Screen the rows as any new rows are screened.
    for k, column in enumerate(dataset.inputs):
        old = dataset.rows.observed_values(k)
        if old.size and not column.levels and column.name not in factors:  # Rescaling has screened those.
            real = real_values.get(column.name, ())
            check_new_missing_codes(column.name, test.x[:, k], old.min(), old.max(), real)
            notices += check_percentages(column, test.x[:, k], old, in_workbook=file.is_workbook)
    if not dataset.target.levels:
        real = real_values.get(dataset.target.name, ())
        check_new_missing_codes(dataset.target.name, test.y, dataset.rows.y.min(), dataset.rows.y.max(), real)

    diagnostics = [*dataset.diagnostics, *_check_overlap(dataset.rows, test)]
    if n_failed := np.sum(~usable & (weights > 0)):
        message = f"{n_failed} rows of the test table have no finite target. To use them, fill it in."
        diagnostics.append(Diagnostic("missing_targets", message))
    diagnostics += [notice.prefixed(path) for notice in notices]
    rule = SplitRule("table", Path(path).name, test=test)
    return replace(dataset, split_rule=rule, diagnostics=tuple(diagnostics))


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


def _find_headings(
    dataset: Dataset, targets: Sequence[Column], header: list[str], training_header: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the test table's headings for the targets, and for the inputs."""
    columns = [*targets, *dataset.inputs]
    headings = []
    for column, heading in zip(columns, match_headings(columns, header, training_header), strict=True):
        if not heading and column not in targets:
            raise DataError(
                f"The test table has no column {column.name!r}. Add it, or drop it from the inputs."
            )
        headings.append(heading or resolve_name(column.name, header, "target column"))
    return headings[: len(targets)], headings[len(targets) :]


def _make_test_rows(x: Points, y: PerRow, weights: PerRow, n_training: int) -> Rows:
    """Make rows that are numbered after the training rows. An unseen category, coded as ∞, becomes NaN."""
    rows = Rows.from_arrays(np.where(np.isinf(x), np.nan, x), y, weights)
    return replace(
        rows,
        weight=rows.relative_weight,
        group=n_training + rows.group,
        sample_key=n_training + rows.sample_key,
        index=n_training + rows.index,
    )


def _check_overlap(training: Rows, test: Rows) -> list[Diagnostic]:
    """Warn if test rows also occur among the training rows.

    With few distinct values, rows repeat by chance. That chance is estimated by how often the training rows
    repeat among themselves.
    """
    training_hashes = _hash_rows(training)
    is_shared = _hash_rows(test).isin(training_hashes)
    if is_shared.mean() <= training_hashes.duplicated(keep=False).mean() + _OVERLAP_TOLERANCE:
        return []
    message = (
        f"{is_shared.sum()} of the test table's {len(test)} rows are also in the fitted table, so its errors "
        "are too small, and the prediction intervals too narrow. Take those rows out of one of the two."
    )
    return [Diagnostic.severe("test_overlap", message, bears_on=["error"])]


def _hash_rows(rows: Rows) -> pd.Series:
    return pd.util.hash_pandas_object(pd.DataFrame(np.c_[rows.x, rows.y]), index=False)
