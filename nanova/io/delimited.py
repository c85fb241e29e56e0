"""Read delimited text, such as CSV, in any dialect.

The first rows show the encoding, the separator and the header. The body is then cleaned of comments, repeated
headers and a footer, and parsed by `pyarrow.csv`.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError
from nanova.io.cell_syntax import ALIGNED, COMMENT, is_numeral
from nanova.io.files import to_csv
from nanova.io.header import FIRST_ROWS, AllowedWidths, FileRow, find_header, has_row_names

Lines = dict[int, str]  # The unsplit text of rows, by row number.

_SEPARATORS = (",", ";", "\t", "|", ALIGNED, " ")  # A tie goes to the first.
# The comment sign before a header. In "# of runs" or "% fat", the sign is part of the first name instead. But
# a name that states another unit is no percentage.
_HEADER_COMMENT_SIGN = r"^(# +(?!of\b)|// *|% +(?=[^,;\t|]*[(\[][^%,;\t|]+[)\]][,;\t|]))"
_STARTS_WITH_NUMBER = re.compile(r'[-+." ]*[0-9]')
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*\Z')
_ENCODING_SAMPLE_BYTES = 2**24
_MAX_LINE_LENGTH = 2**22
_MAX_LINES_PER_ROW = 100  # A quoted cell may contain line breaks.


class DelimitedFile:
    """A text file whose dialect and header have been inferred, and whose body can be read once.

    Parameters
    ----------
    stream
        The file's bytes.
    names
        Column names that the header is expected to contain.
    encoding
        The text encoding, or None to detect it.

    Attributes
    ----------
    encoding, separator
        The file's dialect.
    header, above, below
        The header, the rows before it, and the first rows after it.
    notices
        What was guessed or skipped. Reading the body adds to this list.
    """

    def __init__(self, stream: Any, names: Collection[str], encoding: str | None) -> None:
        buffered = io.BufferedReader(stream, _ENCODING_SAMPLE_BYTES + _MAX_LINE_LENGTH)
        self.encoding = encoding or _detect_encoding(buffered.peek())
        self.notices: list[Diagnostic] = []
        if not encoding and not self.encoding.startswith("utf"):
            message = (
                f"The file is not Unicode, and is read as {self.encoding}. If its text looks wrong, add "
                "--encoding."
            )
            self.notices.append(Diagnostic("guessed_encoding", message))

        records = _read_records(io.TextIOWrapper(buffered, self.encoding))
        head = dict(islice(records, FIRST_ROWS))
        self._records = chain(head.items(), records)
        self.separator = max(_SEPARATORS, key=partial(_score_separator, head, names))
        self.header, self.below = _split_at_header(head, names, self.separator)
        self.above = [_split_row(n, head[n], self.separator) for n in head if n < self.header.number]

        self._widths = AllowedWidths(self.header, self.below)
        self._starts_with_numbers = all(is_numeral(row.cells[0]) for row in self.below[:3])
        self._uncommented: list[str] = []  # The first lines of the body that do not start like a comment.
        self._footer: list[FileRow] = []  # The rows that are a footer, unless data follows them.
        # Files are joined with their headers, and so are the runs that nanova writes for this file.
        rewritten_header = to_csv(pd.DataFrame(columns=self.header.names), separator=self.separator).decode()
        self._header_lines = {head.get(self.header.number), rewritten_header.removesuffix("\n")}

    def read_chunks(self, after_row: int, n_rows: int) -> Iterator[pd.DataFrame]:
        """Yield the body as text, indexed by row number, in chunks of up to `n_rows`.

        Rows up to number `after_row` are skipped, and so are comments, repeats of the header, and a footer.
        """
        body = ((n, line) for n, line in self._records if n > after_row and line not in self._header_lines)
        skipped: list[int] = []  # Comments with numbers, which may have been meant as data.
        while lines := dict(islice(body, n_rows)):
            for comment in self._find_comments(lines):
                del lines[comment.number]
                if comment.has_numbers:
                    skipped.append(comment.number)
            yield self._parse(dict(self._regularize(lines)))
        if skipped:
            message = (
                f"{len(skipped)} row(s) are passed over as comments, the first being row {skipped[0]}. To "
                "use one, take away its leading sign, or put its first cell in quotes."
            )
            self.notices.append(Diagnostic("comment_rows", message))
        if self._footer:
            message = f"The text from row {self._footer[0].number} on is passed over as a footer."
            self.notices.append(Diagnostic("footer", message))

    def _find_comments(self, lines: Lines) -> list[FileRow]:
        """Find the lines that are comments.

        A line that starts like a comment is still data if all lines start so. A line that starts with a label
        such as #4 is data too, unless other rows start with a plain number.
        """
        signed = {n: _split_row(n, line, self.separator) for n, line in lines.items() if COMMENT.match(line)}
        if not self._uncommented:
            others = (line for n, line in lines.items() if n not in signed and line.strip(",;\t| "))
            self._uncommented = list(islice(others, FIRST_ROWS))
        others_are_numbered = any(map(_STARTS_WITH_NUMBER.match, self._uncommented))

        def is_data(row: FileRow) -> bool:
            is_label = not others_are_numbered and re.fullmatch("# ?[0-9]+", row.cells[0])
            return bool(is_label or not self._uncommented) and row.fits(self.header.width)

        return [row for row in signed.values() if not is_data(row)]

    def _regularize(self, lines: Lines) -> Iterator[tuple[int, str]]:
        """Yield the lines as `pyarrow.csv` needs them: one cell for each column, and no space before a quote.

        A short line without a number is held back. It belongs to a footer, unless a row of data follows it.
        """
        delimiter = self.separator[0]
        width = self.header.width
        padding = delimiter * (width - 1) or "\n"  # What follows a line's only filled cell.
        for number, line in lines.items():
            compact = " ".join(line.split()) if delimiter == " " else line
            is_regular = compact.count(delimiter) == width - 1 and ('"' not in compact or ' "' not in compact)
            if is_regular and not self._footer and not compact.endswith(padding):
                yield number, compact
                continue
            row = _split_row(number, line, self.separator)
            if self._may_be_footer(row, line):
                self._footer.append(row)
                continue
            for data_row in [*self._footer, row]:
                yield data_row.number, self._quote_cells(data_row)
            self._footer = []

    def _may_be_footer(self, row: FileRow, line: str) -> bool:
        """Whether a row is prose: too short, or padded by a spreadsheet and a phrase where numbers belong."""
        if not row.width:
            return bool(self._footer)
        is_short = len(row.cells) < self._widths.min_cells
        is_padded = row.width == 1 < self.header.width and " " in row.cells[0] and self._starts_with_numbers
        return (is_short or is_padded) and not row.has_numbers and _is_prose(line)

    def _quote_cells(self, row: FileRow) -> str:
        """Rewrite a row with exactly one quoted cell for each column."""
        width = self.header.width
        if row.width and not self._widths.allows(row):
            raise DataError(
                f"Row {row.number} has {len(row.cells)} cells, and the header in row {self.header.number} "
                f"has {width}. Look for a missing cell, an unclosed quote, or a separator inside a name or "
                "value."
            )
        cells = (row.cells + [""] * width)[:width]
        return self.separator[0].join('"' + cell.replace('"', '""') + '"' for cell in cells)

    def _parse(self, lines: Lines) -> pd.DataFrame:
        columns = list(map(str, range(self.header.width)))
        table = read_csv(
            io.BytesIO("\n".join([*lines.values(), "\n"]).encode()),
            ReadOptions(block_size=4 * _MAX_LINE_LENGTH, column_names=columns),
            ParseOptions(delimiter=self.separator[0], newlines_in_values=True),
            ConvertOptions(column_types=dict.fromkeys(columns, "large_string")),
        )
        if len(table) != len(lines):
            raise DataError(f"One of rows {min(lines)} to {max(lines)} has an unclosed quote.")
        return table.to_pandas().set_axis(list(lines))


def _detect_encoding(start: bytes) -> str:
    # The sample runs to the end of a line, so that it does not end within a character.
    sample = start[:_ENCODING_SAMPLE_BYTES] + start[_ENCODING_SAMPLE_BYTES:].partition(b"\n")[0]
    return UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252"]).original_encoding or "utf-8"


def _read_records(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers. A line continues while a quote is open."""
    lines = enumerate(iter(partial(text.readline, _MAX_LINE_LENGTH), ""), 1)
    for number, line in lines:
        line = line.lstrip("\ufeff")
        if "\0" in line or len(line) >= _MAX_LINE_LENGTH:
            raise UnicodeError  # It is a binary file.
        continuations = islice(lines, _MAX_LINES_PER_ROW)
        while '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line) and not COMMENT.match(line):
            continuation = next(continuations, None)
            if not continuation:
                raise DataError(f"Row {number} has an unclosed quote.")
            line += continuation[1]
        if line.strip(" \n\x1a"):  # DOS ends a file with \x1a.
            yield number, line.removesuffix("\n")


def _is_prose(line: str) -> bool:
    """Whether a line is no row of numbers, not even with another separator than the table's."""
    return sum(is_numeral(cell.strip(' "')) for cell in re.split(r"[,;\t|]", line)) < 2


def _split_row(number: int, line: str, separator: str) -> FileRow:
    if separator[0] == " ":
        line = line.strip().replace("\t", separator)
    if separator == ALIGNED:
        return FileRow(number, re.split(r"\s{2,}|(?<=\d) (?=[-+.\d])", line))
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return FileRow(number, list(map(str.strip, cells)))


def _split_at_header(head: Lines, names: Collection[str], separator: str) -> tuple[FileRow, list[FileRow]]:
    """Return the header, with a cell for each column, and the rows below it.

    Some programs write the header as a comment, and perhaps the units too. So it is sought both among the
    plain lines and among all lines, and a comment wins if it has more of the names.
    """
    sign = r"^\s*(#+|//|%)\s*" if separator[0] == " " else _HEADER_COMMENT_SIGN
    plain = [_split_row(n, line, separator) for n, line in head.items() if not COMMENT.match(line)]
    comments = [_split_row(n, re.sub(sign, "", head[n]), separator) for n in head if COMMENT.match(head[n])]
    header, below = find_header(plain, names)
    candidate, below_candidate = find_header(sorted(plain + comments), names)
    if candidate in comments and header.count_names(names) < max(candidate.count_names(names), 1):
        # The # or % before it is either a comment sign, or part of the first column's name.
        header = candidate
        with_sign = _split_row(header.number, head[header.number], separator)
        if with_sign.cells[0] in names:
            header = with_sign
        elif min(head) < header.number and head[min(head)].startswith("%"):  # It continues that comment.
            header = FileRow(header.number, [header.cells[0].removeprefix("% "), *header.cells[1:]])
        below = below_candidate
    below = below or below_candidate  # Perhaps every row starts like a comment.
    if has_row_names(header, below, head):
        header = FileRow(header.number, ["", *header.cells])
    return header, below


def _score_separator(head: Lines, names: Collection[str], separator: str) -> tuple[bool, int, float]:
    """Score a separator: by rows as wide as the header, then by names, and then by the share of numbers."""
    try:
        header, below = _split_at_header(head, names, separator)
    except csv.Error:  # A line break outside quotes, or a cell without end.
        return False, -1, 0
    n_names = header.count_names(names)
    widths = AllowedWidths(header, below)
    is_regular = np.mean([widths.allows(row) for row in below or [header]]) > 0.5
    numeric_share = np.mean([is_numeral(cell) for row in below for cell in row.cells if cell] or 0)
    return bool(is_regular and (header.width > 1 or n_names)), n_names, float(numeric_share)
