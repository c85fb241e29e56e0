"""Open a table's file, and read it with its numbers parsed. `Dialect` holds the options for doing so."""

import io
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
from pydantic import Field

from nanova.base.diagnostics import Diagnostic, messages
from nanova.base.errors import DataError, InputError
from nanova.base.settings import NonEmptyText, Settings
from nanova.data.column import Column
from nanova.data.parsing.cells import same_unit
from nanova.data.parsing.decimal_marks import NumberParser
from nanova.io import limits
from nanova.io.cell_syntax import unescape_formula
from nanova.io.csv_layout import CsvLayout
from nanova.io.names import bare_name, resolve_ignoring_unit, resolve_input_index
from nanova.io.paths import expand_home
from nanova.io.reading import TableReader

STANDARD_INPUT = "-"
# Cells per chunk. A table's text is several times as large as its numbers, so it is never held whole.
_CHUNK_CELLS = 2**22


class Dialect(Settings):
    """The user's options that settle what is ambiguous in a table's file.

    Attributes
    ----------
    decimal, encoding, sheet
        The decimal mark, the text encoding and the workbook's sheet. Each is detected if it is None.
    missing_values
        Codes for a missing value, such as -999. Each is TEXT for all columns, or COLUMN=TEXT for one.
    real_values
        Numbers that only look like such codes, in the same two forms.
    scales
        Factors that convert new rows to the units of the fitted ones. Each is INPUT=FACTOR.
    """

    decimal: Literal[".", ","] | None = None
    encoding: NonEmptyText | None = None
    sheet: NonEmptyText | None = None
    missing_values: list[NonEmptyText] = Field(default_factory=list)
    real_values: list[NonEmptyText] = Field(default_factory=list)
    scales: list[NonEmptyText] = Field(default_factory=list)

    def missing_codes_by_column(self, names: list[str]) -> dict[str, tuple[str, ...]]:
        """Return the cells that stand for a missing value, for each of these columns."""
        return _group_by_column(self.missing_values, names)

    def real_values_by_column(self, names: list[str]) -> dict[str, list[float]]:
        """Return the numbers that are not codes for a missing value, for each of these columns."""
        texts = _group_by_column(self.real_values, names)
        return {name: [_parse_number(text, "--real-value") for text in texts[name]] for name in texts}

    def scale_factors(self, names: list[str]) -> dict[str, float]:
        """Return the factor for new values, for those of these inputs that have one."""
        factors = {}
        for item in self.scales:
            name, _, text = item.rpartition("=")
            if not name or (factor := _parse_number(text, "--scale")) <= 0:
                raise InputError(
                    "Write --scale COLUMN=FACTOR with a factor above 0, as in --scale Humidity=100."
                )
            factors[names[resolve_input_index(name, names)]] = factor
        return factors


class OpenTable(TableReader):
    """A table that is being read, as `open_table` yields it. Its rows can be read only once.

    It adds the parsing of numbers to a `TableReader`. The parameters are those of `open_table`.
    """

    def __init__(
        self, path: Path | None, names: Collection[str], dialect: Dialect, as_text: Sequence[str]
    ) -> None:
        super().__init__(path, names, dialect.encoding, dialect.sheet, dialect.missing_values)
        self._parser = NumberParser(dialect.decimal, dialect.missing_values)
        self._as_text = set(map(bare_name, as_text))
        self._header: Sequence[str] = ()

    def read_all(self) -> pd.DataFrame:
        """Read the whole table, except for empty rows, and columns that have neither a name nor a value."""
        chunks = []
        for chunk, _ in self.read_chunks(_CHUNK_CELLS):
            chunks.append(chunk.dropna(how="all"))
            limits.check_table_size(sum(map(len, chunks)), chunk.shape[1])
        table = pd.concat(chunks)
        chunks.clear()
        pa.default_memory_pool().release_unused()
        return table.loc[:, table.notna().any() | ~table.columns.str.startswith("Unnamed: ")]

    def read_chunks(self, n_cells: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield the rows in chunks of about `n_cells` cells, indexed by their row numbers in the file.

        A table without rows is a `DataError`.

        Yields
        ------
        parsed
            The cells with their numbers parsed, and NaN where they are empty.
        raw
            The cells as the file has them.
        """
        for raw in filter(len, self.read_raw_chunks(n_cells)):
            self._header = tuple(raw.columns)
            yield self._parse(raw), raw
        if not self._header:
            raise DataError("There are no rows under the header.")

    def csv_layout(self, inputs: Sequence[Column]) -> CsvLayout:
        """Describe how to write further rows of these inputs. For a workbook, that is plain CSV."""
        in_cells = {column.name: column.unit for column in inputs if column.name not in self.units}
        units = tuple(in_cells.get(name) or "" for name in self._header)
        decimal = "," if self.separator and self._parser.marks == {","} else "."
        return CsvLayout(self._header, units, self.separator or ",", decimal, self.encoding or "utf-8")

    def check_units(self, headings: Sequence[str | None], columns: Sequence[Column]) -> None:
        """Raise a `DataError` if the row of units contradicts the unit of a fitted column.

        `headings` are this table's names for the `columns`, with None for one that it lacks.
        """
        for heading, column in zip(headings, columns, strict=True):
            unit = self.units.get(heading) if heading else None
            if column.unit and unit and not same_unit(unit, column.unit):
                raise DataError(
                    f"Column {heading!r} is in {unit}, and the fitted one in {column.unit}. Convert it."
                )

    def diagnose_columns(self, names: Collection[str | None]) -> list[Diagnostic]:
        """Return warnings about what was guessed, in the file as a whole or in these columns.

        Raises
        ------
        DataError
            If one of these columns has a number whose decimal mark could not be inferred.
        """
        for name in names:
            if name in self._parser.ambiguities:
                raise DataError(self._parser.ambiguities[name])
        guesses = self._parser.guesses
        return self.notices + [guesses[name] for name in names if name in guesses]

    def diagnose_merged_targets(self, targets: Collection[str]) -> list[Diagnostic]:
        """Return a warning for each target in which a merged cell was copied to several rows."""
        advice = (
            "has merged cells, so each row that one spans gets its value. If that is a single measurement, "
            "keep one row for it."
        )
        merged = [name for name in targets if name in self.merged_columns]
        return [Diagnostic("merged_targets", f"{name!r} {advice}") for name in merged]

    def _parse(self, raw: pd.DataFrame) -> pd.DataFrame:
        """Parse the cells that are text. A workbook's own numbers and dates are taken as they are."""
        columns = [cells for _, cells in raw.items()]  # By position, since names may repeat.
        texts = {k: _text_cells(cells) for k, cells in enumerate(columns) if cells.dtype in ("str", object)}
        to_parse = [k for k, text in texts.items() if bare_name(text.name) not in self._as_text]
        numbers = self._parser.parse([texts[k] for k in to_parse], self.separator)
        parsed = dict(zip(to_parse, numbers, strict=True))
        for k, text in texts.items():
            cells = parsed[k] if k in parsed else text.str.strip()
            if cells.dtype == "str":
                cells = cells.mask(cells == "")
            if columns[k].dtype == object:
                cells = columns[k].mask(text.notna(), cells).infer_objects()
            columns[k] = cells
        return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(raw.columns, axis=1)


@contextmanager
def open_table(
    path: str | Path, names: Collection[str], dialect: Dialect, as_text: Sequence[str] = ()
) -> Iterator[OpenTable]:
    """Open a table for reading. Any `InputError` within the block gets the file's name in front.

    Parameters
    ----------
    path
        The file, or "-" for standard input.
    names
        Column names that the header is expected to contain.
    dialect
        The user's options.
    as_text
        The columns that keep their spelling, such as categories, in which 01 is not 1.

    Examples
    --------
    >>> with open_table("runs.csv", ["Strength"], Dialect()) as file:
    ...     table = file.read_all()
    ...     warnings = file.diagnose_columns(list(table))
    """
    try:
        io.TextIOWrapper(io.BytesIO(), dialect.encoding or "utf-8")
    except LookupError as error:
        raise InputError(
            f"Unknown encoding {dialect.encoding!r}. Name one such as utf-8, windows-1250 or shift_jis."
        ) from error
    file = None if path == STANDARD_INPUT else expand_home(path)
    table = OpenTable(file, names, dialect, as_text)
    try:
        yield table
    except InputError as error:
        message = " ".join([str(error), *messages(table.notices)])  # One of the guesses may be the cause.
        raise type(error)(f"{path if file else 'Standard input'}: {message}") from error


def _parse_number(text: str, flag: str) -> float:
    with suppress(ValueError):
        number = float(text.replace("−", "-"))
        if math.isfinite(number):
            return number
    raise InputError(f"{flag} takes a number, and {text!r} is none.")


def _group_by_column(items: Sequence[str], names: list[str]) -> dict[str, tuple[str, ...]]:
    """Assign each item to its columns: TEXT to all of them, and COLUMN=TEXT to one."""
    texts: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
    for item in items:
        name, _, text = item.rpartition("=")
        if name:
            texts[resolve_ignoring_unit(name, names)] += (text,)
        else:
            texts = {column: (*earlier, item) for column, earlier in texts.items()}
    return texts


def _text_cells(cells: pd.Series) -> pd.Series:
    """Return the cells that are text, and NaN for the others.

    A workbook's integers count as text too. They read the same with either decimal mark, and they suggest
    that a 1.200 beside them may be 1200.
    """
    if cells.dtype == object:
        cells = cells.where([type(cell) in (str, int) for cell in cells]).astype("str")
    escaped = cells.str.startswith("'", na=False)
    return cells.mask(escaped, cells[escaped].map(unescape_formula)) if escaped.any() else cells
