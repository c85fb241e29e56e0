"""Paths as people type them. The commands import this at start-up, so it imports nothing heavy."""

import os
from pathlib import Path


def expand_home(path: str | os.PathLike[str]) -> Path:
    """The path with ~ as the home folder, even if quotes have hidden it from the shell.

    `Path.expanduser` would fail on a file whose name only starts with that sign, such as ~runs.csv.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111
