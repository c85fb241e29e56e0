"""A global search over the settings that a model's inputs allow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize

from nanova.base.protocols import PerRow, Points
from nanova.model.model import Model
from nanova.product.network import ProductNetwork

N_STARTS = 64
_BEST, _POLISHED = 24, 4  # Of the starts, and of where they end.
_SWEEPS, _STEPS = 12, 100
_BLANK = 0.2  # The share of the random settings that have it.
_NUDGE = 1e-6  # Of a range, for a slope.

Loss = Callable[[np.ndarray], np.ndarray]  # Of the network's values.


@dataclass(frozen=True)
class CoordinateSearch:
    """From many starts, each input in turn goes to its best setting. That crosses ridges and takes categories
    in its stride, but crawls along a slanting valley, so the best points are then polished by L-BFGS."""

    model: Model
    n_random: int = 2048
    n_settings: int = 257  # Of each input.
    with_blanks: bool = False  # Whether a number's informative blank is one of them.

    @classmethod
    def thorough(cls, model: Model) -> Self:
        """It misses a thousandth of the volume once in 3,000 times, even if no slope leads there. Other
        networks than a product pay for each point of a line, and get a smaller search."""
        is_quick = isinstance(model.component.network, ProductNetwork)
        return cls(model, 2**14, with_blanks=True) if is_quick else cls(model, 2**12, 17)

    def find_minima(self, loss: Loss) -> Points:
        """Local minima, the lowest first."""
        order = np.argsort(loss(self.random_values), kind="stable")
        x = self._swept(
            np.vstack([self.random_points[order[:_BEST]], self.random_points[: N_STARTS - _BEST]]), loss
        )
        x = self._ranked(x, loss)
        polished = np.array([self.polished(point, loss) for point in x[:_POLISHED]])
        again = np.array([self.polished(point, loss) for point in self._swept(polished, loss)])
        return self._ranked(np.vstack([again, x[_POLISHED:]]), loss)

    def nearest_settings(self, x: Points) -> Points:
        """The nearest settings."""
        return np.where(x == self._blanks, x, settable(self.model, x))

    def predict_along(self, x: Points, k: int) -> Float[np.ndarray, "rows settings"]:
        """The network's values as input k goes through its settings."""
        return self.model.component.predict_along(x, k, self._scaled_grids[k])

    @cached_property
    def random_points(self) -> Points:
        x = scattered(self.model, self.n_random, rng := np.random.default_rng(0))
        return np.where(~np.isnan(self._blanks) & (rng.random(x.shape) < _BLANK), self._blanks, x)

    @cached_property
    def random_values(self) -> PerRow:
        return self.model.component.evaluate(self.random_points)

    def polished(self, point: np.ndarray, loss: Loss) -> np.ndarray:
        laws = [entry.distribution for entry in self.model.inputs]
        free = np.flatnonzero(
            (point != self._blanks) & [not (law.choices.size or law.is_fixed) for law in laws]
        )
        low, high = np.array([(law.low, law.high) for law in laws]).T[:, free]
        size = np.ptp(loss(self.random_values))
        if not (free.size and size):
            return point

        def at(shares: np.ndarray) -> Points:
            x = np.tile(point, (len(shares), 1))
            x[:, free] = low + shares * (high - low)
            return x

        def with_slopes(shares: np.ndarray) -> tuple[float, np.ndarray]:
            nudges = np.where(shares > 0.5, -_NUDGE, _NUDGE)
            nudged = at(np.vstack([shares, shares + np.diag(nudges)]))
            losses = loss(self.model.component.evaluate(nudged)) / size
            return losses[0], (losses[1:] - losses[0]) / nudges

        start, options = (point[free] - low) / (high - low), {"maxfun": _STEPS, "ftol": 1e-13, "gtol": 1e-9}
        found = minimize(with_slopes, start, jac=True, bounds=[(0, 1)] * len(free), options=options)
        return at(found.x[None])[0] if found.fun < with_slopes(start)[0] else point

    def _swept(self, x: Points, loss: Loss) -> Points:
        x, least = x.copy(), loss(self.model.component.evaluate(x))
        for _ in range(_SWEEPS):
            before = least.copy()
            for k, grid in enumerate(self.grids):
                losses = loss(self.predict_along(x, k))
                better = losses.min(axis=1) < least - 1e-12 * np.abs(least)
                x[better, k], least[better] = grid[losses.argmin(axis=1)[better]], losses.min(axis=1)[better]
            if (least == before).all():
                break
        return x

    def _ranked(self, x: Points, loss: Loss) -> Points:
        x = np.unique(x, axis=0)
        return x[np.argsort(loss(self.model.component.evaluate(x)), kind="stable")]

    @cached_property
    def grids(self) -> list[np.ndarray]:
        """Evenly spread over the range, and over the distribution, which may crowd at one end."""
        shares, laws = np.linspace(0, 1, self.n_settings), (entry.distribution for entry in self.model.inputs)
        grids = (
            law.choices
            if law.choices.size
            else np.unique(law.nearest_settings(np.r_[law.settings_at(shares), law.table.icdf(shares)]))
            for law in laws
        )
        return [
            grid if np.isnan(blank) else np.r_[grid, blank]
            for grid, blank in zip(grids, self._blanks, strict=True)
        ]

    @cached_property
    def _blanks(self) -> np.ndarray:
        """NaN for an input that has none, or has been given a condition."""
        values = [
            None if entry.condition or not self.with_blanks else entry.blank_value
            for entry in self.model.inputs
        ]
        return np.array(values, float)

    @cached_property
    def _scaled_grids(self) -> list[np.ndarray]:
        return [self.model.component.scaled_grid(k, grid) for k, grid in enumerate(self.grids)]


def scattered(model: Model, n_points: int, rng: np.random.Generator) -> Points:
    """Settings at random: by turns spread evenly, and as the inputs' distributions have them."""
    laws, shares = [entry.distribution for entry in model.inputs], rng.random((len(model.inputs), n_points))
    x = np.transpose([law.settings_at(own) for law, own in zip(laws, shares, strict=True)])
    x[1::2] = model.space.at_quantiles(shares.T[1::2])
    return settable(model, x)


def settable(model: Model, x: Points) -> Points:
    """The nearest settings."""
    both = zip(model.inputs, x.T, strict=True)
    return model.space.hold_inapplicable(
        np.transpose([entry.distribution.nearest_settings(values) for entry, values in both])
    )
