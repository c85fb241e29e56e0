"""Search all the settings of a model's inputs for the minima of a loss.

A setting is a value that a run could give an input: within its range, one of its choices if it has few, and
with no more digits than anyone could set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.optimize import Bounds, minimize

from nanova.base.protocols import PerRow, Points
from nanova.model.model import Model
from nanova.product.network import ProductNetwork

N_STARTS = 64
_N_BEST_STARTS = 24  # These are the best random points. The other starts are taken as they come.
_N_POLISHED = 4
_MAX_SWEEPS = 12
_LBFGS_OPTIONS = {"maxfun": 100, "ftol": 1e-13, "gtol": 1e-9}
_BLANK_SHARE = 0.2  # Of the random points, for each input that may be blank.
_STEP = 1e-6  # Of a finite difference, as a fraction of the range.

Loss = Callable[[np.ndarray], np.ndarray]  # An elementwise function of the network's values.


@dataclass(frozen=True)
class CoordinateSearch:
    """A global search by coordinate descent from many starts.

    Each input in turn moves to the best setting on a grid over its whole range. That crosses ridges and
    handles categories, but crawls along a slanting valley, so the best points are then polished by L-BFGS.

    Attributes
    ----------
    model
        A model of one target.
    n_random
        The number of random points from which the starts are chosen.
    n_settings
        The number of evenly spaced settings in a grid. It has as many quantiles besides.
    with_blanks
        Whether a numeric input's informative blank counts as one of its settings.
    """

    model: Model
    n_random: int = 2048
    n_settings: int = 257
    with_blanks: bool = False

    @classmethod
    def thorough(cls, model: Model) -> Self:
        """Set up a search for counterexamples.

        It misses a thousandth of the volume once in 3,000 times, even if no slope leads there. Networks other
        than a product pay for each point of a grid, and get a smaller search.
        """
        if isinstance(model.component.network, ProductNetwork):
            return cls(model, n_random=2**14, with_blanks=True)
        return cls(model, n_random=2**12, n_settings=17)

    @cached_property
    def grids(self) -> list[np.ndarray]:
        """Each input's settings: spread over its range, and over its distribution, which may be skewed."""
        fractions = np.linspace(0, 1, self.n_settings)
        grids = []
        for entry, blank in zip(self.model.inputs, self._blanks, strict=True):
            distribution = entry.distribution
            grid = distribution.choices
            if not grid.size:
                values = np.r_[distribution.settings_at(fractions), distribution.table.icdf(fractions)]
                grid = np.unique(distribution.nearest_settings(values))
            grids.append(grid if np.isnan(blank) else np.r_[grid, blank])
        return grids

    @cached_property
    def random_points(self) -> Points:
        """Random settings of all inputs. They are the same in every search."""
        rng = np.random.default_rng(0)
        x = random_settings(self.model, self.n_random, rng)
        is_blank = ~np.isnan(self._blanks) & (rng.random(x.shape) < _BLANK_SHARE)
        return np.where(is_blank, self._blanks, x)

    @cached_property
    def random_values(self) -> PerRow:
        """The network's values at `random_points`."""
        return self.model.component.evaluate(self.random_points)

    def nearest_settings(self, x: Points) -> Points:
        """Move each point to the nearest settings. A blank that counts as one stays."""
        return np.where(x == self._blanks, x, snap_to_settings(self.model, x))

    def predict_along(self, x: Points, k: int) -> Float[np.ndarray, "rows settings"]:
        """Evaluate the network on each row, with input k at each setting of its grid."""
        return self.model.component.predict_along(x, k, self._scaled_grids[k])

    def find_minima(self, loss: Loss) -> Points:
        """Find local minima of the loss, the lowest first. They may need rounding by `nearest_settings`."""
        best = np.argsort(loss(self.random_values), kind="stable")[:_N_BEST_STARTS]
        starts = self.random_points[np.r_[best, : min(N_STARTS - _N_BEST_STARTS, len(self.random_points))]]
        x = self._sort_distinct(self._descend(starts, loss), loss)
        # Polishing may change which setting of a discrete input is best, so there is a second round.
        polished = np.array([self.polish(point, loss) for point in x[:_N_POLISHED]])
        x[:_N_POLISHED] = [self.polish(point, loss) for point in self._descend(polished, loss)]
        return self._sort_distinct(x, loss)

    def polish(self, point: np.ndarray, loss: Loss) -> np.ndarray:
        """Lower the loss by L-BFGS-B over the continuous inputs. If that fails, return the point as it is."""
        distributions = [entry.distribution for entry in self.model.inputs]
        is_continuous = [not (d.choices.size or d.is_fixed) for d in distributions]
        free = np.flatnonzero((point != self._blanks) & is_continuous)
        loss_scale = np.ptp(loss(self.random_values))
        if not (free.size and loss_scale):
            return point
        low, high = np.array([(d.low, d.high) for d in distributions])[free].T

        def to_points(fractions: np.ndarray) -> Points:
            x = np.tile(point, (len(fractions), 1))
            x[:, free] = low + fractions * (high - low)
            return x

        def loss_and_gradient(fractions: np.ndarray) -> tuple[float, np.ndarray]:
            steps = np.where(fractions > 0.5, -_STEP, _STEP)  # Inwards, to stay within the range.
            x = to_points(np.vstack([fractions, fractions + np.diag(steps)]))
            losses = loss(self.model.component.evaluate(x)) / loss_scale
            return losses[0], (losses[1:] - losses[0]) / steps

        start = (point[free] - low) / (high - low)
        result = minimize(loss_and_gradient, start, jac=True, bounds=Bounds(0, 1), options=_LBFGS_OPTIONS)
        return to_points(result.x[None])[0] if result.fun < loss_and_gradient(start)[0] else point

    def _descend(self, starts: Points, loss: Loss, inputs: Sequence[int] | None = None) -> Points:
        """Run coordinate descent in some inputs or all, until no start improves by more than round-off."""
        x = starts.copy()
        current = loss(self.model.component.evaluate(x))
        for _ in range(_MAX_SWEEPS):
            before = current.copy()
            for k in range(x.shape[1]) if inputs is None else inputs:
                losses = loss(self.predict_along(x, k))
                improves = losses.min(axis=1) < current - 1e-12 * np.abs(current)
                x[improves, k] = self.grids[k][losses[improves].argmin(axis=1)]
                current[improves] = losses[improves].min(axis=1)
            if (current == before).all():
                break
        return x

    def _sort_distinct(self, x: Points, loss: Loss) -> Points:
        x = np.unique(x, axis=0)
        return x[np.argsort(loss(self.model.component.evaluate(x)), kind="stable")]

    @cached_property
    def _blanks(self) -> Float[np.ndarray, " inputs"]:
        """The value that stands for each input's blank. NaN if it has none, or a condition rules it out."""
        blanks = [None if entry.condition else entry.blank_value for entry in self.model.inputs]
        return np.where(self.with_blanks, np.array(blanks, float), np.nan)

    @cached_property
    def _scaled_grids(self) -> list[np.ndarray]:
        return [self.model.component.scaled_grid(k, grid) for k, grid in enumerate(self.grids)]


def random_settings(model: Model, n_points: int, rng: np.random.Generator) -> Points:
    """Draw settings, by turns uniformly over the inputs' ranges and from their distributions."""
    fractions = rng.random((len(model.inputs), n_points))
    x = np.transpose([entry.distribution.settings_at(fractions[k]) for k, entry in enumerate(model.inputs)])
    x[1::2] = model.space.at_quantiles(fractions.T[1::2])
    return snap_to_settings(model, x)


def snap_to_settings(model: Model, x: Points) -> Points:
    """Move each point to the nearest settings. An input that does not apply there gets its usual value."""
    columns = [entry.distribution.nearest_settings(x[:, k]) for k, entry in enumerate(model.inputs)]
    return model.space.hold_inapplicable(np.transpose(columns))
