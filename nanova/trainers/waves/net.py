"""One trained net of wave units, as a function of a design matrix. It evaluates in NumPy and in JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

Array = Any  # Of NumPy or of JAX.


class Design(NamedTuple):
    """The columns that a net is linear in, before its activation.

    Attributes
    ----------
    features
        The phases h and the additive part are sums of these.
    hats
        Triangular functions on a few knots of a number's quantile, or the indicators of levels. They are
        never negative, and the envelopes' exponents v² are sums of these.
    """

    features: Float[Array, "*rows features"]
    hats: Float[Array, "*rows hats"]


class WaveNet(NamedTuple):
    """The weights of a net.

    Attributes
    ----------
    offset, additive
        The intercept, and the weight of each feature in the additive part.
    amplitude, bias
        c_r and b_r.
    phase
        The weight of each feature in h_r.
    decay
        The weight of each hat in v_r². None is negative.
    """

    offset: Float[Array, ""]
    additive: Float[Array, " features"]
    amplitude: Float[Array, " units"]
    bias: Float[Array, " units"]
    phase: Float[Array, "features units"]
    decay: Float[Array, "hats units"]

    def envelopes(self, design: Design) -> Float[Array, "rows units"]:
        """Return exp(−Σ_k v_rk²) at each row."""
        return self.decay.__array_namespace__().exp(-(design.hats @ self.decay))

    def waves(self, design: Design, cos: Callable[[Array], Array] = np.cos) -> Float[Array, "rows units"]:
        """Return each unit's value without its amplitude."""
        return self.envelopes(design) * cos(self.bias + design.features @ self.phase)

    def combine(self, design: Design, waves: Float[Array, "rows units"]) -> Float[Array, " rows"]:
        """Return f at each row, given the `waves` there."""
        return self.offset + design.features @ self.additive + (waves * self.amplitude).sum(axis=1)

    def predict(self, design: Design) -> Float[Array, " rows"]:
        """Return f at each row."""
        return self.combine(design, self.waves(design))
