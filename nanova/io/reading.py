"""A table's file, however it was saved, as cells under their names. Rows keep their numbers in the file.

The names that the caller looks for tell the header from a title, and the separator from a decimal comma.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, filterfalse, islice
from operator import length_hint
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from nanova.base.errors import DataError
from nanova.io import limits
from nanova.io.names import folded
from nanova.io.numerals import is_numeral, with_decimal_points

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
_FIRST_ROWS, _FIRST_CHARACTERS = 200, 200_000
_MAX_LINES_IN_A_CELL = 20


class CellTable(NamedTuple):
    cells: pd.DataFrame
    notices: dict[str | None, str]  # What had to be guessed: by column, or under None for the whole file.

    def notices_on(self, columns: Collection[str | None]) -> list[str]:
        return [notice for column, notice in self.notices.items() if column is None or column in columns]


class _Row(NamedTuple):
    number: int
    cells: list[Any]  # Text is stripped. A workbook also has numbers and dates.

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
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


_RowParser = Callable[[Iterable[str]], Iterator[_Row]]


def read_table(path: Path, names: Collection[str]) -> CellTable:
    """Read the whole table, with NaN for an empty cell.

    Blank lines are passed over, but a line of separators is a row of empty cells.
    """
    (table,) = read_in_parts(path, names, None)
    return table


def read_in_parts(path: Path, names: Collection[str], n_cells: int | None) -> Iterator[CellTable]:
    """Read parts of about `n_cells`, which lifts the limit on the rows. A workbook is loaded whole."""
    read = (
        _parquet
        if path.suffix.lower() in PARQUET
        else _workbook
        if path.suffix.lower() in WORKBOOKS
        else _text
    )
    try:
        with path.open("rb") as file:
            yield from read(file if file.seekable() else io.BytesIO(file.read()), names, n_cells)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise DataError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252 throughout. A workbook's name must end in "
            ".xlsx, and a Parquet file's in .parquet."
        ) from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error


def _rows_in_a_part(n_rows: int, width: int, n_cells: int | None) -> int | None:
    limits.check_size(0 if n_cells else n_rows, width)
    return n_cells and max(_FIRST_ROWS, n_cells // max(width, 1))


def _parquet(file: BinaryIO, names: Collection[str], n_cells: int | None) -> Iterator[CellTable]:
    import pyarrow.parquet

    try:
        parquet, first = pyarrow.parquet.ParquetFile(file), 1
        size = _rows_in_a_part(parquet.metadata.num_rows, parquet.metadata.num_columns, n_cells)
        for batch in parquet.iter_batches(size) if size and parquet.metadata.num_rows else [parquet.read()]:
            table = batch.to_pandas(ignore_metadata=True)
            table = table.loc[:, ~table.columns.str.startswith("__index_level_")]
            table = table.set_axis(range(first, first := first + len(table))).rename(columns=str.strip)
            texts = np.flatnonzero(table.dtypes == "str")
            rewritten, guesses = with_decimal_points(table.iloc[:, texts])
            table.isetitem(texts, rewritten)
            yield CellTable(table, dict(guesses.items()))
    except pyarrow.ArrowException as error:
        raise DataError(f"It is no Parquet file, or is damaged ({error}).") from error


def _workbook(file: BinaryIO, names: Collection[str], n_cells: int | None) -> Iterator[CellTable]:
    """Read the first sheet with the most of the names. Cells to the right of its header are notes."""
    import python_calamine

    def rows(sheet: str, count: int | None = None) -> list[_Row]:
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False, nrows=count)
        stripped = ([cell.strip() if isinstance(cell, str) else cell for cell in row] for row in cells)
        return [row for row in map(_Row._make, enumerate(stripped, 1)) if row.width]

    def merit(sheet: str) -> tuple[int, bool]:
        header = _header(first := rows(sheet, _FIRST_ROWS), names)
        return header.count(names), any(row.has_numbers for row in _below(header, first))

    try:
        book = python_calamine.load_workbook(io.BytesIO(file.read()))
        merits = {sheet: merit(sheet) for sheet in book.sheet_names}
        sheet, *rivals = (sheet for sheet in merits if merits[sheet] == max(merits.values()))
        every = rows(sheet)
    except python_calamine.CalamineError as error:
        raise DataError(f"It is no workbook, or is damaged or locked ({error}).") from error
    header = _header(every[:_FIRST_ROWS], names)
    size = _rows_in_a_part(len(every), header.width, n_cells)
    notice = f"Sheet {sheet!r} is read, and not {', '.join(map(repr, rivals))}. Put the right one first."
    for table in _frames(header, (row for row in every if row.number > header.number), names, size):
        yield table._replace(notices=table.notices | ({None: notice} if rivals else {}))


def _text(file: BinaryIO, names: Collection[str], n_cells: int | None) -> Iterator[CellTable]:
    def blocks() -> Iterator[bytes]:
        file.seek(0)
        return iter(partial(file.read, 2**20), b"")

    n_lines = 0 if n_cells else sum(block.count(b"\n") for block in blocks())
    # The first block with more than ASCII, without a character that its end may have cut.
    telling = next(filterfalse(bytes.isascii, blocks()), b"\n")
    telling = telling.rstrip(bytes(range(128, 256))) if file.read(1) else telling
    encoding = UnicodeDammit(telling, user_encodings=["utf-8", "windows-1252"]).original_encoding
    file.seek(0)
    with io.TextIOWrapper(file, encoding or "utf-8", newline="") as text:
        start = (text.read(_FIRST_CHARACTERS) + text.readline()).removeprefix("\ufeff")
        if "\0" in start:
            raise UnicodeError
        start = re.sub(r"\A((?:#.*\n)*)# +(?!of\b)", r"\1", start)  # Programs write the header as a comment.
        lines = list(io.StringIO(start, newline=""))
        parsers: list[_RowParser] = [*(partial(_separated, mark) for mark in ",;\t|"), _aligned, _spaced]
        rows = max(parsers, key=partial(_plausibility, lines, names=names))(chain(lines, text))
        header = _header(first := list(islice(rows, _FIRST_ROWS)), names)
        size = _rows_in_a_part(n_lines - header.number, header.width, n_cells)
        yield from _frames(header, _whole(header, _below(header, chain(first, rows))), names, size)


def _whole(header: _Row, rows: Iterable[_Row]) -> Iterator[_Row]:
    width = header.width
    for row in rows:
        if row.fits(width):
            yield row
        elif row.width:
            raise DataError(
                f"Row {row.number} has {max(row.width, min(width, len(row.cells)))} cells, and the header "
                f"in row {header.number} has {width}. Look for a missing cell, an unclosed quote, or a "
                "separator inside a name or value."
            )


def _separated(separator: str, lines: Iterable[str]) -> Iterator[_Row]:
    """A last blank line is added, which only an unclosed quote would take in."""
    ending = iter(["\n"])
    reader, number = csv.reader(chain(lines, ending), delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if reader.line_num > number + _MAX_LINES_IN_A_CELL or (cells and not length_hint(ending)):
                raise csv.Error
            if len(cells) > 1 or any(map(str.strip, cells)) or cells == [""]:
                yield _Row(number, list(map(str.strip, cells)))
            number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"Row {number} has an unclosed quote, or a cell that does not end.") from error


def _aligned(lines: Iterable[str]) -> Iterator[_Row]:
    """Names may hold single spaces. A minus sign may leave only one between two numbers."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield _Row(number, re.split(r"\s{2,}|\t|(?<=\d) (?=[-+.\d])", line.strip()))


def _spaced(lines: Iterable[str]) -> Iterator[_Row]:
    return (row for row in _separated(" ", (line.replace("\t", " ") for line in lines)) if row.width)


def _plausibility(lines: list[str], split: _RowParser, *, names: Collection[str]) -> tuple:
    """The right separator gives rows as wide as the header, the names, and numbers."""
    rows: list[_Row] = []
    with suppress(DataError):  # It is then judged by the rows before the fault.
        rows.extend(islice(split(lines), _FIRST_ROWS))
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


def _below(header: _Row, rows: Iterable[_Row]) -> Iterator[_Row]:
    """A line that starts with # is a comment, unless it has a cell for each column."""
    width, body = header.width, (row for row in rows if row.number > header.number)
    return (row for row in body if not str(row.cells[0]).startswith("#") or row.fits(width))


def _frames(
    header: _Row, body: Iterator[_Row], names: Collection[str], size: int | None
) -> Iterator[CellTable]:
    """The first rows go along with each later part, so that its numbers are read in the same way."""
    rows = list(islice(body, size))
    if not (header.width and any(size or row.width for row in rows)):
        raise DataError(
            f"There are no rows under the header in row {header.number}." if header.width else "It is empty."
        )
    if not (header.count(names) or header.n_words):
        raise DataError("It has no header. Add a first row that names the columns.")
    yield _frame(header, rows)
    first = rows[:_FIRST_ROWS]
    while rows := list(islice(body, size)):
        cells, notices = _frame(header, first + rows)
        yield CellTable(cells.iloc[len(first) :], notices)


def _frame(header: _Row, body: list[_Row]) -> CellTable:
    width = header.width
    cells = pd.DataFrame([row.cells[:width] for row in body], [row.number for row in body], dtype=object)
    cells = cells.mask(cells == "")
    cells.columns = [str(name) or f"Unnamed: {n}" for n, name in enumerate(header.cells[:width], 1)]
    cells, guesses = with_decimal_points(
        cells.loc[:, cells.notna().any() | np.array(header.cells[:width], bool)]
    )
    return CellTable(cells, dict(guesses.items()))
