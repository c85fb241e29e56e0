"""A network among inputs that it was not given, because they never varied."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Decomposable, Subset


@dataclass(frozen=True)
class AmongIdle:
    network: Decomposable
    used: Subset  # The places of the network's inputs.
    n_inputs: int

    @property
    def n_parameters(self) -> int:
        return self.network.n_parameters

    @property
    def obstacle(self) -> str | None:
        return self.network.obstacle

    def predict(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, " rows"]:
        return self.network.predict(x[:, self.used])

    def integral(self, x: Float[np.ndarray, "rows inputs"], subset: Subset) -> Float[np.ndarray, " rows"]:
        return self.network.integral(
            x[:, self.used], tuple(n for n, k in enumerate(self.used) if k in subset)
        )
