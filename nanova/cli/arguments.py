"""What the commands' parsers have in common."""

import argparse
import re
from typing import Any

from nanova.io.paths import expand_home

Commands = argparse._SubParsersAction


def add_command(
    commands: Commands, name: str, summary: str, description: str, examples: str, notes: str = ""
) -> argparse.ArgumentParser:
    command = commands.add_parser(
        name,
        help=summary,
        description=description,
        epilog=f"{notes}\nexamples:\n{examples}".lstrip(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command._negative_number_matcher = re.compile(r"-\.?\d")  # Before Python 3.14, -1e-3 counts as a flag.
    return command


def add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=expand_home, metavar="MODEL", help="a model.nanova, or its folder")


def add_config_dir(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--config-dir", type=expand_home, metavar="DIR", help="a folder with configs of your own"
    )


def add_dialect(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("what a table cannot say itself")
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="in a number such as 1.200: . or ,"
    )
    group.add_argument("--encoding", type=text, metavar="NAME", help="of a text file, such as shift_jis")
    group.add_argument("--sheet", type=text, metavar="NAME", help="of a workbook")
    group.add_argument(
        "--missing-value",
        dest="missing_values",
        type=text,
        action="append",
        metavar="[COLUMN=]TEXT",
        help="a cell that stands for a missing value, such as -999",
    )
    group.add_argument(
        "--real-value",
        dest="real_values",
        type=text,
        action="append",
        metavar="[COLUMN=]NUMBER",
        help="a real number that only looks like such a code",
    )
    group.add_argument(
        "--scale",
        dest="scales",
        type=text,
        action="append",
        metavar="COLUMN=FACTOR",
        help="multiply an input of new or test rows by this, such as 100 for a workbook's percentages",
    )


def dialect_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of the flags that were given."""
    names = "decimal", "encoding", "sheet", "missing_values", "real_values", "scales"
    given = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in given.items() if value}


def text(argument: str) -> str:
    if not argument.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return argument


def whole_number(argument: str) -> int:
    if not argument.isdecimal():
        raise argparse.ArgumentTypeError(f"{argument!r} is not a whole number from 0 up")
    return int(argument)
