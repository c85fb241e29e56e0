"""A user's own table, in a file."""

from dataclasses import replace
from functools import cached_property
from hashlib import file_digest
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nanova.base.errors import InputError
from nanova.base.settings import Text
from nanova.data import cells, separating
from nanova.data.bookkeeping import counts_rows, set_aside
from nanova.data.dataset import Dataset
from nanova.data.distributions import parse
from nanova.data.frames import dataset_of, target_values
from nanova.data.notices import about_errors
from nanova.data.source import Source
from nanova.data.summaries import without_summaries
from nanova.data.table import STANDARD_INPUT, Dialect, OpenTable, open_table
from nanova.io import limits
from nanova.io.names import bare, find, resolve, resolve_lists
from nanova.io.paths import expanded


class FileTable(Dialect, Source):
    source: Literal["file"] = "file"
    name: str = "file"
    path: Text
    target: Text
    inputs: list[Text] = Field(default_factory=list)  # If empty, every other column.
    drop: list[Text] = Field(default_factory=list)
    categorical: list[Text] = Field(default_factory=list)
    distributions: list[Text] = Field(default_factory=list)  # Each is COLUMN=family(parameters).
    groups: list[Text] = Field(default_factory=list)  # Each is NAME=COLUMN,COLUMN.
    # What is new: another group, a later time, or the rows of a second table.
    split_by: Text | None = None
    split_time: Text | None = None
    test: Text | None = None

    @property
    def title(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else Path(self.path).name

    @property
    def files(self) -> list[Path]:
        return [expanded(path) for path in (self.path, self.test) if path and path != STANDARD_INPUT]

    def load(self, rng: np.random.Generator) -> Dataset:
        if self.n_samples and self.n_samples > (n_rows := len(self._dataset.rows)):
            raise InputError(f"dataset.n_samples={self.n_samples}, but {self.path} has {n_rows} usable rows.")
        return self._dataset

    @cached_property
    def _dataset(self) -> Dataset:
        if sum(map(bool, (self.split_by, self.split_time, self.test))) > 1:
            raise InputError("Choose one way to say what is new: split_by, split_time or test.")
        with open_table(self.path, [self.target], self, self._labels) as file:
            dataset = self._chosen(file)
        if self.test:
            categorical = [column.name for column in dataset.inputs if column.levels]
            with open_table(self.test, [self.target], self, categorical) as file:
                dataset = self._tested(dataset, file, self.test)
        if self.path == STANDARD_INPUT or not self.files[0].is_file():  # A pipe cannot be read again.
            return dataset
        with self.files[0].open("rb") as content:
            return replace(dataset, checksum=file_digest(content, "sha256").hexdigest())

    @property
    def _labels(self) -> list[str]:
        """The columns whose spelling counts, before the header is known: categories, and groups."""
        inputs = [*_spread(self.inputs), *(item.rpartition("=")[0] for item in self.distributions)]
        groups = [self.split_by] if self.split_by and bare(self.split_by) not in map(bare, inputs) else []
        return [*_spread(self.categorical), *groups]

    def _tested(self, dataset: Dataset, file: OpenTable, path: str) -> Dataset:
        table, notices = without_summaries(file.whole())
        columns = (dataset.target, *dataset.inputs)
        found: list[str | None] = [resolve(self.target, list(table), "target column")]
        found += [find(column.name, list(table)) for column in dataset.inputs]
        notices += file.notices_on(found) + about_errors(table[list(filter(None, found[1:]))])
        file.check_units(found, columns)
        target = target_values(
            cells.without(table[found[0]], dataset.target.codes), dataset.target.stated_unit
        )
        dataset = separating.by_table(dataset, table, target, Path(path).name)
        return replace(dataset, notices=(*dataset.notices, *(f"{path}: {text}" for text in notices)))

    def _chosen(self, file: OpenTable) -> Dataset:
        names = list(table := file.whole())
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
        table, notices = without_summaries(table)
        codes = self.codes(names)
        for n, name in enumerate(names):
            if codes[name]:
                table.isetitem(n, cells.without(table.iloc[:, n], codes[name]))
        for n, name in enumerate(names):
            if kept[n] and sum(kept) > 1 and name not in named and counts_rows(table.iloc[:, n]):
                notices.append(set_aside(name, "numbers the rows, like an id"))
                kept[n] = False
        notices = file.notices_on([target, splitting, *table.columns[kept]]) + notices
        dataset = dataset_of(
            table.loc[:, kept],
            table[target],
            categorical=categorical,
            distributions=distributions,
            required=inputs,
            units=file.units,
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

    def _groups(self, names: list[str]) -> dict[str, tuple[int, ...]]:
        groups = {}
        for name, listed in (_assignment(item, "NAME=COLUMN,COLUMN", last=False) for item in self.groups):
            if name in groups:
                raise InputError(f"Two groups are called {name!r}.")
            groups[name] = tuple(sorted(set(map(names.index, resolve_lists([listed], names, "input")))))
        return groups


def _spread(items: list[str]) -> list[str]:
    """An item may be one name, or several with commas between them."""
    return [*items, *(name for item in items for name in item.split(","))]


def _assignment(text: str, form: str, *, last: bool) -> tuple[str, str]:
    """Split at the first = or the last, so that a column's name may hold one."""
    name, _, value = text.rpartition("=") if last else text.partition("=")
    if not (name and value):
        raise InputError(f"Cannot read {text!r}. Write {form}.")
    return name.strip(), value
