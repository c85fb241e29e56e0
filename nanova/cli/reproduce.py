"""`nanova reproduce`."""

import argparse

from nanova.cli.arguments import Commands, add_command, add_config_dir

EXAMPLES = """\
  nanova reproduce hydra/launcher=joblib        Tables 1 to 5, Figures 2 and 3, on every core
  nanova reproduce --ablations n_seeds=10 optimizer.max_steps=100
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "reproduce",
        "measure the paper's tables and figures",
        "Measure the paper's results beside the published ones. Finished runs are not repeated.",
        EXAMPLES,
    )
    command.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides, for every run")
    part = command.add_mutually_exclusive_group()
    part.add_argument("--ablations", action="store_true", help="Figure 4, in place of the rest")
    part.add_argument("--quick", action="store_true", help="everything, at a small budget")
    add_config_dir(command)
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.experiments.paper.reproduce import PARTS, reproduce

    parts = list(PARTS) if arguments.quick else ["ablations" if arguments.ablations else "paper"]
    reproduce(parts, arguments.overrides, arguments.config_dir, quick=arguments.quick)
