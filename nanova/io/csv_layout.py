"""How a table's file is written, so that further runs can be appended to it, and are read back the same."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from nanova.base.errors import InputError
from nanova.io.files import to_csv

_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class CsvLayout(NamedTuple):
    header: Sequence[str]  # All its columns.
    units: Sequence[str] = ()  # The one that each column's cells carry, as in 5%, or "".
    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"

    def format_runs(self, runs: pd.DataFrame) -> bytes:
        """The columns that the runs lack are empty."""

        def cells(name: str, unit: str) -> pd.Series:
            if (column := runs[name]).dtype.kind not in "if":
                return column
            return column.map(lambda value: self._numeral(value) + unit, "ignore")

        units = dict(zip(self.header, self.units, strict=False))
        table = pd.DataFrame({name: cells(name, units.get(name, "")) for name in runs})
        unnamed = {name: "" for name in self.header if name.startswith("Unnamed: ") and name not in runs}
        table = table.assign(**unnamed).reindex(columns=list(self.header))
        table.columns = [re.sub(r"^Unnamed: [0-9]+$", "", name) for name in self.header]
        text = to_csv(table, separator=self.separator).decode()
        byte_order_mark = "\ufeff" if re.fullmatch("utf-?(16|32)-?[lb]e", self.encoding) else ""
        try:
            return (byte_order_mark + text).encode(self.encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"The runs cannot be written in the table's encoding: {error}.") from error

    def _numeral(self, value: float) -> str:
        """A fourth decimal keeps 1,234 from being read as a thousand and more."""
        text = str(value)
        if (self.separator, self.decimal) != (",", ".") and _LIKE_THOUSANDS.fullmatch(text):
            text += "0"
        return text.replace(".", self.decimal)
