"""What a column's cells mean: numbers, perhaps with a unit, or categories."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from nanova.base.errors import DataError
from nanova.data.column import Column
from nanova.io.cell_syntax import CURRENCY, EMPTY, NO_NUMBER, UNIT
from nanova.io.names import folded

FEW_LEVELS = 12
_DIGITS = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER = rf"[-+]?(?:{_DIGITS}|inf|infinity)"
_QUANTITY = re.compile(rf"([-+]?{_DIGITS})\s?({UNIT})")
_AMOUNT = re.compile(rf"([-+(]?)({CURRENCY})\s*(?:(\(?)(-?{_DIGITS})\)?|-)")
_GRADE = re.compile(r"[0-9]+[A-Z]+")  # Such as 316L or 4WD.
_AMBIGUOUS = r"[-+]?[1-9][0-9]{0,2},[0-9]{3}"


class _Quantity(NamedTuple):
    value: float
    unit: str


def with_default_dtype(column: pd.Series) -> pd.Series:
    """The column in the type that pandas would give it by default."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.array(column).to_pandas().set_axis(column.index).rename(column.name)
    return column


def as_text(column: pd.Series) -> pd.Series:
    """pandas would fail on bytes that are not UTF-8."""
    if column.dtype == object and types.infer_dtype(column) in ("bytes", "mixed"):
        column = column.map(lambda cell: cell.decode(errors="replace") if isinstance(cell, bytes) else cell)
    return column.astype("str")


def to_labels(column: pd.Series) -> pd.Series:
    """The cells as text, NaN where empty. TRUE is true, so that a workbook and its CSV agree.

    3.0 becomes 3, unless a column of text has both spellings.
    """
    places, text = _spellings(column)
    short = text.str.replace(r"^(-?[0-9]+)\.0*$", r"\1", regex=True)
    if column.dtype != object:
        merged = short[~text.duplicated()].dropna().loc[lambda short: short.duplicated()]
        short = short.mask(short.isin(merged), text)
    return short.iloc[places].set_axis(column.index)


def normalize_label(label: str) -> str:
    """A form that is the same for labels that may well mean the same, such as 0,50 and 0.5, or Ti and ti."""
    text = re.sub("(?<=[0-9]),(?=[0-9])", ".", folded(label))
    return (text.rstrip("0") if re.fullmatch(r"-?[0-9]+\.[0-9]*", text) else text).rstrip(".")


def to_level_indices(column: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """Each cell's place among the levels: NaN where empty, and infinity where it is none of them.

    A cell may be spelt otherwise than its level if no second level could be meant.
    """
    alike = pd.Series(range(len(levels)), list(map(normalize_label, levels)))
    places = alike[~alike.index.duplicated(keep=False)].to_dict()
    if tuple(levels) == ("false", "true"):
        places |= {"0": 0, "1": 1}
    exact, (rows, text) = {level: n for n, level in enumerate(levels)}, _spellings(column)
    found = {label: exact.get(label, places.get(normalize_label(label), np.inf)) for label in text.dropna()}
    return text.map(found).to_numpy(float, na_value=np.nan)[rows]


def detect_unit(column: pd.Series) -> str | None:
    """The one unit that the numbers carry, as in 5% or -$4.00. A column of 470 and 2.2k has none.

    A few different cells are categories instead if there is a word among them, or if they look like grades.
    """
    if types.is_numeric_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    numerals, words = _numerals_and_words(column)
    distinct = words.dropna().unique()
    quantities = list(filter(None, map(_quantity, distinct)))
    if len(units := {unit for _, unit in quantities}) != 1 or len(quantities) <= len(distinct) / 2:
        return None
    if len(quantities) <= FEW_LEVELS and (
        len(quantities) < len(distinct) or all(map(_GRADE.fullmatch, distinct))
    ):
        return None
    n_bare, (unit,) = np.count_nonzero(np.nan_to_num(_floats(numerals))), units
    return unit if not n_bare or (re.fullmatch(f"%|{CURRENCY}", unit) and n_bare < words.count()) else None


def numbers(column: pd.Series, unit: str | None = None, advice: str = "") -> np.ndarray:
    """The cells as numbers, NaN where empty. A stray word is an error, and so is another unit."""
    if types.is_numeric_dtype(column := with_default_dtype(column)):
        return column.to_numpy(float, na_value=np.nan)
    values, (numerals, words) = coerce_numbers(column, unit), _numerals_and_words(column)
    if len(strays := words[np.isnan(values)].dropna()):
        where = f"Row {strays.index[0]}, column {column.name!r}: {strays.iloc[0]!r}"
        if re.fullmatch(_AMBIGUOUS, strays.iloc[0]):
            raise DataError(f"{where} could have a decimal comma or a thousands separator. Make it a number.")
        advice = " All the numbers of a column must have one unit." * bool(_quantity(strays.iloc[0])) + advice
        others = f" ({len(strays)} of its cells are not)" if len(strays) > 1 else ""
        raise DataError(
            f"{where} is not a number{f' in {unit}' if unit else ''}{others}. Correct the cell, leave it "
            f"empty, or name it with --missing-value.{advice}"
        )
    if unit == "%" and words.count() and len(bare := numerals[values != 0].dropna()):
        raise DataError(
            f"Row {bare.index[0]}, column {column.name!r}: {bare.iloc[0]!r} stands among percentages, and "
            "could be one or a fraction. Write them all alike."
        )
    return values


def coerce_numbers(column: pd.Series, unit: str | None) -> np.ndarray:
    """The cells that are numbers, with this unit or with none, and NaN for all others."""
    if types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    numerals, words = _numerals_and_words(column)
    found = {word: _quantity(word) for word in words.dropna().unique()} if unit else {}
    values = {word: one.value for word, one in found.items() if one and same_unit(one.unit, unit)}
    return np.fmax(_floats(numerals), words.map(values).to_numpy(float, na_value=np.nan))


def same_unit(one: object, other: object) -> bool:
    """Letter case counts: mPa is not MPa."""
    return len({"".join(unicodedata.normalize("NFKC", str(unit)).split()) for unit in (one, other)}) == 1


def mask_missing_codes(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The cells, with those emptied that are one of these texts, or the same number as one."""
    if not missing:
        return column
    texts = pd.Series(missing)
    values = pd.to_numeric(texts.map(normalize_label), errors="coerce").dropna()
    if column.dtype.kind not in "fiu":
        column = column.mask(
            to_labels(column).map(folded, na_action="ignore").isin(to_labels(texts).dropna().map(folded))
        )
    return column.mask(np.isin(coerce_numbers(column, detect_unit(column)), values))


def to_matrix(table: Sequence[pd.Series], columns: Sequence[Column]) -> np.ndarray:
    """The table as an array: of numbers, or of codes in a column that has levels."""
    pairs = (
        (mask_missing_codes(with_default_dtype(cells), column.codes), column)
        for cells, column in zip(table, columns, strict=True)
    )
    return np.column_stack(
        [
            to_level_indices(cells, column.levels) if column.levels else numbers(cells, column.stated_unit)
            for cells, column in pairs
        ]
    )


def holds_words(column: pd.Series) -> bool:
    """Whether the column is text, and not numbers with some words among them."""
    if types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column) or detect_unit(column):
        return False
    numerals, words = _numerals_and_words(column)
    distinct = words.dropna().unique()
    units = {quantity and quantity.unit for quantity in map(_quantity, distinct)}
    in_mixed_units = len(distinct) > FEW_LEVELS and len(units) <= 2 and None not in units
    if in_mixed_units or words.dropna().str.fullmatch(_AMBIGUOUS).any():
        return False
    varied = numerals.nunique() <= 1 or len(distinct) >= max(3, numerals.nunique())
    return words.count() > numerals.count() and varied


def _spellings(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place among the different ones, and those as tidy text."""
    places, distinct = pd.factorize(as_text(with_default_dtype(column)), use_na_sentinel=False)
    text = pd.Series(distinct, name=column.name).str.strip()
    text = text.map(lambda label: unicodedata.normalize("NFC", label), na_action="ignore").astype("str")
    lower = text.str.lower()
    return places, text.mask(lower.isin(["true", "false"]), lower).mask(lower.isin(EMPTY))


def _numerals_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    text = as_text(column).str.strip()
    if text.str.startswith("(", na=False).any():  # An accountant writes −5 as (5).
        text = text.str.replace(rf"^\(({_DIGITS}(?: ?{UNIT})?)\)$", r"-\1", regex=True)
    lower = text.str.lower()
    numeral = lower.str.fullmatch(_NUMBER)
    return text.where(numeral), text.mask(numeral | lower.isin(EMPTY + NO_NUMBER))


def _floats(numerals: pd.Series) -> np.ndarray:
    return np.asarray(pa.array(numerals).cast("float64"))


def _quantity(word: str) -> _Quantity | None:
    """An accountant writes a negative amount in brackets, and 0 as a dash."""
    if found := _QUANTITY.fullmatch(word):
        return _Quantity(float(found[1]), unicodedata.normalize("NFC", found[2]))
    if found := _AMOUNT.fullmatch(word):
        return _Quantity(float(found[4] or 0) * (-1 if found[1] in ("-", "(") or found[3] else 1), found[2])
    return None
