"""Recognise columns that only label the rows, such as ids, notes and dates, and so are not inputs."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from nanova.base.diagnostics import Diagnostic
from nanova.data.parsing import cells
from nanova.io.names import NOTES_NAME, fold_name

# Cells.
_MONTH = "[a-zA-Z]{3,9}"
_DAY_LAST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = rf"\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)|\d\d?\.?[- ]{_MONTH}\.?[- ]\d{{2,4}}"
_DATE = rf"(?:{_DAY_LAST}|{_YEAR_LAST}|{_MONTH}\.? \d\d?,? \d{{4}})(?:[T ,].*)?"
_CLOCK_TIME = r"\d+:[0-5]\d(?::[\d.]+)?(?: ?[aApP][mM])?"
_MIN_SERIAL_DATE = 20_000  # In 1954, as a spreadsheet counts days. Other numeric forms of dates are larger.

# Column names, in lower case.
_DATE_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp)([\W_].*)?")
_COUNTED = "run|row|case|sample|specimen|trial|test|exp|experiment|index|serial|sim|simulation|obs|record|std"
_ID_NAME = re.compile(rf"(.*[\W_])?id|[\W_]*({_COUNTED})?[\W_]*(no|nr|num|number|id|idx|index|order)?[\W_]*")
_STEPPED = (
    "t|x|y|z|time|timestep|sec|second|min|minute|hour|day|week|month|year|age|step|cycle|epoch|duration|"
    "depth|height|length|distance|position|angle|dose|load|speed|temp|temperature|pressure|frequency|voltage"
)
_QUANTITY_NAME = re.compile(rf"(.*[\W_])?({_STEPPED})s?([\W_].*)?|.+[(\[][^-#]+[)\]]")

_IS_EMPTY = "is empty"


def is_id_name(name: str) -> bool:
    """Whether a name is typical of an id column, such as "Run no." or "sampleID"."""
    return bool(_ID_NAME.fullmatch(_normalize_name(name)))


def reason_to_set_aside(column: pd.Series) -> str | None:
    """Say why a column is not an input, in words that follow "it". Return None if it can be one."""
    name = _normalize_name(column.name)
    observed = column.dropna()
    is_numeric = types.is_numeric_dtype(column)
    if name.startswith("unnamed: "):
        return "has no name"
    if holds_bytes_or_lists(observed):
        return "holds bytes or lists"
    if observed.empty or not (is_numeric or cells.to_labels(observed).count()):
        return _IS_EMPTY
    has_id_name = _ID_NAME.fullmatch(name)
    has_date_name = _DATE_NAME.fullmatch(name) or (name == "day" and is_numeric)
    if types.is_any_real_numeric_dtype(column) and not (has_date_name or has_id_name):
        return None

    text = cells.to_labels(observed).dropna()
    are_serial_dates = has_date_name and not (cells.coerce_numbers(observed, None) <= _MIN_SERIAL_DATE).any()
    if column.dtype.kind in "mM" or are_serial_dates or _are_dates_or_times(text):
        return "holds dates or times"
    if has_id_name and text.is_unique and not text.str.fullmatch(r"-?[0-9]*\.[0-9].*").any():
        return "looks like an id"
    if NOTES_NAME.fullmatch(name) and len(text) < len(column) / 2 and cells.is_categorical(column):
        return "holds notes"
    mostly_distinct = text.nunique() > len(text) / 2 > 2
    return "looks like an id or a note" if mostly_distinct and cells.is_categorical(column) else None


def holds_bytes_or_lists(column: pd.Series) -> bool:
    """Whether any cell is bytes or a container, and so neither a number nor a label."""
    containers = (bytes, list, dict, np.ndarray)
    return column.dtype == object and any(isinstance(cell, containers) for cell in column)


def is_row_counter(column: pd.Series, unit: str | None = None) -> bool:
    """Whether a column numbers the rows from 0 or 1. Up to a tenth of its steps may skip deleted rows.

    A quantity, such as time, may be stepped through in the same way. Its `unit` or its name tells it apart.
    """
    name = _normalize_name(column.name)
    if not _ID_NAME.fullmatch(name) and (unit or _QUANTITY_NAME.fullmatch(name)):
        return False
    if list(cells.coerce_numbers(column.iloc[:1], None)) not in ([0], [1]):
        return False
    steps = np.diff(cells.coerce_numbers(column, None))
    return bool((steps >= 1).all() and np.mean(steps == 1) >= 0.9)


def set_aside_notice(name: str, reason: str) -> Diagnostic:
    """Build the warning that a column is not used as an input, with a `reason` that follows "it"."""
    remedy = "name it with --inputs, or as categorical (--categorical)"
    if reason == _IS_EMPTY:
        remedy = f"fill it in, or {remedy}"
    return Diagnostic("column_set_aside", f"Column {name!r} is set aside: it {reason}. To use it, {remedy}.")


def _normalize_name(name: object) -> str:
    """Fold a name, after splitting "sampleID" into "sample ID"."""
    return fold_name(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", str(name)))


def _are_dates_or_times(text: pd.Series) -> bool:
    if text.str.fullmatch(_DATE).mean() > 0.5:
        return True
    # A few distinct cells such as 70:30 or 1:10 are ratios, unless they have a leading 0, seconds, or AM/PM.
    like_a_clock = text.nunique() > cells.FEW_LEVELS or text.str.contains(r"^0\d|:.*:|[mM]$").any()
    return bool(like_a_clock and text.str.fullmatch(_CLOCK_TIME).mean() > 0.9)
