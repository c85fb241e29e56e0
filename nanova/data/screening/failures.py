"""Tell the runs that failed from those still to be made, and locate the failures to warn of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Points, RowMask
from nanova.data.column import Column
from nanova.data.crashes import MAX_CRASH_ROWS, CrashModel
from nanova.data.parsing import cells
from nanova.data.regions import Region, find_region

_MAX_CLUSTERS = 3
_MAX_ROWS_FOR_CLUSTERS = 20_000
_MAX_PENDING = 1000
_BY_CHANCE = 0.05  # The last rows are pending, if it is less likely than this that so many failed in a row.


def find_pending(table: pd.DataFrame, results: Float[np.ndarray, "rows targets"]) -> RowMask:
    """Mark the runs that were planned and not yet made: the last rows, if all their results are empty.

    In a table that is sorted by an input or a target, those are failures, which the sorting has put last.
    """
    is_empty = np.isnan(results).all(axis=1)
    n_made = len(is_empty) - int(is_empty[::-1].argmin())
    n_last = len(is_empty) - n_made
    rate = (is_empty[:n_made].sum() + 0.5) / (n_made + 1)
    if not 0 < n_last <= _MAX_PENDING or rate**n_last > _BY_CHANCE:
        return np.zeros(len(table), bool)
    columns = [column for _, column in table.items()] + [pd.Series(y[:n_made]) for y in results.T]
    return (np.arange(len(table)) >= n_made) & (not any(map(_is_sorted, columns)))


def _is_sorted(column: pd.Series) -> bool:
    """Numbers that never rise or never fall, or categories that come in blocks."""
    if not pd.api.types.is_numeric_dtype(column):
        column = pd.Series(pd.factorize(column)[0]) if column.duplicated().any() else column[:0]
    return column.nunique() > 1 and (column.is_monotonic_increasing or column.is_monotonic_decreasing)


def read_settings(table: pd.DataFrame, inputs: Sequence[Column]) -> Points:
    """Read the inputs of runs that may have no result. A cell that no successful run could have is NaN."""
    columns = [
        cells.to_level_indices(table[column.name], column.levels)
        if column.levels
        else cells.coerce_numbers(table[column.name], column.unit)
        for column in inputs
    ]
    return np.where(np.isfinite(columns), columns, np.nan).T


def model_crashes(failed: RowMask, table: pd.DataFrame, inputs: Sequence[Column]) -> CrashModel | None:
    """Learn where runs fail, from a sample of the complete rows."""
    sample = np.random.default_rng(0).permutation(len(table))[:MAX_CRASH_ROWS]
    x = read_settings(table.iloc[sample], inputs)
    is_complete = ~np.isnan(x).any(axis=1)
    return CrashModel.fit(
        x[is_complete], failed[sample][is_complete], [len(column.levels) for column in inputs]
    )


class FailedRuns:
    """The rows of a table whose target is missing, and the regions in which they concentrate.

    Parameters
    ----------
    failed
        Marks those rows.
    table
        The cells of the inputs, in all rows.
    inputs
        The descriptions of the inputs, as inferred from the successful rows.
    """

    def __init__(self, failed: RowMask, table: pd.DataFrame, inputs: Sequence[Column]) -> None:
        self._inputs = inputs
        # Unlike the inputs, these columns include the categories that only failed runs have.
        self._columns, values = zip(*(_read(table[column.name], column) for column in inputs), strict=True)
        order = np.random.default_rng(0).permutation(len(table))  # So that the first rows are a sample.
        x = np.transpose(values)[order]
        self._x = np.where(np.isfinite(x), x, np.nan)
        self._failed = failed[order]
        self._clusters = list(self._find_clusters())

    def warnings(self) -> Iterator[Diagnostic]:
        """Yield a severe warning if the failures are concentrated in some regions."""
        outside = np.ones(len(self._x), bool)
        counts = []
        for region in self._clusters:
            inside = outside & region.contains(self._x)
            where = region.describe(self._columns)
            counts.append(f"{self._failed[inside].sum()} of the {inside.sum()} where {where}")
            outside &= ~inside
        if counts:
            yield Diagnostic.severe(
                "failed_region",
                f"The runs failed in a region: {'; '.join(counts)}. Of the other {outside.sum()}, "
                f"{self._failed[outside].sum()} failed. The shares cover only the runs that gave a result, "
                "and may be quite different over the whole range. Mend those runs, or report the shares for "
                "the rest alone.",
                bears_on=["shares", "effects"],
            )

    def find_regions(self) -> tuple[Region, ...]:
        """Return the regions in which the failures concentrate."""
        translated = (_translate_levels(region, self._columns, self._inputs) for region in self._clusters)
        return tuple(region for region in translated if region)

    def _find_clusters(self) -> Iterator[Region]:
        """Yield regions with significantly many failures, each among the rows outside the earlier ones."""
        outside = np.ones(len(self._x), bool)
        for _ in range(_MAX_CLUSTERS):
            sample = np.flatnonzero(outside)[:_MAX_ROWS_FOR_CLUSTERS]
            region = find_region(self._failed[sample], self._x[sample], self._columns)
            if region is None:
                return
            yield region
            outside &= ~region.contains(self._x)


def _read(series: pd.Series, column: Column) -> tuple[Column, np.ndarray]:
    """Read a column leniently: a failed run may have a category of its own, or a word for a number."""
    if not column.levels:
        return column, cells.coerce_numbers(series, column.unit)
    codes, levels = pd.factorize(cells.to_labels(series), sort=True)
    return Column(column.name, levels=tuple(levels)), np.where(codes < 0, np.nan, codes)


def _translate_levels(region: Region, source: Sequence[Column], target: Sequence[Column]) -> Region | None:
    """Renumber a region's categories for the model, which lacks any category in which every run failed.

    The result is None if that leaves the region empty.
    """
    cuts = []
    for cut in region.cuts:
        names = [source[cut.input_index].levels[level] for level in cut.levels]
        model_names = target[cut.input_index].levels
        levels = tuple(model_names.index(name) for name in names if name in model_names)
        if names and not levels:
            return None
        cuts.append(replace(cut, levels=levels))
    return Region(tuple(cuts))
