"""Delimited text. The first rows show the dialect and the header, and `pyarrow.csv` parses the body."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError
from nanova.io.cell_syntax import ALIGNED, COMMENT, is_numeral
from nanova.io.files import to_csv
from nanova.io.header import FIRST_ROWS, Row, Widths, find_header, has_row_names

# The sign is part of a name such as "# of runs" or "% fat". One that has another unit is no percentage.
_SIGN_BEFORE_A_NAME = r"^(# +(?!of\b)|// *|% +(?=[^,;\t|]*[(\[][^%,;\t|]+[)\]][,;\t|]))"
_DIGIT = re.compile(r'[-+." ]*[0-9]')
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*\Z')
_SAMPLE, _LONGEST_ROW, _MOST_LINES_IN_A_ROW = 2**24, 2**22, 100


class Delimited:
    merged: Collection[int] = ()  # Only a workbook has merged cells.

    def __init__(self, stream: Any, names: Collection[str], encoding: str | None) -> None:
        head = (buffered := io.BufferedReader(stream, _SAMPLE + _LONGEST_ROW)).peek()
        head = head[:_SAMPLE] + head[_SAMPLE:].partition(b"\n")[0]  # It must not end within a character.
        found = encoding or UnicodeDammit(head, user_encodings=["utf-8", "windows-1252"]).original_encoding
        guess = Diagnostic(
            "guessed_encoding",
            f"The file is not Unicode, and is read as {found}. If its text looks wrong, add --encoding.",
        )
        self.notices = [guess] if not encoding and found and not found.startswith("utf") else []
        self.encoding = found or "utf-8"
        first = dict(islice(records := _records(io.TextIOWrapper(buffered, self.encoding)), FIRST_ROWS))
        self.separator = max([*",;\t|", ALIGNED, " "], key=partial(_plausibility, first, names))
        self.header, self.below = _heading(first, names, self.separator)
        self.above = [Row(n, _split(first[n], self.separator)) for n in first if n < self.header.number]
        self._widths = Widths.of(self.header, self.below)
        self._starts_with_numbers = all(is_numeral(row.cells[0]) for row in self.below[:3])
        self._records = chain(first.items(), records)
        # Files are joined with their headers, and so are the runs that nanova writes for this one.
        own_header = to_csv(pd.DataFrame(columns=self.header.names), separator=self.separator).decode()
        self._repeats = {first.get(self.header.number), own_header.removesuffix("\n")}
        self._unsigned = list[str]()  # The first lines of the body that do not start like a comment.
        self._footer = list[Row]()

    def parts(self, start: int, size: int) -> Iterator[pd.DataFrame]:
        """The rows after row `start`, without comments, repeats of the header, and a footer."""
        body = (record for record in self._records if record[0] > start and record[1] not in self._repeats)
        columns, passed = list(map(str, range(self.header.width))), list[int]()
        while lines := dict(islice(body, size)):
            for comment in self._comments(lines):
                passed += [comment.number] if comment.has_numbers else []
                del lines[comment.number]
            lines = dict(self._regular(lines))
            table = read_csv(
                io.BytesIO("\n".join([*lines.values(), "\n"]).encode()),
                ReadOptions(block_size=4 * _LONGEST_ROW, column_names=columns),
                ParseOptions(delimiter=self.separator[0], newlines_in_values=True),
                ConvertOptions(column_types=dict.fromkeys(columns, "large_string")),
            )
            if len(table) != len(lines):
                raise DataError(f"One of rows {min(lines)} to {max(lines)} has an unclosed quote.")
            yield table.to_pandas().set_axis(list(lines))
        if passed:
            self.notices.append(
                Diagnostic(
                    "comment_rows",
                    f"{len(passed)} row(s) are passed over as comments, the first being row {passed[0]}. To "
                    "use one, take away its leading sign, or put its first cell in quotes.",
                )
            )
        if self._footer:
            self.notices.append(
                Diagnostic(
                    "footer", f"The text from row {self._footer[0].number} on is passed over as a footer."
                )
            )

    def _comments(self, lines: dict[int, str]) -> list[Row]:
        """A sign starts data if all rows have it. So does #4, if no other row starts with a number."""
        signed = {number: line for number, line in lines.items() if COMMENT.match(line)}
        others = (line for number, line in lines.items() if number not in signed and line.strip(",;\t| "))
        self._unsigned = self._unsigned or list(islice(others, FIRST_ROWS))
        numbered = any(map(_DIGIT.match, self._unsigned))

        def is_data(row: Row) -> bool:
            is_label = not numbered and re.fullmatch("# ?[0-9]+", row.cells[0])
            return bool(is_label or not self._unsigned) and row.fits(self.header.width)

        return list(
            filterfalse(is_data, (Row(n, _split(line, self.separator)) for n, line in signed.items()))
        )

    def _regular(self, lines: dict[int, str]) -> Iterator[tuple[int, str]]:
        """The lines as `pyarrow.csv` takes them: one cell for each column, and no padding before a quote.

        A short line without a number is held back. It belongs to a footer, unless a row follows it.
        """
        mark, width = self.separator[0], self.header.width
        padding = mark * (width - 1) or "\n"
        for number, line in lines.items():
            plain = " ".join(line.split()) if mark == " " else line
            is_regular = plain.count(mark) == width - 1 and ('"' not in plain or ' "' not in plain)
            if is_regular and not self._footer and not plain.endswith(padding):
                yield number, plain
                continue
            row = Row(number, _split(line, self.separator))
            if self._may_be_footer(row, line):
                self._footer.append(row)
                continue
            rows, self._footer = [*self._footer, row], []
            for row in rows:
                if row.width and not self._widths.allow(row):
                    raise self._misfit(row)
                cells = [*row.cells, *[""] * width][:width]
                yield row.number, '"' + f'"{mark}"'.join(cell.replace('"', '""') for cell in cells) + '"'

    def _may_be_footer(self, row: Row, line: str) -> bool:
        """A spreadsheet pads such a line with separators. It then shows only by its words among numbers."""
        if not row.width:
            return bool(self._footer)
        is_padded = row.width == 1 < self.header.width and " " in row.cells[0] and self._starts_with_numbers
        return (len(row.cells) < self._widths.fewest or is_padded) and not row.has_numbers and _is_prose(line)

    def _misfit(self, row: Row) -> DataError:
        return DataError(
            f"Row {row.number} has {len(row.cells)} cells, and the header in row {self.header.number} has "
            f"{self.header.width}. Look for a missing cell, an unclosed quote, or a separator inside a name "
            "or value."
        )


def _records(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, by number. One goes on while a quoted cell is open."""
    for number, line in (lines := enumerate(iter(partial(text.readline, _LONGEST_ROW), ""), 1)):
        line, following = line.lstrip("\ufeff"), islice(lines, _MOST_LINES_IN_A_ROW)
        if "\0" in line or len(line) >= _LONGEST_ROW:
            raise UnicodeError
        while '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line) and not COMMENT.match(line):
            if not (more := next(following, None)):
                raise DataError(f"Row {number} has an unclosed quote.")
            line += more[1]
        if line.strip(" \n\x1a"):
            yield number, line.removesuffix("\n")


def _is_prose(line: str) -> bool:
    """Whether it is no row of numbers, not even with another separator than the table's."""
    return sum(is_numeral(cell.strip(' "')) for cell in re.split(r"[,;\t|]", line)) < 2


def _split(line: str, separator: str) -> list[str]:
    line = line.strip().replace("\t", separator) if separator[0] == " " else line
    if separator == ALIGNED:
        return re.split(r"\s{2,}|(?<=\d) (?=[-+.\d])", line)
    return list(map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))


def _heading(first: dict[int, str], names: Collection[str], separator: str) -> tuple[Row, list[Row]]:
    """The header, with a cell for each column, and the rows below it."""
    header, below = _header_or_comment(first, names, separator)
    if has_row_names(header, below, first):
        header = Row(header.number, ["", *header.cells])
    return header, below


def _header_or_comment(
    first: dict[int, str], names: Collection[str], separator: str
) -> tuple[Row, list[Row]]:
    """Programs write the header as a comment, and perhaps the units. A name may also start with # or %."""
    sign = r"^\s*(#+|//|%)\s*" if separator[0] == " " else _SIGN_BEFORE_A_NAME
    plain = [Row(n, _split(line, separator)) for n, line in first.items() if not COMMENT.match(line)]
    comments = [
        Row(n, _split(re.sub(sign, "", line), separator)) for n, line in first.items() if COMMENT.match(line)
    ]
    (header, below), (other, rest) = find_header(plain, names), find_header(sorted(plain + comments), names)
    if other not in comments or header.count(names) >= max(other.count(names), 1):
        return header, below or rest
    cells = _split(first[other.number], separator)
    if cells[0] in names:
        return Row(other.number, cells), rest
    if first[min(first)].startswith("%") and min(first) < other.number:  # It goes on with that comment.
        return Row(other.number, [other.cells[0].removeprefix("% "), *other.cells[1:]]), rest
    return other, rest


def _plausibility(first: dict[int, str], names: Collection[str], separator: str) -> tuple[bool, int, float]:
    """The right separator gives rows as wide as the header, the names, and numbers."""
    try:
        header, below = _heading(first, names, separator)
    except csv.Error:  # A line break outside quotes, or a cell without end.
        return False, -1, 0
    widths = Widths.of(header, below)
    regular = np.mean([widths.allow(row) for row in below or [header]]) > 0.5
    numerals = np.mean([is_numeral(cell) for row in below for cell in row.cells if cell] or 0)
    return bool(regular and (header.width > 1 or header.count(names))), header.count(names), float(numerals)
