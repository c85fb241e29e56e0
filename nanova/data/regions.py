"""Boxes in input space, and a greedy search for the box in which certain rows concentrate.

The search locates failed runs, extreme targets, and the rows to which an input does not apply.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nanova.base.protocols import Points, RowMask
from nanova.data.column import Column

_MAX_CUTS = 3
_MIN_SCORE = 8.0  # On the χ² scale. Rows that are marked at random reach it less than once in 100 tables.
_MAX_LISTED_LEVELS = 6


@dataclass(frozen=True)
class Cut:
    """A condition on one input: it is above a value, below it, or one of some categories.

    Attributes
    ----------
    input_index
        The input.
    value, above
        For a number, the threshold and the side of it. The inequality is strict.
    levels
        For a categorical input, the indices of the categories.
    """

    input_index: int
    value: float = 0.0
    above: bool = True
    levels: tuple[int, ...] = ()

    def contains(self, x: Points) -> RowMask:
        """Mark the rows that meet the condition. A missing value never does."""
        values = x[:, self.input_index]
        if self.levels:
            return np.isin(values, self.levels)
        return values > self.value if self.above else values < self.value

    def describe(self, columns: Sequence[Column]) -> str:
        """Put the condition in words, such as "'speed' is above 70"."""
        column = columns[self.input_index]
        if not self.levels:
            return f"{column.name!r} is {'above' if self.above else 'below'} {self.value:.10g}"
        names = [repr(column.levels[level]) for level in self.levels[:_MAX_LISTED_LEVELS]]
        if len(self.levels) > _MAX_LISTED_LEVELS:
            names.append("others")
        return f"{column.name!r} is {' or '.join(names)}"


@dataclass(frozen=True)
class Region:
    """The box in which all of some `cuts` hold. Without any cut, it is the whole space."""

    cuts: tuple[Cut, ...] = ()

    def contains(self, x: Points) -> RowMask:
        """Mark the rows that lie in the region."""
        return np.all([np.ones(len(x), bool), *(cut.contains(x) for cut in self.cuts)], axis=0)

    def describe(self, columns: Sequence[Column]) -> str:
        """Put the region in words, such as "'speed' is above 70 and 'gear' is 'low'"."""
        return " and ".join(cut.describe(columns) for cut in self.cuts)


def in_any_region(regions: Iterable[Region], x: Points) -> RowMask:
    """Mark the rows that lie in at least one of the regions."""
    return np.any([np.zeros(len(x), bool), *(region.contains(x) for region in regions)], axis=0)


class _Candidate(NamedTuple):
    cut: Cut
    statistic: float  # The G statistic of the region once this cut is added.
    penalty: float  # 2 log(number of cuts of this input that it was chosen from).


def find_region(marked: RowMask, x: Points, columns: Sequence[Column]) -> Region | None:
    """Find the box in which the marked rows are most clearly overrepresented.

    Cuts are added greedily. A box's score is the G statistic of inside against outside, less a
    multiple-testing penalty for the choice of each cut and of its input.

    Parameters
    ----------
    marked
        The rows of interest.
    x, columns
        The inputs of all rows, and their descriptions.

    Returns
    -------
    Region or None
        The box with the best score, or None if chance could have done as well.
    """
    best_region = None
    best_score = _MIN_SCORE
    region = Region()
    penalty = 0.0
    for _ in range(_MAX_CUTS):
        candidates = _candidate_cuts(marked, region.contains(x), x, columns)
        chosen = max(candidates, key=lambda candidate: candidate.statistic - candidate.penalty, default=None)
        if chosen is None:
            break
        region = Region((*region.cuts, chosen.cut))
        penalty = penalty + chosen.penalty + 2 * np.log(len(columns))
        if chosen.statistic - penalty > best_score:
            best_region = region
            best_score = chosen.statistic - penalty
    return best_region


def _candidate_cuts(
    marked: RowMask, inside: RowMask, x: Points, columns: Sequence[Column]
) -> Iterator[_Candidate]:
    """Yield the best further cuts of the rows `inside`: one per categorical input, two per numeric one."""
    for k, column in enumerate(columns):
        usable = inside & np.isfinite(x[:, k])
        values, inverse, counts = np.unique(x[usable, k], return_inverse=True, return_counts=True)
        if len(values) < 2:
            continue
        hits = np.bincount(inverse, marked[usable])
        ascending = np.arange(len(values))
        # A cut keeps the first few values in some order. Categories are ordered by their share of hits.
        orders = [np.argsort(-hits / counts)] if column.levels else [ascending, ascending[::-1]]
        for order in orders:
            statistics = _g_statistic(hits[order].cumsum()[:-1], counts[order].cumsum()[:-1], marked)
            last = statistics.argmax()
            if column.levels:
                levels = tuple(sorted(values[order[: last + 1]].astype(int).tolist()))
                yield _Candidate(Cut(k, levels=levels), statistics[last], 2 * np.log(2) * len(values))
            else:
                threshold = round_number_between(*np.sort(values[order[[last, last + 1]]]))
                cut = Cut(k, threshold, above=order is not ascending)
                yield _Candidate(cut, statistics[last], 2 * np.log(len(values)))


def _g_statistic(hits: np.ndarray, sizes: np.ndarray, marked: RowMask) -> np.ndarray:
    """Test, for boxes with `hits` marked rows among `sizes`, whether the rate is higher inside than outside.

    G is twice the gain in binomial log likelihood from having two rates. It is set to 0 for a lower rate.
    """

    def log_likelihood(k: np.ndarray | int, n: np.ndarray | int) -> np.ndarray:
        return k * np.log(np.maximum(k, 1) / n) + (n - k) * np.log(np.maximum(n - k, 1) / n)

    two_rates = log_likelihood(hits, sizes) + log_likelihood(marked.sum() - hits, len(marked) - sizes)
    one_rate = log_likelihood(marked.sum(), len(marked))
    return np.where(hits / sizes > marked.mean(), 2 * (two_rates - one_rate), 0)


def round_number_between(low: float, high: float) -> float:
    """Round the midpoint of two numbers to the fewest digits that leave it strictly between them.

    Examples
    --------
    >>> round_number_between(0.683, 0.712)
    0.7
    """
    midpoint = (low + high) / 2
    rounded = (float(f"{midpoint:.{digits}g}") for digits in range(1, 17))
    return next((value for value in rounded if low < value < high), midpoint)
