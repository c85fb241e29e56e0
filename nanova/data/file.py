"""A user's own table, in a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from hashlib import file_digest
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from nanova.base.errors import InputError
from nanova.base.settings import Text
from nanova.data import cells, separating
from nanova.data.dataset import Dataset
from nanova.data.distributions import parse
from nanova.data.frames import dataset_of, set_aside, target_values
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
    missing_values: list[Text] = Field(default_factory=list)  # Each is TEXT, or COLUMN=TEXT.
    # What is new: another group, a later time, or the rows of a second table.
    split_by: Text | None = None
    split_time: Text | None = None
    test: Text | None = None

    @property
    def title(self) -> str:
        return Path(self.path).name

    @property
    def files(self) -> list[Path]:
        return [expanded(path) for path in (self.path, self.test) if path]

    def load(self, rng: np.random.Generator) -> Dataset:
        if self.n_samples and self.n_samples > (n_rows := len(self._dataset.rows)):
            raise InputError(f"dataset.n_samples={self.n_samples}, but {self.path} has {n_rows} usable rows.")
        return self._dataset

    @cached_property
    def _dataset(self) -> Dataset:
        if sum(map(bool, (self.split_by, self.split_time, self.test))) > 1:
            raise InputError("Choose one way to say what is new: split_by, split_time or test.")
        with _reading(self.path, self.target) as read:
            dataset = self._chosen(read)
        if self.test:
            with _reading(self.test, self.target) as read:
                table, notices = _without_summaries(read.cells.dropna(how="all"))
                target = cells.without(
                    table[resolve(self.target, list(table), "target column")], dataset.target.codes
                )
                dataset = separating.by_table(dataset, table, target_values(target), Path(self.test).name)
            notices += read.notices_on([column.name for column in (dataset.target, *dataset.inputs)])
            dataset = replace(
                dataset, notices=(*dataset.notices, *(f"{self.test}: {text}" for text in notices))
            )
        if not (path := self.files[0]).is_file():  # A pipe cannot be read again.
            return dataset
        with path.open("rb") as file:
            return replace(dataset, checksum=file_digest(file, "sha256").hexdigest())

    def _chosen(self, read: CellTable) -> Dataset:
        table, names = read.cells.dropna(how="all"), list(read.cells)
        target = resolve(self.target, names, "target column")
        splitting = (given := self.split_by or self.split_time) and resolve(given, names)
        if splitting == target:
            raise InputError(f"{target!r} is the target, so the rows cannot be split by it.")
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
        dropped += [splitting] if splitting and splitting not in named else []
        kept = [name != target and name not in dropped and name in (inputs or names) for name in names]
        if absent := [name for name in named if name not in table.columns[kept]]:
            why = "the target" if absent[0] == target else "left out"
            raise InputError(f"{absent[0]!r} is named as an input, but it is {why}.")
        limits.check_inputs(sum(kept))
        table, notices = _without_summaries(table)
        notices, codes = read.notices_on([target, *table.columns[kept]]) + notices, self._codes(names)
        for n, name in enumerate(names):
            table.isetitem(n, cells.without(table.iloc[:, n], codes[name]))
        for n, name in enumerate(names):
            if kept[n] and sum(kept) > 1 and name not in named and _counts_rows(table.iloc[:, n]):
                notices.append(set_aside(name, "numbers the rows, like an id"))
                kept[n] = False
        dataset = dataset_of(
            table.loc[:, kept],
            table[target],
            categorical=categorical,
            distributions=distributions,
            required=inputs,
        )
        if splitting:
            dataset = (separating.by_group if self.split_by else separating.by_time)(
                dataset, table[splitting]
            )
        used = [column.name for column in dataset.inputs]
        return replace(
            dataset,
            inputs=tuple(replace(column, codes=codes[column.name]) for column in dataset.inputs),
            target=replace(dataset.target, codes=codes[target]),
            notices=(*notices, *dataset.notices),
            input_groups=self._groups(used),
            unused=table.iloc[dataset.origin, ~table.columns.isin([target, splitting, *used])],
        )

    def _codes(self, names: list[str]) -> dict[str, tuple[str, ...]]:
        """By column, the cells that stand for a missing value."""
        codes: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
        for item in self.missing_values:
            name, _, text = item.rpartition("=")
            for column in [resolve(name, names)] if name else codes:
                codes[column] += (text if name else item,)
        return codes

    def _groups(self, names: list[str]) -> dict[str, tuple[int, ...]]:
        groups = {}
        for name, listed in (_assignment(item, "NAME=COLUMN,COLUMN", last=False) for item in self.groups):
            if name in groups:
                raise InputError(f"Two groups are called {name!r}.")
            groups[name] = tuple(sorted(set(map(names.index, resolve_lists([listed], names, "input")))))
        return groups


@contextmanager
def _reading(path: str, target: str) -> Iterator[CellTable]:
    """The file's cells. An error about them names the file."""
    table = read_table(expanded(path), [target])
    try:
        yield table
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


def _without_summaries(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    first = cells.labels(table.iloc[:, 0])
    summary = (first.str.fullmatch(_SUMMARY_ROW) & ~first.duplicated(keep=False))[::-1].cummin()[::-1]
    advice = "it sums up the others. If it does not, change its first cell"
    return table[~summary], [f"Row {row} is left out: {advice}." for row in table.index[summary]]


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
