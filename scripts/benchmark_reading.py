"""Time and memory to read a table at the limit, and to refuse one past it, beside pandas.

Each is read in a new process. Ours includes every check that comes before a fit. It needs 1 GB of disk.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from nanova.base.errors import DataError
from nanova.data.ingest.from_file import FileTable

# By file: its rows, columns and decimals.
TABLES = {
    "17 digits.csv": (2_000_000, 25, 17),
    "decimal commas.csv": (2_000_000, 25, 4),
    "wide.csv": (50_000, 1000, 4),
    "long.parquet": (2_000_000, 25, 17),
    "sheet.xlsx": (40_000, 25, 4),
    "too many rows.csv": (10_000_000, 5, 4),
    "too many cells.csv": (1_000_000, 100, 4),
}


def write(path: Path) -> None:
    n_rows, n_columns, decimals = TABLES[path.name]
    values = np.random.default_rng(0).normal(scale=10, size=(n_columns, n_rows)).round(decimals)
    table = pa.table(list(values), ["y", *(f"x{k}" for k in range(1, n_columns))])
    if path.suffix == ".xlsx":
        table.to_pandas().to_excel(path, index=False)
    else:
        (parquet.write_table if path.suffix == ".parquet" else csv.write_csv)(table, path)
    if "commas" in path.name:
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def with_nanova(path: Path) -> None:
    with suppress(*[DataError] * path.name.startswith("too many")):
        FileTable(path=str(path), target="y").load(np.random.default_rng(0))


def with_pandas(path: Path) -> None:
    options = {"sep": ";", "decimal": ","} if "commas" in path.name else {}
    options |= {"engine": "calamine"} if path.suffix == ".xlsx" else {}
    {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}[path.suffix](path, **options)


def in_new_process(step: Callable[[Path], None], path: Path) -> list[float]:
    """Seconds, and the peak memory in GB."""
    return json.loads(subprocess.check_output([sys.executable, __file__, step.__name__, path]))


def measure(name: str) -> dict[str, object]:
    with TemporaryDirectory() as folder:
        in_new_process(write, path := Path(folder, name))
        (seconds, memory), (theirs, _) = (in_new_process(step, path) for step in (with_nanova, with_pandas))
    n_rows, n_columns, _ = TABLES[name]
    speed = n_rows * n_columns / seconds / 1e6
    return {
        "file": name,
        "rows × columns": f"{n_rows:,} × {n_columns:,}",
        "seconds": seconds,
        "million cells a second": "refused" if name.startswith("too many") else f"{speed:.1f}",
        "time / pandas'": seconds / theirs,
        "peak memory (GB)": memory,
    }


if __name__ == "__main__":
    if len(sys.argv) == 3:
        started = time.perf_counter()
        globals()[sys.argv[1]](Path(sys.argv[2]))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print([time.perf_counter() - started, peak / 1e9])
    else:
        print(pd.DataFrame(map(measure, TABLES)).to_markdown(index=False, floatfmt=".1f"))
