"""`nanova design`."""

import argparse
from contextlib import suppress
from typing import Any

from nanova.base.defaults import SEED
from nanova.base.errors import InputError
from nanova.cli.arguments import Commands, add_command, whole_number
from nanova.cli.output import add_runs, check_new, csv_output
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
    command.add_argument("--seed", type=whole_number, default=SEED, help="another one gives another design")
    add_conditions(command, "the inputs")
    return command


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from nanova.io.files import to_csv
    from nanova.studies.design import design

    if not arguments.conditions:
        raise InputError("A design needs inputs. Name each, as in --distribution 'load=normal(20, 3)'.")
    check_new(arguments)
    given = {name: _as_numbers(value) for name, value in conditions_of(arguments).items()}
    runs = design(given, arguments.n, np.random.default_rng(arguments.seed))
    with csv_output(arguments.out) as file:
        file.write(to_csv(runs))


def _as_numbers(given: Any) -> Any:
    """A range has two numbers. Anything else that is listed is written as it was typed."""
    with suppress(ValueError):
        return list(map(float, given)) if isinstance(given, list) and len(given) == 2 else given
    return given
