"""The interfaces that networks implement, and the type aliases that the whole package uses."""

from itertools import combinations
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Bool, Float

Subset = tuple[int, ...]  # Indices of inputs, in ascending order.
Points = Float[np.ndarray, "rows inputs"]  # NaN is a missing input.
PerRow = Float[np.ndarray, " rows"]
RowMask = Bool[np.ndarray, " rows"]


def subsets(n_inputs: int, max_order: int | None = None) -> list[Subset]:
    """List the subsets of at most `max_order` inputs (default: all), from the smallest to the largest.

    Examples
    --------
    >>> subsets(2)
    [(), (0,), (1,), (0, 1)]
    """
    orders = range(1 + (n_inputs if max_order is None else max_order))
    return [subset for order in orders for subset in combinations(range(n_inputs), order)]


class Predictor(Protocol):
    """A fitted network, which maps scaled inputs to a scaled prediction."""

    @property
    def n_parameters(self) -> int:
        """The number of fitted parameters."""

    def predict(self, x: Points) -> PerRow:
        """Evaluate the network at each row of `x`."""


@runtime_checkable
class Integrable(Predictor, Protocol):
    """A network whose inputs can be integrated out exactly."""

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""

    @property
    def obstacle(self) -> str | None:
        """Why this network's terms would not add up to its predictions, or None if they do."""

    def integral(self, x: Points, subset: Subset) -> PerRow:
        """Integrate out all inputs except a subset S, under the network's input distribution.

        Parameters
        ----------
        x
            The rows at which to evaluate the integral. Only the columns in `subset` are read.
        subset
            The inputs S that are held fixed.

        Returns
        -------
        ndarray
            I_S(x) = E[f | x_S] for each row.
        """
