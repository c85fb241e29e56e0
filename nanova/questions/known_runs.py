"""The runs that a plan is to allow for. A model does not know its own rows, so a caller tells of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nanova.base.protocols import PerRow, Points


@dataclass(frozen=True)
class KnownRuns:
    """Runs, as rows of a model's inputs.

    Attributes
    ----------
    pending
        Those that are under way.
    finished
        Those that have ended. Only a study knows any.
    results
        Their targets by name, with NaN for a failure. It is empty if they are noisy.
    """

    pending: Points
    finished: Points
    results: Mapping[str, PerRow] = field(default_factory=dict)

    @property
    def all(self) -> Points:
        """The pending and the finished runs."""
        return np.vstack([self.pending, self.finished])
