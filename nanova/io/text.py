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

from nanova.base.errors import DataError
from nanova.io.header import FIRST_ROWS, Row, find_header
from nanova.io.spelling import is_numeral

_ALIGNED = "  "  # Names may hold single spaces. A minus sign may leave only one between two numbers.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%[ %0-9])")  # But not #N/A, #DIV/0! or the unit %
_DIGIT = re.compile(r'[-+." ]*[0-9]')
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*\Z')
_SAMPLE, _LONGEST_ROW, _MOST_LINES_IN_A_ROW = 2**24, 2**22, 100


class Delimited:
    def __init__(self, stream: Any, names: Collection[str], encoding: str | None) -> None:
        head = (buffered := io.BufferedReader(stream, _SAMPLE + _LONGEST_ROW)).peek()
        head = head[:_SAMPLE] + head[_SAMPLE:].partition(b"\n")[0]  # It must not end within a character.
        found = encoding or UnicodeDammit(head, user_encodings=["utf-8", "windows-1252"]).original_encoding
        guess = f"The file is not Unicode, and is read as {found}. If its text looks wrong, add --encoding."
        self.notices = [guess] if not encoding and found and not found.startswith("utf") else []
        first = dict(islice(records := _records(io.TextIOWrapper(buffered, found or "utf-8")), FIRST_ROWS))
        self.separator = max([*",;\t|", _ALIGNED, " "], key=partial(_plausibility, first, names))
        self.header, self.below = _heading(first, names, self.separator)
        self._header_line, self._records = first.get(self.header.number), chain(first.items(), records)
        self._unsigned = list[str]()  # The first lines of the body that do not start like a comment.

    def parts(self, start: int, size: int) -> Iterator[pd.DataFrame]:
        """The rows after row `start`, without comments and repeats of the header."""
        body = (record for record in self._records if record[0] > start and record[1] != self._header_line)
        columns, passed = list(map(str, range(self.header.width))), list[int]()
        while lines := dict(islice(body, size)):
            for comment in self._comments(lines):
                passed += [comment.number] if comment.has_numbers else []
                del lines[comment.number]
            table = read_csv(
                io.BytesIO("\n".join([*self._regular(lines), "\n"]).encode()),
                ReadOptions(block_size=4 * _LONGEST_ROW, column_names=columns),
                ParseOptions(delimiter=self.separator[0], newlines_in_values=True),
                ConvertOptions(column_types=dict.fromkeys(columns, "large_string")),
            )
            if len(table) != len(lines):
                raise DataError(f"One of rows {min(lines)} to {max(lines)} has an unclosed quote.")
            yield table.to_pandas().set_axis(list(lines))
        if passed:
            self.notices.append(
                f"{len(passed)} row(s) are passed over as comments, the first being row {passed[0]}. To use "
                "one, take away its leading sign, or put its first cell in quotes."
            )

    def _comments(self, lines: dict[int, str]) -> list[Row]:
        """A sign starts data if all rows have it. So does #4, if no other row starts with a number."""
        signed = {number: line for number, line in lines.items() if _COMMENT.match(line)}
        others = (line for number, line in lines.items() if number not in signed and line.strip(",;\t| "))
        self._unsigned = self._unsigned or list(islice(others, FIRST_ROWS))
        numbered = any(map(_DIGIT.match, self._unsigned))

        def is_data(row: Row) -> bool:
            is_label = not numbered and re.fullmatch("# ?[0-9]+", row.cells[0])
            return bool(is_label or not self._unsigned) and row.fits(self.header.width)

        return list(
            filterfalse(is_data, (Row(n, _split(line, self.separator)) for n, line in signed.items()))
        )

    def _regular(self, lines: dict[int, str]) -> Iterator[str]:
        """The lines as `pyarrow.csv` takes them: one cell for each column, and no padding before a quote."""
        mark, width = self.separator[0], self.header.width
        for number, line in lines.items():
            plain = " ".join(line.split()) if mark == " " else line
            if plain.count(mark) == width - 1 and ('"' not in plain or ' "' not in plain):
                yield plain
            elif (row := Row(number, _split(line, self.separator))).fits(width) or not row.width:
                cells = row.cells[:width] if row.width else [""] * width
                yield '"' + f'"{mark}"'.join(cell.replace('"', '""') for cell in cells) + '"'
            else:
                raise DataError(
                    f"Row {number} has {max(row.width, min(width, len(row.cells)))} cells, and the header in "
                    f"row {self.header.number} has {width}. Look for a missing cell, an unclosed quote, or a "
                    "separator inside a name or value."
                )


def _records(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, by number. One goes on while a quoted cell is open."""
    for number, line in (lines := enumerate(iter(partial(text.readline, _LONGEST_ROW), ""), 1)):
        line, following = line.lstrip("\ufeff"), islice(lines, _MOST_LINES_IN_A_ROW)
        if "\0" in line or len(line) >= _LONGEST_ROW:
            raise UnicodeError
        while '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line) and not _COMMENT.match(line):
            if not (more := next(following, None)):
                raise DataError(f"Row {number} has an unclosed quote.")
            line += more[1]
        if line.strip(" \n\x1a"):
            yield number, line.removesuffix("\n")


def _split(line: str, separator: str) -> list[str]:
    line = line.strip().replace("\t", separator) if separator[0] == " " else line
    if separator == _ALIGNED:
        return re.split(r"\s{2,}|(?<=\d) (?=[-+.\d])", line)
    return list(map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))


def _heading(first: dict[int, str], names: Collection[str], separator: str) -> tuple[Row, list[Row]]:
    """Programs write the header as a comment, and perhaps the units too. A name may also start with #."""
    sign = r"^\s*(#+|//|%)\s*" if separator[0] == " " else r"^(# +(?!of\b)|// *)"
    plain = [Row(n, _split(line, separator)) for n, line in first.items() if not _COMMENT.match(line)]
    comments = [
        Row(n, _split(re.sub(sign, "", line), separator)) for n, line in first.items() if _COMMENT.match(line)
    ]
    (header, below), (other, rest) = find_header(plain, names), find_header(sorted(plain + comments), names)
    if other not in comments or header.count(names) >= max(other.count(names), 1):
        return header, below or rest
    cells = _split(first[other.number], separator)
    return Row(other.number, cells) if cells[0] in names else other, rest


def _plausibility(first: dict[int, str], names: Collection[str], separator: str) -> tuple[bool, int, float]:
    """The right separator gives rows as wide as the header, the names, and numbers."""
    try:
        header, below = _heading(first, names, separator)
    except csv.Error:  # A line break outside quotes, or a cell without end.
        return False, -1, 0
    regular = np.mean([row.fits(header.width) for row in below or [header]]) > 0.5
    numerals = np.mean([is_numeral(cell) for row in below for cell in row.cells if cell] or 0)
    return bool(regular and (header.width > 1 or header.count(names))), header.count(names), float(numerals)
