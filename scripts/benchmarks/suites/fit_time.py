"""The time and memory of a default fit beside CatBoost's, and the time of the README's `nanova fit`."""

import compileall
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import nanova
from scripts.benchmarks.measures import Stopwatch, peak_gb
from scripts.benchmarks.problems.functions import friedman
from scripts.benchmarks.problems.public_tables import LARGE, MAX_ROWS, REGRESSION, split_checksum, split_table
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import beside_peers

_FRIEDMAN = {
    f"{n_rows:,} × 10": n_rows for n_rows in (10_000, 100_000, 1_000_000)
}  # The rows of Friedman 1 with noise.
_EXAMPLE = Path(__file__).parents[3] / "examples" / "bonding.csv"
_OPTIONS = {"default": [], "no tracking": ["--no-tracking"]}


def measure_fit(table: str, method: str, seed: int) -> Measures:
    """Time one fit. The clock starts after the estimator's import, and counts whatever `fit` imports."""
    if table in _FRIEDMAN:
        n_rows = _FRIEDMAN[table]
        rng = np.random.default_rng(seed)
        points = rng.random((n_rows + MAX_ROWS, 10))[:n_rows]
        x = pd.DataFrame(points).add_prefix("x")
        y = friedman(points) + rng.normal(size=n_rows)
    else:
        x, y, _, _ = split_table(table, seed)
    if method == "nanova":
        model = nanova.NeuralANOVA()
    else:
        from scripts.benchmarks.peers.tabular import make_peer  # Here, lest it import what nanova's fit does.

        model = make_peer(method, "regression", x)
    stopwatch = Stopwatch()
    with stopwatch("fit"):
        model.fit(x, y)
    return stopwatch.seconds | {"peak_gb": peak_gb()}


def summarise_fits(runs: pd.DataFrame) -> Tables:
    """Tabulate each cost by method."""
    titles = {"fit_cpu": "CPU seconds", "fit_wall": "wall seconds", "peak_gb": "peak memory (GB)"}
    return {title: beside_peers(runs, cost, ["table"]) for cost, title in titles.items()}


def measure_command(repeat: int, options: str, seed: int) -> Measures:
    """Time the command as on its first run after installing: with no cache, and no MLflow store yet."""
    compileall.compile_dir(Path(nanova.__file__).parent, quiet=1)  # As pip does, unless it is editable.
    command = [sys.executable, "-m", "nanova", "fit", _EXAMPLE, "--target", "Strength (MPa)"]
    command += ["--out", "bonding", *_OPTIONS[options]]
    with TemporaryDirectory() as folder:
        env = os.environ | dict.fromkeys(("XDG_CACHE_HOME", "MPLCONFIGDIR"), folder)
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        process.stdout.read(1)
        first_output = time.perf_counter() - start
        process.communicate()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return {"to the findings": first_output, "to the end": time.perf_counter() - start}


def summarise_commands(runs: pd.DataFrame) -> Tables:
    """Tabulate the medians."""
    return {"median seconds": runs.groupby("options")[["to the findings", "to the end"]].median()}


_fit_suite = partial(Suite, measure=measure_fit, summarise=summarise_fits, timed=True)
SUITES = {
    f"time-{half}": _fit_suite(grid(table=tables, method=["nanova", "CatBoost"]), checksum=split_checksum)
    for half, tables in REGRESSION.items()
}
SUITES["time-rows"] = _fit_suite(grid(table=_FRIEDMAN, method=["nanova", "CatBoost"]))
SUITES["time-large"] = _fit_suite(
    grid(table=LARGE["tuning"] | LARGE["reporting"], method=["nanova", "CatBoost"]), checksum=split_checksum
)
SUITES["time-command"] = Suite(
    grid(repeat=range(3), options=_OPTIONS), measure_command, summarise_commands, timed=True
)
