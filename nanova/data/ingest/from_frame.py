"""Build datasets from a DataFrame, with a warning about everything that is left out or looks wrong."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.defaults import DIRECTIONS
from nanova.base.diagnostics import messages
from nanova.base.errors import DataError, InputError, unknown_choice_error
from nanova.base.protocols import PerRow, Points, RowMask
from nanova.data.column import Column
from nanova.data.conditions import as_frozen, known_levels, parse_condition
from nanova.data.correlation import parse_correlation
from nanova.data.crashes import MAX_CRASH_ROWS, CrashModel
from nanova.data.curves import CurvePCA, read_curve_targets
from nanova.data.dataset import CurveTargets, Dataset, SplitRule
from nanova.data.distributions import ScipyDistribution
from nanova.data.links import IDENTITY, LOGIT
from nanova.data.parsing import cells
from nanova.data.parsing.id_columns import reason_to_set_aside, set_aside_notice
from nanova.data.parsing.suspect_values import RealValues, check_missing_codes
from nanova.data.parsing.targets import ParsedTarget, parse_target, parse_weights
from nanova.data.rows import Rows
from nanova.data.screening import table_warnings
from nanova.data.screening.failures import FailedRuns, find_pending, model_crashes, read_settings
from nanova.data.screening.row_groups import find_row_groups
from nanova.io import limits
from nanova.io.names import find_name

_CHECKSUM_BLOCK_CELLS = 2**20


def build_dataset(table: pd.DataFrame, target: pd.Series, **options: Any) -> Dataset:
    """Build the dataset for a single target. The options are those of `build_datasets`."""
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
    real_values: RealValues | None = None,
    correlation: Mapping[tuple[str, str], float] | None = None,
    deterministic: bool = False,
) -> list[Dataset]:
    """Parse and screen a table of inputs and its targets.

    Columns such as ids, notes and dates are set aside, unless `monotone`, `categorical`, `distributions` or
    `required` names them. All arguments must spell the columns' names exactly.

    Parameters
    ----------
    table
        The candidate inputs. Messages identify a row by its index.
    targets
        The target columns, each with a cell for every row of the table.
    link
        The name of the link function.
    curve
        Whether the targets are ordered samples of one quantity.
    weight
        The rows' weights. A row of weight 0 is left out.
    monotone
        For each monotone input, "increasing" or "decreasing", or 1 or −1.
    categorical
        Inputs that are categories, even if they look like numbers.
    distributions
        For the inputs that have a declared one, what `parse_condition` reads.
    required
        Further columns to use as inputs, whatever they look like.
    units
        The units of the columns whose cells carry none.
    real_values
        A number that looks like a code for a missing value, such as −999, is an error unless it is listed
        here for its column. None turns that check off.
    correlation
        The declared correlations, by the names of two inputs.
    deterministic
        Whether the targets have no noise.

    Returns
    -------
    One dataset for each target, or one for a curve. They have the same inputs, and each has the rows in which
    its target is known.
    """
    distributions = distributions or {}
    monotone = monotone or {}
    units = units or {}

    # Check the table's size, and that its columns have distinct names.
    limits.check_input_count(table.shape[1])
    limits.check_table_size(*table.shape)
    limits.check_target_count(len(table), len(targets), curve=curve)
    for name in table.columns[table.columns.duplicated()]:
        find_name(name, list(table))  # Raises the error about a duplicated name.
    table = pd.concat([cells.with_default_dtype(column) for _, column in table.items()] or [table], axis=1)

    # Leave out the rows of zero weight.
    weights = np.ones(len(table)) if weight is None else parse_weights(cells.with_default_dtype(weight))
    min_rows = limits.MIN_ROWS if weights.all() else limits.MIN_DISTINCT_ROWS
    positions = np.flatnonzero(weights)
    table = _select(table, weights > 0)
    targets = [cells.with_default_dtype(target).iloc[positions] for target in targets]

    # Parse the targets.
    if curve and (link != IDENTITY.name or monotone):
        raise InputError(
            "A curve is fitted through its components, which can take neither a link nor a monotone effect. "
            "Fit the samples as several targets, or give their logarithms."
        )
    samples = read_curve_targets(targets, units) if curve else None
    if samples:
        parsed = [_first_component(samples, weights[positions])]
    else:
        parsed = [parse_target(target, link, units.get(str(target.name)), min_rows) for target in targets]

    # Parse the inputs, in the rows that have some target.
    has_any_target = np.any([np.isfinite(target.y) for target in parsed], axis=0)
    labelled = _select(table, has_any_target)
    named = {*categorical, *distributions, *required, *monotone}
    reasons = {name: reason_to_set_aside(labelled[name]) for name in labelled if name not in named}
    set_aside = [name for name, reason in reasons.items() if reason]
    notices = [set_aside_notice(name, reason) for name, reason in reasons.items() if reason]
    names = [name for name in labelled if name not in set_aside]
    columns = [_parse_input(labelled[n], n in categorical, distributions.get(n), units.get(n)) for n in names]
    if not any(np.fmin.reduce(values) < np.fmax.reduce(values) for _, values in columns):
        problem = f"No input varies, so there is nothing to explain {targets[0].name!r} by."
        raise DataError(" ".join([problem, *messages(notices)]))
    inputs = tuple(column for column, _ in columns)
    all_x = np.column_stack([values for _, values in columns])
    notices += table_warnings.check_spreadsheet_errors(labelled[names])
    if real_values is not None:
        outputs = [(target.column, target.y) for target in parsed]
        if samples:  # One of them may well sit at a plateau in many rows, so they are checked as inputs are.
            outputs = list(zip(samples.columns, samples.values.T, strict=True))
        check_missing_codes(outputs, real_values, is_target=not curve)
        check_missing_codes(columns, real_values)
    signs = {k: _parse_direction(inputs[k], monotone[names[k]]) for k in map(names.index, monotone)}

    correlation_by_pair = None if correlation is None else parse_correlation(correlation, inputs)
    if deterministic and any(target.link == LOGIT for target in parsed):
        raise InputError(
            "A deterministic target must be a number. Two classes are fitted by their probability."
        )

    # Of the rows without any result, some await theirs, and the others are runs that crashed.
    is_pending = find_pending(table[names], np.transpose([target.y for target in parsed]))
    notices += table_warnings.check_pending(is_pending, table.index)
    made = _select(table, ~is_pending)
    pending = read_settings(table[is_pending], inputs) if is_pending.any() else None

    @cache  # Targets usually crash together.
    def crashes(has_crashed: bytes) -> CrashModel | None:
        return model_crashes(np.frombuffer(has_crashed, bool), made, inputs)

    def assemble(target: ParsedTarget) -> Dataset:
        usable = np.isfinite(target.y)
        x = _select(all_x, usable[has_any_target])
        y = target.y[usable]
        kind, group = find_row_groups(Rows.from_arrays(x, y), inputs)
        rows = Rows.from_arrays(x, y, weights[positions[usable]], group)
        failed = ~usable[~is_pending]
        failures = FailedRuns(failed, made, inputs) if failed.any() else None
        regions = failures.find_regions() if failures else ()
        has_crashed = (~has_any_target | np.isinf(target.y))[~is_pending]
        # Among many rows, failures that gather in no region are taken for chance.
        may_crash = has_crashed.any() and bool(regions or len(made) <= MAX_CRASH_ROWS)
        diagnostics = list(notices)
        if failures:
            diagnostics += table_warnings.check_missing_targets(failed, made.index, target.column.name)
            diagnostics += failures.warnings()
        diagnostics += table_warnings.check_rows(rows, table.index[usable], inputs, target, real_values or {})
        return Dataset(
            inputs,
            target.column,
            rows,
            tuple(diagnostics),
            split_rule=SplitRule(kind),
            table_positions=positions[usable],
            unused_columns=_select(table[set_aside], usable),
            checksum=_checksum(x, y),
            link=target.link,
            monotone=signs,
            curve=samples and samples._replace(values=samples.values[usable]),
            classes=target.classes,
            weight_name=None if weight is None else str(weight.name),
            failure_regions=regions,
            crashes=crashes(has_crashed.tobytes()) if may_crash else None,
            pending=pending,
            correlation=correlation_by_pair,
            is_deterministic=deterministic,
        )

    return [assemble(target) for target in parsed]


def _select(table: Any, mask: RowMask) -> Any:
    """Select rows of a DataFrame or an array. If that is all of them, a large copy is saved."""
    return table if mask.all() else table[mask]


def _first_component(samples: CurveTargets, weights: PerRow) -> ParsedTarget:
    """Return the scores of a curve's first principal component, which stand in wherever one y is needed."""
    usable = ~np.isnan(samples.values).all(axis=1)
    values = samples.values[usable]
    y = np.full(len(weights), np.nan)
    y[usable] = CurvePCA.fit(values, weights[usable]).scores(values, 1).values[:, 0]
    return ParsedTarget(Column(f"{samples.columns[0].name} … {samples.columns[-1].name}"), IDENTITY, y)


def _parse_input(column: pd.Series, as_levels: bool, frozen: Any, unit: str | None) -> tuple[Column, PerRow]:
    """Describe an input, and convert its cells to numbers or to level indices.

    `as_levels` makes it categorical, whatever it holds. `frozen` is its declared distribution, or None.
    """
    name = str(column.name)
    if as_levels or cells.is_categorical(column):
        if hasattr(frozen, "cdf"):
            raise DataError(f"{name!r} is categorical, so it takes no distribution.")
        levels = tuple(sorted(cells.to_labels(column).dropna().unique()))
        if len(levels) > limits.MAX_CATEGORIES:
            raise DataError(
                f"{name!r} has {len(levels):,} categories, and the limit is {limits.MAX_CATEGORIES:,}. "
                "Merge the rare ones, or drop the column."
            )
        described = Column(name, levels=levels)
        if frozen is not None:
            described = replace(
                described,
                distribution=parse_condition(described, known_levels(described, frozen)).distribution,
            )
        return described, cells.to_level_indices(column, levels)
    unit = cells.detect_unit(column) or unit
    values = cells.parse_numbers(column, unit, " If the column holds categories, mark it as categorical.")
    if np.isinf(values).any():
        row = column.index[np.isinf(values)][0]
        raise DataError(
            f"Row {row}, column {name!r}: an input cannot be infinite. Correct the cell, or leave it empty."
        )
    declared = None if frozen is None else ScipyDistribution.from_frozen(name, as_frozen(name, frozen))
    return Column(name, unit, declared), values


def _parse_direction(column: Column, direction: Any) -> int:
    """Return 1 for an increasing effect, and −1 for a decreasing one."""
    if column.levels:
        raise DataError(f"{column.name!r} is categorical, so it has no order in which to be monotone.")
    if direction not in [*DIRECTIONS, *DIRECTIONS.values()]:
        raise unknown_choice_error(f"direction for {column.name!r}:", str(direction), DIRECTIONS)
    return int(DIRECTIONS.get(direction, direction))


def _checksum(x: Points, y: PerRow) -> str:
    """Compute the SHA-256 of the rows, block by block so that they are never copied whole."""
    digest = sha256()
    step = _CHECKSUM_BLOCK_CELLS // x.shape[1]
    for start in range(0, len(y), step):
        digest.update(np.c_[x[start : start + step], y[start : start + step]].astype("<f8", order="C"))
    return digest.hexdigest()
