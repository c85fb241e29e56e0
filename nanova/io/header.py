"""Which of a file's first rows names the columns, and whether the next one gives their units."""

import re
from collections.abc import Collection
from itertools import pairwise
from math import inf
from statistics import mode
from typing import Any, NamedTuple, Self

import pandas as pd

from nanova.base.errors import DataError
from nanova.io.cell_syntax import EMPTY, NO_NUMBER, is_numeral, unguarded
from nanova.io.names import NOTES, bare, folded

FIRST_ROWS = 200
_NO_UNIT = ("1", "(1)")


class Row(NamedTuple):
    number: int  # As an editor or a spreadsheet shows it.
    cells: list[Any]  # Text is stripped. A workbook also has numbers and dates.

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1] != ""), 0)

    @property
    def names(self) -> list[str]:
        """The cells as the names of columns."""
        return [unguarded(str(cell)) for cell in self.cells[: self.width]]

    @property
    def words(self) -> set[str]:
        return {cell for cell in self.cells if isinstance(cell, str) and cell and not is_numeral(cell)}

    @property
    def has_numbers(self) -> bool:
        return any(map(is_numeral, self.cells))

    def count(self, names: Collection[str]) -> int:
        return len(set(map(bare, names)).intersection(map(bare, self.names)))

    def fits(self, width: int) -> bool:
        return self.width <= width <= len(self.cells)


def find_header(rows: list[Row], names: Collection[str]) -> tuple[Row, list[Row]]:
    """The first row with the most names, then with numbers below, then with the most words; and the rest."""
    rows, wanted = [row for row in rows if row.width] or [Row(0, [])], set(map(bare, names))
    numeric = [row.has_numbers for row in rows] + [False, False]
    found = [{bare(cell): k for k, cell in enumerate(row.names) if bare(cell) in wanted} for row in rows]

    def merit(n: int) -> tuple[int, bool, int]:
        # A row of units has no names, or those of merged cells.
        above_units = numeric[n + 2] and found[n] == found[n + 1] and rows[n + 2].fits(rows[n].width)
        return len(found[n]), numeric[n + 1] or above_units, len(rows[n].words)

    return rows[best := max(range(len(rows)), key=merit)], rows[best + 1 :]


def is_data(header: Row, above: list[Row], below: list[Row]) -> bool:
    """Whether a row was taken for the header only because one of its numbers spells a column's name.

    Numbers can be names, as years or wavelengths are. But then the row has a word that its column does not
    repeat, or it stands first and its numbers rise as those below do not, or they count from 0 or 1.
    """
    if not header.has_numbers:
        return False
    below = [row for row in below if row.names != header.names]  # Joined files repeat their header.
    columns = [
        {_pattern(cell) for row in below for cell in row.cells[k : k + 1]} for k in range(header.width)
    ]
    numbers = _numbers(header)
    are_like_measurements = any(number % 1 for number in numbers) and numbers not in (
        sorted(numbers),
        sorted(numbers)[::-1],
    )
    both = zip(header.cells, columns, strict=False)
    if not are_like_measurements and any(
        cell in header.words and _pattern(cell) not in own for cell, own in both
    ):
        return False
    if header.words or any(len(_numbers(row)) >= len(numbers) > 1 for row in above):
        return True
    if numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        return False
    return not _rises(header) or sum(map(_rises, below)) > len(below) / 2


def _pattern(cell: object) -> str:
    """The same for ids such as run7 and run12."""
    return re.sub("[0-9]+", "0", str(cell))


def _numbers(row: Row) -> list[float]:
    values = pd.to_numeric(pd.Series(row.names, dtype=str).str.replace(",", "."), errors="coerce")
    return values.dropna().tolist()


def _rises(row: Row) -> bool:
    return all(left < right for left, right in pairwise(_numbers(row)))


def units_row(below: list[Row], width: int, missing: Collection[str]) -> Row | None:
    """The first row, if it has words above numbers, and neither a number nor a value of the rows below. Or if
    it has nothing but dashes, which say that there is no unit."""
    first = below[0].cells if below else []
    if len(first) < width or any(is_numeral(cell) and str(cell) not in _NO_UNIT for cell in first):
        return None
    if below[0].width and all(re.fullmatch("[-–—]*", str(cell)) for cell in first):
        return below[0]
    empty, words = {*EMPTY, *NO_NUMBER, *(folded(item.rpartition("=")[2]) for item in missing)}, []
    for k, top in enumerate(first[:width]):
        known = [cell for row in below[1:] for cell in row.cells[k : k + 1] if folded(cell) not in empty]
        if folded(top) not in empty and not is_numeral(top):
            if top in known:
                return None
            words += [k] * (sum(map(is_numeral, known)) > 0.9 * len(known))
    is_title = words == [0] and below[0].width == 1  # Of a section.
    return below[0] if len(words) > below[0].has_numbers and not is_title else None


# How many cells a line of text may have. With one too many or too few, its values would change columns.


class Widths(NamedTuple):
    n_columns: int
    fewest: int
    most: float

    @classmethod
    def of(cls, header: Row, below: list[Row]) -> Self:
        """The first rows show the file's habit.

        Some programs leave off empty cells at the end of a line. That is believed only of columns of text,
        where a number could not slip in unnoticed. Others end a line with a separator. That is harmless,
        unless the last column is often empty, since a stray separator then looks the same.
        """
        width, rows = header.width, [row for row in below if row.has_numbers]
        if not rows:
            return cls(width, width, inf)
        counts = [len(row.cells) for row in rows]
        n_numeric = max(k + 1 for row in rows for k, cell in enumerate(row.cells) if is_numeral(cell))
        is_ragged = sum(count < width for count in counts) > 1 and (
            max(counts) >= width or all(map(NOTES.fullmatch, header.cells[min(counts) : width]))
        )
        is_last_filled = all(row.width >= width for row in rows)
        return cls(
            width,
            min(n_numeric, width) if is_ragged else width,
            inf if is_last_filled else max(mode(counts), width),
        )

    def allow(self, row: Row) -> bool:
        return row.width <= self.n_columns and self.fewest <= len(row.cells) <= self.most


def has_row_names(header: Row, below: list[Row], lines: dict[int, str]) -> bool:
    """Whether each row starts with a name that has no heading, as R writes a table.

    R quotes those names and no number, or else they count the rows. `lines` are the rows' text, by number.
    """
    if any(len(row.cells) != len(header.cells) + 1 for row in below):
        return False
    if not (below := [row for row in below if row.cells[0]]):  # Runs that were appended have no name.
        return False
    names = [row.cells[0] for row in below]
    is_last_filled = any(row.cells[-1] for row in below)
    are_quoted = all(lines[row.number].startswith('"') for row in [header, *below])
    if not are_quoted or len(set(names)) < len(names):
        return is_last_filled and len(names) > 1 and names == [str(n + 1) for n in range(len(names))]
    if is_last_filled:
        return True
    first = below[0]
    if any(is_numeral(cell) and f'"{cell}"' in lines[first.number][1:] for cell in first.cells[1:]):
        return False  # Every cell is quoted, and each line ends with a separator.
    if not all(name.isdecimal() for name in names):
        raise DataError(
            f"Row {first.number} has one cell more than the header, and its last one is empty. Either "
            f"{names[0]!r} is a row name, or the line ends with a separator. Start the header with a name "
            "for such a first column, or end it with a separator too."
        )
    return True
