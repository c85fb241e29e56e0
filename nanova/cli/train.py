"""`nanova train`."""

import argparse

from nanova.cli.arguments import Commands, add_command, add_config_dir, add_dialect, dialect_of

EXAMPLES = """\
  nanova train                                  Ishigami, with the paper's network
  nanova train dataset=piston n_seeds=10        mean and standard error over 10 seeds
  nanova train dataset=uqtestfun dataset.name=Borehole model=product
  nanova train dataset=concrete optimizer=bfgs model.width=32
  nanova train -m activation=sigmoid,swish model.width=8,16
"""

_SETTINGS = """\
settings (--cfg job lists them all):
  dataset     ishigami, otl, piston, airfoil, ccpp, concrete, or uqtestfun with dataset.name=NAME
              file, with dataset.path=TABLE dataset.target=COLUMN
              dataset.n_samples, dataset.noise
  model       mixed, or the baselines mlp and nam: model.width, model.hidden_layers
              product, for any number of inputs: model.fit_order, model.measure, model.rank
  activation  sigmoid, relu, swish, rep
  optimizer   lm, bfgs, adam. For product: auto, lm, gibbs, kernel
              optimizer.max_steps, optimizer.patience, optimizer.tolerance, optimizer.l2
  seed, n_seeds, max_order, output_dir, tracking.uri
  hydra/launcher  basic, joblib, submitit_slurm (with -m)
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "train",
        "run an experiment, or a sweep of them",
        "Train a network, decompose it, and log the results to a folder and to MLflow.",
        EXAMPLES,
        _SETTINGS,
    )
    command.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    mode = command.add_mutually_exclusive_group()
    mode.add_argument("-m", "--multirun", action="store_true", help="sweep over every KEY=A,B")
    mode.add_argument("-c", "--cfg", choices=["job"], help="print the settings, and do not train")
    command.add_argument("--force", action="store_true", help="replace a run of nanova fit in output_dir")
    add_config_dir(command)
    add_dialect(command)
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.experiments.overrides import literal
    from nanova.experiments.train import show_config, sweep, train

    dialect = [f"dataset.{name}={literal(value)}" for name, value in dialect_of(arguments).items()]
    overrides = [*arguments.overrides, *dialect]
    if arguments.cfg:
        show_config(overrides, arguments.config_dir)
    else:
        (sweep if arguments.multirun else train)(overrides, arguments.config_dir, force=arguments.force)
