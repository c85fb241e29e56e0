"""The map between a target's units and those in which a network is fitted."""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from nanova.base.protocols import PerRow
from nanova.data.screening.outliers import trimmed_range

Amount = TypeVar("Amount", float, np.ndarray)


@dataclass(frozen=True)
class TargetTransform:
    """y = shift + scale · f"""

    shift: float
    scale: float

    @classmethod
    def min_max(cls, y: PerRow) -> Self:
        """The paper's scaling, under which the targets go from 0 to 1."""
        return cls(float(y.min()), float(np.ptp(y)) or 1.0)

    @classmethod
    def standardised(cls, y: PerRow, weight: PerRow | None = None) -> Self:
        """Scaling by the mean and standard deviation, for which wild values are moved in to a fence."""
        low, high = trimmed_range(y, 0.01)
        fenced = np.clip(y, 2 * low - high, 2 * high - low) if high > low else y
        mean = np.average(fenced, weights=weight)
        return cls(mean, np.sqrt(np.average((fenced - mean) ** 2, weights=weight)) or 1.0)

    def to_scaled(self, y: np.ndarray) -> np.ndarray:
        return (y - self.shift) / self.scale

    def to_units(self, f: np.ndarray) -> np.ndarray:
        return self.shift + self.scale * f

    def apply_floor(self, f: np.ndarray, floor: float | None) -> np.ndarray:
        """Scaled values, held above a floor that is in the target's units."""
        return f if floor is None else np.maximum(f, (floor - self.shift) / self.scale)

    def difference_to_units(self, change: Amount) -> Amount:
        """A difference of scaled values, such as an effect or an error, in the target's units."""
        return self.scale * change


UNSCALED = TargetTransform(0.0, 1.0)


# What a target's values have that no smooth model does: whole numbers, or a pile at a bound.

_PILE, _FEWEST = 0.05, 5  # Of the rows.


class TargetSupport(NamedTuple):
    is_integer: bool = False
    lower: float | None = None
    upper: float | None = None

    @classmethod
    def from_values(cls, y: PerRow) -> Self:
        """A least value of zero is taken as a bound, however rare it is."""
        enough = min_point_mass_rows(len(y))
        least, most = (float(end) if np.sum(y == end) >= enough else None for end in (y.min(), y.max()))
        return cls(not (y % 1).any(), 0.0 if y.min() == 0 else least, most)

    def project(self, y: np.ndarray) -> np.ndarray:
        y = y.clip(-np.inf if self.lower is None else self.lower, self.upper)
        return y.round() + 0.0 if self.is_integer else y  # The sum has no negative zero.


def min_point_mass_rows(n_rows: int) -> float:
    return max(_PILE * n_rows, _FEWEST)
