"""A file of new rows for a model, read part by part, so that memory does not grow with it."""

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
from nanova.model.fitted import FittedModel
from nanova.model.new_rows.match_columns import absent_column_warnings, match_inputs, match_targets
from nanova.model.new_rows.screen import NewRowScreen
from nanova.model.outputs import Model, first_of, targets_of

_CELLS = 2**17  # In one part.
_PER_TARGET = 4  # The cells that each further target adds to a row's result.


class RowChunk(NamedTuple):
    inputs: pd.DataFrame  # Those that are there, by the model's names.
    targets: dict[str, pd.Series]  # Likewise, of those that were asked for.
    written: pd.DataFrame  # Every column, as the file has it.


@dataclass
class NewRows:
    model: FittedModel
    file: OpenTable
    dialect: Dialect
    targets: Sequence[Column]
    n_cells: int
    screening: NewRowScreen = field(default_factory=NewRowScreen)  # It is known once there is a part.
    _used: list[str | None] = field(default_factory=list)
    _codes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _notices: list[Diagnostic] = field(default_factory=list)

    def __iter__(self) -> Iterator[RowChunk]:
        """Rows that are to be judged against their targets leave out a spreadsheet's totals."""
        has_errors, columns = False, [*self.model.columns, *self.targets]
        factors = self.dialect.scale_factors(self.model.names)
        for number, (part, written) in enumerate(self.file.read_chunks(self.n_cells)):
            if not number:
                self._match(list(part), factors)
            self.file.diagnose_columns(self._used)
            if self.targets:
                part, notices = drop_summary_rows(part.dropna(how="all"))
                self._notices += notices
            if not len(part):
                continue
            read = dict[str, pd.Series]()
            for column, heading in zip(columns, self._used, strict=True):
                if heading:
                    read[column.name] = cells.mask_missing_codes(part[heading], self._codes[heading])
            for entry in self.model.inputs:
                if (name := entry.column.name) in factors and name in read:
                    real = self.screening.real_values[name]
                    read[name] = rescale_cells(
                        read[name], entry.column, factors[name], entry.low, entry.high, real
                    )
            table = pd.DataFrame({name: read.pop(name) for name in self.model.names if name in read})
            if not has_errors and (errors := check_spreadsheet_errors(table)):
                has_errors, self._notices = True, self._notices + errors
            yield RowChunk(table, read, written)

    def _match(self, headings: list[str], factors: Mapping[str, float]) -> None:
        """Find each input's and target's column, and what the flags say of it."""
        columns = [*self.model.columns, *self.targets]
        inputs = match_inputs(self.model, headings, [target.name for target in self.targets])
        targets = match_targets(self.targets, self.model, headings, inputs)
        self._used = [*inputs, *(targets.get(column.name) for column in self.targets)]
        self.file.check_units(self._used, columns)
        self._codes, real = (
            self.dialect.missing_codes_by_column(headings),
            self.dialect.real_values_by_column(headings),
        )
        by_name = {column.name: real[one] for column, one in zip(columns, self._used, strict=True) if one}
        self.screening = NewRowScreen(by_name, list(factors), self.file.is_workbook)
        self._notices += absent_column_warnings(self.model.names, inputs) + self.file.diagnose_merged_targets(
            list(targets.values())
        )

    @property
    def notices(self) -> list[Diagnostic]:
        """About the rows so far."""
        return self.file.diagnose_columns(self._used) + self._notices


@contextmanager
def open_new_rows(
    whole: Model, table: str, dialect: Dialect, targets: Sequence[Column] = ()
) -> Iterator[NewRows]:
    """An error about the rows names their file."""
    model = first_of(whole)
    columns = [*model.columns, *targets]
    remembered = [f"{column.name}={code}" for column in columns for code in column.codes]
    reading = dialect.model_copy(update={"missing_values": dialect.missing_values + remembered})
    categories = [column.name for column in columns if column.levels]
    names, as_text = ([*listed, *map(name_without_unit, listed)] for listed in (model.names, categories))
    with open_table(table, names, reading, as_text) as file:
        yield NewRows(model, file, dialect, targets, rows_per_chunk(whole) * len(model.inputs))


def rows_per_chunk(model: Model) -> int:
    return max(1, _CELLS // (len(model.names) + _PER_TARGET * (len(targets_of(model)) - 1)))
