"""`nanova report`."""

import argparse

from nanova.cli.arguments import Commands, add_command, add_model
from nanova.cli.questions import FAMILIES, add_conditions, add_target, asked, number
from nanova.io.paths import expand_home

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
        "--out", type=expand_home, required=True, metavar="DIR", help="an earlier report there is replaced"
    )
    add_target(command)
    add_conditions(command)
    limits = command.add_argument_group("the probability of a failure")
    for side in ("above", "below"):
        limits.add_argument(f"--{side}", type=number, metavar="Y", help=f"a target {side} this is one")
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.questions.distribution import LimitEvent
    from nanova.reporting.report import Report
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    given = arguments.above, arguments.below
    limits = None if given == (None, None) else LimitEvent(*given)
    file = archive.read_bytes(path := archive.locate(arguments.model))
    model = asked(archive.from_bytes(file, str(path)), arguments, one_for="a limit" if limits else None)
    report = Report.from_model(model, limits)
    report.write(arguments.out, file)
    for warning in model.diagnostics:
        warn(warning)
    if report.distribution and report.distribution.answer:
        for warning in report.distribution.warnings:
            warn(warning)
        print(report.context["predicts"], report.distribution.answer)
    print(f"Report: {arguments.out / 'report.html'}")
