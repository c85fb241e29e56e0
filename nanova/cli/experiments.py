"""The commands that run experiments with Hydra: `train` and `reproduce`."""

from argparse import ArgumentParser, Namespace

from nanova.cli.arguments import Commands, add_command, add_dialect, dialect_options
from nanova.io.paths import expand_home

_TRAIN_HELP = """\
run an experiment, or a sweep of them

Train a network, decompose it, and log the results to a folder and to MLflow.

settings (--cfg job lists them all):
  dataset     ishigami, otl, piston, airfoil, ccpp, concrete, or uqtestfun with dataset.name=NAME
              file, with dataset.path=TABLE dataset.target=COLUMN
              function, with dataset.function=my_module.f 'dataset.distributions=["a=uniform(0, 1)"]'
              dataset.n_samples, dataset.noise
  model       mixed, or the baselines mlp and nam: model.width, model.hidden_layers
              product, for any number of inputs: model.fit_order, model.measure, model.rank
  activation  sigmoid, tanh, gelu, swish, sin, rep, relu and more, or my_module.function
  penalty     my_module.function, which takes (net, params) and joins the loss
  optimizer   lm, bfgs, adam, or optax with optimizer.transform=adamw. For product: auto, kernel, lm, waves
              optimizer.max_steps, optimizer.patience, optimizer.tolerance, optimizer.l2
  teacher=RUN, resume=true, device=gpu, protocol=paper
  seed, n_seeds, max_order, output_dir, tracking.uri
  hydra/launcher  basic, joblib, submitit_slurm (with -m)

examples:
  nanova train                                  Ishigami, with the paper's network
  nanova train dataset=piston n_seeds=10        mean and standard error over 10 seeds
  nanova train dataset=uqtestfun dataset.name=Borehole model=product
  nanova train dataset=concrete optimizer=bfgs model.width=32
  nanova train -m activation=sigmoid,swish model.width=8,16
"""
_REPRODUCE_HELP = """\
measure the paper's tables and figures

Measure the paper's results beside the published ones. Finished runs are not repeated.

examples:
  nanova reproduce hydra/launcher=joblib        Tables 1 to 5, Figures 2 and 3, on every core
  nanova reproduce --ablations n_seeds=10 optimizer.max_steps=100
"""


def add_parsers(commands: Commands) -> None:
    """Add the two commands."""
    parser = add_command(commands, "train", run_train, _TRAIN_HELP)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("-m", "--multirun", action="store_true", help="sweep over every KEY=A,B")
    mode.add_argument("-c", "--cfg", choices=["job"], help="print the settings, and do not train")
    parser.add_argument("--force", action="store_true", help="replace a run of nanova fit in output_dir")
    _add_config_dir(parser)
    add_dialect(parser)

    parser = add_command(commands, "reproduce", run_reproduce, _REPRODUCE_HELP)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides, for every run")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--ablations", action="store_true", help="Figure 4, in place of the rest")
    part.add_argument("--quick", action="store_true", help="everything, at a small budget")
    _add_config_dir(parser)


def _add_config_dir(parser: ArgumentParser) -> None:
    meaning = "a folder with configs of your own"
    parser.add_argument("--config-dir", type=expand_home, metavar="DIR", help=meaning)


def run_train(arguments: Namespace) -> None:
    """Run an experiment or a sweep, or only print the settings."""
    from nanova.experiments.compose import Composer, parse_settings, quote
    from nanova.experiments.train import sweep, train

    dialect = [f"dataset.{name}={quote(value)}" for name, value in dialect_options(arguments).items()]
    overrides = [*arguments.overrides, *dialect]
    with Composer.open(arguments.config_dir) as composer:
        if arguments.multirun:
            sweep(composer, overrides, force=arguments.force)
        elif arguments.cfg:
            print(parse_settings(composer.compose(overrides)).to_yaml(), end="")
        else:
            train(parse_settings(composer.compose(overrides)), arguments.overrides, force=arguments.force)


def run_reproduce(arguments: Namespace) -> None:
    """Reproduce the paper's results, its ablations, or both at a small budget."""
    from nanova.experiments.compose import Composer
    from nanova.experiments.paper.reproduce import PARTS, reproduce

    parts = [*PARTS.values()] if arguments.quick else [PARTS["ablations" if arguments.ablations else "paper"]]
    with Composer.open(arguments.config_dir) as composer:
        reproduce(composer, parts, arguments.overrides, quick=arguments.quick)
