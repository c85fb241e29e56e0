"""Parse, dispatch, and print errors. Nothing heavy is imported until a command needs it."""

import argparse
import os
import re
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from nanova.base.errors import InputError, RunError

_FIT_EXAMPLES = """\
  nanova fit runs.xlsx --target "Strength (MPa)" --out strength
  nanova fit runs.csv --target y --drop notes --distribution "load=normal(20, 3)" --group size=length,width
"""

_PREDICT_EXAMPLES = """\
  nanova predict strength/model.nanova new.csv --explain --out predictions.csv
"""

_EXPORT_EXAMPLES = """\
  nanova export strength/model.nanova --format c --out strength.c
"""

_FIT_NOTES = """\
A table is CSV or other delimited text, xlsx, or Parquet. Text and true/false columns are categories.
A distribution is uniform(low, high), loguniform(low, high), normal(mean, sd), lognormal(mean of the log,
sd of the log) or triangular(low, mode, high).
"""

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
    "groups": ("--group", "NAME=COLUMN,COLUMN", "also report these inputs as one"),
}

_TRAIN_EXAMPLES = """\
  nanova train                                  Ishigami, with the paper's network
  nanova train dataset=piston n_seeds=10        mean and standard error over 10 seeds
  nanova train dataset=uqtestfun dataset.name=Borehole model=product
  nanova train dataset=concrete optimizer=bfgs model.width=32
  nanova train -m activation=sigmoid,swish model.width=8,16
"""

_REPRODUCE_EXAMPLES = """\
  nanova reproduce hydra/launcher=joblib        Tables 1 to 5, Figures 2 and 3, on every core
  nanova reproduce --ablations n_seeds=10 optimizer.max_steps=100
"""

_TRAIN_SETTINGS = """\
settings (--cfg job lists them all):
  dataset     ishigami, otl, piston, airfoil, ccpp, concrete, or uqtestfun with dataset.name=NAME
              file, with dataset.path=TABLE dataset.target=COLUMN
              dataset.n_samples, dataset.noise
  model       mixed, or the baselines mlp and nam: model.width, model.hidden_layers
              product, for any number of inputs: model.fit_order, model.measure, model.rank
  activation  sigmoid, relu, swish, rep
  optimizer   lm, bfgs, adam. For product: auto, lm, gibbs
              optimizer.max_steps, optimizer.patience, optimizer.tolerance, optimizer.l2
  seed, n_seeds, max_order, output_dir, tracking.uri
  hydra/launcher  basic, joblib, submitit_slurm (with -m)
"""


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 2 for bad input, 1 for a run that failed, and 130 after an interruption."""
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.unraisablehook = _keep_interrupt
        arguments.run(arguments)
    except BrokenPipeError:  # As after `| head`. Python would report it once more, on flushing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, RunError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'Out of memory.'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="nanova",
        description="Neural-ANOVA: find which inputs and interactions drive an output.",
        epilog=f"examples:\n{_FIT_EXAMPLES}{_PREDICT_EXAMPLES}{_EXPORT_EXAMPLES}{_TRAIN_EXAMPLES}{_REPRODUCE_EXAMPLES}\n"
        "`nanova COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"nanova {version('nanova')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add in (_add_fit, _add_predict, _add_export, _add_train, _add_reproduce):
        add(commands)
    if argv and argv[0] in commands.choices:  # Only a command's own parser takes flags among its overrides.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])


def _add_fit(commands: argparse._SubParsersAction) -> None:
    fit = commands.add_parser(
        "fit",
        help="find what drives a column of your own table",
        description="Measure a model on held-out rows, fit it to all the rows, and rank the inputs.",
        epilog=f"{_FIT_NOTES}\nexamples:\n{_FIT_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fit.add_argument("table", type=_text, metavar="TABLE")
    fit.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="as for train, such as model.fit_order=2"
    )
    fit.add_argument("--target", type=_text, required=True, metavar="COLUMN", help="the output to explain")
    fit.add_argument(
        "--out", type=Path, metavar="DIR", help="for the results; by default a new folder in outputs"
    )
    fit.add_argument("--force", action="store_true", help="replace an earlier run in that folder")
    for name, (flag, metavar, text) in _COLUMN_OPTIONS.items():
        fit.add_argument(
            flag, dest=name, type=_text, nargs="+", action="append", default=[], metavar=metavar, help=text
        )
    fit.set_defaults(run=_fit)


def _add_predict(commands: argparse._SubParsersAction) -> None:
    predict = commands.add_parser(
        "predict",
        help="predict for new rows, with a saved model",
        description="Write CSV with a prediction, its 90% interval and flags for each row.\n"
        "Columns are matched by name. An empty cell or an absent column is integrated out.",
        epilog=f"examples:\n{_PREDICT_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model.nanova, or its folder")
    predict.add_argument("table", type=Path, metavar="TABLE")
    predict.add_argument("--out", type=Path, metavar="FILE", help="in place of standard output")
    predict.add_argument(
        "--max-order", type=_order, metavar="D", help="use only the terms of at most D inputs"
    )
    predict.add_argument("--explain", action="store_true", help="add the terms and SHAP values")
    predict.add_argument(
        "--missing",
        choices=["auto", "conditional", "drop"],
        default="auto",
        help="the mean given the known inputs, which a product model has, or drop the others' terms",
    )
    predict.set_defaults(run=_predict)


def _add_export(commands: argparse._SubParsersAction) -> None:
    export = commands.add_parser(
        "export",
        help="write a product model as C",
        description="Write one C99 file with double PREFIX_predict(const double *x). It needs only libm.",
        epilog=f"examples:\n{_EXPORT_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    export.add_argument("model", type=Path, metavar="MODEL", help="a model.nanova, or its folder")
    export.add_argument("--format", choices=["c"], default="c")
    export.add_argument("--out", type=Path, required=True, metavar="FILE")
    export.add_argument("--prefix", default="nanova", metavar="NAME", help="of the function's name")
    export.set_defaults(run=_export)


def _add_train(commands: argparse._SubParsersAction) -> None:
    train = commands.add_parser(
        "train",
        help="run an experiment, or a sweep of them",
        description="Train a network, decompose it, and log the results to a folder and to MLflow.",
        epilog=f"{_TRAIN_SETTINGS}\nexamples:\n{_TRAIN_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    train.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    mode = train.add_mutually_exclusive_group()
    mode.add_argument("-m", "--multirun", action="store_true", help="sweep over every KEY=A,B")
    mode.add_argument("-c", "--cfg", choices=["job"], help="print the settings, and do not train")
    _add_config_dir(train)
    train.set_defaults(run=_train)


def _add_reproduce(commands: argparse._SubParsersAction) -> None:
    reproduce = commands.add_parser(
        "reproduce",
        help="measure the paper's tables and figures",
        description="Measure the paper's results beside the published ones. Finished runs are not repeated.",
        epilog=f"examples:\n{_REPRODUCE_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    reproduce.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides, for every run")
    part = reproduce.add_mutually_exclusive_group()
    part.add_argument("--ablations", action="store_true", help="Figure 4, in place of the rest")
    part.add_argument("--quick", action="store_true", help="everything, at a small budget")
    _add_config_dir(reproduce)
    reproduce.set_defaults(run=_reproduce)


def _add_config_dir(command: argparse.ArgumentParser) -> None:
    command.add_argument("--config-dir", type=Path, metavar="DIR", help="a folder with configs of your own")


def _text(argument: str) -> str:
    if not argument.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return argument


def _order(argument: str) -> int:
    if not argument.isdecimal():
        raise argparse.ArgumentTypeError(f"{argument!r} is not a whole number from 0 up")
    return int(argument)


def _fit(arguments: argparse.Namespace) -> None:
    from nanova.data.file import FileTable
    from nanova.experiments.fit import fit

    overrides, columns = list(arguments.overrides), {name: list[str]() for name in _COLUMN_OPTIONS}
    for name, listed in columns.items():
        for first, *others in getattr(arguments, name):
            listed += [first, *(item for item in others if not _OVERRIDE.fullmatch(item))]
            overrides += filter(_OVERRIDE.fullmatch, others)
    table = FileTable.model_validate({"path": arguments.table, "target": arguments.target, **columns})
    fit(table, arguments.out, overrides, force=arguments.force)


def _predict(arguments: argparse.Namespace) -> None:
    from nanova.cli.predict import predict

    options = {"explain": arguments.explain, "missing": arguments.missing}
    predict(arguments.model, arguments.table, arguments.out, arguments.max_order, **options)


def _export(arguments: argparse.Namespace) -> None:
    from nanova.export.c import export

    export(arguments.model, arguments.out, arguments.prefix)


def _train(arguments: argparse.Namespace) -> None:
    from nanova.experiments.train import show_config, sweep, train

    command = show_config if arguments.cfg else sweep if arguments.multirun else train
    command(arguments.overrides, arguments.config_dir)


def _reproduce(arguments: argparse.Namespace) -> None:
    from nanova.experiments.paper.reproduce import PARTS, reproduce

    parts = list(PARTS) if arguments.quick else ["ablations" if arguments.ablations else "paper"]
    reproduce(parts, arguments.overrides, arguments.config_dir, quick=arguments.quick)


def _keep_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a garbage collector's callback, and JAX has one. Send it again."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(unraisable)
