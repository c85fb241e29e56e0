"""A table's file, however it was saved, as cells under their names. Rows keep their numbers in the file.

The names that the caller looks for tell the header from a title, and the separator from a decimal comma.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from nanova.data import limits
from nanova.data.names import folded
from nanova.data.numerals import is_numeral, with_decimal_points
from nanova.errors import DataError

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FIRST_ROWS, _FIRST_CHARACTERS = 200, 200_000
_MAX_LINES_IN_A_CELL = 20


class _Row(NamedTuple):
    number: int
    cells: list[Any]  # Text is stripped. A workbook also has numbers and dates.

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1] != ""), 0)

    def count(self, names: Collection[str]) -> int:
        return len(set(map(folded, names)).intersection(map(folded, self.cells)))

    def fits(self, width: int) -> bool:
        return len(self.cells) == width or self.width <= width < len(self.cells)


def read_table(path: Path, names: Collection[str]) -> pd.DataFrame:
    """An empty cell is NaN. Blank lines are passed over, but a line of separators is a row of empty cells."""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _parquet(path)
        if path.suffix.lower() in _WORKBOOKS:
            return _workbook(path, names)
        return _text(path, names)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with path.open("rb") as file:
        try:
            parquet = pyarrow.parquet.ParquetFile(file)
            limits.check_size(parquet.metadata.num_rows, parquet.metadata.num_columns)
            table = parquet.read().to_pandas(ignore_metadata=True)
        except pyarrow.ArrowException as error:
            raise DataError(f"It is no Parquet file, or is damaged ({error}).") from error
    table = table.loc[:, ~table.columns.str.startswith("__index_level_")]
    return table.set_axis(range(1, len(table) + 1)).rename(columns=str.strip)


def _workbook(path: Path, names: Collection[str]) -> pd.DataFrame:
    """The first sheet with the most of the names. Cells to the right of its header are notes."""
    import python_calamine

    def rows(sheet: str, count: int | None = None) -> list[_Row]:
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False, nrows=count)
        stripped = ([cell.strip() if isinstance(cell, str) else cell for cell in row] for row in cells)
        return [row for row in map(_Row._make, enumerate(stripped, 1)) if row.width]

    try:
        book = python_calamine.load_workbook(io.BytesIO(path.read_bytes()))
        sheet = max(
            book.sheet_names, key=lambda sheet: _merit(_header(rows(sheet, _FIRST_ROWS), names), names)
        )
        every = rows(sheet)
    except python_calamine.CalamineError as error:
        raise DataError(f"It is no workbook, or is damaged or locked ({error}).") from error
    header = _header(every[:_FIRST_ROWS], names)
    limits.check_size(len(every), header.width)
    return _frame(header, [row for row in every if row.number > header.number], names)


def _text(path: Path, names: Collection[str]) -> pd.DataFrame:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise DataError(
            "It is not text. A workbook's name must end in .xlsx, and a Parquet file's in .parquet."
        )
    texts = dict.fromkeys(_without_comments(text, keep_header=keep) for keep in (False, True))
    splitters = [*(partial(_separated, separator) for separator in ",;\t|"), _aligned, _spaced]
    text, split = max(product(texts, splitters), key=lambda reading: _plausibility(*reading, names=names))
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


def _plausibility(text: str, split: Callable[[str], Iterator[_Row]], *, names: Collection[str]) -> tuple:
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
    """The first row with the most of the names, and then with the most words."""
    return max(rows, key=partial(_merit, names=names), default=_Row(0, []))


def _merit(row: _Row, names: Collection[str]) -> tuple[int, int]:
    words = {cell for cell in row.cells if isinstance(cell, str) and cell and not is_numeral(cell)}
    return row.count(names), len(words)


def _below(header: _Row, rows: Iterable[_Row]) -> list[_Row]:
    return [row for row in rows if row.number > header.number]


def _without_comments(text: str, *, keep_header: bool) -> str:
    """A comment starts with # and a space. Programs write the header as the last one before the rows."""
    if keep_header:
        text = re.sub(r"\A((?:# .*\n)*)# +", r"\1", text)
    return re.sub(r"(?m)^# .*", "", text)


def _frame(header: _Row, body: list[_Row], names: Collection[str]) -> pd.DataFrame:
    if not any(row.width for row in body):
        raise DataError(
            f"There are no rows under the header in row {header.number}." if header.width else "It is empty."
        )
    if _merit(header, names) == (0, 0):
        raise DataError("It has no header. Add a first row that names the columns.")
    width = header.width
    cells = pd.DataFrame([row.cells[:width] for row in body], [row.number for row in body], dtype=object)
    cells = cells.mask(cells == "")
    cells.columns = [str(name) or f"Unnamed: {n}" for n, name in enumerate(header.cells[:width], 1)]
    return with_decimal_points(cells.loc[:, cells.notna().any() | np.array(header.cells[:width], bool)])
