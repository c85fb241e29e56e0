"""Basic file operations: atomic writes, checksums, and CSV that is safe to open in a spreadsheet."""

import csv
import hashlib
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from nanova.io.cell_syntax import ALIGNED, COMMENT, FORMULA


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds, and is deleted if it fails.

    The new file inherits the permissions of the one that it replaces. A pipe or a device cannot be replaced,
    so it is written to directly.
    """
    with name_path_in_errors(path):
        if path.exists() and not path.is_file():
            yield path
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            if path.exists():
                scratch.touch(mode=0o600)  # The old file may be private, so nobody else may read this one.
            yield scratch
            if path.exists():
                shutil.copymode(path, scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def name_path_in_errors(path: Path | str) -> Iterator[None]:
    """Make any `OSError` in the block name `path`.

    The error for a full disk names no file, and other errors would name a scratch file.
    """
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files by their relative paths. This is not atomic, so nothing else may read the folder yet."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def to_csv(table: pd.DataFrame, *, header: bool = True, separator: str = ",") -> bytes:
    """Format a table as UTF-8 CSV that both a spreadsheet and nanova read back as it was meant.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. If the header, or any row,
    would start like a comment, the text in the header, or in all rows, is quoted.

    Parameters
    ----------
    table
        The table. Its index is not written.
    header
        Whether to start with the columns' names.
    separator
        One character, or `ALIGNED`. Between spaces, an empty cell is written as NaN.
    """
    names = _format_rows(pd.DataFrame([list(table.columns)]), separator) if header else ""
    return (names + _format_rows(table, separator)).encode()


def _format_rows(table: pd.DataFrame, separator: str) -> str:
    # pandas would write a carriage return unquoted.
    table = table.replace({"\r\n?": "\n", FORMULA: "'"}, regex=True)
    first_column = table.iloc[:, :1].select_dtypes(exclude="number").to_numpy().flat
    starts = {cell for cell in first_column if isinstance(cell, str)}
    needs_quotes = any(map(COMMENT.match, starts)) or (separator == " " and "" in starts)
    text = table.to_csv(
        sep="\t" if separator == ALIGNED else separator,
        na_rep="NaN" if separator[0] == " " else "",
        index=False,
        header=False,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if needs_quotes and separator != ALIGNED else csv.QUOTE_MINIMAL,
    )
    return text.replace("\t", ALIGNED) if separator == ALIGNED else text


def file_checksum(path: Path) -> str:
    """Compute a file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_starts_with(path: Path, start: bytes) -> bool:
    """Whether `path` is a file that begins with these bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start
