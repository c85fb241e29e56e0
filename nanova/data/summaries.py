"""Rows that sum up the others, as a spreadsheet has them under its data."""

import re
import warnings

import numpy as np
import pandas as pd

from nanova.data import cells
from nanova.io.names import folded

_STATISTIC = (
    "(sub)?totals?|sum|count|mean|average|avg|median|min(imum)?|max(imum)?|range|variance|cv|rsd|sem|sd|"
    "std|(std?|standard) ?(dev(iation)?|err(or)?)"
)
_NAME = re.compile(rf"((grand|overall) )?({_STATISTIC})( values?| [ps])?")
_LAST_ROWS, _CHECKED_COLUMNS = 12, 8
_ROUNDING = 0.02  # Of a column's standard deviation.


def without_summaries(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The other rows, and a notice for each of these.

    Among the last rows, a summary is known by its label or by its values. Elsewhere it needs a label such as
    Subtotal, in a first column that otherwise holds numbers.
    """
    first, start = table.iloc[:, 0], _start_of_summaries(table)
    summary = np.arange(len(table)) >= start
    if first.dtype.kind not in "fiu" and not cells.holds_words(first.iloc[:start]):
        words = np.flatnonzero(np.isnan(cells.leniently(first, None)))
        summary[words] |= np.fromiter(map(_is_statistic, first.iloc[words]), bool)
    advice = "it sums up the others. If it does not, change its first cell, or move it up"
    notices = [f"Row {row} is left out: {advice}." for row in table.index[summary]]
    return table[~summary] if notices else table, notices


def _start_of_summaries(table: pd.DataFrame) -> int:
    """Below a first summary, anything with a word in place of a number is one too, and so is a footnote."""
    numbers = table.select_dtypes("number").iloc[:, -_CHECKED_COLUMNS:].to_numpy(float, na_value=np.nan)
    labels = {n: _label(table, n) for n in range(max(len(table) - _LAST_ROWS, 3), len(table))}

    def sums_up(n: int, start: int) -> bool:
        return _is_statistic(labels[n]) or _has_statistics(numbers[n], numbers[:start], labels[n] is not None)

    def follows(n: int, start: int) -> bool:
        in_place_of_a_number = labels[n] and not cells.holds_words(table.iloc[:start, 0])
        return bool(in_place_of_a_number or np.isnan(numbers[n]).all() or sums_up(n, start))

    starts = (n for n in labels if sums_up(n, n) and all(follows(m, n) for m in range(n + 1, len(table))))
    return next(starts, len(table))


def _label(table: pd.DataFrame, n: int) -> str | None:
    """The words that a row starts with, if they are its own. "" if it starts with an empty cell."""
    k = int((row := table.iloc[n]).notna().argmax())
    if isinstance(cell := row.iloc[k], str) and not re.search("[0-9]", cell):
        return cell if (table.iloc[:, k] == cell).sum() == 1 else None
    return "" if k else None


def _is_statistic(label: object) -> bool:
    return isinstance(label, str) and bool(_NAME.fullmatch(folded(re.sub(r"[\W_]", " ", label))))


def _has_statistics(row: np.ndarray, above: np.ndarray, labelled: bool) -> bool:
    """Whether the row has the columns' sums, or with a label their means or standard deviations."""
    known = np.isfinite(row)
    if known.sum() < 2 or not row[known].any():
        return False
    row, above = row[known], above if known.all() else above[:, known]
    with warnings.catch_warnings(action="ignore"):  # A column may be empty, or infinite.
        if np.allclose(row, above.sum(axis=0, where=above == above), rtol=1e-3 if labelled else 1e-6, atol=0):
            return True
        if not labelled:
            return False
        mean, deviation = np.nanmean(above, axis=0), np.nanstd(above, axis=0, ddof=1)
        return any((abs(row - statistic) <= _ROUNDING * deviation).all() for statistic in (mean, deviation))
