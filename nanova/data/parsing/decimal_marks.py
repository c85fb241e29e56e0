"""Parse numbers that may have a decimal comma or thousands separators, such as 1.234,5 or 1,234.5."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nanova.base.diagnostics import Diagnostic
from nanova.data.parsing.cells import describe_first_cell
from nanova.io.cell_syntax import ALIGNED, NUMERAL_BY_MARK

_OTHER_MARK = {".": ",", ",": "."}
# The blanks that large tables are full of. The rarer ones leave a column as text, for `cells` to convert.
_COMMON_BLANKS = ("", "NA", "N/A", "#N/A", "null", "NULL", "None", "-", "?")
_PREVIEW_CELLS = 200  # These often settle a question, and so save a pass over the whole column.
_N_THREADS = 2  # With more, they would wait for each other in pandas.


class NumberParser:
    """Parses the text columns of one table, chunk by chunk, and infers their decimal marks.

    Most numbers, such as 0,5, can be read in only one way, and so reveal their column's decimal mark. An
    ambiguous one, such as 1,234, follows the rest of its column, or else the other columns if those agree.

    Parameters
    ----------
    decimal
        The decimal mark, if the user has stated it.
    missing_values
        The user's texts for a missing value.

    Attributes
    ----------
    guesses
        A warning for each column whose decimal mark was taken from the other columns.
    ambiguities
        An error message for each column whose decimal mark could not be inferred. It is raised only if that
        column is used.
    """

    def __init__(self, decimal: str | None, missing_values: Sequence[str]) -> None:
        self.guesses: dict[str, Diagnostic] = {}
        self.ambiguities: dict[str, str] = {}
        self._stated_marks = {decimal} if decimal else set()
        self._marks_by_column: dict[str, set[str]] = defaultdict(set)
        self._blanks = pa.array([*_COMMON_BLANKS, *missing_values], pa.large_string())

    @property
    def marks(self) -> set[str]:
        """The decimal mark that was stated, or else all those that the table has revealed so far."""
        return self._stated_marks or set().union(*self._marks_by_column.values())

    def parse(self, columns: list[pd.Series], separator: str | None) -> list[pd.Series]:
        """Parse one chunk's text columns.

        Parameters
        ----------
        columns
            The cells, as text.
        separator
            The file's separator, which makes one decimal mark more likely. None unless the file is text.

        Returns
        -------
        Floats for a column of only numbers and blanks. Any other column stays text, but with its numbers
        rewritten with a decimal point and without thousands separators.
        """
        for text in columns:
            if not (self._stated_marks or self._marks_by_column[text.name]):
                self._marks_by_column[text.name] = _find_marks(text[:_PREVIEW_CELLS]) or _find_marks(text)
        table_marks = self.marks
        with ThreadPoolExecutor(_N_THREADS) as pool:
            return list(pool.map(lambda text: self._parse_column(text, table_marks, separator), columns))

    def _parse_column(self, text: pd.Series, table_marks: set[str], separator: str | None) -> pd.Series:
        column_marks = self._stated_marks or self._marks_by_column[text.name]
        marks = column_marks or table_marks
        mark = min(marks) if len(marks) == 1 else None
        # Between commas or spaces, a point is a decimal one unless something speaks against it.
        presume_point = separator in (",", " ", ALIGNED) and not column_marks and table_marks != {","}

        # The fast path, for plain numbers. A mark that only other columns show needs the checks below.
        trusted_mark = "." if presume_point else (mark if column_marks else None)
        if (values := self._to_floats(text, trusted_mark)) is not None:
            return values
        text = text.str.strip()
        if (values := self._to_floats(text, trusted_mark)) is not None:
            return values

        rewritten, ambiguous = _rewrite_with_points(text, mark or ".")
        if len(ambiguous):
            cell = ambiguous.iloc[0]
            beside_integers = text.str.fullmatch("-?[0-9]+").any() and not presume_point
            point_is_suspect = beside_integers or ((marks or separator == ";") and not presume_point)
            if not mark and (point_is_suspect or ambiguous.str.contains(",").any()):
                message = (
                    f"{describe_first_cell(ambiguous)} could have a decimal "
                    f"{'comma' if ',' in cell else 'point'} or a thousands separator. Name the file's "
                    "decimal mark: --decimal . or --decimal ,"
                )
                self.ambiguities.setdefault(text.name, message)
            elif mark and not column_marks and (mark not in cell or beside_integers):
                message = (
                    f"{describe_first_cell(ambiguous)} is read as {rewritten[ambiguous.index[0]]}, because "
                    f"the other columns have the decimal mark {mark!r}. If that is wrong, add --decimal "
                    f"{_OTHER_MARK[mark]}"
                )
                self.guesses.setdefault(text.name, Diagnostic("guessed_decimal_mark", message))
        values = self._to_floats(rewritten, ".")
        return rewritten if values is None else values

    def _to_floats(self, text: pd.Series, mark: str | None) -> pd.Series | None:
        """Convert a column of plain numbers, with this decimal mark or none. Return None for any other."""
        cells = pa.array(text, pa.large_string())
        if mark != "." and _any_contains(cells, "."):
            return None
        cells = pc.if_else(pc.is_in(cells, self._blanks), None, cells)
        if mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        with suppress(pa.ArrowInvalid):
            # A cast takes long over each word, so a column of words should fail on its first cells.
            cells[:_PREVIEW_CELLS].cast("float64")
            if cells.null_count < len(cells):
                values = cells.cast("float64").to_numpy(zero_copy_only=False)
                return pd.Series(values, text.index, name=text.name, copy=False)
        return None


def _any_contains(cells: pa.Array, character: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, character)).as_py())


def _find_marks(text: pd.Series) -> set[str]:
    """Find the decimal marks of the cells that can be read in only one way."""
    cells = pa.array(text)
    if not any(_any_contains(cells, mark) for mark in ".,"):
        return set()
    valid = _valid_by_mark(_normalize_characters(text.drop_duplicates().str.strip()))
    return {mark for mark, other in _OTHER_MARK.items() if (valid[mark] & ~valid[other]).any()}


def _rewrite_with_points(text: pd.Series, mark: str) -> tuple[pd.Series, pd.Series]:
    """Rewrite the numbers with a decimal point. Also return the cells whose value depends on the `mark`."""
    normalized = _normalize_characters(text)
    valid = _valid_by_mark(normalized)
    valid_both_ways = valid["."] & valid[","]
    rewritten = text.copy()
    for decimal, thousands in _OTHER_MARK.items():
        chosen = valid[decimal] & (~valid_both_ways | (decimal == mark))
        numbers = normalized[chosen].str.replace(f"[{thousands} ']([0-9]{{3}})", r"\1", regex=True)
        numbers = numbers.str.replace(",", ".")
        rewritten[chosen] = numbers.str.replace("[dD]([-+][0-9])", r"e\1", regex=True)  # Fortran's 1D+3.
    return rewritten, text[valid_both_ways & normalized.str.contains("[0-9][.,][0-9]")]


def _normalize_characters(text: pd.Series) -> pd.Series:
    """Replace typographic spaces, minus signs and apostrophes. 10³ is spared, since it would become 103."""
    normalized = text.str.normalize("NFKD").mask(text.str.contains("[²³¹¼-¾⁰-₉]"), text)
    return normalized.str.replace("[−–]", "-", regex=True).str.replace("’", "'")


def _valid_by_mark(text: pd.Series) -> dict[str, pd.Series]:
    """For each decimal mark, flag the cells that are valid numbers with it."""
    return {mark: text.str.fullmatch(pattern) for mark, pattern in NUMERAL_BY_MARK.items()}
