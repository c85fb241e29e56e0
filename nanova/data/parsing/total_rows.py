"""Rows that sum up the others, as a spreadsheet has them under its data."""

import re
import warnings

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.data.parsing import cells
from nanova.io.names import folded

_STATISTIC = (
    "(?:sub)?totals?|sum|count|n|mean|average|avg|median|min(?:imum)?|max(?:imum)?|range|var(?:iance)?|cv|rsd|"
    "sem?|s ?d|std|(?:std?|standard) ?(?:dev(?:iation)?|err(?:or)?)"
)
_NAME = re.compile(rf"((grand|overall) )?({_STATISTIC})( values?| [ps])?")
_SUBTOTAL = r"(.+) (?:Total|Average|Count|StdDev)"  # As Excel writes it.
_LAST_ROWS, _CHECKED_COLUMNS = 12, 8
_TYPED_ROWS = 100_000  # A longer table comes from a program, which labels its summaries.
_ROUNDING = 0.05  # At most, in a column's standard deviations.
_COMPUTED = 6  # Decimals. A centre point may lie at the means too, but has fewer.


def drop_summary_rows(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """The other rows, and a notice for each of these."""
    start = _start_of_summaries(table)
    summary = (np.arange(len(table)) >= start) | _subtotals(table, start)
    advice = "it sums up the others. If it does not, change its label, or move it up"
    notices = [Diagnostic("summary_row", f"Row {row} is left out: {advice}.") for row in table.index[summary]]
    return table[~summary] if notices else table, notices


def _subtotals(table: pd.DataFrame, end: int) -> np.ndarray:
    """Rows such as "Steel Total" below those of Steel, or "Mean" in a first column of numbers."""
    found = np.zeros(len(table), bool)
    for k in np.flatnonzero([dtype.kind not in "fiub" for dtype in table.dtypes]):
        text = cells.to_labels(table.iloc[:, k])
        once = text.drop_duplicates(keep=False).dropna()
        named = once[once.str.fullmatch(_SUBTOTAL)]
        found |= text.isin(named[named.str.replace(_SUBTOTAL, r"\1", regex=True).isin(text)])
        if k == 0 and not cells.holds_words(text.iloc[:end]):
            words = text[np.isnan(cells.coerce_numbers(text, None))].unique()
            found |= text.isin(list(filter(_is_statistic, words)))
    return np.asarray(found)


def _start_of_summaries(table: pd.DataFrame) -> int:
    """The place of the first summary among the last rows. All rows from there on are left out.

    A row with both a statistic's name and its values is surely one. A name or the values alone may be chance,
    and count only if each later row looks like a summary or a footnote too.
    """
    numbers = table.select_dtypes("number").iloc[:, -_CHECKED_COLUMNS:].to_numpy(float, na_value=np.nan)
    labels = {n: _label(table, n) for n in range(max(len(table) - _LAST_ROWS, 3), len(table))}

    def is_computed(n: int, start: int) -> bool:
        bare = table.iloc[n].count() == 1 + bool(labels[n])
        return _has_statistics(numbers[n], numbers[:start], labelled=labels[n] is not None, bare=bare)

    def follows(n: int, start: int) -> bool:
        in_place_of_a_number = labels[n] and not cells.holds_words(table.iloc[:start, 0])
        is_summary = _is_statistic(labels[n]) or is_computed(n, start) or in_place_of_a_number
        return bool(is_summary or np.isnan(numbers[n]).all())

    for start in labels:
        later = range(start + 1, len(table))
        if _is_statistic(labels[start]) and any(is_computed(n, start) for n in [start, *later[:1]]):
            return start
        if (_is_statistic(labels[start]) or is_computed(start, start)) and all(
            follows(n, start) for n in later
        ):
            return start
    return len(table)


def _label(table: pd.DataFrame, n: int) -> str | None:
    """The words that a row starts or ends with, if they are its own. "" if it starts with an empty cell."""
    row = table.iloc[n]
    k = -1 if _is_statistic(row.iloc[-1]) else int(row.notna().argmax())
    if isinstance(cell := row.iloc[k], str) and not re.search("[0-9]", cell):
        return cell if (table.iloc[:, k] == cell).sum() == 1 else None
    return "" if k else None


def _is_statistic(label: object) -> bool:
    return isinstance(label, str) and bool(_NAME.fullmatch(folded(re.sub(r"[\W_]", " ", label))))


def _has_statistics(row: np.ndarray, above: np.ndarray, *, labelled: bool, bare: bool) -> bool:
    """Whether the row has the columns' sums, means or standard deviations, as far as it is rounded.

    It takes two numbers to tell, unless the row is `bare`: it has a single one, and at most a label.
    """
    known = np.isfinite(row)
    if known.sum() < 2 - bare or not row[known].any():
        return False
    row, above = row[known], above if known.all() else above[:, known]
    decimals = np.array([len(np.format_float_positional(value).partition(".")[2]) for value in row])
    rounding = 0.51 * 10.0**-decimals + 1e-9 * abs(row)
    with warnings.catch_warnings(action="ignore"):  # A column may be empty, or infinite.
        if (
            abs(row - above.sum(axis=0, where=~np.isnan(above))) <= np.minimum(rounding, 1e-3 * abs(row))
        ).all():
            return True
        if not labelled and ((decimals >= _COMPUTED).sum() < 2 or len(above) > _TYPED_ROWS):
            return False
        mean, deviation = np.nanmean(above, axis=0), np.nanstd(above, axis=0, ddof=1)
        slack = np.minimum(rounding, _ROUNDING * deviation)
        return any((abs(row - statistic) <= slack).all() for statistic in (mean, deviation))
