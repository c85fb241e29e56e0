"""Write a file whole or not at all, and a table so that a spreadsheet reads its text as text."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

_FORMULA = r"^(?![-+][0-9.,]*(?:[0-9][eE][-+]?[0-9]+|%)?$)(\s*(?:[=@]|[-+][0-9.]*[^0-9.])|[\t\r])"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A scratch path that replaces `path` if the block ends well, and disappears if it does not."""
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomically(path) as scratch:
        scratch.write_bytes(content)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Fill a new folder, which nothing else reads yet."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def to_csv(table: pd.DataFrame, *, header: bool = True, separator: str = ",") -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = {"\r\n?": "\n", _FORMULA: r"'\1"}  # A carriage return would be written unquoted.
    table = table.set_axis(table.columns.to_series().replace(safe, regex=True), axis=1)
    return (
        table.replace(safe, regex=True)
        .to_csv(sep=separator, index=False, header=header, lineterminator="\n")
        .encode()
    )
