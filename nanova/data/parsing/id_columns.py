"""Columns that are no inputs, such as ids, notes and dates."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from nanova.base.diagnostics import Diagnostic
from nanova.data.parsing import cells
from nanova.io.names import NOTES, folded

_MONTH = "[a-zA-Z]{3,9}"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)|\d\d?\.?[- ]{_MONTH}\.?[- ]\d{{2,4}}"
)
_DATE = rf"(?:{_DAY}|{_MONTH}\.? \d\d?,? \d{{4}})(?:[T ,].*)?"
_TIME = r"\d+:[0-5]\d(?::[\d.]+)?(?: ?[aApP][mM])?"
_EMPTY = "is empty"
_DATE_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp)([\W_].*)?")
_COUNTED = "run|row|case|sample|specimen|trial|test|exp|experiment|index|serial|sim|simulation|obs|record|std"
_ID_NAME = re.compile(rf"(.*[\W_])?id|[\W_]*({_COUNTED})?[\W_]*(no|nr|num|number|id|idx|index|order)?[\W_]*")
_STEPPED = (
    "t|x|y|z|time|timestep|sec|second|min|minute|hour|day|week|month|year|age|step|cycle|epoch|duration|"
    "depth|height|length|distance|position|angle|dose|load|speed|temp|temperature|pressure|frequency|voltage"
)
_QUANTITY_NAME = re.compile(rf"(.*[\W_])?({_STEPPED})s?([\W_].*)?|.+[(\[][^-#]+[)\]]")
_LEAST_DATE = 20_000  # As a spreadsheet counts days. Other numeric forms are larger.


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(_spelt_out(name)))


def why_no_input(column: pd.Series) -> str | None:
    """Why the column only labels its rows, in words that follow "it". None if it can be an input."""
    name, known = _spelt_out(column.name), column.dropna()
    if name.startswith("unnamed: "):
        return "has no name"
    if holds_bytes_or_lists(known):
        return "holds bytes or lists"
    if known.empty or not (types.is_numeric_dtype(column) or cells.to_labels(known).count()):
        return _EMPTY
    dated = _DATE_NAME.fullmatch(name) or (name == "day" and types.is_numeric_dtype(column))
    if types.is_any_real_numeric_dtype(column) and not (dated or _ID_NAME.fullmatch(name)):
        return None
    text = cells.to_labels(known).dropna()
    counts_days = (
        dated and np.fmin.reduce(np.nan_to_num(cells.coerce_numbers(known, None), nan=np.inf)) > _LEAST_DATE
    )
    if column.dtype.kind in "mM" or counts_days or text.str.fullmatch(_DATE).mean() > 0.5 or _are_times(text):
        return "holds dates or times"
    if _ID_NAME.fullmatch(name) and text.is_unique and not text.str.fullmatch(r"-?[0-9]*\.[0-9].*").any():
        return "looks like an id"
    if NOTES.fullmatch(name) and len(text) < len(column) / 2 and cells.holds_words(column):
        return "holds notes"
    is_varied = text.nunique() > len(text) / 2 > 2
    return "looks like an id or a note" if is_varied and cells.holds_words(column) else None


def holds_bytes_or_lists(column: pd.Series) -> bool:
    return column.dtype == object and any(
        isinstance(cell, bytes | list | dict | np.ndarray) for cell in column
    )


def counts_rows(column: pd.Series, unit: str | None = None) -> bool:
    """Whether the column numbers the rows from 0 or 1. A few of them may have been deleted.

    A quantity may be stepped through in the same way. Its unit or its name gives it away.
    """
    name = _spelt_out(column.name)
    if not _ID_NAME.fullmatch(name) and (unit or _QUANTITY_NAME.fullmatch(name)):
        return False
    if list(cells.coerce_numbers(column.iloc[:1], None)) not in ([0], [1]):
        return False
    steps = np.diff(cells.coerce_numbers(column, None))
    return bool((steps >= 1).all() and np.mean(steps == 1) >= 0.9)


def set_aside(name: str, why: str) -> Diagnostic:
    remedy = "name it with --inputs, or as categorical (--categorical)"
    if why == _EMPTY:
        remedy = f"fill it in, or {remedy}"
    return Diagnostic("column_set_aside", f"Column {name!r} is set aside: it {why}. To use it, {remedy}.")


def _spelt_out(name: object) -> str:
    return folded(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", str(name)))


def _are_times(text: pd.Series) -> bool:
    """A few different cells such as 70:30 or 1:10 are ratios, unless they have seconds or a leading 0."""
    like_a_clock = text.nunique() > cells.FEW_LEVELS or text.str.contains(r"^0\d|:.*:|[mM]$").any()
    return bool(like_a_clock and text.str.fullmatch(_TIME).mean() > 0.9)
