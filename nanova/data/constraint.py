"""An equation that ties some inputs together, and the way to the nearest setting that keeps to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.column import Column

_LEAST_FACTOR = 1e-300  # Of a product.


class InputConstraint(NamedTuple):
    """An equation that holds in every row, such as fractions that sum to 1.

    It is Σ factor · x = total, or Π x^factor = total. None of its inputs can vary alone.

    Attributes
    ----------
    inputs
        The inputs in it.
    factors
        Their coefficients or exponents. In one that was found in the rows, the first is 1.
    total
        The right-hand side.
    is_product
        Whether it has the second form.
    """

    inputs: Subset
    factors: Float[np.ndarray, " terms"]
    total: float
    is_product: bool

    def describe(self, columns: Sequence[Column]) -> str:
        """Write out the equation, such as "'a' + 2 · 'b' − 'c' = 0"."""
        plus, minus = ("×", "/") if self.is_product else ("+", "−")
        template = "{name}^{size}" if self.is_product else "{size} · {name}"
        parts = []
        for k, factor in zip(self.inputs, self.factors, strict=True):
            name = repr(columns[k].name)
            size = f"{abs(factor):g}"
            parts.append(minus if factor < 0 else plus)
            parts.append(name if size == "1" else template.format(name=name, size=size))
        return f"{' '.join(parts[1:])} = {self.total:g}"

    def violation(self, x: Points, widths: Float[np.ndarray, " inputs"]) -> PerRow:
        """Measure how far each row misses the equation, as a share of what inputs with these ranges span."""
        return np.abs(self.excess(x, widths))

    def excess(self, x: Points, widths: Float[np.ndarray, " inputs"]) -> PerRow:
        """Do the same with a sign, which is positive where the left side is the greater."""
        miss, slopes = self._linearise(x)
        return miss / (np.abs(slopes) @ widths[list(self.inputs)])

    def approach(self, x: Points, low: np.ndarray, high: np.ndarray) -> Points:
        """Take a Newton step toward the equation, within the bounds of each cell or input.

        Each input that can still move does so in proportion to its range. Repeated, this ends on the
        equation if the bounds allow that.
        """
        inputs = list(self.inputs)
        values, low, high = x[:, inputs], low[..., inputs], high[..., inputs]
        miss, slopes = self._linearise(x)
        can_move = np.where(miss[:, None] * slopes > 0, values > low, values < high)
        direction = can_move * slopes * (high - low) ** 2
        step = miss / np.vecdot(direction, slopes).clip(_LEAST_FACTOR) * can_move.any(axis=1)
        x = x.copy()
        x[:, inputs] = (values - step[:, None] * direction).clip(low, high)
        return x

    def _linearise(self, x: Points) -> tuple[PerRow, Float[np.ndarray, "rows terms"]]:
        """The left side less the right, and its slopes. A product is taken by its logarithm."""
        values = x[:, list(self.inputs)]
        if not self.is_product:
            return values @ self.factors - self.total, np.broadcast_to(self.factors, values.shape)
        values = values.clip(_LEAST_FACTOR**0.25)
        return np.log(values) @ self.factors - np.log(self.total), self.factors / values
