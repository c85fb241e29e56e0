"""How many cells a line of text may have. With one too many or too few, its values would change columns."""

from math import inf
from statistics import mode
from typing import NamedTuple, Self

from nanova.base.errors import DataError
from nanova.io.header import Row
from nanova.io.names import NOTES
from nanova.io.spelling import is_numeral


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
