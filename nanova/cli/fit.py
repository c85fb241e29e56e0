"""`nanova fit`: the library's fit of a table, with its files written to a run folder and to MLflow."""

import argparse
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from nanova.base.defaults import DEFAULT_TABLE_MODEL, LINKS
from nanova.base.errors import InputError, RunError
from nanova.cli.arguments import Commands, add_command, add_dialect, dialect_of, text
from nanova.cli.questions import FAMILIES

if TYPE_CHECKING:
    from nanova.data.ingest.from_file import FileTable
    from nanova.runs.config import RunSettings

EXAMPLES = """\
  nanova fit runs.xlsx --target "Strength (MPa)" --out strength
  nanova fit runs.csv --target y --drop notes --distribution "load=normal(20, 3)" --group size=length,width
  nanova fit runs.csv --target "T_*" --curve
  nanova fit claims.csv --target count --link log --monotone age=decreasing
"""

_NOTES = f"""\
A table is CSV or other delimited text, xlsx, or Parquet. Text and true/false columns are categories.
{FAMILIES}"""

# How to tell an override from one more column after an option.
_OVERRIDE = re.compile(
    r"\+*(model|optimizer|activation|seed|n_seeds|max_order|output_dir|tracking|dataset|test_curve)(\.\w+)*=[^,(]*"
)
_COLUMN_OPTIONS = {
    "inputs": ("--inputs", "COLUMN", "use only these columns as inputs"),
    "drop": ("--drop", "COLUMN", "leave these columns out"),
    "categorical": ("--categorical", "COLUMN", "columns whose numbers stand for categories"),
    "distributions": (
        "--distribution",
        "COLUMN=FAMILY(...)",
        "for the indices, in place of the column's own values",
    ),
    "monotone": ("--monotone", "COLUMN=increasing", "or decreasing: guarantee this effect"),
    "groups": ("--group", "NAME=COLUMN,COLUMN", "also report these inputs as one"),
}
_NEW = {
    "--split-by": ("COLUMN", "hold out whole groups, such as animals or batches"),
    "--split-time": ("COLUMN", "predict the later rows from the earlier ones"),
    "--test": ("TABLE", "measure the errors on this table, which is not fitted"),
}
_FIXED = ("dataset", "n_seeds", "refit", "decompose", "experiment", "hydra")  # Only nanova train has these.


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "fit",
        "find what drives a column of your own table",
        "Fit a model to all the rows, measure its errors on held-out ones, and rank the inputs.",
        EXAMPLES,
        _NOTES,
    )
    command.add_argument("table", type=text, metavar="TABLE", help="a file, or - for standard input")
    command.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="as for train, such as model.fit_order=2"
    )
    command.add_argument(
        "--target",
        type=text,
        action="append",
        required=True,
        metavar="COLUMN",
        help="the output to explain. Repeat it, or give a pattern such as 'CB_*'",
    )
    kind = command.add_argument_group("what kind of target it is")
    kind.add_argument("--curve", action="store_true", help="the targets are ordered samples of one quantity")
    kind.add_argument("--link", choices=LINKS, help="log for effects that multiply, logit for two classes")
    kind.add_argument("--weight", type=text, metavar="COLUMN", help="each row's relative precision")
    command.add_argument(
        "--out", type=Path, metavar="DIR", help="for the results; by default a new folder in outputs"
    )
    command.add_argument("--force", action="store_true", help="replace an earlier run in that folder")
    command.add_argument("--no-tracking", dest="tracked", action="store_false", help="log nothing to MLflow")
    for name, (flag, metavar, meaning) in _COLUMN_OPTIONS.items():
        command.add_argument(
            flag, dest=name, type=text, nargs="+", action="append", default=[], metavar=metavar, help=meaning
        )
    add_dialect(command)
    new = command.add_argument_group("what counts as a new row").add_mutually_exclusive_group()
    for flag, (metavar, meaning) in _NEW.items():
        new.add_argument(flag, type=text, metavar=metavar, help=meaning)
    new.add_argument(
        "--split-rows", action="store_true", help="hold out single rows, even if they come in clusters"
    )
    command.add_argument(
        "--time-format", type=text, metavar="FORMAT", help="of --split-time, such as %%d.%%m.%%y, or number"
    )
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.model.per_target import merge_remarks
    from nanova.reporting.text.console import warn
    from nanova.runs import folder
    from nanova.runs.background import tracking_in_background

    settings, table = _settings(arguments)
    settings.check(datasets := table.datasets)
    several = table.curve or len(datasets) > 1
    with ExitStack() as stack, (output := folder.run_folder(settings)).locked():
        folder.check(settings, several=several)
        if output.owned_files() and not arguments.force:
            raise InputError(
                f"{output.path} holds an earlier run. Choose another folder with --out, or add --force to "
                "replace that run."
            )
        # Now, while the fit is still cheap to stop.
        for notice in merge_remarks({dataset.target.name: dataset.diagnostics for dataset in datasets}):
            warn(notice)
        log = stack.enter_context(tracking_in_background(settings.tracking)) if arguments.tracked else None

        from nanova.reporting.text.summaries import file_locations
        from nanova.runs.fit_table import fit_table

        result = fit_table(datasets, settings)
        output.replace(result.files)
        if log:  # Last of all, and also if training has diverged.
            stack.callback(log, result)
        if result.status != "ok":
            raise RunError(result.summary)
        print(result.summary, file_locations(output.path), sep="\n\n", flush=True)


def _settings(arguments: argparse.Namespace) -> tuple["RunSettings", "FileTable"]:
    """Paths and column names join last, so that their punctuation is not read as an override's."""
    from nanova.data.ingest.from_file import FileTable
    from nanova.fitting.config import with_defaults
    from nanova.runs.config import RunSettings, run_defaults

    overrides, columns = _apart(arguments)
    target = arguments.target if arguments.target[1:] else arguments.target[0]
    flags = "split_by", "split_time", "time_format", "split_rows", "test", "curve", "link", "weight"
    given = {name: vars(arguments)[name] for name in flags} | dialect_of(arguments)
    table = FileTable.model_validate({"path": arguments.table, "target": target, **given, **columns})
    if overrides:
        from nanova.experiments.overrides import interpolated, key_of, values_of

        if fixed := [item for item in overrides if re.split("[./]", key_of(item))[0] in _FIXED]:
            raise InputError(f"{fixed[0]} cannot be set for nanova fit. Use nanova train dataset=file.")
        options = values_of(overrides)
        model = options.pop("model") if isinstance(options.get("model"), str) else DEFAULT_TABLE_MODEL
        free = {key: default for key, default in run_defaults().items() if key not in _FIXED}
        about_table = table.model_dump(include={"name", "source"})
        values = interpolated(with_defaults(model, options, **free) | {"dataset": about_table})
    else:
        values = with_defaults(DEFAULT_TABLE_MODEL, {})
    place = {"output_dir": str(arguments.out)} if arguments.out else {}
    return RunSettings.parse(values | {"dataset": table, "refit": True} | place), table


def _apart(arguments: argparse.Namespace) -> tuple[list[str], dict[str, list[str]]]:
    """The overrides, and the columns by option. An override may follow an option's columns."""
    overrides, columns = list(arguments.overrides), {name: list[str]() for name in _COLUMN_OPTIONS}
    for name, listed in columns.items():
        for first, *others in getattr(arguments, name):
            listed += [first, *(item for item in others if not _OVERRIDE.fullmatch(item))]
            overrides += filter(_OVERRIDE.fullmatch, others)
    return overrides, columns
