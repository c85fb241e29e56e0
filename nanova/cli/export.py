"""`nanova export`."""

import argparse

from nanova.cli.arguments import Commands, add_command, add_model, text
from nanova.cli.output import add_force
from nanova.io.paths import expand_home

EXAMPLES = """\
  nanova export strength/model.nanova --format c --out strength.c
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "export",
        "write a product model as C",
        "Write one C99 file with double PREFIX_predict(const double *x). It needs only libm.\n"
        "For several targets it is void PREFIX_predict(const double *x, double *y).",
        EXAMPLES,
    )
    add_model(command)
    command.add_argument("--format", choices=["c"], default="c")
    command.add_argument("--out", type=expand_home, required=True, metavar="FILE")
    add_force(command)
    command.add_argument("--prefix", default="nanova", metavar="NAME", help="of the function's name")
    command.add_argument("--target", type=text, metavar="NAME", help="export this one of several targets")
    return command


def run(arguments: argparse.Namespace) -> None:
    from nanova.export.c import export_c

    export_c(arguments.model, arguments.out, arguments.prefix, arguments.target, force=arguments.force)
