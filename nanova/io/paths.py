"""Paths as people type them. The commands import this at start-up, so it imports nothing heavy."""

import os
from pathlib import Path


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Replace a leading ~ by the home folder, even if quotes have hidden it from the shell.

    `Path.expanduser` would fail on a file whose name merely starts with a tilde, such as ~runs.csv.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111
