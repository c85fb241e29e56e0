"""Copies of a row are that one row with more weight, and no fresh proof."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.data.dataset import Dataset
from nanova.data.rows import Rows
from nanova.data.screening.row_groups import ties
from nanova.io import limits

COPIES = 0.2  # The share of the rows from which copies are no accident.


def with_copies_merged(dataset: Dataset) -> Dataset:
    """Only if an input tells all the different rows apart. Otherwise rows may agree by chance, as two
    passes at one setting do."""
    rows = dataset.rows
    if dataset.origin is None or dataset.novelty.kind != "repeats":
        return dataset
    table = pd.DataFrame(np.c_[rows.x, rows.y])
    original = table.groupby(list(table), dropna=False, sort=False).ngroup().to_numpy()
    firsts = np.unique(original, return_index=True)[1]
    if not limits.MIN_DISTINCT_ROWS <= len(firsts) <= (1 - COPIES) * len(rows):
        return dataset
    if table.iloc[:, :-1].nunique().max() < len(firsts):
        return dataset
    weight = np.bincount(original, rows.weight)
    distinct = Rows.of(rows.x[firsts], rows.y[firsts], weight / weight.max())
    kind, group = ties(distinct, dataset.inputs)
    notice = Diagnostic(
        "duplicate_rows",
        f"{len(rows) - len(firsts)} of the {len(rows)} rows are duplicates of others, in the inputs and the "
        "target. Each counts as more weight on the first, and not as a further row, so the shares are for "
        "the distribution of the different rows. If they were copied by mistake, delete them.",
    )
    return replace(
        dataset,
        rows=replace(distinct, group=group),
        novelty=replace(dataset.novelty, kind=kind),
        origin=dataset.origin[firsts],
        unused=dataset.unused.iloc[firsts],
        diagnostics=(*dataset.diagnostics, notice),
    )
