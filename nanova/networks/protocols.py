"""What a network can do. Other code asks for one of these capabilities, never for a network's name."""

from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float

Subset = tuple[int, ...]  # Input positions, ascending.


class Predictor(Protocol):
    def predict(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, " rows"]: ...


@runtime_checkable
class Decomposable(Predictor, Protocol):
    @property
    def n_inputs(self) -> int: ...

    @property
    def obstacle(self) -> str | None:
        """Why this network's terms would not add up to its predictions, or None if they do."""

    def integral(self, x: Float[np.ndarray, "rows inputs"], subset: Subset) -> Float[np.ndarray, " rows"]:
        """I_S(x) = E[f | x_S], with the other inputs uniform on [0, 1]. Their columns are not read."""
