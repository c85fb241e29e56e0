"""Parse the command line, run the command, and turn its errors into a message and an exit status."""

import argparse
import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from nanova.base.errors import InputError, RunError
from nanova.cli import calibrate, check, experiments, export, fit, predict, questions, study
from nanova.cli.interrupts import handle_interrupts

_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # Any other fault of a path is bad input.
_ALLOCATIONS_PER_COLLECTION = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Parameters
    ----------
    argv
        The arguments after `nanova`. By default they are those of this process.

    Returns
    -------
    The exit status: 0 for success, 1 for a failed run or check, 2 for bad input, 130 after an interruption,
    and 141 if the reader of standard output has closed it.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a character, such as the ² in R².
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        handle_interrupts()
        # Collecting garbage would take a second of a short run, most of it among imports and at the exit.
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        atexit.register(gc.freeze)
        return arguments.run(arguments) or 0
    except BrokenPipeError:  # As after `| head`. Python would report it once more, on flushing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        print(f"error: {prefix}{error.strerror or error}.", file=sys.stderr)
        return 2 if error.filename and error.errno not in _OUT_OF_SPACE else 1
    except (InputError, RunError, MemoryError) as error:
        print(f"error: {str(error) or 'Out of memory.'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130


def _parse(argv: list[str]) -> argparse.Namespace:
    description = "Neural-ANOVA: find which inputs and interactions drive an output."
    parser = argparse.ArgumentParser("nanova", description=description)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--version", action="version", version=f"nanova {version('nanova')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (fit, predict, check, study, questions, calibrate, export, experiments):
        module.add_parsers(commands)
    examples = [str(command.epilog).partition("examples:\n")[2] for command in commands.choices.values()]
    parser.epilog = f"examples:\n{''.join(examples)}\n`nanova COMMAND --help` says more."
    if argv and argv[0] in commands.choices:  # Only a command's own parser takes flags among its overrides.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])
