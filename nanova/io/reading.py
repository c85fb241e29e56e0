"""A table's file, however it was saved, as cells under their names. Rows keep their numbers in the file."""

import csv
import io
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
from nanova.io.delimited import Delimited
from nanova.io.header import FIRST_ROWS, is_data, units_row
from nanova.io.workbook import Sheet

WORKBOOK_SUFFIXES, PARQUET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_DAMAGE = (
    pa.ArrowException,
    csv.Error,
    CalamineError,
    BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
)


@dataclass
class Reader:
    path: Path | None  # None is standard input.
    names: Collection[str]  # They tell the header from a title, and the separator from a decimal comma.
    encoding: str | None = None
    sheet: str | None = None
    missing_values: Sequence[str] = ()
    # What has been found so far.
    separator: str | None = None  # Only text has one, and an encoding.
    found_encoding: str | None = None
    is_workbook: bool = False
    merged: Collection[str] = ()  # The columns of a workbook in which merged cells were filled down.
    units: dict[str, str] = field(default_factory=dict)
    notices: list[Diagnostic] = field(default_factory=list)

    def parts(self, n_cells: int) -> Iterator[pd.DataFrame]:
        """Blank lines are passed over, but a line of separators is a row of empty cells."""
        suffix = self.path.suffix.lower() if self.path else ""
        try:
            with self.path.open("rb") if self.path else nullcontext(sys.stdin.buffer) as file:
                table, suffix = _only_member(file) if suffix == ".zip" else (file, suffix)
                if suffix in PARQUET_SUFFIXES:
                    yield from _parquet(table, n_cells)
                else:
                    yield from self._named(table, suffix, n_cells)
        except UnicodeError as error:
            raise DataError(
                f"It is not text in {self.encoding or 'UTF-8, UTF-16 or Windows-1252'} throughout. Add its "
                "--encoding. A workbook's name must end in .xlsx, a Parquet file's in .parquet, and a "
                "compressed one's in .zip, .gz, .bz2 or .zst."
            ) from error
        except InputError:
            raise
        except _DAMAGE as error:
            raise DataError(f"It is damaged or locked, or is not what its name says ({error}).") from error
        except OSError as error:
            raise DataError(f"Cannot read it: {error.strerror or error}.") from error

    def _named(self, file: Any, suffix: str, n_cells: int) -> Iterator[pd.DataFrame]:
        source = (
            Sheet(file.read(), self.names, self.sheet, suffix)
            if suffix in WORKBOOK_SUFFIXES
            else Delimited(
                pa.input_stream(file, COMPRESSION_BY_SUFFIX.get(suffix)), self.names, self.encoding
            )
        )
        header, self.notices, self.separator = source.header, source.notices, source.separator
        self.found_encoding, self.is_workbook = source.encoding, suffix in WORKBOOK_SUFFIXES
        if not (header.count(self.names) or header.words) or is_data(header, source.above, source.below):
            raise DataError(
                "It has no header. Add a row that names the columns." if header.width else "It is empty."
            )
        limits.check_size(0, header.width)
        names = [name or f"Unnamed: {n}" for n, name in enumerate(header.names, 1)]
        self.merged = [name for k, name in enumerate(names) if k in source.merged]
        if units := units_row(source.below, header.width, self.missing_values):
            self.units = dict(zip(names, map(str, units.cells), strict=False))
            self.notices.append(
                Diagnostic(
                    "units_row", f"Row {units.number} has no number, and is read as the columns' units."
                )
            )
        for part in source.parts((units or header).number, max(FIRST_ROWS, n_cells // header.width)):
            yield part.set_axis(names, axis=1)


def _only_member(file: Any) -> tuple[Any, str]:
    """The one file in a zip archive, and its suffix. macOS adds hidden ones."""
    archive = ZipFile(file)
    members = [one for one in archive.infolist() if not (one.is_dir() or Path(one.filename).name[0] == ".")]
    if len(members) != 1:
        raise DataError(f"It holds {len(members)} files. Unpack it, and name the one with the table.")
    suffix = Path(members[0].filename).suffix.lower()
    if suffix in WORKBOOK_SUFFIXES + PARQUET_SUFFIXES:  # These are read whole, or in no order.
        limits.check_workbook(members[0].file_size)
        return io.BytesIO(archive.read(members[0])), suffix
    return archive.open(members[0]), suffix


def _parquet(file: Any, n_cells: int) -> Iterator[pd.DataFrame]:
    from pyarrow.parquet import ParquetFile

    limits.check_size(0, width := len((parquet := ParquetFile(file, pre_buffer=False)).schema_arrow))
    first = 1
    for batch in parquet.iter_batches(max(FIRST_ROWS, n_cells // max(width, 1))):
        yield from_arrow(batch).set_axis(range(first, first := first + len(batch))).rename(columns=str.strip)


# Arrow's tables, from a Parquet file or from a caller.


def from_arrow(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """A named index of pandas stays the column that it is in Arrow. One without a name is dropped."""
    frame = table.to_pandas(ignore_metadata=True)
    return frame.loc[:, [not name.startswith("__index_level_") for name in frame]]
