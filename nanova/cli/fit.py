"""`nanova fit`: fit a user's table, and write the results to a run folder and to MLflow."""

import re
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nanova.base.defaults import LINKS
from nanova.base.errors import InputError, RunError
from nanova.cli.arguments import FAMILIES, Commands, add_command, add_dialect, add_study, text

if TYPE_CHECKING:  # `nanova --help` must not wait for NumPy.
    from nanova.data.dataset import Dataset
    from nanova.runs.config import RunSettings
    from nanova.runs.fit_table import Question

_HELP = f"""\
find what drives a column of your own table

Fit a model to all the rows, measure its errors on held-out ones, and rank the inputs.

A table is CSV or other delimited text, xlsx, or Parquet. Text and true/false columns are categories.
{FAMILIES}

examples:
  nanova fit runs.xlsx --target "Strength (MPa)" --out strength
  nanova fit runs.csv --target y --drop notes --distribution "load=normal(20, 3)" --group size=length,width
  nanova fit runs.csv --target "T_*" --curve
  nanova fit claims.csv --target count --link log --monotone age=decreasing
"""
# A setting may follow a list of columns, whose flag then takes it for one more.
_SETTING = re.compile(
    r"(model|optimizer|activation|seed|max_order|output_dir|tracking|test_curve)(\.\w+)*=[^,(]*"
)
# The fields of `FileTable` that list columns, each with its flag, the form of a value, and its help.
_COLUMN_LISTS = {
    "inputs": ("--inputs", "COLUMN", "use only these columns as inputs"),
    "drop": ("--drop", "COLUMN", "leave these columns out"),
    "categorical": ("--categorical", "COLUMN", "columns whose numbers stand for categories"),
    "distributions": (
        "--distribution",
        "COLUMN=FAMILY(...)",
        "for the indices, in place of the column's own values",
    ),
    "correlations": ("--correlation", "COLUMN,COLUMN=0.8", "in place of the rows' own dependence"),
    "monotone": ("--monotone", "COLUMN=increasing", "or decreasing: guarantee this effect"),
    "groups": ("--group", "NAME=COLUMN,COLUMN", "also report these inputs as one"),
}


def add_parsers(commands: Commands) -> None:
    """Add the command `fit`. An option that describes the table is stored under its name in `FileTable`."""
    parser = add_command(commands, "fit", run, _HELP)
    add = parser.add_argument
    add("path", type=text, metavar="TABLE", help="a file, or - for standard input")
    add("overrides", nargs="*", metavar="KEY=VALUE", help="change a setting, such as model.fit_order=2")
    meaning = "the output to explain. Repeat it, or give a pattern such as 'CB_*'"
    add("--target", type=text, action="append", metavar="COLUMN", help=meaning)
    add_study(parser)

    kind = parser.add_argument_group("what kind of target it is")
    kind.add_argument("--curve", action="store_true", help="the targets are ordered samples of one quantity")
    kind.add_argument("--link", choices=LINKS, help="log for effects that multiply, logit for two classes")
    kind.add_argument("--deterministic", action="store_true", help="it has no noise, as from a simulator")
    kind.add_argument("--weight", type=text, metavar="COLUMN", help="each row's relative precision")

    add("--out", type=Path, metavar="DIR", help="for the results; by default a new folder in outputs")
    add("--force", action="store_true", help="replace an earlier run in that folder")
    add("--no-tracking", dest="tracked", action="store_false", help="log nothing to MLflow")
    for field, (flag, metavar, meaning) in _COLUMN_LISTS.items():
        add(flag, dest=field, type=text, nargs="+", action="extend", metavar=metavar, help=meaning)
    add_dialect(parser)

    rule = parser.add_argument_group("what counts as a new row").add_mutually_exclusive_group().add_argument
    rule("--split-by", type=text, metavar="COLUMN", help="hold out whole groups, such as animals or batches")
    rule("--split-time", type=text, metavar="COLUMN", help="predict the later rows from the earlier ones")
    rule("--test", type=text, metavar="TABLE", help="measure the errors on this table, which is not fitted")
    rule("--split-rows", action="store_true", help="hold out single rows, even if they come in clusters")
    add("--time-format", type=text, metavar="FORMAT", help="of --split-time, such as %%d.%%m.%%y, or number")


def run(arguments: Namespace) -> None:
    """Check all that can be checked, fit, write the run folder, print the findings, and log the run."""
    from nanova.data.ingest.from_file import FileTable
    from nanova.model.per_target import merge_remarks
    from nanova.reporting.text.console import warn
    from nanova.runs.config import RunSettings

    fields = FileTable.model_fields
    options = {name: value for name, value in vars(arguments).items() if name in fields and value}
    overrides = list(arguments.overrides)
    for name in filter(options.get, _COLUMN_LISTS):
        first, *others = options[name]
        overrides += filter(_SETTING.fullmatch, others)
        options[name] = [first, *(item for item in others if item not in overrides)]
    if arguments.study:
        from nanova.studies.study_file import StudyFile

        options = StudyFile.read(arguments.study).table_options(options)
    if not options.get("target"):
        raise InputError(
            "Name the column to explain with --target, or give a study file that lists its outputs."
        )
    if len(options["target"]) == 1:
        options["target"] = options["target"][0]
    table = FileTable(**options)
    settings = RunSettings.for_table(table, overrides, arguments.out)
    datasets = table.datasets
    settings.check(datasets)

    def warn_of_table() -> None:
        """These come first, while the fit is still cheap to stop."""
        for warning in merge_remarks({dataset.target.name: dataset.diagnostics for dataset in datasets}):
            warn(warning)

    fit_and_report(
        datasets, settings, force=arguments.force, tracked=arguments.tracked, on_start=warn_of_table
    )


def fit_and_report(
    datasets: "Sequence[Dataset]",
    settings: "RunSettings",
    *,
    force: bool,
    tracked: bool,
    on_start: Callable[[], None] = lambda: None,
    ask: "Question" = lambda _: None,
    study: Mapping[str, Any] | None = None,
) -> None:
    """Fit, write the run folder, print the findings, and log the run.

    Parameters
    ----------
    datasets, settings
        Both have been checked.
    force, tracked
        Whether an earlier run in the folder is replaced, and whether this one is logged.
    on_start
        Is called once the folder is known to be free.
    ask, study
        A study's question to the model, and what MLflow is to record of that study.
    """
    from nanova.runs import folder
    from nanova.runs.background import tracking_in_background

    output = folder.run_folder(settings)
    with ExitStack() as after_unlocking, output.locked():
        folder.check(settings, several_targets=bool(datasets[0].curve) or len(datasets) > 1)
        if output.owned_files() and not force:
            raise InputError(
                f"{output.path} holds an earlier run. Choose another folder with --out, or add --force to "
                "replace that run."
            )
        on_start()
        if tracked:
            log = after_unlocking.enter_context(tracking_in_background(settings.tracking))

        # These load Matplotlib, while MLflow is loading in the other process.
        from nanova.reporting.text.summaries import file_locations
        from nanova.runs.fit_table import fit_table

        result = fit_table(datasets, settings, ask)
        output.replace(result.files)
        if tracked:  # Last of all, and also if training has diverged.
            recorded = settings.recorded() | ({"study": study} if study else {})
            after_unlocking.callback(log, settings.title, recorded, settings.tags, result)
        if result.status != "ok":
            raise RunError(result.summary)
        print(result.summary, file_locations(output.path), sep="\n\n", flush=True)
