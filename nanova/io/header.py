"""Which of a file's first rows names the columns, and whether the next one gives their units."""

from collections.abc import Collection
from typing import Any, NamedTuple

from nanova.io.names import bare, folded
from nanova.io.spelling import EMPTY, NO_NUMBER, is_numeral

FIRST_ROWS = 200


class Row(NamedTuple):
    number: int  # As an editor or a spreadsheet shows it.
    cells: list[Any]  # Text is stripped. A workbook also has numbers and dates.

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1] != ""), 0)

    @property
    def words(self) -> set[str]:
        return {cell for cell in self.cells if isinstance(cell, str) and cell and not is_numeral(cell)}

    @property
    def has_numbers(self) -> bool:
        return any(map(is_numeral, self.cells))

    def count(self, names: Collection[str]) -> int:
        return len(set(map(bare, names)).intersection(map(bare, self.cells)))

    def fits(self, width: int) -> bool:
        return self.width <= width <= len(self.cells)


def find_header(rows: list[Row], names: Collection[str]) -> tuple[Row, list[Row]]:
    """The first row with the most names, then with numbers below, then with the most words; and the rest."""
    rows, wanted = [row for row in rows if row.width] or [Row(0, [])], set(map(bare, names))
    numeric = [row.has_numbers for row in rows] + [False, False]
    found = [{bare(cell): k for k, cell in enumerate(row.cells) if bare(cell) in wanted} for row in rows]

    def merit(n: int) -> tuple[int, bool, int]:
        # A row of units has no names, or those of merged cells.
        above_units = numeric[n + 2] and found[n] == found[n + 1] and rows[n + 2].fits(rows[n].width)
        return len(found[n]), numeric[n + 1] or above_units, len(rows[n].words)

    return rows[best := max(range(len(rows)), key=merit)], rows[best + 1 :]


def units_row(below: list[Row], width: int, missing: Collection[str]) -> Row | None:
    """The first row, if it has words above numbers, and neither a number nor a value of the rows below."""
    first = below[0].cells if below else []
    if len(first) < width or any(is_numeral(cell) and str(cell) != "1" for cell in first):  # 1 is a unit.
        return None
    empty, words = {*EMPTY, *NO_NUMBER, *(folded(item.rpartition("=")[2]) for item in missing)}, []
    for k, top in enumerate(first[:width]):
        known = [cell for row in below[1:] for cell in row.cells[k : k + 1] if folded(cell) not in empty]
        if folded(top) not in empty and not is_numeral(top):
            if top in known:
                return None
            words += [k] * (sum(map(is_numeral, known)) > 0.9 * len(known))
    is_title = words == [0] and below[0].width == 1  # Of a section.
    return below[0] if len(words) > below[0].has_numbers and not is_title else None
