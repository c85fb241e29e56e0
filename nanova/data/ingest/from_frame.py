"""A user's table as datasets, with a notice for everything that is left out or looks wrong."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.defaults import DIRECTIONS
from nanova.base.diagnostics import messages
from nanova.base.errors import DataError, InputError, unknown_choice_error
from nanova.data.column import Column
from nanova.data.curves import CurvePCA, read_curve_targets
from nanova.data.dataset import CurveTargets, Dataset, SplitRule
from nanova.data.distributions import ScipyDistribution
from nanova.data.links import IDENTITY
from nanova.data.parsing import cells
from nanova.data.parsing.id_columns import set_aside, why_no_input
from nanova.data.parsing.suspect_values import refuse_codes
from nanova.data.parsing.targets import Target, target_of, weights_of
from nanova.data.rows import Rows
from nanova.data.screening.failures import FailedRuns
from nanova.data.screening.row_groups import find_row_groups
from nanova.data.screening.table_warnings import (
    check_input_column,
    check_missing_targets,
    check_row_coverage,
    check_spreadsheet_errors,
    check_target_column,
    check_weight_balance,
)
from nanova.io import limits
from nanova.io.names import find_name


def build_dataset(table: pd.DataFrame, target: pd.Series, **options: Any) -> Dataset:
    return build_datasets(table, [target], **options)[0]


def build_datasets(
    table: pd.DataFrame,
    targets: Sequence[pd.Series],
    *,
    link: str = IDENTITY.name,
    curve: bool = False,
    weight: pd.Series | None = None,
    monotone: Mapping[str, Any] | None = None,
    categorical: Collection[str] = (),
    distributions: Mapping[str, Any] | None = None,
    required: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    real_values: Mapping[str, Collection[float]] | None = None,
) -> list[Dataset]:
    """A dataset for each target. They have the same inputs, and each has the rows where its target is known.
    A curve is one dataset.

    The arguments name columns exactly, and a column that one of them names is never set aside. A number that
    looks like a code for a missing value is an error, unless it is among the `real_values`. If those are
    None, no number is a code.
    """
    distributions, units, monotone = distributions or {}, units or {}, monotone or {}
    limits.check_input_count(table.shape[1])
    limits.check_size(*table.shape)
    limits.check_targets(len(table), len(targets), curve=curve)
    for name in table.columns[table.columns.duplicated()]:
        find_name(name, list(table))
    table = pd.concat([cells.with_default_dtype(column) for _, column in table.items()] or [table], axis=1)
    weights = np.ones(len(table)) if weight is None else weights_of(cells.with_default_dtype(weight))
    whole, places = table if weights.all() else table[weights > 0], np.flatnonzero(weights)
    targets = [cells.with_default_dtype(given).iloc[places] for given in targets]
    if curve and (link != IDENTITY.name or monotone):
        raise InputError(
            "A curve is fitted through its components, which can take neither a link nor a monotone effect. "
            "Fit the samples as several targets, or give their logarithms."
        )
    fewest = limits.MIN_ROWS if len(whole) == len(table) else limits.MIN_DISTINCT_ROWS
    samples = read_curve_targets(targets, units) if curve else None
    read = (
        [_leading(samples, weights[places])]
        if samples
        else [target_of(given, link, units.get(str(given.name)), fewest) for given in targets]
    )
    wanted = np.any([np.isfinite(target.y) for target in read], axis=0)
    table, named = (
        whole if wanted.all() else whole[wanted],
        {*categorical, *distributions, *required, *monotone},
    )
    aside = {name: why for name in table if name not in named and (why := why_no_input(table[name]))}
    notices = [set_aside(name, why) for name, why in aside.items()]
    names = [name for name in table if name not in aside]
    columns = [
        _input(table[name], name in categorical, distributions.get(name), units.get(name)) for name in names
    ]
    if not any(np.fmin.reduce(values) < np.fmax.reduce(values) for _, values in columns):
        raise DataError(
            " ".join(
                [
                    f"No input varies, so there is nothing to explain {targets[0].name!r} by.",
                    *messages(notices),
                ]
            )
        )
    inputs, every = tuple(column for column, _ in columns), np.column_stack([values for _, values in columns])
    notices += check_spreadsheet_errors(table[names])
    if real_values is not None:
        outputs = (
            zip(samples.columns, samples.values.T, strict=True)
            if samples
            else [(one.column, one.y) for one in read]
        )
        _refuse_codes(columns, outputs, real_values, is_curve=curve)
    real = real_values or {}
    directions = {
        names.index(name): _direction(inputs[names.index(name)], way) for name, way in monotone.items()
    }

    def dataset(target: Target) -> Dataset:
        name, usable = target.column.name, np.isfinite(target.y)
        own = slice(None) if usable[wanted].all() else usable[wanted]
        x, y, index, origin = every[own], target.y[usable], table.index[own], places[usable]
        failures = FailedRuns(~usable, whole, inputs)
        found = [*notices, *check_missing_targets(~usable, whole.index, name), *failures.warnings()]
        for column, values in zip(inputs, x.T, strict=True):
            found += check_input_column(column, pd.Series(values, index), real.get(column.name, ()))
        found += [
            *check_row_coverage(inputs, x),
            *check_target_column(pd.Series(y, index, name=name), inputs, x, target.link, real.get(name, ())),
        ]
        found += check_weight_balance(pd.Series(weights[origin], index))
        kind, group = find_row_groups(Rows.from_arrays(x, y), inputs)
        return Dataset(
            inputs,
            target.column,
            Rows.from_arrays(x, y, weights[origin], group),
            tuple(found),
            split_rule=SplitRule(kind),
            table_positions=origin,
            unused_columns=table[list(aside)][own],
            checksum=_checksum(x, y),
            link=target.link,
            monotone=directions,
            curve=samples and samples._replace(values=samples.values[usable]),
            classes=target.classes,
            weight_name=None if weight is None else str(weight.name),
            failure_regions=failures.find_regions(),
        )

    return list(map(dataset, read))


def _refuse_codes(
    inputs: Iterable[tuple[Column, np.ndarray]],
    targets: Iterable[tuple[Column, np.ndarray]],
    real_values: Mapping[str, Collection[float]],
    *,
    is_curve: bool,
) -> None:
    """One sample of a curve may well sit at a plateau in many rows, so it is treated as an input is."""
    for columns, is_target in ((targets, not is_curve), (inputs, False)):
        for column, values in columns:
            if not column.levels:
                refuse_codes(column.name, values, real_values.get(column.name, ()), is_target=is_target)


def _leading(samples: CurveTargets, weight: np.ndarray) -> Target:
    """The strongest component stands for the curve, wherever one number is wanted."""
    values, y = samples.values, np.full(len(weight), np.nan)
    usable = ~np.isnan(values).all(axis=1)
    y[usable] = CurvePCA.fit(values[usable], weight[usable]).scores(values[usable], 1).values[:, 0]
    return Target(Column(f"{samples.columns[0].name} … {samples.columns[-1].name}"), IDENTITY, y)


def _direction(column: Column, way: Any) -> int:
    if column.levels:
        raise DataError(f"{column.name!r} is categorical, so it has no order in which to be monotone.")
    if way not in [*DIRECTIONS, *DIRECTIONS.values()]:
        raise unknown_choice_error(f"direction for {column.name!r}:", str(way), DIRECTIONS)
    return int(DIRECTIONS.get(way, way))


def _checksum(x: np.ndarray, y: np.ndarray) -> str:
    digest, step = sha256(), 2**20 // x.shape[1]
    for start in range(0, len(y), step):
        digest.update(np.c_[x[start : start + step], y[start : start + step]].astype("<f8", order="C"))
    return digest.hexdigest()


def _input(column: pd.Series, categorical: bool, frozen: Any, unit: str | None) -> tuple[Column, np.ndarray]:
    name = str(column.name)
    if categorical or cells.holds_words(column):
        if frozen is not None:
            raise DataError(f"{name!r} is categorical, so it takes no distribution.")
        levels = tuple(sorted(cells.to_labels(column).dropna().unique()))
        if len(levels) > limits.MAX_CATEGORIES:
            raise DataError(
                f"{name!r} has {len(levels):,} categories, and the limit is {limits.MAX_CATEGORIES:,}. "
                "Merge the rare ones, or drop the column."
            )
        return Column(name, levels=levels), cells.to_level_indices(column, levels)
    unit = cells.detect_unit(column) or unit
    values = cells.numbers(column, unit, " If the column holds categories, mark it as categorical.")
    if np.isinf(values).any():
        row = column.index[np.isinf(values)][0]
        raise DataError(
            f"Row {row}, column {name!r}: an input cannot be infinite. Correct the cell, or leave it empty."
        )
    return Column(name, unit, None if frozen is None else ScipyDistribution.from_frozen(name, frozen)), values
