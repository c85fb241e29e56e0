"""Write a file whole or not at all, and a table so that a spreadsheet reads its text as text."""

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
    """A scratch path that replaces `path` if the block ends well, and disappears if it does not.

    The new file gets the permissions of the one that it replaces.
    """
    with name_path_in_errors(path):
        if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
            yield path
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            if path.exists():
                scratch.touch(mode=0o600)  # Nobody else may read it meanwhile.
            yield scratch
            if path.exists():
                shutil.copymode(path, scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def name_path_in_errors(place: Path | str) -> Iterator[None]:
    """An `OSError` names this place. That of a full disk names none, and others would name a scratch file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(place)) from error


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Fill a new folder, which nothing else reads yet."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def to_csv(table: pd.DataFrame, *, header: bool = True, separator: str = ",") -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front.

    If the header or a row would start like a comment, the text in the header or in all the rows is quoted.
    Between spaces, an empty cell is written as NaN.
    """
    safe = {"\r\n?": "\n", FORMULA: "'"}  # A carriage return would be written unquoted.

    def written(cells: pd.DataFrame) -> str:
        cells = cells.replace(safe, regex=True)
        firsts = {
            cell
            for cell in cells.iloc[:, :1].select_dtypes(exclude="number").to_numpy().flat
            if isinstance(cell, str)
        }
        needs_quotes = any(map(COMMENT.match, firsts)) or (separator == " " and "" in firsts)
        text = cells.to_csv(
            sep="\t" if separator == ALIGNED else separator,
            na_rep="NaN" if separator[0] == " " else "",
            index=False,
            header=False,
            lineterminator="\n",
            quoting=csv.QUOTE_NONNUMERIC if needs_quotes and separator != ALIGNED else csv.QUOTE_MINIMAL,
        )
        return text.replace("\t", ALIGNED) if separator == ALIGNED else text

    names = written(pd.DataFrame([list(table.columns)])) if header else ""
    return (names + written(table)).encode()


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_starts_with(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start
