"""The command line.

Each command has its help text, a function that adds its parser, and a function that runs it. The last imports
what it needs locally, so that `nanova --help` starts at once and no command waits for another's libraries.
"""

from nanova.cli.dispatch import main

__all__ = ["main"]
