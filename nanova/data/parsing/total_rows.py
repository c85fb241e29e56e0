"""Find and drop the summary rows of a spreadsheet: totals, means and the like, which are not observations."""

import re
import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import RowMask
from nanova.data.parsing import cells
from nanova.io.names import fold_name

_STATISTIC = (
    "(?:sub)?totals?|sum|count|n|mean|average|avg|median|min(?:imum)?|max(?:imum)?|range|var(?:iance)?|cv|rsd|"
    "sem?|s ?d|std|(?:std?|standard) ?(?:dev(?:iation)?|err(?:or)?)"
)
_STATISTIC_LABEL = re.compile(rf"((grand|overall) )?({_STATISTIC})( values?| [ps])?")
_SUBTOTAL_LABEL = r"(.+) (?:Total|Average|Count|StdDev)"  # As Excel writes it.
_MIN_DATA_ROWS = 3
_CHECKED_ROWS = 12  # Counted from the end.
_CHECKED_COLUMNS = 8  # Likewise.
_MAX_HAND_MADE_ROWS = 100_000  # A longer table comes from a program, which labels its summaries.
_SUM_TOLERANCE = 1e-3  # The most rounding of a sum, relative to it.
_MEAN_TOLERANCE = 0.05  # The most rounding of a mean or standard deviation, in standard deviations.
_COMPUTED_DECIMALS = 6  # The centre point of a design may lie at the means too, but it has fewer decimals.


def drop_summary_rows(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Drop the summaries at the end of a table, and any subtotals within it.

    Returns
    -------
    table
        The other rows.
    notices
        A warning for each dropped row.
    """
    n_data_rows = _find_first_summary(table)
    is_summary = (np.arange(len(table)) >= n_data_rows) | _find_subtotals(table, n_data_rows)
    advice = "it sums up the others. If it does not, change its label, or move it up"
    notices = [Diagnostic("summary_row", f"Row {n} is left out: {advice}.") for n in table.index[is_summary]]
    return (table[~is_summary] if notices else table), notices


def _find_subtotals(table: pd.DataFrame, n_data_rows: int) -> RowMask:
    """Flag rows such as "Steel Total" among those of "Steel", or "Mean" in a first column of numbers."""
    is_subtotal = np.zeros(len(table), bool)
    for k in np.flatnonzero([dtype.kind not in "fiub" for dtype in table.dtypes]):
        labels = cells.to_labels(table.iloc[:, k])
        unique = labels.drop_duplicates(keep=False).dropna()
        candidates = unique[unique.str.fullmatch(_SUBTOTAL_LABEL)]
        groups = candidates.str.replace(_SUBTOTAL_LABEL, r"\1", regex=True)
        is_subtotal |= labels.isin(candidates[groups.isin(labels)])
        if k == 0 and not cells.is_categorical(labels.iloc[:n_data_rows]):
            words = labels[np.isnan(cells.coerce_numbers(labels, None))].unique()
            is_subtotal |= labels.isin(list(filter(_names_statistic, words)))
    return np.asarray(is_subtotal)


def _find_first_summary(table: pd.DataFrame) -> int:
    """Return the position at which the closing summaries start, or the table's length if there are none.

    A row with both a statistic's name and its values is surely a summary. The name or the values alone may be
    chance, and count only if every later row looks like a summary or a footnote too.
    """
    numbers = table.select_dtypes("number").iloc[:, -_CHECKED_COLUMNS:].to_numpy(float, na_value=np.nan)
    last_rows = range(max(len(table) - _CHECKED_ROWS, _MIN_DATA_ROWS), len(table))
    labels = {n: _row_label(table, n) for n in last_rows}

    def has_statistics(n: int, start: int) -> bool:
        """Whether row n holds statistics of the rows before `start`."""
        # It takes two numbers to tell, unless the row has nothing but one number and perhaps a label.
        has_one_value = table.iloc[n].count() == (2 if labels[n] else 1)
        has_enough = np.isfinite(numbers[n]).sum() >= (1 if has_one_value else 2)
        return has_enough and _match_statistics(numbers[n], numbers[:start], labelled=labels[n] is not None)

    def is_summary_or_footnote(n: int, start: int) -> bool:
        if _names_statistic(labels[n]) or np.isnan(numbers[n]).all() or has_statistics(n, start):
            return True
        return bool(labels[n]) and not cells.is_categorical(table.iloc[:start, 0])  # Words for a number.

    for start in last_rows:
        later = range(start + 1, len(table))
        has_name = _names_statistic(labels[start])
        if has_name and any(has_statistics(n, start) for n in [start, *later[:1]]):
            return start
        is_candidate = has_name or has_statistics(start, start)
        if is_candidate and all(is_summary_or_footnote(n, start) for n in later):
            return start
    return len(table)


def _row_label(table: pd.DataFrame, n: int) -> str | None:
    """Return the words that label row n, at its start or its end, provided that no other row has them.

    The result is "" for a row that starts with an empty cell instead, and None for an ordinary row.
    """
    row = table.iloc[n]
    k = -1 if _names_statistic(row.iloc[-1]) else int(row.notna().argmax())
    cell = row.iloc[k]
    if isinstance(cell, str) and not re.search("[0-9]", cell):
        return cell if (table.iloc[:, k] == cell).sum() == 1 else None
    return "" if k else None


def _names_statistic(label: object) -> bool:
    words = fold_name(re.sub(r"[\W_]", " ", label)) if isinstance(label, str) else ""
    return bool(_STATISTIC_LABEL.fullmatch(words))


def _match_statistics(
    row: Float[np.ndarray, " columns"], data: Float[np.ndarray, "rows columns"], *, labelled: bool
) -> bool:
    """Whether a row's numbers are the column sums, means or standard deviations of `data`, up to rounding."""
    observed = np.isfinite(row)
    if not observed.all():
        row = row[observed]
        data = data[:, observed]
    if not row.any():
        return False
    decimals = np.array([len(np.format_float_positional(value).partition(".")[2]) for value in row])
    rounding = 0.51 * 10.0**-decimals + 1e-9 * abs(row)  # Half of the last digit, and round-off.
    with warnings.catch_warnings(action="ignore"):  # A column may be empty, or infinite.
        sums = data.sum(axis=0, where=~np.isnan(data))
        if (abs(row - sums) <= np.minimum(rounding, _SUM_TOLERANCE * abs(row))).all():
            return True
        if not labelled and ((decimals >= _COMPUTED_DECIMALS).sum() < 2 or len(data) > _MAX_HAND_MADE_ROWS):
            return False
        means = np.nanmean(data, axis=0)
        stds = np.nanstd(data, axis=0, ddof=1)
        tolerance = np.minimum(rounding, _MEAN_TOLERANCE * stds)
        return any((abs(row - statistic) <= tolerance).all() for statistic in (means, stds))
