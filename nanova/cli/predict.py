"""`nanova predict`: predict for the rows of a table.

With a product model it imports neither SciPy, scikit-learn nor JAX, and so starts at once.
"""

import sys
from argparse import Namespace

from nanova.base.defaults import DEFAULT_MISSING_RULE, MISSING_RULES
from nanova.cli.arguments import (
    Commands,
    add_command,
    add_dialect,
    add_force,
    add_model,
    dialect_options,
    text,
    whole_number,
)
from nanova.io.paths import expand_home

_HELP = """\
predict for new rows, with a saved model

Write CSV with a prediction, its 90% interval and flags for each row.
Columns are matched by name. An empty cell or an absent column is a missing input,
unless empty cells meant something in the training rows.

examples:
  nanova predict strength/model.nanova new.csv --keep Run --explain --out predictions.csv
"""
_MISSING_HELP = """what an empty cell gets. conditional: the mean given the known inputs. drop: no terms.
blank: what it meant in training, if anything. By default that last, unless such cells are far too many"""


def add_parsers(commands: Commands) -> None:
    """Add the command `predict`."""
    parser = add_command(commands, "predict", run, _HELP)
    add = parser.add_argument
    add_model(parser)
    add("table", type=text, metavar="TABLE", help="a file, or - for standard input")
    add("--out", type=expand_home, metavar="FILE", help="in place of standard output")
    add_force(parser)
    add("--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="copy these to the output")
    add("--max-order", type=whole_number, metavar="D", help="use only the terms of at most D inputs")
    add("--explain", action="store_true", help="add the terms and SHAP values")
    add("--missing", choices=MISSING_RULES, default=DEFAULT_MISSING_RULE, help=_MISSING_HELP)
    add_dialect(parser)


def run(arguments: Namespace) -> None:
    """Write the predictions, and then print the warnings about the table."""
    from nanova.cli.output import check_csv_file, open_csv
    from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect
    from nanova.reporting.predictions import write_predictions
    from nanova.storage import archive

    model_path = archive.locate(arguments.model)
    table_path = expand_home("/dev/stdin" if arguments.table == STANDARD_INPUT else arguments.table)
    reads = {"the model": model_path, "the table": table_path}
    output = check_csv_file(arguments, "predict", reads, replaces_earlier=True)
    model = archive.read(model_path, arguments.trust)
    dialect = Dialect(**dialect_options(arguments))
    options = {name: getattr(arguments, name) for name in ("missing", "max_order", "explain", "keep")}
    with open_csv(output) as file:
        warnings = write_predictions(model, arguments.table, dialect, file, **options)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
