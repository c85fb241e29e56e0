"""A user's own table, in a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from nanova.base.defaults import LinkName
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.settings import NonEmptyText
from nanova.data import curves
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.distributions import parse_distribution
from nanova.data.ingest import split_rules
from nanova.data.ingest.from_frame import build_datasets
from nanova.data.ingest.source import DataSource
from nanova.data.links import IDENTITY
from nanova.data.parsing import cells
from nanova.data.parsing.headings import match_headings
from nanova.data.parsing.id_columns import counts_rows, set_aside
from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect, OpenTable, open_table
from nanova.data.parsing.suspect_values import check_new_missing_codes, check_percentages, rescale_cells
from nanova.data.parsing.targets import parse_target_values, weights_of
from nanova.data.parsing.times import NUMBER
from nanova.data.parsing.total_rows import drop_summary_rows
from nanova.data.screening.table_warnings import check_spreadsheet_errors
from nanova.io import limits
from nanova.io.files import file_checksum
from nanova.io.names import bare, find_name, folded, resolve_name, resolve_name_lists, resolve_pattern
from nanova.io.paths import expand_home


class FileTable(Dialect, DataSource):
    source: Literal["file"] = "file"
    name: str = "file"
    path: NonEmptyText
    target: NonEmptyText | list[NonEmptyText]  # Each is a column, or a pattern such as CB_*.
    curve: bool = False
    link: LinkName | None = None  # By default the identity, and the logit for text.
    weight: NonEmptyText | None = None
    monotone: list[NonEmptyText] = Field(
        default_factory=list
    )  # Each is COLUMN=increasing or COLUMN=decreasing.
    inputs: list[NonEmptyText] = Field(default_factory=list)  # If empty, every other column.
    drop: list[NonEmptyText] = Field(default_factory=list)
    categorical: list[NonEmptyText] = Field(default_factory=list)
    distributions: list[NonEmptyText] = Field(default_factory=list)  # Each is COLUMN=family(parameters).
    groups: list[NonEmptyText] = Field(default_factory=list)  # Each is NAME=COLUMN,COLUMN.
    # What is new: another group, a later time, or the rows of a second table.
    split_by: NonEmptyText | None = None
    split_time: NonEmptyText | None = None
    split_rows: bool = False  # Another row, even of a known cluster.
    time_format: NonEmptyText | None = None  # Of that column, such as %d.%m.%y.
    test: NonEmptyText | None = None

    @property
    def title(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else Path(self.path).name

    @property
    def files(self) -> list[Path]:
        return [expand_home(path) for path in (self.path, self.test) if path and path != STANDARD_INPUT]

    def load(self, rng: np.random.Generator) -> Dataset:
        dataset, *others = self.datasets
        if others or self.curve:
            raise InputError("An experiment has one target. For several, or for a curve, use nanova fit.")
        if self.n_samples and self.n_samples > (n_rows := len(dataset.rows)):
            raise InputError(f"dataset.n_samples={self.n_samples}, but {self.path} has {n_rows} usable rows.")
        return dataset

    @cached_property
    def datasets(self) -> list[Dataset]:
        """One for each target, or one for a curve."""
        if sum(map(bool, (self.split_by, self.split_time, self.split_rows, self.test))) > 1:
            raise InputError("Choose one way to say what is new: split_by, split_time, split_rows or test.")
        if self.time_format and not self.split_time:
            raise InputError("--time-format is the format of the column that --split-time names. Add that.")
        if self.scales and not self.test:
            raise InputError("--scale converts new rows to the fitted ones' unit, so it needs --test.")
        with open_table(self.path, self._targets, self, self._labels) as file:
            datasets = self._chosen(file)
        if self.test:
            categorical = [column.name for column in datasets[0].inputs if column.levels]
            with open_table(self.test, self._targets, self, categorical) as file:
                table, notices = drop_summary_rows(file.read_all())
                datasets = [self._tested(dataset, table, file, notices) for dataset in datasets]
        if self.path == STANDARD_INPUT or not self.files[0].is_file():  # A pipe cannot be read again.
            return datasets
        checksum = file_checksum(self.files[0])
        return [replace(dataset, checksum=checksum) for dataset in datasets]

    @property
    def _targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target

    @property
    def _labels(self) -> list[str]:
        """The columns whose spelling counts, before the header is known: categories, groups and dates."""
        inputs = [*_spread(self.inputs), *(item.rpartition("=")[0] for item in self.distributions)]
        groups = [self.split_by] if self.split_by and bare(self.split_by) not in map(bare, inputs) else []
        dates = [self.split_time] if self.split_time and self.time_format not in (None, NUMBER) else []
        return [*_spread(self.categorical), *groups, *dates]

    def _tested(
        self, dataset: Dataset, table: pd.DataFrame, file: OpenTable, notices: list[Diagnostic]
    ) -> Dataset:
        """A test table without the column of weights has equal ones."""
        assert self.test
        names, samples = list(table), dataset.curve
        columns = samples.columns if samples else [dataset.target]
        fitted = dataset.layout.header if dataset.layout else ()
        found = match_headings([*columns, *dataset.inputs], names, fitted)
        targets = [
            heading or resolve_name(column.name, names, "target column")
            for column, heading in zip(columns, found, strict=False)
        ]
        inputs = found[len(columns) :]
        weight = dataset.weight_name and find_name(dataset.weight_name, names)
        notices = notices + file.diagnose_columns([*targets, weight, *inputs])
        notices += file.diagnose_merged_targets(targets) + check_spreadsheet_errors(
            table[list(filter(None, inputs))]
        )
        file.check_units([*targets, *inputs], [*columns, *dataset.inputs])
        given = [
            _as_target(cells.mask_missing_codes(table[name], one.codes))
            for name, one in zip(targets, columns, strict=True)
        ]
        weights = weights_of(table[weight]) if weight else np.ones(len(table))
        if samples:
            values = curves.read_curve_values(given, columns)
            y = np.where(usable := ~np.isnan(values).all(axis=1), 0.0, np.nan)  # The components come later.
            joined = np.vstack([samples.values, values[usable & (weights > 0)]])
            dataset = replace(dataset, curve=samples._replace(values=joined))
        else:
            y = parse_target_values(given[0], dataset.target, dataset.link.name)
        real, factors = (
            self.real_values_by_column(list(fitted)),
            self.scale_factors([one.name for one in dataset.inputs]),
        )
        for k, (column, heading) in enumerate(zip(dataset.inputs, inputs, strict=True)):
            if heading and (name := column.name) in factors:
                old = dataset.rows.observed_values(k)
                new = rescale_cells(
                    table[heading], column, factors[name], old.min(), old.max(), real.get(name, ())
                )
                table = table.assign(**{heading: new})
        dataset = split_rules.by_table(dataset, table, inputs, y, weights, Path(self.test).name)
        notices += _screened(dataset, real, factors, in_workbook=file.is_workbook)
        named = (notice.prefixed(self.test) for notice in notices)
        return replace(dataset, diagnostics=(*dataset.diagnostics, *named))

    def _chosen(self, file: OpenTable) -> list[Dataset]:
        names = list(table := file.read_all())
        splitting = (given := self.split_by or self.split_time) and resolve_name(given, names)
        weight = self.weight and resolve_name(self.weight, names, "weight column")
        inputs, dropped, categorical = (
            resolve_name_lists(listed, names) for listed in (self.inputs, self.drop, self.categorical)
        )
        spared = [*inputs, *dropped, *filter(None, [splitting, weight])]
        found = (
            name for item in self._targets for name in resolve_pattern(item, names, "target column", spared)
        )
        targets = list(dict.fromkeys(found))
        if splitting in targets:
            raise InputError(f"{splitting!r} is the target, so the rows cannot be split by it.")
        if weight in targets:
            raise InputError(f"{weight!r} is the target, so it cannot be the weight too.")
        monotone = self._monotone(names)
        distributions: dict[str, Any] = {
            resolve_name(name, names): parse_distribution(text)
            for name, text in (
                _assignment(item, "COLUMN=uniform(0, 1)", last=True) for item in self.distributions
            )
        }
        named = [*inputs, *categorical, *distributions, *monotone]
        dropped += [name for name in (splitting, weight) if name and name not in named]
        kept = [name not in targets and name not in dropped and name in (inputs or names) for name in names]
        if absent := [name for name in named if name not in table.columns[kept]]:
            why = "the target" if absent[0] in targets else "left out"
            raise InputError(f"{absent[0]!r} is named as an input, but it is {why}.")
        limits.check_input_count(sum(kept))
        table, notices = drop_summary_rows(table)
        codes = self.missing_codes_by_column(names)
        for n, name in enumerate(names):
            if codes[name]:
                table.isetitem(n, cells.mask_missing_codes(table.iloc[:, n], codes[name]))
        for n, name in enumerate(names):
            if (
                kept[n]
                and sum(kept) > 1
                and name not in named
                and counts_rows(table.iloc[:, n], file.units.get(name))
            ):
                notices.append(set_aside(name, "numbers the rows, like an id"))
                kept[n] = False
        notices = file.diagnose_columns([*targets, splitting, weight, *table.columns[kept]]) + notices
        notices += file.diagnose_merged_targets(targets)
        datasets = build_datasets(
            table.loc[:, kept],
            [_as_target(table[name]) for name in targets],
            link=self.link or IDENTITY.name,
            curve=self.curve,
            weight=table[weight] if weight else None,
            monotone=monotone,
            categorical=categorical,
            distributions=distributions,
            required=inputs,
            units=file.units,
            real_values=self.real_values_by_column(names),
        )
        used = [column.name for column in datasets[0].inputs]
        unused = table.loc[:, ~table.columns.isin([*targets, splitting, weight, *used])]

        def coded(columns: Sequence[Column]) -> tuple[Column, ...]:
            return tuple(replace(column, codes=codes.get(column.name, ())) for column in columns)

        def completed(dataset: Dataset) -> Dataset:
            if self.split_by:
                dataset = split_rules.by_group(dataset, table[splitting])
            elif self.split_time:
                dataset = split_rules.by_time(dataset, table[splitting], self.time_format)
            elif self.split_rows:
                dataset = split_rules.by_row(dataset)
            return replace(
                dataset,
                inputs=coded(dataset.inputs),
                target=coded([dataset.target])[0],
                curve=dataset.curve and dataset.curve._replace(columns=coded(dataset.curve.columns)),
                diagnostics=(*notices, *dataset.diagnostics),
                input_groups=self._groups(used),
                unused_columns=unused.iloc[dataset.table_positions],
                layout=file.layout(dataset.inputs),
            )

        return list(map(completed, datasets))

    def _monotone(self, names: list[str]) -> dict[str, str]:
        ways: dict[str, str] = {}
        for name, way in (_assignment(item, "COLUMN=increasing", last=True) for item in self.monotone):
            if ways.setdefault(column := resolve_name(name, names), folded(way)) != folded(way):
                raise InputError(f"{column!r} is to be both {ways[column]} and {way}. Choose one.")
        return ways

    def _groups(self, names: list[str]) -> dict[str, tuple[int, ...]]:
        groups = {}
        for name, listed in (_assignment(item, "NAME=COLUMN,COLUMN", last=False) for item in self.groups):
            if name in groups:
                raise InputError(f"Two groups are called {name!r}.")
            groups[name] = tuple(sorted(set(map(names.index, resolve_name_lists([listed], names, "input")))))
        return groups


def _screened(
    dataset: Dataset,
    real_values: Mapping[str, Collection[float]],
    scaled: Collection[str],
    *,
    in_workbook: bool,
) -> list[Diagnostic]:
    """Stop at a code or a fraction in the test table, as at one in new rows. Returns the lesser warnings."""
    assert dataset.split_rule.test is not None
    fitted, tested = (np.c_[rows.x, rows.y].T for rows in (dataset.rows, dataset.split_rule.test))
    warnings = list[Diagnostic]()
    for column, old, new in zip([*dataset.inputs, dataset.target], fitted, tested, strict=True):
        if not column.levels and column.name not in scaled and (old := old[~np.isnan(old)]).size:
            check_new_missing_codes(column.name, new, old.min(), old.max(), real_values.get(column.name, ()))
            warnings += (
                check_percentages(column, new, old, in_workbook=in_workbook)
                if column in dataset.inputs
                else []
            )
    return warnings


def _as_target(column: pd.Series) -> pd.Series:
    """A workbook's TRUE and FALSE are two classes, as they are in its CSV."""
    return cells.to_labels(column) if column.dtype.kind == "b" else column


def _spread(items: list[str]) -> list[str]:
    """An item may be one name, or several with commas between them."""
    return [*items, *(name for item in items for name in item.split(","))]


def _assignment(text: str, form: str, *, last: bool) -> tuple[str, str]:
    """Split at the first = or the last, so that a column's name may hold one."""
    name, _, value = text.rpartition("=") if last else text.partition("=")
    if not (name and value):
        raise InputError(f"Cannot read {text!r}. Write {form}.")
    return name.strip(), value
