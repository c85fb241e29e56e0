"""The scaling of a target for fitting, and the set of values that it can take."""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from nanova.base.protocols import PerRow
from nanova.data.screening.outliers import trimmed_range

Amount = TypeVar("Amount", float, np.ndarray)


@dataclass(frozen=True)
class TargetTransform:
    """The affine map y = shift + scale · f, from a network's output f to the target's units."""

    shift: float
    scale: float

    @classmethod
    def min_max(cls, y: PerRow) -> Self:
        """Scale the targets to go from 0 to 1, as the paper does."""
        return cls(float(y.min()), float(np.ptp(y)) or 1.0)

    @classmethod
    def standardised(cls, y: PerRow, weight: PerRow | None = None) -> Self:
        """Scale the targets by a robust weighted mean and standard deviation.

        For these two estimates, extreme targets are winsorised: moved in to at most one width outside the
        range of the central 98%.
        """
        low, high = trimmed_range(y, 0.01)
        winsorised = np.clip(y, 2 * low - high, 2 * high - low) if high > low else y
        mean = np.average(winsorised, weights=weight)
        return cls(mean, np.sqrt(np.average((winsorised - mean) ** 2, weights=weight)) or 1.0)

    def to_scaled(self, y: np.ndarray) -> np.ndarray:
        """Convert values from the target's units to the network's."""
        return (y - self.shift) / self.scale

    def to_units(self, f: np.ndarray) -> np.ndarray:
        """Convert values from the network's units to the target's."""
        return self.shift + self.scale * f

    def difference_to_units(self, change: Amount) -> Amount:
        """Convert a difference of scaled values, such as an effect or an error, to the target's units."""
        return self.scale * change

    def apply_floor(self, f: np.ndarray, floor: float | None) -> np.ndarray:
        """Raise scaled values to a lower bound, if there is one. The bound is in the target's units."""
        return f if floor is None else np.maximum(f, (floor - self.shift) / self.scale)


UNSCALED = TargetTransform(0.0, 1.0)


class TargetSupport(NamedTuple):
    """Restrictions on a target's values that a smooth model does not respect.

    Attributes
    ----------
    is_integer
        Whether all values are whole numbers.
    lower, upper
        The bounds at which the values pile up, if any.
    """

    is_integer: bool = False
    lower: float | None = None
    upper: float | None = None

    @classmethod
    def from_values(cls, y: PerRow) -> Self:
        """Infer the support from observed targets. A minimum of zero is a bound, however rare it is."""
        min_rows = min_point_mass_rows(len(y))
        lower, upper = (float(end) if np.sum(y == end) >= min_rows else None for end in (y.min(), y.max()))
        return cls(is_integer=not (y % 1).any(), lower=0.0 if y.min() == 0 else lower, upper=upper)

    def project(self, y: np.ndarray) -> np.ndarray:
        """Move each value to the nearest one in the support."""
        y = y.clip(-np.inf if self.lower is None else self.lower, self.upper)
        return y.round() + 0.0 if self.is_integer else y  # Adding 0 turns −0 into 0.


def min_point_mass_rows(n_rows: int) -> float:
    """Return how many rows must share a value for it to count as a point mass: 5%, and at least 5."""
    return max(0.05 * n_rows, 5)
