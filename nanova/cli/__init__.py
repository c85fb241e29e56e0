"""The command line, with one module for each command."""

from nanova.cli.dispatch import main

__all__ = ["main"]
