"""One sheet of a workbook: the named one, or else the first visible one with the most of the names."""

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
from nanova.io.header import FIRST_ROWS, Row, find_header
from nanova.io.names import resolve_name

_CELL = re.compile(rb'<c r="([A-Z]{1,3})[0-9]+"(?:[^>]*/>|.*?</c>)', re.DOTALL)
_HIDDEN_ROW = re.compile(rb'<row r="([0-9]+)"[^>]* hidden="(?:1|true)"')
_GAP = 50  # Columns without a cell. What lies beyond them is no part of the table.


class Sheet:
    separator = encoding = None

    def __init__(self, content: bytes, names: Collection[str], name: str | None, suffix: str) -> None:
        def merit(sheet: str) -> tuple[int, bool]:
            header, below = find_header(self._rows(sheet, FIRST_ROWS)[0], names)
            return header.count(names), any(row.has_numbers for row in below)

        self._book, self._merges = load_workbook(_without_strays(content)), suffix != ".ods"
        shown = {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in self._book.sheets_metadata
        }
        sheets = [resolve_name(name, list(shown), "sheet")] if name else list(filter(shown.get, shown))
        if len(sheets) > 1:
            merits = {sheet: merit(sheet) for sheet in sheets}
            sheets = [sheet for sheet in sheets if merits[sheet] == max(merits.values())]
        self.notices = list[Diagnostic]()
        if rivals := ", ".join(map(repr, sheets[1:])):
            self.notices.append(
                Diagnostic(
                    "other_sheets", f"Sheet {sheets[0]!r} is read, and not {rivals}. Choose with --sheet."
                )
            )
        self._body, merges = self._rows(sheets[0]) if sheets else ([], [])
        self.header, self.below = find_header(self._body[:FIRST_ROWS], names)
        self.above = [row for row in self._body[:FIRST_ROWS] if row.number < self.header.number]
        self.merged = {left for (top, left), (bottom, _) in merges if self.header.number <= top < bottom}
        hidden = _hidden_rows(content, sheets[0]) if sheets and suffix in (".xlsx", ".xlsm") else set()
        if hidden := hidden & {row.number for row in self._body if row.number > self.header.number}:
            self.notices.append(
                Diagnostic(
                    "hidden_rows",
                    f"{len(hidden)} row(s) are hidden or filtered out, the first being row {min(hidden)}. "
                    "They are read like the others. To leave them out, copy the visible rows to a new sheet.",
                )
            )

    def parts(self, start: int, size: int) -> Iterator[pd.DataFrame]:
        """Cells to the right of the header are notes."""
        body, width = [row for row in self._body if row.number > start], self.header.width
        for rows in (dict(body[first : first + size]) for first in range(0, len(body), size)):
            yield pd.DataFrame([cells[:width] for cells in rows.values()], list(rows), dtype=object)

    def _rows(self, name: str, count: int | None = None) -> tuple[list[Row], list[Any]]:
        """The rows that are not empty, and the corners of the merged cells. Those are filled down."""
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._merges)
        every: list[Any] = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
        rows = {n: list(map(_plain, cells)) for n, cells in enumerate(every) if cells.count("") < len(cells)}
        merges = sheet.merged_cell_ranges if self._merges else []
        for (top, left), (bottom, _) in merges:
            for n in filter(rows.get, range(top, bottom + 1) if top in rows else ()):
                rows[n][left : left + 1] = rows[top][left : left + 1]
        return [row for n, cells in rows.items() if (row := Row(n + 1, cells)).width], merges


def _hidden_rows(content: bytes, name: str) -> set[int]:
    """The numbers of a sheet's hidden rows, which calamine does not tell."""
    with suppress(BadZipFile, KeyError, StopIteration), ZipFile(io.BytesIO(content)) as book:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
        key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
        parts = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        part = next(part.attrib["Target"] for part in parts if part.get("Id") == key)
        return set(map(int, _HIDDEN_ROW.findall(book.read(posixpath.join("/xl", part)[1:]))))
    return set()


def _without_strays(content: bytes) -> io.BytesIO:
    """calamine holds a sheet as one rectangle, which a single cell far to the right can make vast."""
    if not is_zipfile(io.BytesIO(content)):
        return io.BytesIO(content)
    with ZipFile(io.BytesIO(content)) as book:
        limits.check_workbook(sum(member.file_size for member in book.infolist()))
        trimmed = {name: xml for name in book.namelist() if (xml := _trimmed(book.read(name)))}
        if not trimmed:
            return io.BytesIO(content)
        with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as copy:
            for name in book.namelist():
                copy.writestr(name, trimmed.get(name) or book.read(name))
    return io.BytesIO(file.getvalue())


def _trimmed(xml: bytes) -> bytes | None:
    """A sheet without what lies beyond a gap to the right of its fullest column. None if nothing does."""
    used = {_column(letters): n for letters, n in Counter(cell[1] for cell in _CELL.finditer(xml)).items()}
    fullest = max(used, key=used.__getitem__, default=0)
    last = next((k for k, after in pairwise(sorted(used)) if k >= fullest and after - k > _GAP), 0)
    return _CELL.sub(lambda cell: cell[0] if _column(cell[1]) <= last else b"", xml) if last else None


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _plain(cell: Any) -> Any:
    if isinstance(cell, timedelta):
        return f"{cell / timedelta(hours=1):.9f} h"
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return str(cell).strip() if isinstance(cell, str | CellError) else cell
