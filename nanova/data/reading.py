"""A table's file, however it was saved, as cells under their names. Rows keep their numbers in the file.

The names that the caller looks for tell the header from a title, and the separator from a decimal comma.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from nanova.data import limits
from nanova.data.names import folded
from nanova.data.numerals import is_numeral, with_decimal_points
from nanova.errors import DataError

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
_FIRST_ROWS, _FIRST_CHARACTERS = 200, 200_000
_MAX_LINES_IN_A_CELL = 20


class Table(NamedTuple):
    cells: pd.DataFrame
    notices: dict[str | None, str]  # What had to be guessed: by column, or under None for the whole file.

    def notices_on(self, columns: Collection[str | None]) -> list[str]:
        return [notice for column, notice in self.notices.items() if column is None or column in columns]


class _Row(NamedTuple):
    number: int
    cells: list[Any]  # Text is stripped. A workbook also has numbers and dates.

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1] != ""), 0)

    @property
    def has_numbers(self) -> bool:
        return any(map(is_numeral, self.cells))

    @property
    def n_words(self) -> int:
        return len({cell for cell in self.cells if isinstance(cell, str) and cell and not is_numeral(cell)})

    def count(self, names: Collection[str]) -> int:
        return len(set(map(folded, names)).intersection(map(folded, self.cells)))

    def fits(self, width: int) -> bool:
        return len(self.cells) == width or self.width <= width < len(self.cells)


Splitter = Callable[[str], Iterator[_Row]]


def read_table(path: Path, names: Collection[str]) -> Table:
    """An empty cell is NaN. Blank lines are passed over, but a line of separators is a row of empty cells."""
    try:
        if path.suffix.lower() in PARQUET:
            return _parquet(path)
        if path.suffix.lower() in WORKBOOKS:
            return _workbook(path, names)
        return _text(path, names)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error


def _parquet(path: Path) -> Table:
    import pyarrow.parquet

    with path.open("rb") as file:
        try:
            parquet = pyarrow.parquet.ParquetFile(file)
            limits.check_size(parquet.metadata.num_rows, parquet.metadata.num_columns)
            table = parquet.read().to_pandas(ignore_metadata=True)
        except pyarrow.ArrowException as error:
            raise DataError(f"It is no Parquet file, or is damaged ({error}).") from error
    table = table.loc[:, ~table.columns.str.startswith("__index_level_")]
    table = table.set_axis(range(1, len(table) + 1)).rename(columns=str.strip)
    texts = np.flatnonzero(table.dtypes == "str")
    rewritten, guesses = with_decimal_points(table.iloc[:, texts])
    table.isetitem(texts, rewritten)
    return Table(table, dict(guesses.items()))


def _workbook(path: Path, names: Collection[str]) -> Table:
    """The first sheet with the most of the names. Cells to the right of its header are notes."""
    import python_calamine

    def rows(sheet: str, count: int | None = None) -> list[_Row]:
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False, nrows=count)
        stripped = ([cell.strip() if isinstance(cell, str) else cell for cell in row] for row in cells)
        return [row for row in map(_Row._make, enumerate(stripped, 1)) if row.width]

    def merit(sheet: str) -> tuple[int, bool]:
        header = _header(first := rows(sheet, _FIRST_ROWS), names)
        return header.count(names), any(row.has_numbers for row in _below(header, first))

    try:
        book = python_calamine.load_workbook(io.BytesIO(path.read_bytes()))
        merits = {sheet: merit(sheet) for sheet in book.sheet_names}
        sheet, *rivals = (sheet for sheet in merits if merits[sheet] == max(merits.values()))
        every = rows(sheet)
    except python_calamine.CalamineError as error:
        raise DataError(f"It is no workbook, or is damaged or locked ({error}).") from error
    header = _header(every[:_FIRST_ROWS], names)
    limits.check_size(len(every), header.width)
    table = _frame(header, [row for row in every if row.number > header.number], names)
    notice = f"Sheet {sheet!r} is read, and not {', '.join(map(repr, rivals))}. Put the right one first."
    return table._replace(notices=table.notices | ({None: notice} if rivals else {}))


def _text(path: Path, names: Collection[str]) -> Table:
    text = (
        UnicodeDammit(path.read_bytes() or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup
        or ""
    )
    if "\0" in text:
        raise DataError(
            "It is not text. A workbook's name must end in .xlsx, and a Parquet file's in .parquet."
        )
    text = re.sub(r"\A((?:#.*\n)*)# +(?!of\b)", r"\1", text)  # Programs write the header as a comment.
    splitters: list[Splitter] = [*(partial(_separated, mark) for mark in ",;\t|"), _aligned, _spaced]
    split = max(splitters, key=partial(_plausibility, text, names=names))
    header = _header(list(islice(split(text), _FIRST_ROWS)), names)
    limits.check_size(text.count("\n") - header.number, header.width)
    body, width = _below(header, split(text)), header.width
    for row in body:
        if row.width and not row.fits(width):
            raise DataError(
                f"Row {row.number} has {max(row.width, min(width, len(row.cells)))} cells, and the header "
                f"in row {header.number} has {width}. Look for a missing cell, an unclosed quote, or a "
                "separator inside a name or value."
            )
    return _frame(header, [row for row in body if row.fits(width)], names)


def _separated(separator: str, text: str) -> Iterator[_Row]:
    reader, number = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if reader.line_num > number + _MAX_LINES_IN_A_CELL:
                raise csv.Error
            if len(cells) > 1 or any(map(str.strip, cells)) or cells == [""]:
                yield _Row(number, list(map(str.strip, cells)))
            number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"Row {number} has an unclosed quote, or a cell that does not end.") from error


def _aligned(text: str) -> Iterator[_Row]:
    """Names may hold single spaces. A minus sign may leave only one between two numbers."""
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip():
            yield _Row(number, re.split(r"\s{2,}|\t|(?<=\d) (?=[-+.\d])", line.strip()))


def _spaced(text: str) -> Iterator[_Row]:
    return (row for row in _separated(" ", text.replace("\t", " ")) if row.width)


def _plausibility(text: str, split: Splitter, *, names: Collection[str]) -> tuple:
    """The right separator gives rows as wide as the header, the names, and numbers."""
    rows: list[_Row] = []
    with suppress(DataError):  # It is then judged by the rows before the fault.
        rows.extend(islice(split(text[:_FIRST_CHARACTERS]), _FIRST_ROWS))
    header = _header(rows, names)
    body = [row for row in _below(header, rows) if row.width] or [header]
    regular = np.mean([row.fits(header.width) for row in body]) > 0.5
    numerals = np.mean([is_numeral(cell) for row in body for cell in row.cells if cell] or 0)
    return regular and (header.width > 1 or header.count(names) > 0), header.count(names), numerals


def _header(rows: list[_Row], names: Collection[str]) -> _Row:
    """The first row with the most of the names, then with numbers below it, then with the most words."""
    filled = [row for row in rows if row.width] or [_Row(0, [])]
    merits = [
        (row.count(names), below.has_numbers, row.n_words)
        for row, below in zip(filled, [*filled[1:], _Row(0, [])], strict=True)
    ]
    return filled[merits.index(max(merits))]


def _below(header: _Row, rows: Iterable[_Row]) -> list[_Row]:
    """A line that starts with # is a comment, unless it has a cell for each column."""
    width, body = header.width, (row for row in rows if row.number > header.number)
    return [row for row in body if not str(row.cells[0]).startswith("#") or row.fits(width)]


def _frame(header: _Row, body: list[_Row], names: Collection[str]) -> Table:
    if not any(row.width for row in body):
        raise DataError(
            f"There are no rows under the header in row {header.number}." if header.width else "It is empty."
        )
    if not (header.count(names) or header.n_words):
        raise DataError("It has no header. Add a first row that names the columns.")
    width = header.width
    cells = pd.DataFrame([row.cells[:width] for row in body], [row.number for row in body], dtype=object)
    cells = cells.mask(cells == "")
    cells.columns = [str(name) or f"Unnamed: {n}" for n, name in enumerate(header.cells[:width], 1)]
    cells, guesses = with_decimal_points(
        cells.loc[:, cells.notna().any() | np.array(header.cells[:width], bool)]
    )
    return Table(cells, dict(guesses.items()))
