"""`nanova design`."""

import argparse
import re
from contextlib import suppress
from typing import Any

from nanova.base.defaults import DEFAULT_SEED
from nanova.base.errors import InputError
from nanova.cli.arguments import Commands, add_command, whole_number
from nanova.cli.output import add_runs, csv_file, csv_output
from nanova.cli.questions import FAMILIES, add_conditions, conditions_of

EXAMPLES = """\
  nanova design --distribution "load=normal(20, 3)" --range length=2,5 --range alloy=A,B -n 30 --out runs.csv
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "design",
        "plan the first runs of a simulator",
        "Write CSV with runs that fill the inputs' space evenly. Ten for each input are a good start.",
        EXAMPLES,
        FAMILIES,
    )
    add_runs(command)
    command.add_argument(
        "--seed", type=whole_number, default=DEFAULT_SEED, help="another one gives another design"
    )
    add_conditions(command, "the inputs")
    return command


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from nanova.io.files import to_csv
    from nanova.questions.planning import design_runs

    if not arguments.conditions:
        raise InputError("A design needs inputs. Name each, as in --distribution 'load=normal(20, 3)'.")
    output = csv_file(arguments, "nanova design")
    given = {name: _read(name, value) for name, value in conditions_of(arguments).items()}
    runs = design_runs(given, arguments.n, np.random.default_rng(arguments.seed))
    with csv_output(output) as file:
        file.write(to_csv(runs))


def _read(name: str, given: Any) -> Any:
    """Two plain numbers are a range. Anything else that is listed is written as it was typed."""
    from nanova.reporting.text.console import warn

    if not isinstance(given, tuple):
        return given
    with suppress(ValueError):
        low, high = map(float, given)
        return low, high
    if all(re.match(r"[-+.]*\d", item) for item in given):
        warn(f"{name!r} takes only the values {', '.join(map(repr, given))}. A range is two plain numbers.")
    return given
