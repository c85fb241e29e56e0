"""The map between a target's units and those in which a network is fitted."""

from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from nanova.base.protocols import PerRow
from nanova.data.extremes import bulk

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
