"""Where certain rows gather, such as failed runs: a box in a few inputs, found one cut at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nanova.base.protocols import Points, RowMask
from nanova.data.column import Column

_MOST_CUTS = 3
_MARGIN = 8  # Of a χ². With it, rows that are marked at random give a region less than once in 100.


@dataclass(frozen=True)
class Cut:
    """An input lies above a value or below it, or is one of some categories. An empty cell is neither."""

    input_index: int
    value: float = 0.0
    above: bool = True
    levels: tuple[int, ...] = ()

    def contains(self, x: Points) -> RowMask:
        values = x[:, self.input_index]
        if self.levels:
            return np.isin(values, self.levels)
        return values > self.value if self.above else values < self.value

    def describe(self, columns: Sequence[Column]) -> str:
        column = columns[self.input_index]
        if self.levels:
            names = [repr(column.levels[n]) for n in self.levels]
            return f"{column.name!r} is {' or '.join(names[:6])}{' or others' * (len(names) > 6)}"
        return f"{column.name!r} is {'above' if self.above else 'below'} {self.value:.10g}"


@dataclass(frozen=True)
class Region:
    cuts: tuple[Cut, ...] = ()  # Without any, it is everywhere.

    def contains(self, x: Points) -> RowMask:
        return np.all([np.ones(len(x), bool), *(cut.contains(x) for cut in self.cuts)], axis=0)

    def describe(self, columns: Sequence[Column]) -> str:
        return " and ".join(cut.describe(columns) for cut in self.cuts)


def in_any_region(regions: Iterable[Region], x: Points) -> RowMask:
    return np.any([np.zeros(len(x), bool), *(region.contains(x) for region in regions)], axis=0)


def find_region(marked: RowMask, x: Points, columns: Sequence[Column]) -> Region | None:
    """The box that holds the marked rows most clearly, unless chance could have done as well.

    Its score is the G statistic of inside against outside, less a price for the choice of each cut.
    """
    region, spent, best = Region(), 0.0, (float(_MARGIN), Region())
    for _ in range(_MOST_CUTS):
        inside = region.contains(x)
        candidates = (
            found for k, column in enumerate(columns) for found in _cuts(marked, inside, x, k, column)
        )
        if not (chosen := max(candidates, key=lambda found: found[0] - found[1], default=None)):
            break
        statistic, price, cut = chosen
        region, spent = Region((*region.cuts, cut)), spent + price + 2 * np.log(len(columns))
        best = max(best, (statistic - spent, region), key=lambda scored: scored[0])
    return best[1] if best[1].cuts else None


def _cuts(
    marked: RowMask, inside: RowMask, x: Points, k: int, column: Column
) -> Iterator[tuple[float, float, Cut]]:
    """The best cut of this input from either side, with its statistic and its price."""
    known = inside & np.isfinite(x[:, k])
    values, of_row, counts = np.unique(x[known, k], return_inverse=True, return_counts=True)
    if len(values) < 2:
        return
    hits, rising = np.bincount(of_row, marked[known]), np.arange(len(values))
    for order in [np.argsort(-hits / counts)] if column.levels else [rising, rising[::-1]]:
        statistics = _g(hits[order].cumsum()[:-1], counts[order].cumsum()[:-1], marked.sum(), len(marked))
        last = statistics.argmax()
        if column.levels:
            levels = tuple(sorted(values[order[: last + 1]].astype(int).tolist()))
            yield statistics[last], 2 * np.log(2) * len(values), Cut(k, levels=levels)
        else:
            value = round_number_between(*np.sort(values[order[[last, last + 1]]]))
            yield statistics[last], 2 * np.log(len(values)), Cut(k, value, above=bool(order[0]))


def _g(hits: np.ndarray, sizes: np.ndarray, all_hits: int, all_rows: int) -> np.ndarray:
    """Twice the gain in log likelihood from a rate of its own inside, where that rate is the higher one."""

    def fit(k: np.ndarray | int, n: np.ndarray | int) -> np.ndarray:
        return k * np.log(np.maximum(k, 1) / n) + (n - k) * np.log(np.maximum(n - k, 1) / n)

    gain = fit(hits, sizes) + fit(all_hits - hits, all_rows - sizes) - fit(all_hits, all_rows)
    return np.where(hits / sizes > all_hits / all_rows, 2 * gain, 0)


def round_number_between(low: float, high: float) -> float:
    """A number with few digits that lies between the two."""
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
    return next((value for value in rounded if low < value < high), (low + high) / 2)
