"""Each fit runs in a new process, and is written down as soon as it ends."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from scripts.public.tables import Split

PEERS = ("CatBoost", "extra trees", "ridge")
METHODS = ("nanova", "release", *PEERS)
RELEASE = Path(".venv-release/bin").absolute()  # Commit 170b745, as the Makefile installs it.
CACHE = Path(__file__).with_name("peers.csv")
ERRORS, COSTS = ["rmse", "covered"], ["cpu_seconds", "seconds", "peak_gb"]
THIRDS = ["low", "middle", "high"]  # The coverage in each third of the predictions.
VERDICTS = [*THIRDS, "reported", "r2", "n_rows", "warnings"]


class Run(NamedTuple):
    table: str
    seed: int
    checksum: str  # Of the split, so that a result is never taken for that of other rows.
    method: str

    def measure(self, split: Split, *, alone: bool) -> dict[str, float]:
        """A run that is not alone on the machine takes one core."""
        python = RELEASE / "python" if self.method == "release" else sys.executable
        with TemporaryDirectory() as folder:
            for name, part in split._asdict().items():
                part.to_parquet(Path(folder, f"{name}.parquet"))
            command = [python, "-I", Path(__file__).with_name("fit_once.py"), self.method, folder]
            threads = {} if alone else {"OMP_NUM_THREADS": "1"}
            return json.loads(subprocess.check_output(command, env=os.environ | threads))


@dataclass(frozen=True)
class Log:
    """A CSV file with a line for each run."""

    path: Path
    measures: list[str]

    def read(self) -> pd.DataFrame:
        if not self.path.exists():
            return pd.DataFrame(columns=[*Run._fields, *self.measures])
        return pd.read_csv(self.path, dtype={"checksum": str})

    def of(self, runs: Iterable[Run]) -> pd.DataFrame:
        return self.read().merge(pd.DataFrame(list(runs), columns=Run._fields))

    def __contains__(self, run: Run) -> bool:
        return not self.of([run]).empty

    def add(self, run: Run, result: dict[str, float]) -> None:
        line = pd.DataFrame([run._asdict() | result]).reindex(columns=[*Run._fields, *self.measures])
        line.to_csv(self.path, mode="a", header=not self.path.exists(), index=False, float_format="%.6g")
