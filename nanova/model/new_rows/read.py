"""A file of new rows for a model, read chunk by chunk so that memory does not grow with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.data.column import Column
from nanova.data.parsing import cells
from nanova.data.parsing.open_table import Dialect, OpenTable, open_table
from nanova.data.parsing.suspect_values import rescale_cells
from nanova.data.parsing.total_rows import drop_summary_rows
from nanova.data.screening.table_warnings import check_spreadsheet_errors
from nanova.io.names import name_without_unit
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import absent_column_warnings, match_inputs, match_targets
from nanova.model.new_rows.screen import NewRowScreen

_CELLS = 2**17  # In one chunk.
_CELLS_PER_TARGET = 4  # What each further target adds to a row's result.


class RowChunk(NamedTuple):
    """Some consecutive rows of the file.

    Attributes
    ----------
    inputs
        The inputs that the file has, under the model's names.
    targets
        The same for the targets that were asked for.
    written
        Every column, as the file has it.
    """

    inputs: pd.DataFrame
    targets: dict[str, pd.Series]
    written: pd.DataFrame


@dataclass
class NewRows:
    """An open file, which yields a `RowChunk` at a time. `open_new_rows` makes one.

    Attributes
    ----------
    model, file, dialect
        What the rows are for, where they are, and how they are written.
    targets
        The targets to read too. If there are any, empty rows and a spreadsheet's totals are left out.
    screening
        What the user has settled about the columns. It is known from the first chunk on.
    """

    model: Model
    file: OpenTable
    dialect: Dialect
    targets: Sequence[Column]
    screening: NewRowScreen = field(default_factory=NewRowScreen)
    _headings: list[str | None] = field(default_factory=list)  # Of the inputs, and then of the targets.
    _codes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _notices: list[Diagnostic] = field(default_factory=list)

    @property
    def notices(self) -> list[Diagnostic]:
        """The warnings about the rows so far."""
        return self.file.diagnose_columns(self._headings) + self._notices

    def __iter__(self) -> Iterator[RowChunk]:
        factors = self.dialect.scale_factors(self.model.names)
        n_cells = rows_per_chunk(self.model) * len(self.model.inputs)
        spreadsheet_errors: list[Diagnostic] = []
        for number, (table, written) in enumerate(self.file.read_chunks(n_cells)):
            if number == 0:
                self._match(list(table), factors)
            self.file.diagnose_columns(self._headings)  # It raises if a column cannot be read.
            if self.targets:
                table, notices = drop_summary_rows(table.dropna(how="all"))
                self._notices += notices
            if len(table) == 0:
                continue
            inputs, targets = self._extract(table, factors)
            if not spreadsheet_errors:  # One warning is enough.
                spreadsheet_errors = check_spreadsheet_errors(inputs)
                self._notices += spreadsheet_errors
            yield RowChunk(inputs, targets, written)

    def _match(self, headings: list[str], factors: Mapping[str, float]) -> None:
        """Find the column of each input and target, and what the dialect says of it."""
        columns = [*self.model.columns, *self.targets]
        inputs = match_inputs(self.model, headings, [target.name for target in self.targets])
        targets = match_targets(self.targets, self.model, headings, inputs)
        self._headings = [*inputs, *(targets.get(target.name) for target in self.targets)]
        self.file.check_units(self._headings, columns)
        self._codes = self.dialect.missing_codes_by_column(headings)
        real_values = self.dialect.real_values_by_column(headings)
        by_name = {name: real_values[heading] for name, heading in self._present()}
        self.screening = NewRowScreen(by_name, list(factors), self.file.is_workbook)
        self._notices += absent_column_warnings(self.model.names, inputs)
        self._notices += self.file.diagnose_merged_targets(list(targets.values()))

    def _present(self) -> list[tuple[str, str]]:
        """The name and heading of each input and target that the file has."""
        names = [*self.model.names, *(target.name for target in self.targets)]
        return [(name, heading) for name, heading in zip(names, self._headings, strict=True) if heading]

    def _extract(
        self, table: pd.DataFrame, factors: Mapping[str, float]
    ) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
        """The inputs and the targets, with codes for missing values emptied and scale factors applied."""
        columns = {
            name: cells.mask_missing_codes(table[heading], self._codes[heading])
            for name, heading in self._present()
        }
        for name, entry in zip(self.model.names, self.model.inputs, strict=True):
            if name in factors and name in columns:
                real = self.screening.real_values[name]
                columns[name] = rescale_cells(
                    columns[name], entry.column, factors[name], entry.low, entry.high, real
                )
        inputs = {name: columns.pop(name) for name in self.model.names if name in columns}
        return pd.DataFrame(inputs), columns


@contextmanager
def open_new_rows(
    model: Model, table: str, dialect: Dialect, targets: Sequence[Column] = ()
) -> Iterator[NewRows]:
    """Open a file of new rows. An error about them that is raised in the context names the file.

    Parameters
    ----------
    model
        Its columns say what is read as text, and which codes stood for a missing value in training.
    table
        The file's path, or "-" for standard input.
    dialect
        How the file is written.
    targets
        The targets to read beside the inputs.
    """
    columns = [*model.columns, *targets]
    codes = [f"{column.name}={code}" for column in columns for code in column.codes]
    with_codes = dialect.model_copy(update={"missing_values": dialect.missing_values + codes})
    categories = [column.name for column in columns if column.levels]
    names = [*model.names, *map(name_without_unit, model.names)]
    as_text = [*categories, *map(name_without_unit, categories)]
    with open_table(table, names, with_codes, as_text) as file:
        yield NewRows(model, file, dialect, targets)


def rows_per_chunk(model: Model) -> int:
    """Choose how many rows to predict at a time."""
    return max(1, _CELLS // (len(model.inputs) + _CELLS_PER_TARGET * (len(model.targets) - 1)))
