"""What a column's cells mean: numbers, categories, or nothing that a model could use."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from nanova.base.errors import DataError
from nanova.data.dataset import Column
from nanova.io.names import folded

_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
_EMPTY = ("", "nan", "-nan", "-nan(ind)", "n/a", "#n/a", "null", "<na>")
_NO_NUMBER = ("na", "none", "-", "–", "—", "?")  # Empty among numbers. Among words, each is a category.
_WITH_UNIT = r"^(?:([$€£])\s?[-+]?[0-9][0-9.,]*|[-+]?[0-9][0-9.,]*\s?([^0-9\s.,:-][^0-9\s]{0,7}[23]?))$"
_AMBIGUOUS = r"[-+]?[1-9][0-9]{0,2},[0-9]{3}"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d\d?\.?[- ]\pL{3,9}\.?[- ]\d{2,4}"
_DATE = rf"(?:{_DAY}|\pL{{3,9}}\.? \d\d?,? \d{{4}})(?:[T ,].*)?|\d\d?:\d\d(?::[\d.]+)?".replace(
    r"\pL", "[a-zA-Z]"
)
_DATE_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp)([\W_].*)?")
_ID_NAME = re.compile(
    r"(.*[\W_])?id|(run|row|case|sample|specimen|trial|test|exp|experiment|index|serial)?[\W_]*(no|nr|number|id)?\.?"
)
_LEAST_DATE = 20_000  # As a spreadsheet counts days. Other numeric forms are larger.
_FEW_LEVELS = 12


def labels(column: pd.Series) -> pd.Series:
    """The cells as text, NaN where empty. 3.0 is 3 and TRUE is true, so a workbook and its CSV agree."""
    places, distinct = pd.factorize(column.astype("str"), use_na_sentinel=False)
    text = pd.Series(distinct, name=column.name).str.strip().str.normalize("NFC")
    lower = text.str.lower()
    text = text.mask(lower.isin(["true", "false"]), lower).mask(lower.isin(_EMPTY))
    text = text.str.replace(r"^(-?[0-9]+)\.0*$|^(-?[0-9]+\.[0-9]*[1-9])0+$", r"\1\2", regex=True)
    return text.iloc[places].set_axis(column.index)


def numbers(column: pd.Series, advice: str = "") -> np.ndarray:
    """The cells as numbers, NaN where empty. A stray word is an error."""
    if types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    numerals, words = _numerals_and_words(column)
    if words.notna().any():
        strays = words.dropna()
        if re.fullmatch(_AMBIGUOUS, strays.iloc[0]):
            raise DataError(
                f"Row {strays.index[0]}, column {column.name!r}: {strays.iloc[0]!r} could have a decimal "
                "comma or a thousands separator. Save the table with decimal points and no thousands "
                "separators."
            )
        others = f" ({len(strays)} of its cells are not)" if len(strays) > 1 else ""
        raise DataError(
            f"Row {strays.index[0]}, column {column.name!r}: {strays.iloc[0]!r} is not a number{others}. "
            f"Correct the cell, or leave it empty.{advice}"
        )
    return numerals.to_numpy(object, na_value=np.nan).astype(float)


def without(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The cells, with those emptied that are one of these texts, or the same number as one."""
    if not missing:
        return column
    texts, values = pd.Series(missing), pd.to_numeric(column, errors="coerce")
    same_text = labels(column).map(folded, na_action="ignore").isin(labels(texts).dropna().map(folded))
    return column.mask(same_text | values.isin(pd.to_numeric(texts, errors="coerce").dropna()))


def codes(column: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """Each cell's place among the levels: NaN where empty, and infinity where it is none of them."""
    alike = pd.Series(range(len(levels)), list(map(folded, levels)))
    places = alike[~alike.index.duplicated(keep=False)].to_dict()
    if tuple(levels) == ("false", "true"):
        places |= {"0": 0, "1": 1}
    exact, text = {level: n for n, level in enumerate(levels)}, labels(column)
    found = {label: exact.get(label, places.get(folded(label), np.inf)) for label in text.dropna().unique()}
    return text.map(found).to_numpy(float, na_value=np.nan)


def matrix(table: Sequence[pd.Series], columns: Sequence[Column]) -> np.ndarray:
    """The table as an array: of numbers, or of codes in a column that has levels."""
    pairs = ((without(cells, column.codes), column) for cells, column in zip(table, columns, strict=True))
    return np.column_stack(
        [codes(cells, column.levels) if column.levels else numbers(cells) for cells, column in pairs]
    )


def holds_words(column: pd.Series) -> bool:
    """Whether the column is text, and not numbers with some words among them."""
    if types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column):
        return False
    numerals, words = _numerals_and_words(column)
    if words.nunique() > _FEW_LEVELS:
        units = words.dropna().drop_duplicates().str.extract(_WITH_UNIT)
        units = units[0].fillna(units[1])
        if units.notna().all() and units.nunique() <= 2:
            return False
    if words.dropna().str.fullmatch(_AMBIGUOUS).any():
        return False
    varied = numerals.nunique() <= 1 or words.nunique() >= max(3, numerals.nunique())
    return words.count() > numerals.count() and varied


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(_spelt_out(name)))


def _spelt_out(name: object) -> str:
    return folded(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", str(name)))


def why_no_input(column: pd.Series) -> str | None:
    """Why the column only labels its rows, in words that follow "it". None if it can be an input."""
    name, known = _spelt_out(column.name), column.dropna()
    if name.startswith("unnamed: "):
        return "has no name"
    if known.empty or not (types.is_numeric_dtype(column) or labels(known).count()):
        return "is empty"
    dated = _DATE_NAME.fullmatch(name)
    if types.is_any_real_numeric_dtype(column) and not (dated or _ID_NAME.fullmatch(name)):
        return None
    text, (numerals, _) = labels(known).dropna(), _numerals_and_words(known)
    counts_days = dated and numerals.dropna().to_numpy(object).astype(float).min(initial=np.inf) > _LEAST_DATE
    if column.dtype.kind in "mM" or counts_days or text.str.fullmatch(_DATE).mean() > 0.5:
        return "holds dates or times"
    if _ID_NAME.fullmatch(name) and text.is_unique and not text.str.fullmatch(r"-?[0-9]*\.[0-9].*").any():
        return "looks like an id"
    return (
        "looks like an id or a note" if text.nunique() > len(text) / 2 > 2 and holds_words(column) else None
    )


def _numerals_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    text = column.astype("str").str.strip()
    lower = text.str.lower()
    numeral = lower.str.fullmatch(_NUMBER)
    return text.where(numeral), text.mask(numeral | lower.isin(_EMPTY + _NO_NUMBER))
