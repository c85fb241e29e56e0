"""Main effects and pairs on grids, in the data's own units: the numbers behind their figures."""

import numpy as np
import pandas as pd

from nanova.anova.indices import Indices
from nanova.anova.tables import term_name
from nanova.anova.terms import term_on_grid
from nanova.base.protocols import Decomposable, Predictor, Separable, Subset
from nanova.data.dataset import Column
from nanova.data.encoding import Encoding
from nanova.fitting.delivery import Delivery

_CURVE_POINTS, _MAP_POINTS = 200, 48
_MAX_PAIRS = 4
_COUNTED_ROWS, _ROWS_IN_A_WINDOW = 50_000, 12
_NEGLIGIBLE = 1e-4  # A pair with a smaller share shows only the error of the fit.


def main_effects(delivery: Delivery, indices: Indices) -> pd.DataFrame:
    """Columns: input, label, share, value, effect, low, high, a category's level, and the nearest rows."""
    network, uncertainty, encoding = (
        delivery.final.network,
        delivery.final.uncertainty,
        delivery.splits.encoding,
    )

    def curve(k: int) -> pd.DataFrame:
        (value,), effect = _grid(network, encoding, (k,), _CURVE_POINTS)
        column = encoding.inputs[k]
        heading = {"input": column.name, "label": column.label, "share": indices.first[k]}
        low = high = np.nan
        if uncertainty:
            draws = uncertainty.draws.term(_points(encoding, (k,), _CURVE_POINTS), (k,))
            low, high = uncertainty.bounds(effect, encoding.target_scale.width * draws)
        values = {"value": value, "effect": effect, "low": low, "high": high, "level": _levels(column, value)}
        known = delivery.x[~np.isnan(delivery.x[:, k]), k]
        rows = np.bincount(_nearest(known, _axis(encoding, k, _CURVE_POINTS)), minlength=len(value))
        return pd.DataFrame(heading | values | {"rows": rows})

    return pd.concat(map(curve, range(len(encoding.inputs))), ignore_index=True)


def strongest_pairs(delivery: Delivery, indices: Indices) -> pd.DataFrame:
    """Columns: term, share, x_label, y_label, x, y, effect, x_level, y_level, and the rows nearby."""
    network, encoding = delivery.final.network, delivery.splits.encoding
    shares = dict(zip(indices.subsets, indices.shares, strict=True))
    strongest, *others = indices.strongest(2)[:_MAX_PAIRS]

    def surface(pair: Subset) -> pd.DataFrame:
        (x, y), effect = _grid(network, encoding, pair, _MAP_POINTS)
        x_label, y_label = (encoding.inputs[k].label for k in pair)
        heading = {"term": term_name(pair, encoding.names), "share": shares[pair]}
        levels = {
            "x_level": _levels(encoding.inputs[pair[0]], x),
            "y_level": _levels(encoding.inputs[pair[1]], y),
            "rows": _rows_nearby(delivery.x, encoding, pair).ravel(),
        }
        return pd.DataFrame(
            heading | {"x_label": x_label, "y_label": y_label, "x": x, "y": y, "effect": effect} | levels
        )

    pairs = [strongest, *(pair for pair in others if shares[pair] >= _NEGLIGIBLE)]
    return pd.concat(map(surface, pairs), ignore_index=True)


def _rows_nearby(x: np.ndarray, encoding: Encoding, pair: Subset) -> np.ndarray:
    """Within a window that would hold a few rows, if the two inputs were independent."""
    x = x[~np.isnan(x[:, pair]).any(axis=1)][:_COUNTED_ROWS]
    reach = max(1, _MAP_POINTS / 2 * np.sqrt(_ROWS_IN_A_WINDOW / max(len(x), 1)))

    def near(k: int) -> np.ndarray:
        grid = _axis(encoding, k, _MAP_POINTS)
        place = (np.searchsorted(grid, grid, "left") + np.searchsorted(grid, grid, "right")) / 2
        return np.abs(place[_nearest(x[:, k], grid), None] - place) <= (
            0 if encoding.inputs[k].levels else reach
        )

    return (near(pair[0]).T @ near(pair[1]).astype(float)).astype(int)


def _nearest(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.searchsorted((grid[1:] + grid[:-1]) / 2, values)


def _levels(column: Column, values: np.ndarray) -> list[str] | None:
    return [column.levels[int(value)] for value in values] if column.levels else None


def _grid(
    network: Predictor, encoding: Encoding, subset: Subset, n_points: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Flat coordinates, and f_S at them."""
    x = _points(encoding, subset, n_points)
    if isinstance(network, Separable):
        effect = network.term(x, subset).mean(axis=1)
    else:
        assert isinstance(network, Decomposable)
        effect = term_on_grid(network, subset, _middles(n_points)).ravel()
    return [encoding.input_scales[k].icdf(x[:, k]) for k in subset], encoding.target_scale.width * effect


def _points(encoding: Encoding, subset: Subset, n_points: int) -> np.ndarray:
    axes = np.meshgrid(*(_axis(encoding, k, n_points) for k in subset), indexing="ij")
    x = np.full((axes[0].size, len(encoding.inputs)), np.nan)
    x[:, subset] = np.column_stack([axis.ravel() for axis in axes])
    return x


def _axis(encoding: Encoding, k: int, n_points: int) -> np.ndarray:
    levels = encoding.inputs[k].levels
    return np.arange(len(levels)) if levels else encoding.marginals[k].quantiles(_middles(n_points))


def _middles(n_points: int) -> np.ndarray:
    """Of equally likely cells, in probability. They are finite for any input."""
    return (np.arange(n_points) + 0.5) / n_points
