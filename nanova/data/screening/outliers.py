"""Values far from the others: a wrong entry, a regime of its own, or a code for "missing"."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np
from jaxtyping import Bool, Float

from nanova.base.protocols import PerRow, Points, RowMask
from nanova.data.column import Column
from nanova.data.regions import Region, find_region

_GAP = 3  # Outliers lie this many times as far out as any other value. A long tail has no such gap.
_LEAST_OTHERS = 8  # Distinct values. Fewer are levels that were set.
_CODE = re.compile(r"-1|-999\.25|-?(9+(\.9+)?|9+[78]|88+8|77+7|3276[78]|65535|214748364[78])")
UNMISTAKABLE_CODE = -99  # A usual code from here down need not be repeated.
_MOST_CODES = 2  # At each end.


def find_isolated(values: PerRow, widths: float = 5) -> RowMask:
    """The wild values that a gap sets apart from the others."""
    if not (far := find_extremes(values, widths)).any():
        return far
    distances = np.abs(values - np.median(values))
    ordered = np.sort(np.r_[distances[far], distances[~far].max()])
    return distances >= ordered[1:][ordered[1:] >= _GAP * ordered[:-1]].min(initial=np.inf)


def find_extreme_regime(values: PerRow, x: Points, columns: Sequence[Column]) -> Region | None:
    """The region where the isolated values gather, if there is one. They are then no accidents."""
    return find_region(far, x, columns) if (far := find_isolated(values)).sum() > 2 else None


def find_outliers(values: PerRow, x: Points, columns: Sequence[Column]) -> RowMask:
    """The isolated values that no regime accounts for."""
    far, region = find_isolated(values), find_extreme_regime(values, x, columns)
    return far & ~region.contains(x) if region else far


def find_missing_codes(values: PerRow) -> list[float]:
    """The repeated values at either end that lie so far from the others that they may stand for "missing"."""
    distinct, counts = np.unique(values, return_counts=True)
    ends = product(range(_MOST_CODES + 1), repeat=2)
    for n_low, n_high in sorted(ends, key=sum, reverse=True):
        inside = slice(n_low, len(distinct) - n_high)
        if len(distinct) - n_low - n_high >= 2:
            codes = np.r_[:n_low, inside.stop : len(distinct)]
            if all(_is_code(distinct[n], counts[n], distinct[inside], counts[inside]) for n in codes):
                return distinct[codes].tolist()
    return []


def is_common_missing_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def _is_code(value: float, count: int, others: np.ndarray, counts: np.ndarray) -> bool:
    """Among measurements, a value that stands out by its count need only lie further from the others than
    those spread. So need a usual code, and less if it is the one negative number. Among levels that were set,
    as in a sweep by factors of ten, it takes a usual code and a wider gap."""
    gap, spread = max(others[0] - value, value - others[-1]), np.ptp(others)
    measured = len(others) >= _LEAST_OTHERS
    if not (is_common_missing_code(value) and (count >= 2 or value <= UNMISTAKABLE_CODE)):
        return bool(measured and gap > spread and count >= 3 * np.median(counts))
    if not measured:
        return bool(gap > 5 * spread)
    if not value < 0 <= others[0]:
        return bool(gap > spread)
    # A thin tail of whole numbers may skip a few of them, and end with the same one twice.
    by_chance = _GAP * np.median(np.diff(others)) if count > 2 else np.ptp(others[:_LEAST_OTHERS])
    return bool(gap > min(spread, by_chance))


def trimmed_range(values: Float[np.ndarray, " rows"], share: float) -> tuple[float, float]:
    """The range without this share of the values on either side, or at least without the outermost one."""
    spared = min(max(1, int(share * len(values))), (len(values) - 1) // 2)
    low, high = np.sort(values)[[spared, -1 - spared]]
    return low, high


def find_extremes(values: Float[np.ndarray, " rows"], widths: float = 5) -> Bool[np.ndarray, " rows"]:
    """The values that lie this many widths of the bulk outside it."""
    low, high = trimmed_range(values, 0.05)
    return (np.maximum(low - values, values - high) > widths * (high - low)) & (high > low)
