"""`nanova report`."""

import argparse

from nanova.cli.arguments import Commands, add_command, add_model
from nanova.io.paths import expanded

EXAMPLES = """\
  nanova report strength/model.nanova --out strength-report
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "report",
        "write the report of a saved model",
        "Write report.html, with the tables and figures behind it, from a model file alone.",
        EXAMPLES,
    )
    add_model(command)
    command.add_argument(
        "--out", type=expanded, required=True, metavar="DIR", help="an earlier report there is replaced"
    )
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.model import storage
    from nanova.reporting.console import warn
    from nanova.reporting.writing import write_report

    file = storage.content_of(path := storage.located(arguments.model))
    write_report(model := storage.from_bytes(file, str(path)), arguments.out, file)
    for warning in model.warnings:
        warn(warning)
    print(f"Report: {arguments.out / 'report.html'}")
