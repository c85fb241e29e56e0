"""Write new runs in the format of the user's own table, so that they can be appended to it and read back."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from nanova.base.errors import InputError
from nanova.io.files import to_csv

_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class CsvLayout(NamedTuple):
    """The columns and the dialect of a table's file.

    Attributes
    ----------
    header
        The names of all its columns. A column without a name is called "Unnamed: N".
    units
        For each column, the unit that its cells carry, as in 5%, or "" for none.
    separator, decimal, encoding
        The separator between cells, the decimal mark and the text encoding.
    """

    header: Sequence[str]
    units: Sequence[str] = ()
    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"

    def format_runs(self, runs: pd.DataFrame) -> bytes:
        """Format runs as a file with this layout. The columns that the runs lack are left empty."""
        units = dict(zip(self.header, self.units, strict=False))
        table = runs.copy()
        for name, column in runs.items():
            if column.dtype.kind in "if":
                table[name] = column.map(self._format_number, na_action="ignore", unit=units.get(name, ""))
        unnamed = {name: "" for name in self.header if name.startswith("Unnamed: ") and name not in runs}
        table = table.assign(**unnamed).reindex(columns=list(self.header))
        table.columns = [re.sub(r"^Unnamed: [0-9]+$", "", name) for name in self.header]

        text = to_csv(table, separator=self.separator).decode()
        byte_order_mark = "\ufeff" if re.fullmatch("utf-?(16|32)-?[lb]e", self.encoding) else ""
        try:
            return (byte_order_mark + text).encode(self.encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"The runs cannot be written in the table's encoding: {error}.") from error

    def _format_number(self, value: float, unit: str) -> str:
        text = str(value)
        if (self.separator, self.decimal) != (",", ".") and _LIKE_THOUSANDS.fullmatch(text):
            text += "0"  # A fourth decimal keeps 1,234 from being read back as 1234.
        return text.replace(".", self.decimal) + unit
