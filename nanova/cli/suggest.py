"""`nanova suggest`."""

import argparse

from nanova.base.defaults import GOALS
from nanova.cli.arguments import Commands, add_command, add_model
from nanova.cli.output import add_runs, csv_file, csv_output
from nanova.cli.questions import add_conditions, add_target, asked

EXAMPLES = """\
  nanova suggest strength/model.nanova -n 10 --goal max --out next.csv
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "suggest",
        "plan the next runs, with a saved model",
        "Write CSV with further runs, in the columns of the fitted table. Fill in their results, append\n"
        "them to it, and fit again. Keep a failed run, with its result empty: later ones will avoid it.",
        EXAMPLES,
    )
    add_model(command)
    add_runs(command)
    command.add_argument(
        "--goal",
        choices=GOALS,
        default=GOALS[0],
        help="sharpen the indices (the default), or approach an optimum",
    )
    add_target(command)
    add_conditions(command, "where the runs may lie")
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.questions.planning import runs_to_csv, suggest_runs
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    source = archive.locate(arguments.model)
    output = csv_file(arguments, "nanova suggest", {"the model": source})
    one_for = None if arguments.goal == "indices" else f"--goal {arguments.goal}"
    runs, warnings = suggest_runs(
        asked(model := archive.read(source), arguments, one_for=one_for), arguments.n, arguments.goal
    )
    with csv_output(output) as file:
        file.write(runs_to_csv(runs, model))
    for warning in warnings:
        warn(warning)
