"""Where runs gave no result: what the user is told of it, and the boxes that later runs stay out of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Points, RowMask
from nanova.data.column import Column
from nanova.data.parsing import cells
from nanova.data.regions import Cut, Region, find_region, round_number_between

_ROWS, _MOST_REGIONS = 20_000, 3
_ROWS_FOR_BOXES, _MOST_BOXES = 2000, 64
_REACH = 0.8  # How far a box goes from the failed run toward the first that did not fail.


@dataclass(frozen=True)
class FailedRuns:
    failed: RowMask
    table: pd.DataFrame  # The inputs' cells, also in the rows whose target is not known.
    inputs: Sequence[Column]

    def warnings(self) -> Iterator[Diagnostic]:
        if not self._clear:
            return
        outside, places = np.ones(len(self.table), bool), list[str]()
        for region in self._clear:
            inside = outside & region.contains(self._x)
            places.append(
                f"{self.failed[inside].sum()} of the {inside.sum()} where {region.describe(self._columns)}"
            )
            outside &= ~inside
        yield Diagnostic.severe(
            "failed_region",
            f"The runs failed in a region: {'; '.join(places)}. Of the other {outside.sum()}, "
            f"{self.failed[outside].sum()} failed. The shares cover only the runs that gave a result, and "
            "may be quite different over the whole range. Mend those runs, or report the shares for the "
            "rest alone.",
            bears_on=["shares", "effects"],
        )

    def find_regions(self) -> tuple[Region, ...]:
        """Those in which failures clearly gather, and about each failed run a box with no other kind."""
        if not self.failed.any():
            return ()
        x, failed = (values[self._drawn[:_ROWS_FOR_BOXES]] for values in (self._x, self.failed))
        boxes, covered = dict[Region, None](), np.zeros(len(x), int)
        for row in np.flatnonzero(failed):
            if covered[row] < 2 and len(boxes) < _MOST_BOXES and (box := self._box(x[row], x, failed)):
                boxes[box] = None
                covered += box.contains(x)
        return tuple(region for found in (*self._clear, *boxes) if (region := self._as_fitted(found)))

    @cached_property
    def _clear(self) -> list[Region]:
        regions, outside = list[Region](), np.ones(len(self.table), bool)
        while self.failed.any() and len(regions) < _MOST_REGIONS:
            left = self._drawn[outside[self._drawn]][:_ROWS]
            if not (region := find_region(self.failed[left], self._x[left], self._columns)):
                break
            regions.append(region)
            outside &= ~region.contains(self._x)
        return regions

    def _box(self, run: np.ndarray, x: Points, failed: RowMask) -> Region | None:
        """Cuts through the run shut out the rows that gave a result. Then each is moved out toward those."""
        kept = np.hstack([x >= run, x <= run])
        for k in (k for k, column in enumerate(self._columns) if column.levels):
            kept[:, k] = kept[:, k + len(run)] = x[:, k] == run[k]
        inside, chosen = np.ones(len(x), bool), list[int]()
        while (others := inside & ~failed).any():
            gain = 1 - kept[others].mean(axis=0)
            score = np.where((gain > 0) & ~np.isnan(np.tile(run, 2)), gain + kept[failed].mean(axis=0), 0)
            if not score.any():  # The same run has also succeeded.
                return None
            chosen.append(int(score.argmax()))
            inside &= kept[:, chosen[-1]]
        cuts = list[Cut]()
        for n, (below, k) in enumerate(divmod(side, len(run)) for side in chosen):
            inside = Region(tuple(cuts)).contains(x) & kept[:, chosen[n + 1 :]].all(axis=1)
            if self._columns[k].levels:
                cuts.append(Cut(k, levels=(int(run[k]),)))
            elif (shut_out := x[inside & ~failed & ~np.isnan(x[:, k]), k]).size:
                first = shut_out[np.abs(shut_out - run[k]).argmin()]
                limit = round_number_between(*sorted([run[k] + _REACH * (first - run[k]), first]))
                cuts.append(Cut(k, limit, above=not below))
        return Region(tuple(cuts)) if cuts else None

    def _as_fitted(self, region: Region) -> Region | None:
        """The model lacks a category in which every run failed."""

        def translated(cut: Cut) -> Cut | None:
            names, levels = (
                (self._columns[cut.input_index].levels[n] for n in cut.levels),
                self.inputs[cut.input_index].levels,
            )
            places = tuple(levels.index(name) for name in names if name in levels)
            return replace(cut, levels=places) if places or not cut.levels else None

        cuts = tuple(filter(None, map(translated, region.cuts)))
        return Region(cuts) if len(cuts) == len(region.cuts) else None

    @cached_property
    def _drawn(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.table))

    @cached_property
    def _read(self) -> list[tuple[Column, np.ndarray]]:
        return [_leniently(self.table[column.name], column) for column in self.inputs]

    @cached_property
    def _columns(self) -> list[Column]:
        return [column for column, _ in self._read]

    @cached_property
    def _x(self) -> Points:
        x = np.transpose([values for _, values in self._read])
        return np.where(np.isfinite(x), x, np.nan)


def _leniently(given: pd.Series, column: Column) -> tuple[Column, np.ndarray]:
    """A failed run may have a category of its own, or a word in place of a number."""
    if not column.levels:
        return column, cells.coerce_numbers(given, column.unit)
    codes, levels = pd.factorize(cells.to_labels(given), sort=True)
    return Column(column.name, levels=tuple(levels)), np.where(codes < 0, np.nan, codes)
