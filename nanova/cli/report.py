"""`nanova report`."""

import argparse

from nanova.cli.arguments import Commands, add_command, add_model
from nanova.cli.questions import FAMILIES, add_conditions, add_target, asked, number
from nanova.io.paths import expanded

EXAMPLES = """\
  nanova report strength/model.nanova --out strength-report
  nanova report strength/model.nanova --out hot --distribution "Temperature=normal(90, 5)" --below 12
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "report",
        "write the report of a saved model",
        "Write report.html, with the tables and figures behind it, from a model file alone.",
        EXAMPLES,
        FAMILIES,
    )
    add_model(command)
    command.add_argument(
        "--out", type=expanded, required=True, metavar="DIR", help="an earlier report there is replaced"
    )
    add_target(command)
    add_conditions(command)
    limits = command.add_argument_group("the probability of a failure")
    for side in ("above", "below"):
        limits.add_argument(f"--{side}", type=number, metavar="Y", help=f"a target {side} this is one")
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.model import storage
    from nanova.reporting.console import warn
    from nanova.reporting.writing import Report
    from nanova.studies.distribution import Limits

    given = arguments.above, arguments.below
    limits = None if given == (None, None) else Limits(*given)
    file = storage.content_of(path := storage.located(arguments.model))
    model = asked(storage.from_bytes(file, str(path)), arguments, one_for="a limit" if limits else None)
    report = Report.of(model, file, limits)
    report.write(arguments.out)
    for warning in report.warnings:
        warn(warning)
    print(*report.answers, f"Report: {arguments.out / 'report.html'}", sep="\n")
