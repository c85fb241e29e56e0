"""What a column's cells mean: numbers, categories, or nothing that a model could use."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from nanova.data.names import folded
from nanova.errors import DataError

_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
_EMPTY = ("", "nan", "-nan", "n/a", "#n/a", "null", "<na>")
_NO_NUMBER = ("na", "none", "-", "–", "—", "?")  # Empty among numbers. Among words, each is a category.
_WITH_UNIT = r"[$€£]\s?[-+]?[0-9][0-9.,]*|[-+]?[0-9][0-9.,]*\s?[^0-9\s.,][^\s]{0,7}"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d\d?\.?[- ]\pL{3,9}\.?[- ]\d{2,4}"
_DATE = rf"(?:{_DAY}|\pL{{3,9}}\.? \d\d?,? \d{{4}})(?:[T ,].*)?|\d\d?:\d\d(?::[\d.]+)?".replace(
    r"\pL", "[a-zA-Z]"
)
_DATE_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp)")
_ID_NAME = re.compile(
    r"(.*[\W_])?id|#|(run|row|case|sample|trial|test|index|serial)?[\W_]*(no|nr|number|id|#)?\.?"
)
_FEW_LEVELS = 12


def labels(column: pd.Series) -> pd.Series:
    """As text, NaN where empty. 3.0 is 3 and TRUE is true, so that a workbook and its CSV file agree."""
    text = column.astype("str").str.strip().str.normalize("NFC")
    lower = text.str.lower()
    text = text.mask(lower.isin(["true", "false"]), lower).mask(lower.isin(_EMPTY))
    return text.str.replace(r"^(-?[0-9]+)\.0*$", r"\1", regex=True)


def numbers(column: pd.Series, advice: str = "") -> np.ndarray:
    """NaN where empty. A stray word is an error."""
    if types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    numerals, words = _numerals_and_words(column)
    if words.notna().any():
        strays = words.dropna()
        others = f" ({len(strays)} of its cells are not)" if len(strays) > 1 else ""
        raise DataError(
            f"Row {strays.index[0]}, column {column.name!r}: {strays.iloc[0]!r} is not a number{others}. "
            f"Correct the cell, or leave it empty.{advice}"
        )
    return numerals.to_numpy(object, na_value=np.nan).astype(float)


def codes(column: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """Each cell's place among the levels: NaN where empty, and infinity where it is none of them."""
    alike = pd.Series(range(len(levels)), list(map(folded, levels)))
    places = alike[~alike.index.duplicated(keep=False)].to_dict()
    if tuple(levels) == ("false", "true"):
        places |= {"0": 0, "1": 1}
    exact, text = {level: n for n, level in enumerate(levels)}, labels(column)
    found = {label: exact.get(label, places.get(folded(label), np.inf)) for label in text.dropna().unique()}
    return text.map(found).to_numpy(float, na_value=np.nan)


def holds_words(column: pd.Series) -> bool:
    """Whether it is text, and not numbers with some words among them."""
    if types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column):
        return False
    numerals, words = _numerals_and_words(column)
    if words.nunique() > _FEW_LEVELS and words.dropna().str.fullmatch(_WITH_UNIT).all():
        return False
    return words.count() > numerals.count() and numerals.nunique() <= max(words.nunique(), 3)


def why_no_input(column: pd.Series) -> str | None:
    """To follow "it", for a column that only labels its rows."""
    name, known = folded(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", str(column.name))), column.dropna()
    if name.startswith("unnamed: "):
        return "has no name"
    if known.empty or not (types.is_numeric_dtype(column) or labels(known).count()):
        return "is empty"
    if column.dtype.kind in "mM" or _DATE_NAME.fullmatch(name):
        return "holds dates or times"
    if holds_words(column):
        text = labels(known).dropna()
        if text.str.fullmatch(_DATE).mean() > 0.5:
            return "holds dates or times"
        return "looks like an id or a note" if text.nunique() > len(text) / 2 > 2 else None
    if _ID_NAME.fullmatch(name) and known.is_unique and labels(known).str.isdigit().all():
        return "looks like an id"
    return None


def _numerals_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    text = column.astype("str").str.strip()
    lower = text.str.lower()
    numeral = lower.str.fullmatch(_NUMBER)
    return text.where(numeral), text.mask(numeral | lower.isin(_EMPTY + _NO_NUMBER))
