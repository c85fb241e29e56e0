"""`nanova calibrate`: estimate a model's unknown inputs from a table of measurements."""

from argparse import ArgumentTypeError, Namespace

from nanova.base.errors import InputError
from nanova.cli.arguments import Commands, add_command, add_dialect, add_model, dialect_options, number, text
from nanova.cli.conditions import add_conditions, apply_conditions, read_study
from nanova.io.paths import expand_home

_HELP = """\
estimate unknown inputs from measurements, with a saved model

Give each parameter's most plausible value and its 90% interval, allowing for the model's own error.
The table has a column for each other input that is not fixed, and for one or more targets.

examples:
  nanova calibrate heat/fit measured.csv --parameters k Rc --noise-sd 0.2
"""


def add_parsers(commands: Commands) -> None:
    """Add the command `calibrate`."""
    parser = add_command(commands, "calibrate", run, _HELP)
    add = parser.add_argument
    add_model(parser)
    add("table", type=text, metavar="TABLE", help="the measurements, or - for standard input")
    add(
        "--parameters",
        type=text,
        nargs="+",
        action="extend",
        required=True,
        metavar="INPUT",
        help="the unknown inputs",
    )
    add(
        "--noise-sd",
        type=_noise,
        nargs="+",
        action="extend",
        default=[],
        metavar="[TARGET=]SD",
        help="by default it is estimated",
    )
    add("--out", type=expand_home, metavar="DIR", help="write the result and samples of the posterior there")
    add_conditions(parser, "the parameters' prior, and inputs that the table lacks")
    add_dialect(parser)


def _noise(argument: str) -> tuple[str, float]:
    name, _, value = argument.rpartition("=")
    try:
        return name, number(value)
    except ValueError:
        raise ArgumentTypeError(f"{argument!r} is not a number, or TARGET=NUMBER") from None


def run(arguments: Namespace) -> None:
    """Print the posterior of the parameters."""
    import pandas as pd

    from nanova.data.parsing.open_table import Dialect
    from nanova.model.new_rows.read import open_new_rows
    from nanova.questions.parameters import MAX_VALUES, calibrate
    from nanova.reporting.answers import Answer
    from nanova.reporting.text.answers import summarise_calibration
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    model = archive.read(archive.locate(arguments.model), arguments.trust)
    model = apply_conditions(model, arguments, read_study(arguments), searches=False)
    chunks = []
    with open_new_rows(
        model, arguments.table, Dialect(**dialect_options(arguments)), model.target_columns
    ) as rows:
        for chunk in rows:
            chunks.append(chunk.inputs.assign(**chunk.targets))
            if sum(map(len, chunks)) > MAX_VALUES:
                raise InputError(
                    f"There are over {MAX_VALUES:,} measurements, which is the limit. Average repeats."
                )
    by_target = dict(arguments.noise_sd)
    if "" in by_target:
        by_target = dict.fromkeys((part.response.name for part in model.parts), by_target.pop("")) | by_target
    posterior = calibrate(model, pd.concat(chunks or [pd.DataFrame()]), arguments.parameters, by_target)
    answer = Answer(
        summarise_calibration(posterior),
        tables={"parameters": posterior.table.reset_index(), "samples": posterior.samples},
    )
    print(answer.text, flush=True)
    for warning in [*rows.notices, *posterior.warnings]:
        if warning.code != "absent_columns":  # Those are parameters, or fixed.
            warn(warning)
    if arguments.out:
        answer.write(arguments.out, "calibrate")
        print(f"Files: {arguments.out}")
