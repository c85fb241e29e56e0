"""A command's CSV, which goes to --out or to standard output."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from nanova.base.errors import InputError
from nanova.cli.arguments import whole_number
from nanova.io.paths import expand_home

if TYPE_CHECKING:
    from nanova.io.output_file import OutputFile

_OTHER_FORMATS = (".zip", ".xz", ".7z", ".tar", ".tgz", ".nanova")


def add_runs(command: argparse.ArgumentParser) -> None:
    command.add_argument("-n", type=whole_number, required=True, metavar="N", help="the number of runs")
    command.add_argument("--out", type=expand_home, metavar="FILE", help="in place of standard output")
    command.add_argument("--force", action="store_true", help="replace that file if it exists")


def add_force(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--force", action="store_true", help="replace --out even if this command did not write it"
    )


def csv_file(
    arguments: argparse.Namespace,
    command: str,
    reads: Mapping[str, Path] | None = None,
    *,
    replaces_own: bool = False,
) -> "OutputFile | None":
    """The file that --out names, checked before any work is done.

    By default even the command's own earlier file needs --force: people write their results into a file of
    runs, or are about to.
    """
    from nanova.io.output_file import OutputFile
    from nanova.io.reading import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES

    if not (path := arguments.out):
        return None
    output = OutputFile(path, f"output of {command}", keeps_checksum=replaces_own, force=arguments.force)
    output.check(reads)
    if path.suffix.lower() in WORKBOOK_SUFFIXES + PARQUET_SUFFIXES + _OTHER_FORMATS:
        raise InputError(f"--out {path} must name a CSV file, such as table.csv or table.csv.gz.")
    return output


@contextmanager
def csv_output(output: "OutputFile | None") -> Iterator[BinaryIO]:
    """A file is compressed if its name says so."""
    import pyarrow as pa

    from nanova.io.files import name_path_in_errors
    from nanova.io.reading import COMPRESSION_BY_SUFFIX

    if not output:
        with name_path_in_errors("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    with (
        output.open() as file,
        pa.output_stream(file, COMPRESSION_BY_SUFFIX.get(output.path.suffix.lower())) as stream,
    ):
        yield stream
