"""Write a command's CSV to the file that --out names, or else to standard output.

This module imports pandas, so the commands import it only when they run.
"""

import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from nanova.base.errors import InputError
from nanova.io.files import name_path_in_errors
from nanova.io.output_file import OutputFile
from nanova.io.reading import COMPRESSION_BY_SUFFIX, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES

_NOT_CSV = (*WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, ".zip", ".xz", ".7z", ".tar", ".tgz", ".nanova")


def check_csv_file(
    arguments: Namespace, command: str, reads: Mapping[str, Path], *, replaces_earlier: bool = False
) -> OutputFile | None:
    """Check, before any work is done, that the file which --out names can be written.

    Parameters
    ----------
    arguments
        They hold `out` and `force`.
    command
        The command's name.
    reads
        The files that the command reads, by description. They are never replaced.
    replaces_earlier
        Whether the command's own earlier file is replaced without --force. A file of planned runs is not,
        because people write their results into it, or are about to.

    Returns
    -------
    The file, or None for standard output.
    """
    path = arguments.out
    if not path:
        return None
    kind = f"output of nanova {command}"
    output = OutputFile(path, kind, keeps_checksum=replaces_earlier, force=arguments.force)
    output.check(reads)
    if path.suffix.lower() in _NOT_CSV:
        raise InputError(f"--out {path} must name a CSV file, such as table.csv or table.csv.gz.")
    return output


@contextmanager
def open_csv(output: OutputFile | None) -> Iterator[BinaryIO]:
    """Yield a stream to the file, compressed if its name says so, or else to standard output."""
    if output:
        compression = COMPRESSION_BY_SUFFIX.get(output.path.suffix.lower())
        with output.open() as file, pa.output_stream(file, compression) as stream:
            yield stream
    else:
        with name_path_in_errors("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
