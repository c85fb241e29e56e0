"""Build datasets from a user's file, following the options of `nanova fit`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from nanova.base.defaults import LinkName
from nanova.base.errors import InputError
from nanova.base.settings import NonEmptyText
from nanova.data.column import Column
from nanova.data.correlation import split_correlations
from nanova.data.dataset import Dataset
from nanova.data.distributions import parse_distribution, split_declaration
from nanova.data.ingest.from_frame import build_datasets
from nanova.data.ingest.source import DataSource
from nanova.data.ingest.split_rules import by_group, by_row, by_table, by_time
from nanova.data.links import IDENTITY
from nanova.data.parsing.cells import mask_missing_codes
from nanova.data.parsing.id_columns import is_row_counter, set_aside_notice
from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect, OpenTable, open_table
from nanova.data.parsing.targets import booleans_as_labels
from nanova.data.parsing.times import NUMBER_FORMAT
from nanova.data.parsing.total_rows import drop_summary_rows
from nanova.io import limits
from nanova.io.files import file_checksum
from nanova.io.names import bare_name, fold_name, resolve_name, resolve_name_lists, resolve_pattern
from nanova.io.paths import expand_home


class FileTable(Dialect, DataSource):
    """A user's table in a file, with the options that say how to read it and what its columns are for.

    At most one of `split_by`, `split_time`, `split_rows` and `test` may be set.

    Attributes
    ----------
    path
        The file, or "-" for standard input.
    target
        One or more columns, or patterns such as CB_*.
    curve
        Whether the targets are ordered samples of one quantity.
    link
        The link function. By default it is the identity, and the logit for a target of text.
    weight
        The column of row weights.
    monotone
        Each is COLUMN=increasing or COLUMN=decreasing.
    inputs
        The input columns. If empty, every column that has no other role.
    drop
        Columns to leave out.
    categorical
        Inputs that are categories, even if they look like numbers.
    distributions
        Declared input distributions. Each is COLUMN=family(parameters).
    correlations
        Declared correlations of the inputs. Each is COLUMN,COLUMN=0.8.
    deterministic
        Whether the targets have no noise.
    groups
        Inputs to report as one. Each is NAME=COLUMN,COLUMN.
    split_by
        A column of group labels. Whole groups are held out.
    split_time
        A column of times. Later rows are held out.
    split_rows
        Whether to hold out single rows, even if they come in clusters.
    time_format
        The format of the `split_time` column, such as %d.%m.%y.
    test
        A second table, whose rows are the held-out ones.
    """

    source: Literal["file"] = "file"
    name: str = "file"
    path: NonEmptyText
    target: NonEmptyText | list[NonEmptyText]
    curve: bool = False
    link: LinkName | None = None
    weight: NonEmptyText | None = None
    monotone: list[NonEmptyText] = Field(default_factory=list)
    inputs: list[NonEmptyText] = Field(default_factory=list)
    drop: list[NonEmptyText] = Field(default_factory=list)
    categorical: list[NonEmptyText] = Field(default_factory=list)
    distributions: list[NonEmptyText] = Field(default_factory=list)
    correlations: list[NonEmptyText] = Field(default_factory=list)
    deterministic: bool = False
    groups: list[NonEmptyText] = Field(default_factory=list)
    split_by: NonEmptyText | None = None
    split_time: NonEmptyText | None = None
    split_rows: bool = False
    time_format: NonEmptyText | None = None
    test: NonEmptyText | None = None

    @property
    def title(self) -> str:
        """The file's name."""
        return "standard input" if self.path == STANDARD_INPUT else Path(self.path).name

    @property
    def files(self) -> list[Path]:
        """The table and the test table, unless they come from standard input."""
        return [expand_home(path) for path in (self.path, self.test) if path and path != STANDARD_INPUT]

    def load(self, rng: np.random.Generator) -> Dataset:
        """Return the dataset for an experiment, which must have a single target."""
        dataset, *others = self.datasets
        if others or self.curve:
            raise InputError("An experiment has one target. For several, or for a curve, use nanova fit.")
        n_rows = len(dataset.rows)
        if self.n_samples and self.n_samples > n_rows:
            raise InputError(f"dataset.n_samples={self.n_samples}, but {self.path} has {n_rows} usable rows.")
        return dataset

    @cached_property
    def datasets(self) -> list[Dataset]:
        """One dataset for each target, or one for a curve.

        The first access reads the file. The result is kept, since standard input can be read only once.
        """
        if sum(map(bool, (self.split_by, self.split_time, self.split_rows, self.test))) > 1:
            raise InputError("Choose one way to say what is new: split_by, split_time, split_rows or test.")
        if self.time_format and not self.split_time:
            raise InputError("--time-format is the format of the column that --split-time names. Add that.")
        if self.scales and not self.test:
            raise InputError("--scale converts new rows to the fitted ones' unit, so it needs --test.")

        with open_table(self.path, self._targets, self, self._text_columns()) as file:
            datasets = self._read_datasets(file)
        if self.test:
            categorical = [column.name for column in datasets[0].inputs if column.levels]
            with open_table(self.test, self._targets, self, categorical) as file:
                table, notices = drop_summary_rows(file.read_all())
                datasets = [by_table(data, table, file, self, self.test, notices) for data in datasets]
        if self.path == STANDARD_INPUT or not self.files[0].is_file():  # A pipe cannot be read again.
            return datasets
        checksum = file_checksum(self.files[0])
        return [replace(dataset, checksum=checksum) for dataset in datasets]

    def declared(self) -> dict[str, Any]:
        """Return the declared distributions, by the names that the user typed."""
        declared = {}
        for item in self.distributions:
            name, text = split_declaration(item)
            if not (name and text):
                raise InputError(f"Cannot read {item!r}. Write COLUMN=uniform(0, 1).")
            declared[name] = parse_distribution(text)
        return declared

    @property
    def _targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target

    def _text_columns(self) -> list[str]:
        """List the columns that must keep their spelling: categories, group labels and dates.

        The header is not known yet, so these are the names as the user typed them.
        """
        names = _split_commas(self.categorical)
        inputs = _split_commas(self.inputs) + list(self.declared())
        if self.split_by and bare_name(self.split_by) not in map(bare_name, inputs):
            names.append(self.split_by)
        if self.split_time and self.time_format not in (None, NUMBER_FORMAT):
            names.append(self.split_time)
        return names

    def _read_datasets(self, file: OpenTable) -> list[Dataset]:
        table = file.read_all()
        names = list(table)
        roles = _ColumnRoles(self, self._targets, names)
        is_input = [name in roles.inputs for name in names]  # By position, since names may repeat.
        limits.check_input_count(sum(is_input))

        table, notices = drop_summary_rows(table)
        codes = self.missing_codes_by_column(names)
        for k, name in enumerate(names):
            if codes[name]:
                table.isetitem(k, mask_missing_codes(table.iloc[:, k], codes[name]))
            is_optional = is_input[k] and name not in roles.required and sum(is_input) > 1
            if is_optional and is_row_counter(table.iloc[:, k], file.units.get(name)):
                notices.append(set_aside_notice(name, "numbers the rows, like an id"))
                is_input[k] = False
        not_inputs = [*roles.targets, roles.split, roles.weight]
        notices = file.diagnose_columns([*not_inputs, *table.columns[is_input]]) + notices
        notices += file.diagnose_merged_targets(roles.targets)

        datasets = build_datasets(
            table.loc[:, is_input],
            [booleans_as_labels(table[name]) for name in roles.targets],
            link=self.link or IDENTITY.name,
            curve=self.curve,
            weight=table[roles.weight] if roles.weight else None,
            monotone=roles.monotone,
            categorical=roles.categorical,
            distributions=roles.distributions,
            required=roles.required,
            units=file.units,
            real_values=self.real_values_by_column(names),
            correlation=split_correlations(self.correlations, names) or None,
            deterministic=self.deterministic,
        )
        inputs = [column.name for column in datasets[0].inputs]
        unused = table.loc[:, ~table.columns.isin(not_inputs + inputs)]
        datasets = [self._with_split_rule(dataset, table, roles.split) for dataset in datasets]
        return [
            replace(
                _with_missing_codes(dataset, codes),
                diagnostics=(*notices, *dataset.diagnostics),
                input_groups=self._resolve_groups(inputs),
                unused_columns=unused.iloc[dataset.table_positions],
                layout=file.csv_layout(dataset.inputs),
            )
            for dataset in datasets
        ]

    def _resolve_groups(self, inputs: list[str]) -> dict[str, tuple[int, ...]]:
        groups = {}
        for item in self.groups:
            name, listed = _split_assignment(item, "NAME=COLUMN,COLUMN", at_last=False)
            if name in groups:
                raise InputError(f"Two groups are called {name!r}.")
            columns = resolve_name_lists([listed], inputs, "input")
            groups[name] = tuple(k for k, column in enumerate(inputs) if column in columns)
        return groups

    def _with_split_rule(self, dataset: Dataset, table: pd.DataFrame, column: str | None) -> Dataset:
        if self.split_by:
            return by_group(dataset, table[column])
        if self.split_time:
            return by_time(dataset, table[column], self.time_format)
        return by_row(dataset) if self.split_rows else dataset


class _ColumnRoles:
    """The options that name columns, resolved to the table's exact headings and checked for conflicts.

    `inputs` are all the candidates. The `required` ones were named by an option, and are never set aside.
    """

    def __init__(self, options: FileTable, target_patterns: list[str], names: list[str]) -> None:
        split = options.split_by or options.split_time
        self.split = split and resolve_name(split, names)
        self.weight = options.weight and resolve_name(options.weight, names, "weight column")
        listed = resolve_name_lists(options.inputs, names)
        dropped = resolve_name_lists(options.drop, names)
        self.categorical = resolve_name_lists(options.categorical, names)
        auxiliary = set(filter(None, [self.split, self.weight]))

        spared = {*listed, *dropped, *auxiliary}
        matches = [resolve_pattern(pattern, names, "target column", spared) for pattern in target_patterns]
        self.targets = list(dict.fromkeys(name for match in matches for name in match))
        if self.split in self.targets:
            raise InputError(f"{self.split!r} is the target, so the rows cannot be split by it.")
        if self.weight in self.targets:
            raise InputError(f"{self.weight!r} is the target, so it cannot be the weight too.")

        self.monotone: dict[str, str] = {}
        for item in options.monotone:
            name, trend = _split_assignment(item, "COLUMN=increasing")
            name = resolve_name(name, names)
            if self.monotone.setdefault(name, fold_name(trend)) != fold_name(trend):
                raise InputError(f"{name!r} is to be both {self.monotone[name]} and {trend}. Choose one.")
        self.distributions = {
            resolve_name(name, names): stated for name, stated in options.declared().items()
        }

        self.required = [*listed, *self.categorical, *self.distributions, *self.monotone]
        self.inputs = set(listed or names) - {*self.targets, *dropped} - auxiliary.difference(self.required)
        for name in self.required:
            if name not in self.inputs:
                why = "the target" if name in self.targets else "left out"
                raise InputError(f"{name!r} is named as an input, but it is {why}.")


def _with_missing_codes(dataset: Dataset, codes: dict[str, tuple[str, ...]]) -> Dataset:
    """Record each column's codes for a missing value, so that they are recognised in new rows too."""

    def with_codes(column: Column) -> Column:
        return replace(column, codes=codes.get(column.name, ()))

    inputs = tuple(map(with_codes, dataset.inputs))
    curve = dataset.curve and dataset.curve._replace(columns=tuple(map(with_codes, dataset.curve.columns)))
    return replace(dataset, inputs=inputs, target=with_codes(dataset.target), curve=curve)


def _split_commas(items: Sequence[str]) -> list[str]:
    """List every name that the items could mean: each item as a whole, and its parts between commas."""
    return [*items, *(name for item in items for name in item.split(","))]


def _split_assignment(text: str, form: str, *, at_last: bool = True) -> tuple[str, str]:
    """Split NAME=VALUE at the first = or the last, so that a column's name on the other side may hold one."""
    name, _, value = text.rpartition("=") if at_last else text.partition("=")
    if not (name and value):
        raise InputError(f"Cannot read {text!r}. Write {form}.")
    return name.strip(), value
