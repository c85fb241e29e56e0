"""The variance that a value adds to a prediction by lying beyond the training values, or between them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points
from nanova.model.component import Component

ByInput = Float[np.ndarray, "inputs rows"]


class Extrapolation(NamedTuple):
    """How far some rows are from the training values: `factors` has each `Input.extrapolation_factor`."""

    factors: ByInput

    @classmethod
    def measure(cls, components: Sequence[Component], x: Points) -> Self:
        """Measure the rows, for components that share their inputs."""
        return cls(components[0].space.extrapolation_factors(x))

    def variances(self, losses: Float[np.ndarray, " inputs"], typical_error: float) -> ByInput:
        """Compute the variances for a target whose inputs' total effects have the sizes `losses`.

        Even an input that has shown no effect may have had one as large as the typical error.
        """
        return (losses**2 + typical_error**2)[:, None] * self.factors
