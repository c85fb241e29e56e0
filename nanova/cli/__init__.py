"""The command line, with one module for each command."""

from nanova.cli.main import main

__all__ = ["main"]
