"""Infer a table's structure from its first rows: its header, a row of units, and how wide a row may be.

A file may open with a title, notes or blank lines. The header is recognised by the column names that the
caller expects, such as the target's, and by the numbers below it.
"""

import re
from collections.abc import Collection
from itertools import pairwise
from math import inf
from statistics import mode
from typing import Any, NamedTuple

import pandas as pd

from nanova.base.errors import DataError
from nanova.io.cell_syntax import EMPTY, EMPTY_AMONG_NUMBERS, is_numeral, unescape_formula
from nanova.io.names import NOTES_NAME, bare_name, fold_name

FIRST_ROWS = 200  # How many rows the structure is inferred from.
_DIMENSIONLESS = ("1", "(1)")  # Numbers that may stand in a row of units.
_NUMERIC_SHARE = 0.9  # A column is numeric if more than this share of its cells are numbers.


class FileRow(NamedTuple):
    """One row of a text file or a worksheet.

    Attributes
    ----------
    number
        The row's number, as an editor or a spreadsheet shows it.
    cells
        Stripped text, with "" for an empty cell. A workbook also has numbers and dates.
    """

    number: int
    cells: list[Any]

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1] != ""), 0)

    @property
    def names(self) -> list[str]:
        """The cells, read as column names."""
        return [unescape_formula(str(cell)) for cell in self.cells[: self.width]]

    @property
    def words(self) -> set[str]:
        """The cells that are text, and neither empty nor a number."""
        return {cell for cell in self.cells if isinstance(cell, str) and cell and not is_numeral(cell)}

    @property
    def has_numbers(self) -> bool:
        """Whether any cell is a number."""
        return any(map(is_numeral, self.cells))

    def count_names(self, names: Collection[str]) -> int:
        """Count how many of these column names occur in the row."""
        return len(set(map(bare_name, names)) & set(map(bare_name, self.names)))

    def fits(self, n_columns: int) -> bool:
        """Whether the row has a cell for each of so many columns, and nothing beyond them."""
        return self.width <= n_columns <= len(self.cells)


def find_header(rows: list[FileRow], names: Collection[str]) -> tuple[FileRow, list[FileRow]]:
    """Choose the row that is most like a header.

    That is the row with the most of the expected `names`. Ties go to a row with numbers below it, then to the
    one with the most words, and then to the first.

    Returns
    -------
    header
        The chosen row. It has no cells if all rows are empty.
    below
        The rows after it that are not empty.
    """
    rows = [row for row in rows if row.width] or [FileRow(0, [])]
    expected = set(map(bare_name, names))
    bare_rows = [map(bare_name, row.names) for row in rows]
    matches = [{name: k for k, name in enumerate(row) if name in expected} for row in bare_rows]
    has_numbers = [row.has_numbers for row in rows] + [False, False]

    def score(n: int) -> tuple[int, bool, int]:
        # A row of units may lie between the header and the numbers. It repeats the names of merged cells.
        above_units = has_numbers[n + 2] and matches[n] == matches[n + 1] and rows[n + 2].fits(rows[n].width)
        return len(matches[n]), has_numbers[n + 1] or above_units, len(rows[n].words)

    best = max(range(len(rows)), key=score)
    return rows[best], rows[best + 1 :]


def is_data_row(header: FileRow, above: list[FileRow], below: list[FileRow]) -> bool:
    """Whether the supposed header is a row of data, in which a number happens to spell a column's name.

    Numbers can be real names, as years or wavelengths are. But then one of these holds:

    - the row has a word that its column does not repeat;
    - it is the first row of numbers, and they count from 0 or 1;
    - it is the first row of numbers, and they increase, unlike those of most rows below.
    """
    if not header.has_numbers:
        return False
    below = [row for row in below if row.names != header.names]  # Joined files repeat their header.
    numbers = _numbers_in(header)
    words = header.words
    is_sorted = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    like_measurements = any(number % 1 for number in numbers) and not is_sorted
    has_heading = any(
        cell in words and _mask_digits(cell) not in map(_mask_digits, _column(below, k))
        for k, cell in enumerate(header.cells)
    )
    if has_heading and not like_measurements:
        return False
    if words or any(len(_numbers_in(row)) >= len(numbers) > 1 for row in above):
        return True
    if numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        return False
    return not _increases(header) or sum(map(_increases, below)) > len(below) / 2


def find_units_row(below: list[FileRow], n_columns: int, missing_values: Collection[str]) -> FileRow | None:
    """Return the row under the header if it gives the columns' units, and otherwise None.

    Such a row has words above numeric columns, no numbers, and no value that recurs further down. Or it has
    nothing but dashes, which say that there are no units.

    Parameters
    ----------
    below
        The first rows under the header.
    n_columns
        The width of the header.
    missing_values
        The user's codes for a missing value, each TEXT or COLUMN=TEXT. A code is not a unit.
    """
    if not below or len(below[0].cells) < n_columns:
        return None
    row, *body = below
    if any(is_numeral(cell) and str(cell) not in _DIMENSIONLESS for cell in row.cells):
        return None
    if row.width and all(re.fullmatch("[-–—]*", str(cell)) for cell in row.cells):
        return row
    empty = {*EMPTY, *EMPTY_AMONG_NUMBERS, *(fold_name(item.rpartition("=")[2]) for item in missing_values)}
    n_units = 0
    for k, word in enumerate(row.cells[:n_columns]):
        if fold_name(word) in empty or is_numeral(word):
            continue
        values = [cell for cell in _column(body, k) if fold_name(cell) not in empty]
        if word in values:
            return None
        n_units += sum(map(is_numeral, values)) > _NUMERIC_SHARE * len(values)
    min_units = 2 if row.has_numbers else 1  # One word beside a 1 is more likely a row of data.
    is_section_title = row.width == 1
    return row if n_units >= min_units and not is_section_title else None


class AllowedWidths:
    """How many cells a line of text may have. With one too many or too few, its values would shift columns.

    The file's habit is inferred from its `header` and the first rows `below` it. Some programs omit the empty
    cells at the end of a line. That is accepted only for columns of text, into which a number could not slip
    unnoticed. Others end each line with a separator. That is harmless, unless the last column is sometimes
    empty, since a stray separator then looks the same.

    Attributes
    ----------
    n_columns
        The width of the header. Any cells beyond it must be empty.
    min_cells, max_cells
        The range of a line's number of cells, empty ones included.
    """

    def __init__(self, header: FileRow, below: list[FileRow]) -> None:
        self.n_columns = self.min_cells = width = header.width
        self.max_cells = inf
        rows = [row for row in below if row.has_numbers]
        if not rows:
            return
        counts = [len(row.cells) for row in rows]
        numeric_width = max(k + 1 for row in rows for k, cell in enumerate(row.cells) if is_numeral(cell))
        omits_only_notes = all(map(NOTES_NAME.fullmatch, header.cells[min(counts) : width]))
        if sum(count < width for count in counts) > 1 and (max(counts) >= width or omits_only_notes):
            self.min_cells = min(numeric_width, width)
        if any(row.width < width for row in rows):
            self.max_cells = max(mode(counts), width)

    def allows(self, row: FileRow) -> bool:
        """Whether the row's cells can safely be assigned to the columns."""
        return row.width <= self.n_columns and self.min_cells <= len(row.cells) <= self.max_cells


def has_row_names(header: FileRow, below: list[FileRow], lines: dict[int, str]) -> bool:
    """Whether each row starts with a name that has no heading, as in a table that R has written.

    R quotes those names and no number, or else the names count the rows.

    Parameters
    ----------
    header, below
        The header, and the first rows under it.
    lines
        The unsplit text of those rows, by row number.

    Raises
    ------
    DataError
        If the extra cell could as well come from a separator at the end of each line.
    """
    named = [row for row in below if row.cells and row.cells[0]]  # Runs that were appended have no name.
    if not named or any(len(row.cells) != len(header.cells) + 1 for row in below):
        return False
    names = [row.cells[0] for row in named]
    is_last_filled = any(row.cells[-1] for row in named)
    are_quoted = all(lines[row.number].startswith('"') for row in [header, *named])
    if not are_quoted or len(set(names)) < len(names):
        return is_last_filled and len(names) > 1 and names == [str(n + 1) for n in range(len(names))]
    if is_last_filled:
        return True
    first = named[0]
    if any(is_numeral(cell) and f'"{cell}"' in lines[first.number][1:] for cell in first.cells[1:]):
        return False  # Every cell is quoted, and each line ends with a separator.
    if not all(name.isdecimal() for name in names):
        raise DataError(
            f"Row {first.number} has one cell more than the header, and its last one is empty. Either "
            f"{names[0]!r} is a row name, or the line ends with a separator. Start the header with a name "
            "for such a first column, or end it with a separator too."
        )
    return True


def _column(rows: list[FileRow], k: int) -> list[Any]:
    return [row.cells[k] for row in rows if k < len(row.cells)]


def _mask_digits(cell: object) -> str:
    """Return the same text for ids such as run7 and run12."""
    return re.sub("[0-9]+", "0", str(cell))


def _numbers_in(row: FileRow) -> list[float]:
    values = pd.to_numeric(pd.Series(row.names, dtype=str).str.replace(",", "."), errors="coerce")
    return values.dropna().tolist()


def _increases(row: FileRow) -> bool:
    return all(a < b for a, b in pairwise(_numbers_in(row)))
