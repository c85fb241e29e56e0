"""The map between a target's units and those in which a network is fitted."""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from nanova.base.protocols import PerRow
from nanova.data.screening.outliers import bulk

Amount = TypeVar("Amount", float, np.ndarray)


@dataclass(frozen=True)
class TargetTransform:
    """y = shift + scale · f"""

    shift: float
    scale: float

    @classmethod
    def onto_unit_range(cls, y: PerRow) -> Self:
        """The paper's scaling, under which the targets go from 0 to 1."""
        return cls(float(y.min()), float(np.ptp(y)) or 1.0)

    @classmethod
    def standardising(cls, y: PerRow, weight: PerRow | None = None) -> Self:
        """Scaling by the mean and standard deviation, for which wild values are moved in to a fence."""
        low, high = bulk(y, 0.01)
        fenced = np.clip(y, 2 * low - high, 2 * high - low) if high > low else y
        mean = np.average(fenced, weights=weight)
        return cls(mean, np.sqrt(np.average((fenced - mean) ** 2, weights=weight)) or 1.0)

    def scaled(self, y: np.ndarray) -> np.ndarray:
        return (y - self.shift) / self.scale

    def in_units(self, f: np.ndarray) -> np.ndarray:
        return self.shift + self.scale * f

    def floored(self, f: np.ndarray, floor: float | None) -> np.ndarray:
        """Scaled values, held above a floor that is in the target's units."""
        return f if floor is None else np.maximum(f, (floor - self.shift) / self.scale)

    def change_in_units(self, change: Amount) -> Amount:
        """A difference of scaled values, such as an effect or an error, in the target's units."""
        return self.scale * change


UNSCALED = TargetTransform(0.0, 1.0)


# What a target's values have that no smooth model does: whole numbers, or a pile at a bound.

_PILE, _FEWEST = 0.05, 5  # Of the rows.


class Grain(NamedTuple):
    whole: bool = False
    least: float | None = None
    most: float | None = None

    @classmethod
    def of(cls, y: PerRow) -> Self:
        """A least value of zero is taken as a bound, however rare it is."""
        enough = least_pile(len(y))
        least, most = (float(end) if np.sum(y == end) >= enough else None for end in (y.min(), y.max()))
        return cls(not (y % 1).any(), 0.0 if y.min() == 0 else least, most)

    def imposed(self, y: np.ndarray) -> np.ndarray:
        y = y.clip(-np.inf if self.least is None else self.least, self.most)
        return y.round() + 0.0 if self.whole else y  # The sum has no negative zero.


def least_pile(n_rows: int) -> float:
    return max(_PILE * n_rows, _FEWEST)
