"""The README's `nanova fit`, as on the first run after installing: no cache, and no MLflow store yet."""

import compileall
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from scripts.public.runs import RELEASE

_REPEATS = 3
_FIT = ["fit", Path("examples/bonding.csv").absolute(), "--target", "Strength (MPa)", "--out", "bonding"]
_OURS = Path(sys.executable).with_name("nanova")
_COMMANDS = {
    "nanova": [_OURS, *_FIT],
    "nanova, --no-tracking": [_OURS, *_FIT, "--no-tracking"],
    "release": [RELEASE / "nanova", *_FIT],
}


def times() -> pd.DataFrame:
    """Wall seconds, with the commands in turn."""
    compileall.compile_dir("nanova", quiet=1)  # As pip does, unless the install is editable.
    return pd.DataFrame({"method": name} | _seconds(_COMMANDS[name]) for name in [*_COMMANDS] * _REPEATS)


def _seconds(command: list) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        caches, started = dict.fromkeys(("XDG_CACHE_HOME", "MPLCONFIGDIR"), folder), time.perf_counter()
        options = {"cwd": folder, "env": os.environ | caches, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
            process.stdout.read(1)
            findings = time.perf_counter() - started
            process.communicate()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return {"to the findings": findings, "to the end": time.perf_counter() - started}
