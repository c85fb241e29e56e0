"""Convert a column of cells to numbers, perhaps with a unit, or to categories.

A column of text is split into numerals (plain numbers), words (all other text, including "5 kg") and empty
cells. Decimal commas and thousands separators are not handled here, but earlier, by `decimal_marks`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Float, Int
from pandas.api import types

from nanova.base.errors import DataError
from nanova.base.protocols import PerRow
from nanova.data.column import Column
from nanova.io.cell_syntax import CURRENCY, EMPTY, EMPTY_AMONG_NUMBERS, UNIT
from nanova.io.names import fold_name

FEW_LEVELS = 12  # Up to so many distinct values may well be categories, even if they look like quantities.
_UNSIGNED = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER = rf"[-+]?(?:{_UNSIGNED}|inf|infinity)"
_QUANTITY = re.compile(rf"([-+]?{_UNSIGNED})\s?({UNIT})")
_MONEY = re.compile(rf"([-+(]?)({CURRENCY})\s*(?:(\(?)(-?{_UNSIGNED})\)?|-)")
_GRADE = re.compile(r"[0-9]+[A-Z]+")  # Such as 316L or 4WD.
_AMBIGUOUS_COMMA = r"[-+]?[1-9][0-9]{0,2},[0-9]{3}"  # Such as 1,234.


class _Quantity(NamedTuple):
    value: float
    unit: str


def with_default_dtype(column: pd.Series) -> pd.Series:
    """Convert an Arrow-backed column to the dtype that pandas would give it by default."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.array(column).to_pandas().set_axis(column.index).rename(column.name)
    return column


def as_text(column: pd.Series) -> pd.Series:
    """Convert the cells to strings. Bytes that are not UTF-8, on which pandas would fail, are replaced."""
    if column.dtype == object and types.infer_dtype(column) in ("bytes", "mixed"):
        column = column.map(lambda cell: cell.decode(errors="replace") if isinstance(cell, bytes) else cell)
    return column.astype("str")


def to_labels(column: pd.Series) -> pd.Series:
    """Convert the cells to category labels, with NaN where they are empty.

    A workbook and its CSV get the same labels: TRUE becomes "true", and 3.0 becomes "3". But a column of text
    that has both "3" and "3.0" keeps them apart.
    """
    indices, labels = _factorize(column)
    short = labels.str.replace(r"^(-?[0-9]+)\.0*$", r"\1", regex=True)
    if column.dtype != object:
        distinct = short[~labels.duplicated()].dropna()
        short = short.mask(short.isin(distinct[distinct.duplicated()]), labels)
    return short.iloc[indices].set_axis(column.index)


def normalize_label(label: str) -> str:
    """Reduce a label to a form shared with its likely synonyms, such as 0,50 and 0.5, or Ti and ti."""
    text = re.sub("(?<=[0-9]),(?=[0-9])", ".", fold_name(label))
    if re.fullmatch(r"-?[0-9]+\.[0-9]*", text):
        text = text.rstrip("0")
    return text.rstrip(".")


def to_level_indices(column: pd.Series, levels: tuple[str, ...]) -> PerRow:
    """Return each cell's index among the levels: NaN if it is empty, and infinity if it is none of them.

    A cell may be spelt differently from its level (see `normalize_label`), if no other level could be meant.
    """
    indices, distinct = pd.factorize(as_text(with_default_dtype(column)), use_na_sentinel=False)
    return np.array([level_index(cell, levels) for cell in distinct.tolist()], float)[indices]


def level_index(cell: str | float, levels: tuple[str, ...]) -> float:
    """Do the same for one cell, which is text or NaN."""
    label = _tidy_label(cell)
    if label is None:
        return np.nan
    exact, loose = _spellings(levels)
    return exact[label] if label in exact else loose.get(normalize_label(label), np.inf)


def detect_unit(column: pd.Series) -> str | None:
    """Return the single unit that a column's numbers carry, as in 5% or -$4.00, or None.

    A column of 470 and 2.2k has none: beside bare numbers other than 0, only % and currencies count as units.
    A few distinct cells are categories instead, if there is a word among them, or if they look like grades.
    """
    if types.is_numeric_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    numerals, words = _split_numerals_and_words(column)
    distinct = words.dropna().unique()
    quantities = list(filter(None, map(_parse_quantity, distinct)))
    units = {quantity.unit for quantity in quantities}
    if len(units) != 1 or len(quantities) <= len(distinct) / 2:
        return None
    like_categories = len(quantities) < len(distinct) or all(map(_GRADE.fullmatch, distinct))
    if like_categories and len(quantities) <= FEW_LEVELS:
        return None
    (unit,) = units
    n_bare = np.count_nonzero(np.nan_to_num(_to_floats(numerals)))
    return unit if not n_bare or (re.fullmatch(f"%|{CURRENCY}", unit) and n_bare < words.count()) else None


def parse_numbers(column: pd.Series, unit: str | None = None, advice: str = "") -> PerRow:
    """Convert the cells to numbers, with NaN where they are empty.

    Parameters
    ----------
    column
        The cells. Its name and index identify a cell in an error.
    unit
        The unit that the numbers may carry.
    advice
        A sentence to append to the error about a word, with a leading space.

    Raises
    ------
    DataError
        If a cell is a word, has another unit, or is a bare number among percentages.
    """
    column = with_default_dtype(column)
    values = coerce_numbers(column, unit)
    if types.is_numeric_dtype(column):
        return values
    numerals, words = _split_numerals_and_words(column)
    invalid = words[np.isnan(values)].dropna()
    if len(invalid):
        cell = describe_first_cell(invalid)
        if re.fullmatch(_AMBIGUOUS_COMMA, invalid.iloc[0]):
            raise DataError(f"{cell} could have a decimal comma or a thousands separator. Make it a number.")
        if _parse_quantity(invalid.iloc[0]):
            advice = f" All the numbers of a column must have one unit.{advice}"
        count = f" ({len(invalid)} of its cells are not)" if len(invalid) > 1 else ""
        raise DataError(
            f"{cell} is not a number{f' in {unit}' if unit else ''}{count}. Correct the cell, leave it "
            f"empty, or name it with --missing-value.{advice}"
        )
    if unit == "%" and words.count() and len(bare := numerals[values != 0].dropna()):
        raise DataError(
            f"{describe_first_cell(bare)} stands among percentages, and could be one or a fraction. Write "
            "them all alike."
        )
    return values


def coerce_numbers(column: pd.Series, unit: str | None) -> PerRow:
    """Convert the cells that are numbers, with this unit or with none. All other cells become NaN."""
    if types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    numerals, words = _split_numerals_and_words(column)
    quantities = {word: _parse_quantity(word) for word in words.dropna().unique()} if unit else {}
    values = {word: q.value for word, q in quantities.items() if q and same_unit(q.unit, unit)}
    return np.fmax(_to_floats(numerals), words.map(values).to_numpy(float, na_value=np.nan))


def same_unit(first: object, second: object) -> bool:
    """Whether two units are the same, apart from spacing and Unicode form. Case counts: mPa is not MPa."""
    return len({"".join(unicodedata.normalize("NFKC", str(unit)).split()) for unit in (first, second)}) == 1


def mask_missing_codes(column: pd.Series, codes: Sequence[str]) -> pd.Series:
    """Empty the cells that equal one of these codes for a missing value, as text or as a number."""
    if not codes:
        return column
    texts = pd.Series(codes)
    if column.dtype.kind not in "fiu":
        labels = to_labels(column).map(fold_name, na_action="ignore")
        column = column.mask(labels.isin(to_labels(texts).dropna().map(fold_name)))
    numbers = pd.to_numeric(texts.map(normalize_label), errors="coerce").dropna()
    return column.mask(np.isin(coerce_numbers(column, detect_unit(column)), numbers))


def to_matrix(table: Sequence[pd.Series], columns: Sequence[Column]) -> Float[np.ndarray, "rows columns"]:
    """Convert a table whose columns are already described, such as new rows for a fitted model.

    Parameters
    ----------
    table
        The cells of each column.
    columns
        Their levels, units and codes for a missing value.

    Returns
    -------
    Numbers, or `to_level_indices` for a categorical column. Missing values are NaN.
    """
    arrays = []
    for cells, column in zip(table, columns, strict=True):
        cells = mask_missing_codes(with_default_dtype(cells), column.codes)
        if column.levels:
            arrays.append(to_level_indices(cells, column.levels))
        else:
            arrays.append(parse_numbers(cells, column.stated_unit))
    return np.column_stack(arrays)


def plain_rows_to_matrix(
    rows: Sequence[Sequence[object]], columns: Sequence[Column]
) -> Float[np.ndarray, "rows columns"] | None:
    """Do as `to_matrix` does without pandas, which takes far longer to start than a few rows take to convert.

    Return None unless every cell is plain: a number or NaN, or in a categorical column text or NaN.
    """
    values = []
    for row in rows:
        for cell, column in zip(row, columns, strict=True):
            if column.levels and isinstance(cell, str) and not column.codes:
                values.append(level_index(cell, column.levels))
            elif _is_plain_number(cell) and (cell != cell or not (column.levels or column.codes)):
                values.append(cell)
            else:
                return None
    return np.array(values, float).reshape(len(rows), len(columns))


def _is_plain_number(cell: object) -> TypeGuard[float]:
    return isinstance(cell, float) or (isinstance(cell, int) and cell.bit_length() < 64)


def is_categorical(column: pd.Series) -> bool:
    """Whether a column holds categories, as opposed to numbers, perhaps with some stray words among them."""
    if types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column) or detect_unit(column):
        return False
    numerals, words = _split_numerals_and_words(column)
    distinct = words.dropna().unique()
    units = {quantity and quantity.unit for quantity in map(_parse_quantity, distinct)}
    in_mixed_units = len(distinct) > FEW_LEVELS and len(units) <= 2 and None not in units
    if in_mixed_units or words.dropna().str.fullmatch(_AMBIGUOUS_COMMA).any():
        return False  # These are numbers that `parse_numbers` will reject, with the right advice.
    words_are_varied = numerals.nunique() <= 1 or len(distinct) >= max(3, numerals.nunique())
    return words.count() > numerals.count() and words_are_varied


def describe_first_cell(column: pd.Series) -> str:
    """Point out a column's first cell in a message, as in "Row 4, column 'Age': 'ten'"."""
    return f"Row {column.index[0]}, column {column.name!r}: {column.iloc[0]!r}"


def _factorize(column: pd.Series) -> tuple[Int[np.ndarray, " rows"], pd.Series]:
    """Return each cell's index among the distinct cells, and those cells as tidy text, or NaN if empty."""
    indices, distinct = pd.factorize(as_text(with_default_dtype(column)), use_na_sentinel=False)
    return indices, pd.Series(list(map(_tidy_label, distinct.tolist())), name=column.name, dtype="str")


def _tidy_label(cell: str | float) -> str | None:
    """Return text without its padding and in one Unicode form, or None if it is empty."""
    if not isinstance(cell, str):
        return None
    label = unicodedata.normalize("NFC", cell.strip())
    lower = label.lower()
    if lower in EMPTY:
        return None
    return lower if lower in ("true", "false") else label


@lru_cache(maxsize=1024)
def _spellings(levels: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    """The index of each level: by its own spelling, and by its normalized one if no other shares that."""
    exact = {level: index for index, level in enumerate(levels)}
    counts = Counter(map(normalize_label, levels))
    loose = {label: index for index, label in enumerate(map(normalize_label, levels)) if counts[label] == 1}
    return exact, loose | ({"0": 0, "1": 1} if levels == ("false", "true") else {})


def _split_numerals_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return two copies of the column as text: one with only its numerals, and one with only its words."""
    text = as_text(column).str.strip()
    if text.str.startswith("(", na=False).any():  # An accountant writes −5 as (5).
        text = text.str.replace(rf"^\(({_UNSIGNED}(?: ?{UNIT})?)\)$", r"-\1", regex=True)
    lower = text.str.lower()
    is_numeral = lower.str.fullmatch(_NUMBER)
    return text.where(is_numeral), text.mask(is_numeral | lower.isin(EMPTY + EMPTY_AMONG_NUMBERS))


def _to_floats(numerals: pd.Series) -> PerRow:
    return np.asarray(pa.array(numerals).cast("float64"))


def _parse_quantity(word: str) -> _Quantity | None:
    """Parse a number with a unit or currency. An accountant writes a debit in brackets, and 0 as a dash."""
    if match := _QUANTITY.fullmatch(word):
        return _Quantity(float(match[1]), unicodedata.normalize("NFC", match[2]))
    if match := _MONEY.fullmatch(word):
        prefix, currency, bracket, amount = match.groups()
        sign = -1 if prefix in ("-", "(") or bracket else 1
        return _Quantity(sign * float(amount or 0), currency)
    return None
