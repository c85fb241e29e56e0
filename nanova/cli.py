"""Parse, dispatch, and print errors. Nothing heavy is imported until a command needs it."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from nanova.errors import InputError, RunError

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
        epilog=f"examples:\n{_TRAIN_EXAMPLES}{_REPRODUCE_EXAMPLES}\n`nanova COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"nanova {version('nanova')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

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
    train.set_defaults(run=_train)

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
    reproduce.set_defaults(run=_reproduce)

    for command in (train, reproduce):
        command.add_argument(
            "--config-dir", type=Path, metavar="DIR", help="a folder with configs of your own"
        )

    if argv and argv[0] in commands.choices:  # Only a command's own parser takes flags among its overrides.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])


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
