"""A file of new rows for a model, read part by part, so that memory does not grow with it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from nanova.data import cells
from nanova.data.dataset import Column
from nanova.data.notices import about_errors
from nanova.data.summaries import without_summaries
from nanova.data.table import Dialect, OpenTable, open_table
from nanova.model.fitted import FittedModel
from nanova.model.matching import Matched, columns_for, columns_for_targets
from nanova.model.outputs import Model, first_of, targets_of

_CELLS = 2**17  # In one part.
_PER_TARGET = 4  # The cells that each further target adds to a row's result.


class Part(NamedTuple):
    inputs: pd.DataFrame
    targets: dict[str, pd.Series]  # Those that were asked for and are there, by the model's names.
    written: pd.DataFrame  # Every column, as the file has it.


@dataclass
class NewRows:
    model: FittedModel
    file: OpenTable
    dialect: Dialect
    targets: Sequence[Column]
    n_cells: int
    _used: list[str | None] = field(default_factory=list)
    _notices: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Part]:
        """Rows that are to be judged against their targets leave out a spreadsheet's totals."""
        has_errors = False
        for number, (part, written) in enumerate(self.file.parts(self.n_cells)):
            inputs = columns_for(self.model, list(part))
            targets = columns_for_targets(self.targets, list(part), inputs)
            self.file.notices_on(used := [*inputs, *(targets.get(column.name) for column in self.targets)])
            self.file.check_units(used, [*self.model.columns, *self.targets])
            codes, self._used = self.dialect.codes(list(part)), used
            if self.targets:
                part, notices = without_summaries(part.dropna(how="all"))
                self._notices += notices
            read = {name: cells.without(part[name], codes[name]) for name in used if name}
            table = pd.concat([read[name] for name in inputs if name], axis=1)
            if not len(table):
                continue
            if not number:
                matched = Matched.of(table, self.model)
                self._notices += matched.about_absent() + matched.about_fractions(self.model)
            if not has_errors and (errors := about_errors(table)):
                has_errors, self._notices = True, self._notices + errors
            yield Part(table, {own: read[name] for own, name in targets.items()}, written)

    @property
    def notices(self) -> list[str]:
        """About the rows so far."""
        return self.file.notices_on(self._used) + self._notices


@contextmanager
def new_rows(whole: Model, table: str, dialect: Dialect, targets: Sequence[Column] = ()) -> Iterator[NewRows]:
    """An error about the rows names their file."""
    model = first_of(whole)
    columns = [*model.columns, *targets]
    remembered = [f"{column.name}={code}" for column in columns for code in column.codes]
    reading = dialect.model_copy(update={"missing_values": dialect.missing_values + remembered})
    with open_table(
        table, model.names, reading, [column.name for column in columns if column.levels]
    ) as file:
        yield NewRows(model, file, dialect, targets, rows_in_a_part(whole) * len(model.inputs))


def rows_in_a_part(model: Model) -> int:
    return max(1, _CELLS // (len(model.names) + _PER_TARGET * (len(targets_of(model)) - 1)))
