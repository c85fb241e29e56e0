"""A table in a file, with its numbers read, and with the options that settle what is ambiguous in it."""

import io
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa
from pydantic import Field

from nanova.base.diagnostics import Diagnostic, messages
from nanova.base.errors import DataError, InputError
from nanova.base.settings import NonEmptyText, Settings
from nanova.data.column import Column
from nanova.data.parsing.cells import same_unit
from nanova.data.parsing.decimal_marks import Numerals
from nanova.io import limits
from nanova.io.cell_syntax import unguarded
from nanova.io.csv_layout import CsvLayout
from nanova.io.names import bare, resolve_input_index, resolve_loosely
from nanova.io.paths import expand_home
from nanova.io.reading import Reader

STANDARD_INPUT = "-"
_PART = 2**22  # Cells. A table's text is several times as large as its numbers, so it is never held whole.


class Dialect(Settings):
    decimal: Literal[".", ","] | None = None
    encoding: NonEmptyText | None = None
    sheet: NonEmptyText | None = None
    missing_values: list[NonEmptyText] = Field(default_factory=list)  # Each is TEXT, or COLUMN=TEXT.
    real_values: list[NonEmptyText] = Field(
        default_factory=list
    )  # Likewise: numbers that only look like such codes.
    scales: list[NonEmptyText] = Field(default_factory=list)  # For new rows. Each is INPUT=FACTOR.

    def missing_codes_by_column(self, names: list[str]) -> dict[str, tuple[str, ...]]:
        """By column, the cells that stand for a missing value."""
        return _by_column(self.missing_values, names)

    def real_values_by_column(self, names: list[str]) -> dict[str, list[float]]:
        """By column, the numbers that are no codes."""
        texts = _by_column(self.real_values, names)
        return {name: [_number_in(text, "--real-value") for text in texts[name]] for name in texts}

    def scale_factors(self, names: list[str]) -> dict[str, float]:
        """By input, what its new values are multiplied by."""
        pairs = [item.rpartition("=")[::2] for item in self.scales]
        if not all(name and _number_in(factor, "--scale") > 0 for name, factor in pairs):
            raise InputError("Write --scale COLUMN=FACTOR with a factor above 0, as in --scale Humidity=100.")
        return {
            names[resolve_input_index(name, names)]: _number_in(factor, "--scale") for name, factor in pairs
        }


def _number_in(text: str, flag: str) -> float:
    try:
        if math.isfinite(number := float(text.replace("−", "-"))):
            return number
    except ValueError:
        pass
    raise InputError(f"{flag} takes a number, and {text!r} is none.")


def _by_column(items: Sequence[str], names: list[str]) -> dict[str, tuple[str, ...]]:
    """An item is TEXT for every column, or COLUMN=TEXT for one."""
    texts: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
    for item in items:
        name, _, text = item.rpartition("=")
        for column in [resolve_loosely(name, names)] if name else texts:
            texts[column] += (text if name else item,)
    return texts


class TableChunk(NamedTuple):
    cells: pd.DataFrame  # NaN where empty.
    written: pd.DataFrame  # As the file has them.


class OpenTable:
    def __init__(self, reader: Reader, numerals: Numerals, as_text: Collection[str]) -> None:
        """The columns in `as_text` keep their spelling."""
        self._reader, self._numerals, self._as_text = reader, numerals, set(map(bare, as_text))
        self._header: Sequence[str] = ()

    def read_all(self) -> pd.DataFrame:
        """The rows that are not empty, within the limits."""
        parts = list[pd.DataFrame]()
        for part, _ in self.read_chunks(_PART):
            parts.append(part.dropna(how="all"))
            limits.check_size(sum(map(len, parts)), part.shape[1])
        table = pd.concat(parts)
        parts.clear()
        pa.default_memory_pool().release_unused()
        return table.loc[:, table.notna().any() | ~table.columns.str.startswith("Unnamed: ")]

    def read_chunks(self, n_cells: int) -> Iterator[TableChunk]:
        n_rows = 0
        for written in filter(len, self._reader.parts(n_cells)):
            n_rows, self._header = n_rows + len(written), tuple(written.columns)
            yield TableChunk(self._cells(written), written)
        if not n_rows:
            raise DataError("There are no rows under the header.")

    @property
    def is_workbook(self) -> bool:
        return self._reader.is_workbook

    @property
    def units(self) -> dict[str, str]:
        """From the row of units. A merged cell puts the column's name there."""
        units = {
            name: re.sub(r"^[(\[]([^()]*)[)\]]$", r"\1", unit) for name, unit in self._reader.units.items()
        }
        return {name: unit for name, unit in units.items() if unit.strip("-–=:") not in (name, "", "1")}

    def layout(self, inputs: Sequence[Column]) -> CsvLayout:
        """A workbook's runs are written as plain CSV."""
        carried = {column.name: column.unit for column in inputs if column.name not in self.units}
        separator, numerals = self._reader.separator, self._numerals
        marks = {numerals.decimal} if numerals.decimal else set().union(*numerals.marks.values())
        units = tuple(carried.get(name) or "" for name in self._header)
        decimal = "," if separator and marks == {","} else "."
        return CsvLayout(
            self._header, units, separator or ",", decimal, self._reader.found_encoding or "utf-8"
        )

    def check_units(self, names: Sequence[str | None], columns: Sequence[Column]) -> None:
        """`names` are the table's own for these columns of a model."""
        for name, column in zip(names, columns, strict=True):
            if column.unit and not same_unit(unit := self.units.get(name or "", column.unit), column.unit):
                raise DataError(
                    f"Column {name!r} is in {unit}, and the fitted one in {column.unit}. Convert it."
                )

    def diagnose_columns(self, columns: Collection[str | None]) -> list[Diagnostic]:
        """What had to be guessed, in the file or in these columns. A doubt that is left is an error."""
        guesses, doubts = self._numerals.guesses, self._numerals.doubts
        if doubted := [name for name in columns if name and name in doubts]:
            raise DataError(doubts[doubted[0]])
        return self._reader.notices + [guesses[name] for name in columns if name and name in guesses]

    def diagnose_merged_targets(self, targets: Collection[str]) -> list[Diagnostic]:
        return [
            Diagnostic(
                "merged_targets",
                f"{name!r} has merged cells, so each row that one spans gets its value. If that is a single "
                "measurement, keep one row for it.",
            )
            for name in targets
            if name in self._reader.merged
        ]

    def _cells(self, written: pd.DataFrame) -> pd.DataFrame:
        """A workbook's own numbers and dates are taken as they are."""
        columns = [cells for _, cells in written.items()]
        texts = {k: _text_in(cells) for k, cells in enumerate(columns) if cells.dtype in ("str", object)}
        free = {k: text for k, text in texts.items() if bare(text.name) not in self._as_text}
        read = dict(zip(free, self._numerals.read(list(free.values()), self._reader.separator), strict=True))
        for k, text in texts.items():
            cells = read[k] if k in read else text.str.strip()
            cells = cells.mask(cells == "") if cells.dtype == "str" else cells
            mixed = columns[k].dtype == object
            columns[k] = columns[k].mask(text.notna(), cells).infer_objects() if mixed else cells
        return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(written.columns, axis=1)


@contextmanager
def open_table(
    path: str | Path, names: Collection[str], dialect: Dialect, as_text: Sequence[str] = ()
) -> Iterator[OpenTable]:
    """`names` are columns to find the header by. An error about the table names its file."""
    try:
        io.TextIOWrapper(io.BytesIO(), dialect.encoding or "utf-8")
    except LookupError as error:
        raise InputError(
            f"Unknown encoding {dialect.encoding!r}. Name one such as utf-8, windows-1250 or shift_jis."
        ) from error
    file = None if path == STANDARD_INPUT else expand_home(path)
    reader = Reader(file, names, dialect.encoding, dialect.sheet, dialect.missing_values)
    try:
        yield OpenTable(reader, Numerals(dialect.decimal, dialect.missing_values), as_text)
    except InputError as error:
        guesses = " ".join(["", *messages(reader.notices)])  # One of them may be the cause.
        raise type(error)(f"{path if file else 'Standard input'}: {error}{guesses}") from error


def _text_in(cells: pd.Series) -> pd.Series:
    """A whole number reads the same with either decimal mark, and may cast doubt on a 1.200 beside it."""
    if cells.dtype == object:
        cells = cells.where([type(cell) in (str, int) for cell in cells]).astype("str")
    marked = cells.str.startswith("'", na=False)
    return cells.mask(marked, cells[marked].map(unguarded)) if marked.any() else cells
