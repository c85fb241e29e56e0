"""The options that several commands share, and the types of their values."""

import argparse
import math
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from nanova.io.paths import expand_home

Commands = argparse._SubParsersAction

FAMILIES = """\
A distribution is uniform(low, high), loguniform(low, high), normal(mean, sd), lognormal(mean of the log,
sd of the log), triangular(low, mode, high), gumbel(location, scale), weibull(shape, scale),
exponential(mean), or any other of scipy.stats. Add low= or high= to truncate it, and step= for steps."""

# The fields of `Dialect` that are lists, each with its flag, the form of a value, and its help.
_DIALECT_LISTS = {
    "missing_values": (
        "--missing-value",
        "[COLUMN=]TEXT",
        "a cell that stands for a missing value, such as -999",
    ),
    "real_values": ("--real-value", "[COLUMN=]NUMBER", "a real number that only looks like such a code"),
    "scales": (
        "--scale",
        "COLUMN=FACTOR",
        "multiply an input of new or test rows by this, such as 100 for a workbook's percentages",
    ),
}


def add_command(
    commands: Commands, name: str, run: Callable[[Namespace], int | None], help_text: str
) -> ArgumentParser:
    """Add a command, and return its parser.

    Parameters
    ----------
    commands
        The subparsers of `nanova`.
    name
        The command's name.
    run
        Runs the command. It may return an exit status.
    help_text
        Paragraphs: a summary for the list of commands, a description, and then all that follows the options.
        The last is headed "examples:", and `nanova --help` shows it too.
    """
    summary, description, epilog = help_text.split("\n\n", 2)
    parser = commands.add_parser(name, help=summary, description=description, epilog=epilog)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(run=run)
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # Before Python 3.14, -1e-3 counts as a flag.
    return parser


def add_model(parser: ArgumentParser) -> None:
    """Add the argument that names a saved model, and the code that it may import."""
    parser.add_argument("model", type=expand_home, metavar="MODEL", help="a model.nanova, or its folder")
    meaning = "let the model import this activation of your own, such as my_module.bump"
    parser.add_argument("--trust", type=text, action="append", default=[], metavar="NAME", help=meaning)


def add_target(parser: ArgumentParser) -> None:
    """Add --target, which chooses among a saved model's targets."""
    parser.add_argument("--target", type=text, metavar="NAME", help="one of a model's several targets")


def add_study(parser: ArgumentParser) -> None:
    """Add --study."""
    meaning = "a study file, for the inputs' distributions and whatever else no flag gives"
    parser.add_argument("--study", type=expand_home, metavar="FILE", help=meaning)


def add_force(parser: ArgumentParser) -> None:
    """Add --force, for a command that replaces its own earlier file without it."""
    meaning = "replace --out even if this command did not write it"
    parser.add_argument("--force", action="store_true", help=meaning)


def add_dialect(parser: ArgumentParser) -> None:
    """Add the flags that say how to read a table."""
    add = parser.add_argument_group("what a table cannot say itself").add_argument
    add("--decimal", choices=[".", ","], metavar="MARK", help="in a number such as 1.200: . or ,")
    add("--encoding", type=text, metavar="NAME", help="of a text file, such as shift_jis")
    add("--sheet", type=text, metavar="NAME", help="of a workbook")
    for field, (flag, metavar, meaning) in _DIALECT_LISTS.items():
        add(flag, dest=field, type=text, action="append", metavar=metavar, help=meaning)


def dialect_options(arguments: Namespace) -> dict[str, Any]:
    """Return the flags of `add_dialect` that the user has set, as keywords for `Dialect`."""
    fields = ["decimal", "encoding", "sheet", *_DIALECT_LISTS]
    return {field: getattr(arguments, field) for field in fields if getattr(arguments, field)}


def text(argument: str) -> str:
    """Accept any argument that is not blank."""
    if not argument.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return argument


def whole_number(argument: str) -> int:
    """Read an integer that is not negative."""
    if not argument.isdecimal():
        raise argparse.ArgumentTypeError(f"{argument!r} is not a whole number from 0 up")
    return int(argument)


def number(argument: str) -> float:
    """Read a finite number."""
    if not math.isfinite(float(argument)):
        raise ValueError(argument)
    return float(argument)
