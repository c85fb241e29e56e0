"""Parse, dispatch, and print errors. Nothing heavy is imported until a command needs it."""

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
from nanova.cli import check, design, export, fit, optimize, predict, report, reproduce, suggest, train
from nanova.cli.interrupts import handle_interrupts

_COMMANDS = (fit, predict, report, check, optimize, design, suggest, export, train, reproduce)
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # Any other fault of a path is bad input.


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 2 for bad input, 1 for a failed run or check, and 130 after an interruption."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a character, such as the ² in R².
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        handle_interrupts()
        # Collecting garbage would take a second of a short run, most of it among imports and at the exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return arguments.run(arguments) or 0
    except BrokenPipeError:  # As after `| head`. Python would report it once more, on flushing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"error: {place}{error.strerror or error}.", file=sys.stderr)
        return 1 if error.errno in _OUT_OF_SPACE or not place else 2
    except (InputError, RunError, MemoryError) as error:
        print(f"error: {str(error) or 'Out of memory.'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130


def _parse(argv: list[str]) -> argparse.Namespace:
    examples = "".join(command.EXAMPLES for command in _COMMANDS)
    parser = argparse.ArgumentParser(
        prog="nanova",
        description="Neural-ANOVA: find which inputs and interactions drive an output.",
        epilog=f"examples:\n{examples}\n`nanova COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"nanova {version('nanova')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add(commands).set_defaults(run=command.run)
    if argv and argv[0] in commands.choices:  # Only a command's own parser takes flags among its overrides.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])
