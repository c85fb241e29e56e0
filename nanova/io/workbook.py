"""Read one sheet of an Excel or OpenDocument workbook."""

import io
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, is_zipfile

import pandas as pd
from python_calamine import CellError, SheetVisibleEnum, load_workbook

from nanova.base.diagnostics import Diagnostic
from nanova.io import limits
from nanova.io.header import FIRST_ROWS, FileRow, find_header
from nanova.io.names import resolve_name

_CELL_XML = re.compile(rb'<c r="([A-Z]{1,3})[0-9]+"(?:[^>]*/>|.*?</c>)', re.DOTALL)
_HIDDEN_ROW_XML = re.compile(rb'<row r="([0-9]+)"[^>]* hidden="(?:1|true)"')
_MAX_COLUMN_GAP = 50  # Cells beyond a wider run of empty columns are not part of the table.


class Worksheet:
    """The sheet of a workbook that holds the table.

    Parameters
    ----------
    content
        The workbook's bytes.
    names
        Column names that the header is expected to contain.
    sheet
        The sheet's name. If None, it is the first visible sheet with the most of the `names`.
    suffix
        The file's suffix, such as ".xlsx".

    Attributes
    ----------
    header, above, below
        The header, the rows before it, and the first rows after it.
    merged_columns
        The indices of the columns in which a merged cell was copied to several rows of data.
    notices
        Warnings about other sheets that fit as well, and about hidden rows.
    """

    def __init__(self, content: bytes, names: Collection[str], sheet: str | None, suffix: str) -> None:
        self._book = load_workbook(io.BytesIO(_drop_stray_cells(content)))
        self._reads_merges = suffix != ".ods"
        self.notices: list[Diagnostic] = []
        sheet = self._choose_sheet(names, sheet)
        self._rows, merges = self._read_rows(sheet) if sheet is not None else ([], [])
        self.header, self.below = find_header(self._rows[:FIRST_ROWS], names)
        start = self.header.number
        self.above = [row for row in self._rows[:FIRST_ROWS] if row.number < start]
        self.merged_columns = {column for (top, column), (bottom, _) in merges if start <= top < bottom}

        hidden = _find_hidden_rows(content, sheet) if sheet and suffix in (".xlsx", ".xlsm") else set()
        hidden &= {row.number for row in self._rows if row.number > start}
        if hidden:
            message = (
                f"{len(hidden)} row(s) are hidden or filtered out, the first being row {min(hidden)}. "
                "They are read like the others. To leave them out, copy the visible rows to a new sheet."
            )
            self.notices.append(Diagnostic("hidden_rows", message))

    def read_chunks(self, after_row: int, n_rows: int) -> Iterator[pd.DataFrame]:
        """Yield the rows after number `after_row`, indexed by row number, in chunks of up to `n_rows`.

        Cells to the right of the header are notes, and are dropped.
        """
        width = self.header.width
        body = [row for row in self._rows if row.number > after_row]
        for start in range(0, len(body), n_rows):
            rows = body[start : start + n_rows]
            cells = [row.cells[:width] for row in rows]
            yield pd.DataFrame(cells, index=[row.number for row in rows], dtype=object)

    def _choose_sheet(self, names: Collection[str], requested: str | None) -> str | None:
        """Return the name of the sheet to read, or None if none is visible. Warn of any that fit as well."""
        if requested:
            return resolve_name(requested, self._book.sheet_names, "sheet")
        metadata = self._book.sheets_metadata
        sheets = [sheet.name for sheet in metadata if sheet.visible == SheetVisibleEnum.Visible]
        if len(sheets) <= 1:
            return sheets[0] if sheets else None
        scores = {}
        for sheet in sheets:
            header, below = find_header(self._read_rows(sheet, FIRST_ROWS)[0], names)
            scores[sheet] = header.count_names(names), any(row.has_numbers for row in below)
        best, *ties = [sheet for sheet in sheets if scores[sheet] == max(scores.values())]
        if ties:
            message = f"Sheet {best!r} is read, and not {', '.join(map(repr, ties))}. Choose with --sheet."
            self.notices.append(Diagnostic("other_sheets", message))
        return best

    def _read_rows(self, name: str, n_rows: int | None = None) -> tuple[list[FileRow], list[Any]]:
        """Return a sheet's rows that are not empty, and the zero-based corners of its merged cells.

        A merged cell's value is copied to each row that it spans.
        """
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._reads_merges)
        grid: list[Any] = sheet.to_python(skip_empty_area=False, nrows=n_rows, preserve_errors=True)
        filled = {n: list(map(_clean_cell, row)) for n, row in enumerate(grid) if row.count("") < len(row)}
        merges = sheet.merged_cell_ranges if self._reads_merges else []
        for (top, column), (bottom, _) in merges:
            if top in filled:
                for n in filter(filled.get, range(top, bottom + 1)):
                    filled[n][column : column + 1] = filled[top][column : column + 1]
        rows = [FileRow(n + 1, cells) for n, cells in filled.items()]
        return [row for row in rows if row.width], merges


def _clean_cell(cell: Any) -> Any:
    """Strip text, and turn an error into its text, a duration into hours and a whole number into an int."""
    if isinstance(cell, timedelta):
        return f"{cell / timedelta(hours=1):.9f} h"
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return str(cell).strip() if isinstance(cell, str | CellError) else cell


def _find_hidden_rows(content: bytes, name: str) -> set[int]:
    """Read the numbers of a sheet's hidden rows from its XML, since calamine does not report them."""
    with suppress(BadZipFile, KeyError, StopIteration), ZipFile(io.BytesIO(content)) as book:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
        sheet_id = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
        relations = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        path = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == sheet_id)
        xml = book.read(posixpath.join("/xl", path)[1:])  # The path is absolute, or relative to xl/.
        return set(map(int, _HIDDEN_ROW_XML.findall(xml)))
    return set()


def _drop_stray_cells(content: bytes) -> bytes:
    """Remove the cells that lie far to the right of each sheet's table.

    calamine holds a sheet as one rectangle, which a single such cell can make vast.
    """
    if not is_zipfile(io.BytesIO(content)):
        return content
    with ZipFile(io.BytesIO(content)) as book:
        limits.check_workbook_size(sum(entry.file_size for entry in book.infolist()))
        trimmed = {name: xml for name in book.namelist() if (xml := _trim_sheet(book.read(name)))}
        if not trimmed:
            return content
        output = io.BytesIO()
        with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as copy:
            for name in book.namelist():
                copy.writestr(name, trimmed.get(name) or book.read(name))
    return output.getvalue()


def _trim_sheet(xml: bytes) -> bytes | None:
    """Cut a sheet at the first wide gap to the right of its fullest column. Return None if there is none."""
    counts = Counter(cell[1] for cell in _CELL_XML.finditer(xml))
    fullest = _column_number(counts.most_common(1)[0][0]) if counts else 0
    columns = sorted(map(_column_number, counts))
    last = next((k for k, after in pairwise(columns) if k >= fullest and after - k > _MAX_COLUMN_GAP), None)
    if last is None:
        return None
    return _CELL_XML.sub(lambda cell: cell[0] if _column_number(cell[1]) <= last else b"", xml)


def _column_number(letters: bytes) -> int:
    """Convert A to 1, Z to 26, AA to 27, and so on."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
