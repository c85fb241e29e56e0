"""Values far from the others: a wrong entry, a regime of its own, or a code for "missing"."""

import re
from collections.abc import Sequence

import numpy as np

from nanova.base.protocols import PerRow, Points
from nanova.data.dataset import Column, wild
from nanova.data.regions import Marks, Region, region_of

_GAP = 3  # Outliers lie this many times as far out as any other value. A long tail has no such gap.
_LEAST_OTHERS = 8  # Distinct values. Among fewer, every value is isolated.
_CODE = re.compile(r"-1|-?9+(\.9+)?")


def isolated(values: PerRow, widths: float = 5) -> Marks:
    """The wild values that a gap sets apart from the others."""
    distances, far = np.abs(values - np.median(values)), wild(values, widths)
    ordered = np.sort(np.r_[distances[far], distances[~far].max()])
    return distances >= ordered[1:][ordered[1:] >= _GAP * ordered[:-1]].min(initial=np.inf)


def regime(values: PerRow, x: Points, columns: Sequence[Column]) -> Region | None:
    """The region where the isolated values gather, if there is one. They are then no accidents."""
    return region_of(far, x, columns) if (far := isolated(values)).sum() > 2 else None


def outliers(values: PerRow, x: Points, columns: Sequence[Column]) -> Marks:
    """The isolated values that no regime accounts for."""
    far, region = isolated(values), regime(values, x, columns)
    return far & ~region.holds(x) if region else far


def codes_among(values: PerRow) -> list[float]:
    """The least and the greatest value, if it is repeated and lies further from the others than those spread.

    A usual code, such as −1 or −999, need only be the one negative number, well apart from the next.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _LEAST_OTHERS:
        return []
    repeated, found = counts[[0, -1]] >= 2, []
    others = distinct[int(repeated[0]) : len(distinct) - repeated[1]]
    for end, neighbour in np.array([(0, 1), (-1, -2)])[repeated]:
        value, gap = distinct[end], abs(distinct[end] - distinct[neighbour])
        usual = bool(_CODE.fullmatch(f"{value:.15g}"))
        lone_negative = value < 0 <= distinct[1] and gap > _GAP * np.median(np.diff(others))
        if (usual or counts[end] >= 3) and (gap > np.ptp(others) or (usual and lone_negative)):
            found.append(float(value))
    return found
