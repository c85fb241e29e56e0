"""What a target's values have that no smooth model does: whole numbers, or a pile at a bound."""

from typing import NamedTuple, Self

import numpy as np

from nanova.base.protocols import PerRow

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
