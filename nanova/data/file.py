"""A user's own table, in a file."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from nanova.base.errors import InputError
from nanova.base.settings import Text
from nanova.data import cells
from nanova.data.dataset import Dataset
from nanova.data.distributions import parse
from nanova.data.frames import dataset_of
from nanova.data.source import Source
from nanova.io import limits
from nanova.io.names import resolve, resolve_lists
from nanova.io.paths import expanded
from nanova.io.reading import CellTable, read_table

_SUMMARY_ROW = r"(?i)(grand )?(totals?|sum|count|mean|average|avg|median|min|max|sd|std|stdev|std dev)\.?:?"


class FileTable(Source):
    source: Literal["file"] = "file"
    name: str = "file"
    path: Text
    target: Text
    inputs: list[Text] = Field(default_factory=list)  # If empty, every other column.
    drop: list[Text] = Field(default_factory=list)
    categorical: list[Text] = Field(default_factory=list)
    distributions: list[Text] = Field(default_factory=list)  # Each is COLUMN=family(parameters).
    groups: list[Text] = Field(default_factory=list)  # Each is NAME=COLUMN,COLUMN.

    @property
    def title(self) -> str:
        return Path(self.path).name

    @property
    def file(self) -> Path:
        return expanded(self.path)

    def load(self, rng: np.random.Generator) -> Dataset:
        if self.n_samples and self.n_samples > (n_rows := len(self._dataset.rows)):
            raise InputError(f"dataset.n_samples={self.n_samples}, but {self.path} has {n_rows} usable rows.")
        return self._dataset

    @cached_property
    def _dataset(self) -> Dataset:
        table = read_table(self.file, [self.target])
        try:
            return self._chosen(table)
        except InputError as error:
            raise type(error)(f"{self.path}: {error}") from error

    def _chosen(self, read: CellTable) -> Dataset:
        table, names = read.cells.dropna(how="all"), list(read.cells)
        target = resolve(self.target, names, "target column")
        inputs, dropped, categorical = (
            resolve_lists(listed, names) for listed in (self.inputs, self.drop, self.categorical)
        )
        distributions: dict[str, Any] = {
            resolve(name, names): parse(text)
            for name, text in (
                _assignment(item, "COLUMN=uniform(0, 1)", last=True) for item in self.distributions
            )
        }
        named = [*inputs, *categorical, *distributions]
        kept = [name != target and name not in dropped and name in (inputs or names) for name in names]
        if absent := [name for name in named if name not in table.columns[kept]]:
            why = "the target" if absent[0] == target else "left out"
            raise InputError(f"{absent[0]!r} is named as an input, but it is {why}.")
        limits.check_inputs(sum(kept))
        notices = read.notices_on([target, *table.columns[kept]])
        first = cells.labels(table.iloc[:, 0])
        summary = (first.str.fullmatch(_SUMMARY_ROW) & ~first.duplicated(keep=False))[::-1].cummin()[::-1]
        notices += [f"Row {row} is left out: it sums up the others." for row in table.index[summary]]
        table = table[~summary]
        for n, name in enumerate(names):
            if kept[n] and sum(kept) > 1 and name not in named and _counts_rows(table.iloc[:, n]):
                notices.append(f"Column {name!r} is set aside: it numbers the rows, like an id.")
                kept[n] = False
        dataset = dataset_of(
            table.loc[:, kept],
            table[target],
            categorical=categorical,
            distributions=distributions,
            required=inputs,
        )
        groups = self._groups([column.name for column in dataset.inputs])
        return replace(dataset, notices=(*notices, *dataset.notices), input_groups=groups)

    def _groups(self, names: list[str]) -> dict[str, tuple[int, ...]]:
        groups = {}
        for name, listed in (_assignment(item, "NAME=COLUMN,COLUMN", last=False) for item in self.groups):
            if name in groups:
                raise InputError(f"Two groups are called {name!r}.")
            groups[name] = tuple(sorted(set(map(names.index, resolve_lists([listed], names, "input")))))
        return groups


def _assignment(text: str, form: str, *, last: bool) -> tuple[str, str]:
    """Split at the first = or the last, so that a column's name may hold one."""
    name, _, value = text.rpartition("=") if last else text.partition("=")
    if not (name and value):
        raise InputError(f"Cannot read {text!r}. Write {form}.")
    return name.strip(), value


def _counts_rows(column: pd.Series) -> bool:
    """Whether the column numbers the rows from 0 or 1. A few of them may have been deleted."""
    if list(cells.labels(column.iloc[:1])) not in (["0"], ["1"]):
        return False
    steps = np.diff(pd.to_numeric(column, errors="coerce"))
    return bool((steps >= 1).all() and np.mean(steps == 1) >= 0.9)
