"""Merge exact copies of a row, which add weight to that row but no independent evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.data.dataset import Dataset
from nanova.data.rows import Rows
from nanova.data.screening.row_groups import find_row_groups
from nanova.io import limits

MIN_DUPLICATE_SHARE = 0.2  # With this share of the rows, duplicates are no accident.


def merge_duplicate_rows(dataset: Dataset) -> Dataset:
    """Replace rows that agree in all inputs and the target by one row with their total weight.

    This applies only to a user's table with many duplicates, in which some input has a different value in
    every distinct row. Without such an input rows may agree by chance, as two passes at one setting do.

    Returns
    -------
    Dataset
        The merged dataset with a warning added, or the same dataset if nothing was merged.
    """
    if dataset.table_positions is None or dataset.split_rule.kind != "repeats":
        return dataset
    rows = dataset.rows
    table = pd.DataFrame(np.c_[rows.x, rows.y])
    label = table.groupby(list(table), dropna=False, sort=False).ngroup().to_numpy()
    firsts = np.unique(label, return_index=True)[1]
    has_many_duplicates = limits.MIN_DISTINCT_ROWS <= len(firsts) <= (1 - MIN_DUPLICATE_SHARE) * len(rows)
    if not has_many_duplicates or table.iloc[:, :-1].nunique().max() < len(firsts):
        return dataset
    weight = np.bincount(label, rows.weight)
    distinct = Rows.from_arrays(rows.x[firsts], rows.y[firsts], weight / weight.max())
    kind, group = find_row_groups(distinct, dataset.inputs)
    warning = Diagnostic(
        "duplicate_rows",
        f"{len(rows) - len(firsts)} of the {len(rows)} rows are duplicates of others, in the inputs and the "
        "target. Each counts as more weight on the first, and not as a further row, so the shares are for "
        "the distribution of the different rows. If they were copied by mistake, delete them.",
    )
    return replace(
        dataset,
        rows=replace(distinct, group=group),
        split_rule=replace(dataset.split_rule, kind=kind),
        table_positions=dataset.table_positions[firsts],
        unused_columns=dataset.unused_columns.iloc[firsts],
        diagnostics=(*dataset.diagnostics, warning),
        n_merged=len(rows) - len(firsts),
    )
