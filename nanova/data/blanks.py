"""Empty cells that say something. Such a cell is given a value, and so is no missing input."""

from dataclasses import dataclass, field

import numpy as np

from nanova.base.protocols import Points
from nanova.data.regions import Region

BLANK_LEVEL = "(blank)"


@dataclass(frozen=True)
class Blank:
    """If the input does not apply in a region, a blank there stands for a typical value: the effect then
    goes to the inputs that mark the region out. If the blank itself predicts the target, it has a value of
    its own, beyond the input's range or as one more category."""

    value: float
    where: Region = field(default_factory=Region)

    @property
    def telling(self) -> bool:
        return not self.where.cuts


def filled(x: Points, blanks: list[Blank | None]) -> Points:
    """The rows, with a value in each empty cell that means something."""
    result = x.copy()
    for k, blank in enumerate(blanks):
        if blank:
            result[np.isnan(x[:, k]) & blank.where.holds(x), k] = blank.value
    return result
