"""Read a table's cells from text, a workbook or Parquet, any of which may be in a zip archive.

The cells come as the file has them. What they mean is decided in `nanova.data.parsing`.
"""

import csv
import io
import re
import sys
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError, InputError
from nanova.io import limits
from nanova.io.delimited import DelimitedFile
from nanova.io.header import FIRST_ROWS, find_units_row, is_data_row
from nanova.io.workbook import Worksheet

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# What the libraries raise for a damaged file.
_LIBRARY_ERRORS = (pa.ArrowException, csv.Error, CalamineError, BadZipFile, zlib.error)


@dataclass
class TableReader:
    """Reads one file in chunks, and records what it learns about the file on the way.

    The attributes are known once the first chunk has been read.

    Parameters
    ----------
    path
        The file, or None for standard input. Its suffix gives the format.
    names
        Column names that are expected. They tell the header from a title, and the separator from a decimal
        comma.
    requested_encoding, sheet
        The text encoding and the workbook's sheet, or None to detect them.
    missing_values
        The user's codes for a missing value, each TEXT or COLUMN=TEXT.

    Attributes
    ----------
    separator, encoding
        The dialect of a text file. None for other formats.
    is_workbook
        Whether the file is a workbook.
    merged_columns
        The columns of a workbook in which a merged cell was copied to several rows.
    units
        The units that a row of units gives, by column name, and without their brackets.
    notices
        What was guessed or skipped so far.
    """

    path: Path | None
    names: Collection[str]
    requested_encoding: str | None = None
    sheet: str | None = None
    missing_values: Sequence[str] = ()
    separator: str | None = None
    encoding: str | None = None
    is_workbook: bool = False
    merged_columns: Collection[str] = ()
    units: dict[str, str] = field(default_factory=dict)
    notices: list[Diagnostic] = field(default_factory=list)

    def read_raw_chunks(self, n_cells: int) -> Iterator[pd.DataFrame]:
        """Yield the rows in chunks of about `n_cells` cells, indexed by their row numbers in the file.

        Blank lines are skipped, but a line of separators is a row of empty cells.

        Raises
        ------
        DataError
            If the file cannot be read, or has no header. The message does not name the file.
        """
        suffix = self.path.suffix.lower() if self.path else ""
        try:
            with self.path.open("rb") if self.path else nullcontext(sys.stdin.buffer) as file:
                if suffix == ".zip":
                    file, suffix = _open_zipped_file(file)
                if suffix in PARQUET_SUFFIXES:
                    yield from _read_parquet(file, n_cells)
                elif suffix in WORKBOOK_SUFFIXES:
                    self.is_workbook = True
                    sheet = Worksheet(file.read(), self.names, self.sheet, suffix)
                    yield from self._read_under_header(sheet, n_cells)
                else:
                    stream = pa.input_stream(file, COMPRESSION_BY_SUFFIX.get(suffix))
                    text = DelimitedFile(stream, self.names, self.requested_encoding)
                    self.separator = text.separator
                    self.encoding = text.encoding
                    yield from self._read_under_header(text, n_cells)
        except UnicodeError as error:
            raise DataError(
                f"It is not text in {self.requested_encoding or 'UTF-8, UTF-16 or Windows-1252'} throughout. "
                "Add its --encoding. A workbook's name must end in .xlsx, a Parquet file's in .parquet, and "
                "a compressed one's in .zip, .gz, .bz2 or .zst."
            ) from error
        except InputError:
            raise
        except (*_LIBRARY_ERRORS, EOFError, RuntimeError, ValueError) as error:
            raise DataError(f"It is damaged or locked, or is not what its name says ({error}).") from error
        except OSError as error:
            raise DataError(f"Cannot read it: {error.strerror or error}.") from error

    def _read_under_header(self, table: Worksheet | DelimitedFile, n_cells: int) -> Iterator[pd.DataFrame]:
        self.notices = table.notices  # The same list, which grows while the body is read.
        header = table.header
        if not header.width:
            raise DataError("It is empty.")
        has_names = header.count_names(self.names) or header.words
        if not has_names or is_data_row(header, table.above, table.below):
            raise DataError("It has no header. Add a row that names the columns.")
        limits.check_table_size(0, header.width)

        names = [name or f"Unnamed: {n}" for n, name in enumerate(header.names, 1)]
        if isinstance(table, Worksheet):
            self.merged_columns = [name for k, name in enumerate(names) if k in table.merged_columns]
        if units := find_units_row(table.below, header.width, self.missing_values):
            for name, cell in dict(zip(names, units.cells, strict=False)).items():
                unit = re.sub(r"^[(\[]([^()]*)[)\]]$", r"\1", str(cell))
                if unit.strip("-–=:") not in (name, "", "1"):  # A merged cell puts the column's name there.
                    self.units[name] = unit
            message = f"Row {units.number} has no number, and is read as the columns' units."
            self.notices.append(Diagnostic("units_row", message))
        for chunk in table.read_chunks((units or header).number, max(FIRST_ROWS, n_cells // header.width)):
            yield chunk.set_axis(names, axis=1)


def from_arrow(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert an Arrow table to pandas. A named pandas index stays a column; an unnamed one is dropped."""
    frame = table.to_pandas(ignore_metadata=True)
    return frame.loc[:, [not name.startswith("__index_level_") for name in frame]]


def _open_zipped_file(file: Any) -> tuple[Any, str]:
    """Open the only file in a zip archive, and return it with its suffix."""
    archive = ZipFile(file)
    files = [entry for entry in archive.infolist() if not entry.is_dir()]
    visible = [entry for entry in files if Path(entry.filename).name[0] != "."]  # macOS adds hidden ones.
    if len(visible) != 1:
        raise DataError(f"It holds {len(visible)} files. Unpack it, and name the one with the table.")
    (entry,) = visible
    suffix = Path(entry.filename).suffix.lower()
    if suffix in WORKBOOK_SUFFIXES + PARQUET_SUFFIXES:  # These cannot be streamed.
        limits.check_workbook_size(entry.file_size)
        return io.BytesIO(archive.read(entry)), suffix
    return archive.open(entry), suffix


def _read_parquet(file: Any, n_cells: int) -> Iterator[pd.DataFrame]:
    from pyarrow.parquet import ParquetFile  # Slow to import, and most tables do not need it.

    parquet = ParquetFile(file, pre_buffer=False)
    n_columns = len(parquet.schema_arrow)
    limits.check_table_size(0, n_columns)
    first = 1
    for batch in parquet.iter_batches(max(FIRST_ROWS, n_cells // max(n_columns, 1))):
        yield from_arrow(batch).set_axis(range(first, first + len(batch))).rename(columns=str.strip)
        first += len(batch)
