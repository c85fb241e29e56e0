"""The paper's three tables from the UCI Machine Learning Repository, downloaded once and cached."""

import os
import socket
from http.client import HTTPException
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import platformdirs
import ucimlrepo

from nanova.base.errors import DataError, InputError
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.ingest.source import DataSource
from nanova.data.parsing.cells import numbers
from nanova.data.parsing.open_table import Dialect, open_table
from nanova.data.rows import Rows
from nanova.io.files import write_bytes
from nanova.io.limits import MIN_ROWS
from nanova.io.names import resolve_name
from nanova.io.paths import expand_home

TIMEOUT_SECONDS = 20


class _Entry(NamedTuple):
    uci_id: int
    n_rows: int
    units: dict[str, str]  # By column. The target is last.


_MIX = (
    "Cement",
    "Blast Furnace Slag",
    "Fly Ash",
    "Water",
    "Superplasticizer",
    "Coarse Aggregate",
    "Fine Aggregate",
)
CATALOGUE = {
    "airfoil": _Entry(
        291,
        1503,
        {
            "frequency": "Hz",
            "attack-angle": "deg",
            "chord-length": "m",
            "free-stream-velocity": "m/s",
            "suction-side-displacement-thickness": "m",
            "scaled-sound-pressure": "dB",
        },
    ),
    "ccpp": _Entry(294, 9568, {"AT": "°C", "V": "cm Hg", "AP": "mbar", "RH": "%", "PE": "MW"}),
    "concrete": _Entry(
        165, 1030, dict.fromkeys(_MIX, "kg/m³") | {"Age": "days", "Concrete compressive strength": "MPa"}
    ),
}


class UciTable(DataSource):
    source: Literal["uci"] = "uci"
    name: Literal["airfoil", "ccpp", "concrete"]

    @property
    def file(self) -> Path:
        folder = os.environ.get("NANOVA_DATA") or platformdirs.user_cache_dir("nanova")
        return expand_home(folder) / f"{self.name}.csv"

    @property
    def files(self) -> list[Path]:
        return [self.file]

    def load(self, rng: np.random.Generator) -> Dataset:
        if not self.file.exists():
            self._download()
        values = self._read()
        if self.n_samples and self.n_samples > len(values):
            raise InputError(f"dataset.n_samples={self.n_samples}, but {self.file} has {len(values)} rows.")
        *inputs, target = (Column(*column) for column in CATALOGUE[self.name].units.items())
        return Dataset(tuple(inputs), target, Rows.from_arrays(values[:, :-1], values[:, -1]))

    def _download(self) -> None:
        entry, previous = CATALOGUE[self.name], socket.getdefaulttimeout()
        socket.setdefaulttimeout(TIMEOUT_SECONDS)  # ucimlrepo has no time-out of its own.
        try:
            table = ucimlrepo.fetch_ucirepo(id=entry.uci_id).data.original[list(entry.units)]
        except (OSError, HTTPException, ValueError, KeyError, ucimlrepo.fetch.DatasetNotFoundError) as error:
            raise DataError(
                f"The {self.name} table is not cached, and its download failed ({error}). Get it from "
                f"https://archive.ics.uci.edu/dataset/{entry.uci_id} and save it as {self.file}, or set "
                f"NANOVA_DATA to a folder that holds {self.file.name}. {self._format}"
            ) from error
        finally:
            socket.setdefaulttimeout(previous)
        write_bytes(self.file, table.to_csv(index=False).encode())

    def _read(self) -> np.ndarray:
        names = list(CATALOGUE[self.name].units)
        try:
            with open_table(self.file, names, Dialect()) as file:
                table = file.read_all()
                file.diagnose_columns(found := [resolve_name(name, list(table)) for name in names])
                values = np.column_stack([numbers(table[name]) for name in found])
        except InputError as error:
            raise DataError(f"{error} {self._format}") from error
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise DataError(
                f"{self.file}: Row {table.index[row]}, column {names[column]!r} has no finite value."
            )
        if len(values) < MIN_ROWS:
            raise DataError(f"{self.file} has only {len(values)} rows. {self._format}")
        return values

    @property
    def _format(self) -> str:
        entry = CATALOGUE[self.name]
        return f"The file should have {entry.n_rows} rows under this header: {','.join(entry.units)}"
