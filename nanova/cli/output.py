"""A command's CSV, which goes to --out or to standard output."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nanova.base.errors import InputError
from nanova.cli.arguments import whole_number
from nanova.io.paths import expanded


def add_runs(command: argparse.ArgumentParser) -> None:
    command.add_argument("-n", type=whole_number, required=True, metavar="N", help="the number of runs")
    command.add_argument("--out", type=expanded, metavar="FILE", help="in place of standard output")
    command.add_argument("--force", action="store_true", help="replace that file if it exists")


def check(out: Path | None, example: str, *reads: Path) -> None:
    from nanova.io.reading import PARQUET, WORKBOOKS

    if out and (out.is_dir() or out.suffix.lower() in WORKBOOKS + PARQUET):
        raise InputError(f"--out {out} must name a CSV file, such as {example}.")
    if out and out.exists() and any(out.samefile(read) for read in reads if read.exists()):
        raise InputError(f"--out {out} would overwrite what the command reads. Name another file.")


def check_new(arguments: argparse.Namespace, *reads: Path) -> None:
    """People write their results into a file of runs."""
    check(out := arguments.out, "runs.csv", *reads)
    if out and out.is_file() and out.stat().st_size and not arguments.force:
        raise InputError(
            f"{out} exists, and may hold results. Name another file, or add --force to replace it."
        )


@contextmanager
def csv_output(out: Path | None) -> Iterator[BinaryIO]:
    from nanova.io.files import atomically

    if not out:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with atomically(out) as scratch, scratch.open("wb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write to --out {out}: {error.strerror}.") from error
