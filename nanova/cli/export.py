"""`nanova export`: write a saved model as C."""

from argparse import Namespace

from nanova.cli.arguments import Commands, add_command, add_force, add_model, text
from nanova.io.paths import expand_home

_HELP = """\
write a product model as C

Write one C99 file with double PREFIX_predict(const double *x). It needs only libm.
For several targets it is void PREFIX_predict(const double *x, double *y).

examples:
  nanova export strength/model.nanova --format c --out strength.c
"""


def add_parsers(commands: Commands) -> None:
    """Add the command `export`."""
    parser = add_command(commands, "export", run, _HELP)
    add_model(parser)
    parser.add_argument("--format", choices=["c"], default="c")
    parser.add_argument("--out", type=expand_home, required=True, metavar="FILE")
    add_force(parser)
    parser.add_argument("--prefix", default="nanova", metavar="NAME", help="of the function's name")
    parser.add_argument("--target", type=text, metavar="NAME", help="export this one of several targets")


def run(arguments: Namespace) -> None:
    """Write the C file."""
    from nanova.export.c import export_c

    export_c(
        arguments.model,
        arguments.out,
        arguments.prefix,
        arguments.target,
        arguments.trust,
        force=arguments.force,
    )
