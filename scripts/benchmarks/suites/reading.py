"""The time and memory to read a table at the limit, or to refuse one past it. It needs 1 GB of disk."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from scripts.benchmarks import internals
from scripts.benchmarks.measures import Stopwatch, peak_gb
from scripts.benchmarks.processes import in_new_process
from scripts.benchmarks.suite import Measures, Suite, grid
from scripts.benchmarks.summaries import case_means

FILES = {  # The rows, columns and decimals of each.
    "17 digits.csv": (2_000_000, 25, 17),
    "decimal commas.csv": (2_000_000, 25, 4),
    "wide.csv": (50_000, 1000, 4),
    "long.parquet": (2_000_000, 25, 17),
    "sheet.xlsx": (40_000, 25, 4),
    "too many rows.csv": (10_000_000, 5, 4),
    "too many cells.csv": (1_000_000, 100, 4),
}


def measure(file: str, seed: int) -> Measures:
    """Write a file, and time its reading. nanova's time includes every check that comes before a fit."""
    n_rows, n_columns, decimals = FILES[file]
    with TemporaryDirectory() as folder:
        path = Path(folder, file)
        in_new_process(_write, path, (n_columns, n_rows), decimals, seed)
        seconds, memory = in_new_process(_read, path, "nanova")
        pandas_seconds, _ = in_new_process(_read, path, "pandas")
    return {
        "rows": n_rows,
        "columns": n_columns,
        "seconds": seconds,
        "million cells a second": np.nan if _is_too_large(path) else n_rows * n_columns / seconds / 1e6,
        "time / pandas'": seconds / pandas_seconds,
        "peak memory (GB)": memory,
    }


def _is_too_large(path: Path) -> bool:
    return path.name.startswith("too many")


def _write(path: Path, shape: tuple[int, int], decimals: int, seed: int) -> None:
    columns = np.random.default_rng(seed).normal(scale=10, size=shape).round(decimals)
    table = pa.table(list(columns), ["y", *(f"x{k}" for k in range(1, len(columns)))])
    if path.suffix == ".xlsx":
        table.to_pandas().to_excel(path, index=False)
    elif path.suffix == ".parquet":
        parquet.write_table(table, path)
    else:
        csv.write_csv(table, path)
    if "commas" in path.name:
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def _read(path: Path, method: str) -> tuple[float, float]:
    readers = {
        ".csv": partial(pd.read_csv, sep=";", decimal=",") if "commas" in path.name else pd.read_csv,
        ".parquet": pd.read_parquet,
        ".xlsx": partial(pd.read_excel, engine="calamine"),
    }
    read = internals.table_reader(target="y") if method == "nanova" else readers[path.suffix]
    stopwatch = Stopwatch()
    with stopwatch("read"):
        try:
            read(path)
        except ValueError:
            if not _is_too_large(path):
                raise
    return stopwatch.seconds["read_wall"], peak_gb()


SUITES = {"reading": Suite(grid(file=FILES), measure, case_means, timed=True)}
