"""What any network can do, and the words for its arguments."""

from itertools import combinations
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Bool, Float

Subset = tuple[int, ...]  # Places of inputs, ascending.
Points = Float[np.ndarray, "rows inputs"]  # NaN is a missing input.
PerRow = Float[np.ndarray, " rows"]
RowMask = Bool[np.ndarray, " rows"]


def subsets(n_inputs: int, max_order: int | None = None) -> list[Subset]:
    """All subsets of at most `max_order` inputs, by size from the empty set up."""
    orders = range(1 + (n_inputs if max_order is None else max_order))
    return [subset for order in orders for subset in combinations(range(n_inputs), order)]


class Predictor(Protocol):
    @property
    def n_parameters(self) -> int: ...

    def predict(self, x: Points) -> PerRow: ...


@runtime_checkable
class Integrable(Predictor, Protocol):
    """A network whose inputs can be integrated out exactly."""

    @property
    def n_inputs(self) -> int: ...

    @property
    def obstacle(self) -> str | None:
        """Why this network's terms would not add up to its predictions, or None if they do."""

    def integral(self, x: Points, subset: Subset) -> PerRow:
        """I_S(x) = E[f | x_S], under the network's distribution of the inputs. Other columns are not read."""
