"""The variance that a value adds to a prediction by lying beyond the training values, or between them.

An effect may do anything there, in proportion to its size. But one that the rows show to be a line is
expected to go on as one. It is uncertain only in proportion to the bend that they leave possible, and by as
much as the network falls short of that line.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points
from nanova.model.component import Component
from nanova.model.input_distribution import latin_hypercube

ByInput = Float[np.ndarray, "inputs rows"]

# A curve may show only this fraction of its size among the rows, as a kink at their very edge does. So an
# effect whose bend or error is 1% of its size is as uncertain as any other.
_VISIBLE_SHARE = 0.01
_SHORTFALL = 3  # The standard deviation, in distances between the network and the line.
_NO_EFFECT = 1e-6  # On a network's scale. The shape of a smaller effect is rounding.
_N_LINES = 64  # Settings of the other inputs.
_POSITIONS = np.arange(-64, 97) / 32  # On each line. The training values are from 0 to 1.


class _Straightness(NamedTuple):
    """How far a network is from a line along one input, at the worst setting of the others.

    Attributes
    ----------
    values, departures
        Values of the input, and the distance at each from the line that fits within the training range.
    bend
        The largest distance within that range.
    size
        The standard deviation of the lines, over the input's distribution.
    """

    values: Float[np.ndarray, " positions"]
    departures: Float[np.ndarray, " positions"]
    bend: float
    size: float

    @classmethod
    def measure(cls, component: Component, k: int) -> Self:
        """Measure it along input k. The others cover their training values, whatever the conditions."""
        inputs = component.space.inputs
        grids = [entry.marginal.fine.values for entry in inputs]
        n_lines = max(_N_LINES, *(len(entry.column.levels) for entry in inputs))
        indices = (latin_hypercube(n_lines, len(inputs)) * list(map(len, grids))).astype(int)
        x = np.transpose([grid[indices[:, j]] for j, grid in enumerate(grids)])
        width = inputs[k].high - inputs[k].low
        values = inputs[k].low + _POSITIONS * width
        lines = component.predict_along(x, k, component.scaled_grid(k, values))

        is_inside = abs(_POSITIONS - 1 / 2) <= 1 / 2
        slopes, intercepts = np.polyfit(_POSITIONS[is_inside], lines[:, is_inside].T, 1)
        departures = np.abs(lines.T - intercepts - np.outer(_POSITIONS, slopes)).max(axis=1)
        size = np.mean(slopes**2) ** 0.5 * grids[k].std() / width
        return cls(values, departures, float(departures[is_inside].max()), float(size))

    def departure(self, values: PerRow) -> PerRow:
        """Interpolate the distance from the line. Where it was not measured, it is infinite."""
        return np.interp(values, self.values, self.departures, np.inf, np.inf)


_MEASURED: WeakKeyDictionary[Component, dict[int, _Straightness]] = WeakKeyDictionary()


def _straightness(component: Component, k: int) -> _Straightness:
    by_input = _MEASURED.setdefault(component, {})
    if k not in by_input:
        by_input[k] = _Straightness.measure(component, k)
    return by_input[k]


class Extrapolation(NamedTuple):
    """How far some rows `x` are from the training values: `factors` has each `Input.extrapolation_factor`."""

    components: Sequence[Component]
    x: Points
    factors: ByInput

    @classmethod
    def measure(cls, components: Sequence[Component], x: Points) -> Self:
        """Measure the rows, for components that share their inputs."""
        return cls(components, x, components[0].space.extrapolation_factors(x))

    def variances(self, losses: Float[np.ndarray, " inputs"], typical_error: float) -> ByInput:
        """Compute the variances for a target whose inputs' total effects have the sizes `losses`.

        Even an input that has shown no effect may have had one as large as the typical error.
        """
        variances = (losses**2 + typical_error**2)[:, None] * self.factors
        for k in np.flatnonzero(typical_error < _VISIBLE_SHARE * losses).tolist():
            if self.factors[k].any() and self._can_show_bend(k):
                variances[k] = np.fmin(variances[k], self._variance_of_line(k, losses[k], typical_error))
        return variances

    def _can_show_bend(self, k: int) -> bool:
        """It takes an estimate of the noise, which a classifier and a network without draws lack."""
        first = self.components[0]
        return bool(first.posterior and first.noise) and first.space.inputs[k].can_show_bend

    def _variance_of_line(self, k: int, loss: float, typical_error: float) -> PerRow:
        """(bend² + error²) / share² · factor + (3 · departure)².

        Any of a curve's components may carry the whole of a target's effect, and is scaled up to it.
        """
        bend = 0.0
        departure = np.zeros(len(self.x))
        for component in self.components:
            line = _straightness(component, k)
            scale = max(1, loss / (line.size + _NO_EFFECT))
            bend += scale * line.bend
            departure += scale * line.departure(self.x[:, k])
        hidden = (bend**2 + typical_error**2) / _VISIBLE_SHARE**2
        return hidden * self.factors[k] + (_SHORTFALL * departure) ** 2
