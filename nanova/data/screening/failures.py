"""Locate the runs that gave no result, to warn the user and to keep suggested runs away from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Points, RowMask
from nanova.data.column import Column
from nanova.data.parsing import cells
from nanova.data.regions import Cut, Region, find_region, round_number_between

_MAX_CLUSTERS = 3
_MAX_ROWS_FOR_CLUSTERS = 20_000
_MAX_BOXES = 64
_MAX_ROWS_FOR_BOXES = 2000
_BOX_REACH = 0.8  # A box extends at least this share of the way from a failed run to the nearest success.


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
        """Find the regions to avoid: where failures concentrate, and boxes around single failed runs."""
        boxes = _find_boxes(self._x[:_MAX_ROWS_FOR_BOXES], self._failed[:_MAX_ROWS_FOR_BOXES], self._columns)
        translated = (_translate_levels(box, self._columns, self._inputs) for box in self._clusters + boxes)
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


def _find_boxes(x: Points, failed: RowMask, columns: Sequence[Column]) -> list[Region]:
    """Return a box without successes around each failed run, unless two earlier boxes already cover it."""
    boxes: dict[Region, None] = {}  # An ordered set.
    coverage = np.zeros(len(x), int)
    for row in np.flatnonzero(failed):
        if coverage[row] >= 2 or len(boxes) == _MAX_BOXES:
            continue
        if box := _box_around(x[row], x, failed, columns):
            boxes[box] = None
            coverage += box.contains(x)
    return list(boxes)


def _box_around(run: np.ndarray, x: Points, failed: RowMask, columns: Sequence[Column]) -> Region | None:
    """Find a box that contains this failed run and no successful one, if there is such a box."""
    # A number gives two half-spaces, above and below the run. For a category, both are the run's own level.
    is_categorical = np.array([bool(column.levels) for column in columns])
    in_half = np.hstack([np.where(is_categorical, x == run, side) for side in (x >= run, x <= run)])
    is_usable = ~np.isnan(np.tile(run, 2))

    # Choose half-spaces greedily, to exclude many successes and keep many failures, until no success is left.
    failures_kept = in_half[failed].mean(axis=0)
    successes = ~failed
    chosen = []
    while successes.any():
        excluded = 1 - in_half[successes].mean(axis=0)
        score = np.where((excluded > 0) & is_usable, excluded + failures_kept, 0)
        if not score.any():  # The same run has also succeeded.
            return None
        chosen.append(int(score.argmax()))
        successes &= in_half[:, chosen[-1]]

    # Move each boundary outward, toward the nearest success that no other boundary excludes.
    cuts: list[Cut] = []
    for n, half in enumerate(chosen):
        is_below, k = divmod(half, len(run))
        if is_categorical[k]:
            cuts.append(Cut(k, levels=(int(run[k]),)))
            continue
        inside_others = Region(tuple(cuts)).contains(x) & in_half[:, chosen[n + 1 :]].all(axis=1)
        values = x[inside_others & ~failed & ~np.isnan(x[:, k]), k]
        if values.size:
            nearest = values[np.abs(values - run[k]).argmin()]
            threshold = round_number_between(*sorted([run[k] + _BOX_REACH * (nearest - run[k]), nearest]))
            cuts.append(Cut(k, threshold, above=not is_below))
    return Region(tuple(cuts)) if cuts else None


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
