"""Values that lie far from the others: wrong entries, a separate regime, or codes for "missing".

There are three nested notions. An *extreme* value is far outside the central range. It is *isolated* if a gap
also separates it from the rest, which a long tail lacks. It is an *outlier* unless it belongs to a *regime*:
a region of the inputs in which the isolated values concentrate.
"""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from nanova.base.protocols import PerRow, Points, RowMask
from nanova.data.column import Column
from nanova.data.regions import Region, find_region

_GAP_RATIO = 3  # Isolated values lie this many times as far from the median as any other.
_MIN_MEASURED_VALUES = 8  # With fewer distinct values, a column holds levels that were set.
_COMMON_CODE = re.compile(r"-1|-999\.25|-?(9+(\.9+)?|9+[78]|88+8|77+7|3276[78]|65535|214748364[78])")
_MAX_CODES = 2  # At each end of the range.
UNMISTAKABLE_CODE = -99  # A common code at or below this counts even if it occurs only once.


def trimmed_range(values: PerRow, share: float) -> tuple[float, float]:
    """Return the range without a share of the values at each end, or at least without the outermost ones."""
    n_trimmed = min(max(1, int(share * len(values))), (len(values) - 1) // 2)
    low, high = np.sort(values)[[n_trimmed, -1 - n_trimmed]]
    return low, high


def find_extremes(values: PerRow, widths: float = 5) -> RowMask:
    """Mark the values that lie outside the range of the central 90% by more than `widths` times its width."""
    low, high = trimmed_range(values, 0.05)
    return (np.maximum(low - values, values - high) > widths * (high - low)) & (high > low)


def find_isolated(values: PerRow, widths: float = 5) -> RowMask:
    """Mark the extreme values that a gap separates from the others. See `find_extremes` for `widths`."""
    extreme = find_extremes(values, widths)
    if not extreme.any():
        return extreme
    distances = np.abs(values - np.median(values))
    ascending = np.sort(np.r_[distances[extreme], distances[~extreme].max()])
    after_gap = ascending[1:][ascending[1:] >= _GAP_RATIO * ascending[:-1]]
    return distances >= after_gap.min(initial=np.inf)


def find_extreme_regime(values: PerRow, x: Points, columns: Sequence[Column]) -> Region | None:
    """Find the region of the inputs `x` in which the isolated values concentrate, if there is one."""
    isolated = find_isolated(values)
    return find_region(isolated, x, columns) if isolated.sum() > 2 else None


def find_outliers(values: PerRow, x: Points, columns: Sequence[Column]) -> RowMask:
    """Mark the isolated values that no regime in the inputs `x` accounts for."""
    isolated = find_isolated(values)
    regime = find_extreme_regime(values, x, columns)
    return isolated & ~regime.contains(x) if regime else isolated


def find_missing_codes(values: PerRow) -> list[float]:
    """Find the values at either end of the range that may be codes for "missing".

    Examples
    --------
    >>> find_missing_codes(np.array([-999, -999, 20.1, 20.7, 21.5]))
    [-999.0]
    """
    distinct, counts = np.unique(values, return_counts=True)
    # Try to set aside so many of the lowest and highest values, starting with the most.
    for n_low, n_high in sorted(product(range(_MAX_CODES + 1), repeat=2), key=sum, reverse=True):
        if len(distinct) - n_low - n_high < 2:
            continue
        middle = slice(n_low, len(distinct) - n_high)
        ends = np.r_[:n_low, middle.stop : len(distinct)]
        if all(_is_code(distinct[n], counts[n], distinct[middle], counts[middle]) for n in ends):
            return distinct[ends].tolist()
    return []


def is_common_missing_code(value: float) -> bool:
    """Return whether a number is often used to mean "missing", as −1, −999, 9999 and 32767 are."""
    return bool(_COMMON_CODE.fullmatch(f"{value:.15g}"))


def _is_code(value: float, count: int, others: np.ndarray, other_counts: np.ndarray) -> bool:
    """Decide whether a value that occurs `count` times is a code, given the other distinct values, sorted."""
    gap = max(others[0] - value, value - others[-1])
    spread = np.ptp(others)
    is_measured = len(others) >= _MIN_MEASURED_VALUES
    looks_like_code = is_common_missing_code(value) and (count >= 2 or value <= UNMISTAKABLE_CODE)
    if not looks_like_code:  # Then it must stand out among measurements by its count as well.
        return bool(is_measured and gap > spread and count >= 3 * np.median(other_counts))
    if not is_measured:  # Levels that were set, as in a sweep by factors of ten, have wide gaps anyway.
        return bool(gap > 5 * spread)
    if not value < 0 <= others[0]:
        return bool(gap > spread)
    # The only negative value needs a smaller gap. But a thin tail of whole numbers may skip a few of them by
    # chance, and end with the same one twice.
    lowest = others[:_MIN_MEASURED_VALUES]
    chance_gap = _GAP_RATIO * np.median(np.diff(others)) if count > 2 else np.ptp(lowest)
    return bool(gap > min(spread, chance_gap))
