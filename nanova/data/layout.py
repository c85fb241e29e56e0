"""How a table's file is written, so that further runs can be appended to it."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from nanova.io.files import to_csv


class Layout(NamedTuple):
    header: Sequence[str]  # All its columns.
    units: Sequence[str] = ()  # The one that each column's cells carry, as in 5%, or "".
    separator: str = ","
    decimal: str = "."

    def written(self, runs: pd.DataFrame) -> bytes:
        """The columns that the runs lack are empty."""

        def cells(name: str, unit: str) -> pd.Series:
            if (column := runs[name]).dtype.kind not in "if":
                return column
            return column.map(lambda value: f"{value}".replace(".", self.decimal) + unit, "ignore")

        units = dict(zip(self.header, self.units, strict=False))
        table = pd.DataFrame({name: cells(name, units.get(name, "")) for name in runs})
        return to_csv(table.reindex(columns=list(self.header)), separator=self.separator)
