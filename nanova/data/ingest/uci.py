"""The paper's three tables from the UCI Machine Learning Repository, downloaded once and cached."""

import os
import socket
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import platformdirs
import ucimlrepo

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError, InputError
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.ingest.source import DataSource
from nanova.data.parsing.cells import parse_numbers
from nanova.data.parsing.open_table import Dialect, open_table
from nanova.data.rows import Rows
from nanova.io.files import write_bytes
from nanova.io.limits import MIN_ROWS
from nanova.io.names import resolve_name
from nanova.io.paths import expand_home

TIMEOUT_SECONDS = 20


class _CatalogueEntry(NamedTuple):
    """A table's number in the repository, its length, and the unit of each column. The target is last."""

    uci_id: int
    n_rows: int
    units: dict[str, str]


_AIRFOIL_UNITS = {
    "frequency": "Hz",
    "attack-angle": "deg",
    "chord-length": "m",
    "free-stream-velocity": "m/s",
    "suction-side-displacement-thickness": "m",
    "scaled-sound-pressure": "dB",
}
_CONCRETE_UNITS = {
    **dict.fromkeys(["Cement", "Blast Furnace Slag", "Fly Ash", "Water", "Superplasticizer"], "kg/m³"),
    **dict.fromkeys(["Coarse Aggregate", "Fine Aggregate"], "kg/m³"),
    "Age": "days",
    "Concrete compressive strength": "MPa",
}
CATALOGUE = {
    "airfoil": _CatalogueEntry(291, 1503, _AIRFOIL_UNITS),
    "ccpp": _CatalogueEntry(294, 9568, {"AT": "°C", "V": "cm Hg", "AP": "mbar", "RH": "%", "PE": "MW"}),
    "concrete": _CatalogueEntry(165, 1030, _CONCRETE_UNITS),
}


class UciTable(DataSource):
    """One of the tables in `CATALOGUE`."""

    source: Literal["uci"] = "uci"
    name: Literal["airfoil", "ccpp", "concrete"]

    @property
    def file(self) -> Path:
        """Where the table is cached: in the folder $NANOVA_DATA, or else in the user's cache."""
        folder = os.environ.get("NANOVA_DATA") or platformdirs.user_cache_dir("nanova")
        return expand_home(folder) / f"{self.name}.csv"

    @property
    def files(self) -> list[Path]:
        """The cached table."""
        return [self.file]

    def load(self, rng: np.random.Generator) -> Dataset:
        """Read the table from the cache, after downloading it if it is not there."""
        if not self.file.exists():
            self._download()
        names = list(CATALOGUE[self.name].units)
        try:
            with open_table(self.file, names, Dialect()) as file:
                table = file.read_all()
                headings = [resolve_name(name, list(table)) for name in names]
                file.diagnose_columns(headings)  # Raises if a number is ambiguous.
                values = np.column_stack([parse_numbers(table[heading]) for heading in headings])
        except InputError as error:
            raise DataError(f"{error} {self._format_advice}") from error
        if not np.isfinite(values).all():
            n, k = np.argwhere(~np.isfinite(values))[0]
            raise DataError(f"{self.file}: Row {table.index[n]}, column {names[k]!r} has no finite value.")
        if len(values) < MIN_ROWS:
            raise DataError(f"{self.file} has only {len(values)} rows. {self._format_advice}")
        if self.n_samples and self.n_samples > len(values):
            raise InputError(f"dataset.n_samples={self.n_samples}, but {self.file} has {len(values)} rows.")
        *inputs, target = (Column(name, unit) for name, unit in CATALOGUE[self.name].units.items())
        dataset = Dataset(tuple(inputs), target, Rows.from_arrays(values[:, :-1], values[:, -1]))
        if len(values) == CATALOGUE[self.name].n_rows:
            return dataset
        message = (
            f"{self.file} has {len(values)} rows, so it is not the published table. {self._format_advice}"
        )
        return replace(dataset, diagnostics=(Diagnostic("not_the_published_table", message),))

    def _download(self) -> None:
        entry = CATALOGUE[self.name]
        previous_timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(TIMEOUT_SECONDS)  # ucimlrepo has no time-out of its own.
        try:
            table = ucimlrepo.fetch_ucirepo(id=entry.uci_id).data.original[list(entry.units)]
        except (OSError, HTTPException, ValueError, KeyError, ucimlrepo.fetch.DatasetNotFoundError) as error:
            raise DataError(
                f"The {self.name} table is not cached, and its download failed ({error}). Get it from "
                f"https://archive.ics.uci.edu/dataset/{entry.uci_id} and save it as {self.file}, or set "
                f"NANOVA_DATA to a folder that holds {self.file.name}. {self._format_advice}"
            ) from error
        finally:
            socket.setdefaulttimeout(previous_timeout)
        write_bytes(self.file, table.to_csv(index=False).encode())

    @property
    def _format_advice(self) -> str:
        entry = CATALOGUE[self.name]
        return f"The file should have {entry.n_rows} rows under this header: {','.join(entry.units)}"
