"""`nanova optimize`."""

import argparse

from nanova.cli.arguments import Commands, add_command, add_model
from nanova.cli.questions import add_conditions, add_target, asked, number

EXAMPLES = """\
  nanova optimize strength/model.nanova --goal max --range Temperature=20,80 --fix Adhesive=epoxy
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "optimize",
        "find the best setting, with a saved model",
        "Search the inputs' ranges for the lowest or highest prediction, or for a given one.",
        EXAMPLES,
    )
    add_model(command)
    command.add_argument("--goal", type=_goal, required=True, metavar="min|max|NUMBER")
    add_target(command)
    add_conditions(command, "where to search")
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.questions.optimum import Optimum
    from nanova.reporting.text.console import warn
    from nanova.reporting.text.summaries import summarise_optimum
    from nanova.storage import archive

    model = asked(archive.read(archive.locate(arguments.model)), arguments, one_for="an optimum")
    print(summarise_optimum(found := Optimum.find(model, arguments.goal)), flush=True)
    for warning in found.warnings:
        warn(warning)


def _goal(argument: str) -> str | float:
    try:
        return argument if argument in ("min", "max") else number(argument)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{argument!r} is not min, max or a number") from None
