"""`nanova predict`. With a product model it imports neither JAX nor scikit-learn, and so starts at once."""

import argparse
import sys

from nanova.base.defaults import DEFAULT_MISSING_RULE, MISSING_RULES
from nanova.cli.arguments import Commands, add_command, add_dialect, add_model, dialect_of, text, whole_number
from nanova.cli.output import add_force, csv_file, csv_output
from nanova.io.paths import expand_home

EXAMPLES = """\
  nanova predict strength/model.nanova new.csv --keep Run --explain --out predictions.csv
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "predict",
        "predict for new rows, with a saved model",
        "Write CSV with a prediction, its 90% interval and flags for each row.\n"
        "Columns are matched by name. An empty cell or an absent column is a missing input,\n"
        "unless empty cells meant something in the training rows.",
        EXAMPLES,
    )
    add_model(command)
    command.add_argument("table", type=text, metavar="TABLE", help="a file, or - for standard input")
    command.add_argument("--out", type=expand_home, metavar="FILE", help="in place of standard output")
    add_force(command)
    command.add_argument(
        "--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="copy these to the output"
    )
    command.add_argument(
        "--max-order", type=whole_number, metavar="D", help="use only the terms of at most D inputs"
    )
    command.add_argument("--explain", action="store_true", help="add the terms and SHAP values")
    command.add_argument(
        "--missing",
        choices=MISSING_RULES,
        default=DEFAULT_MISSING_RULE,
        help="what an empty cell gets. conditional: the mean given the known inputs. drop: no terms. blank: "
        "what it meant in training, if anything. By default that last, unless such cells are far too many",
    )
    add_dialect(command)
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect
    from nanova.reporting.predictions import write_predictions
    from nanova.storage import archive

    source = archive.locate(arguments.model)
    table = expand_home("/dev/stdin" if arguments.table == STANDARD_INPUT else arguments.table)
    reads = {"the model": source, "the table": table}
    output = csv_file(arguments, "nanova predict", reads, replaces_own=True)
    model = archive.read(source)
    with csv_output(output) as file:
        warnings = write_predictions(
            model,
            arguments.table,
            Dialect(**dialect_of(arguments)),
            file,
            missing=arguments.missing,
            max_order=arguments.max_order,
            explain=arguments.explain,
            keep=arguments.keep,
        )
    for message in warnings:
        print(f"warning: {message}", file=sys.stderr)
