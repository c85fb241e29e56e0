"""The main effects and pairs of one target on grids, in the data's units: the numbers behind the figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.decomposition import grid_points
from nanova.anova.naming import quote_name, term_name
from nanova.base.protocols import Subset
from nanova.data.dataset import BLANK_LEVEL
from nanova.model.input_space import InputSpace
from nanova.model.inputs import Input
from nanova.model.model import Model

_MAX_PAIRS = 4
_NEGLIGIBLE_SHARE = 1e-4  # A weaker pair shows only the error of the fit.
_RESULT_COLUMNS = ["effect", "low", "high", "rows"]
_MAIN_COLUMNS = ["input", "label", "share", "value", "effect", "low", "high", "level", "rows"]
_PAIR_COLUMNS = ["term", "share", "x_label", "y_label", "x", "y", "effect", "x_level", "y_level", "rows"]

PerPoint = Float[np.ndarray, " points"]


def effect(model: Model, inputs: Sequence[int]) -> pd.DataFrame:
    """Tabulate the term of one or two inputs, given by their indices.

    Returns
    -------
    A column for each input, then the `effect`, its bounds `low` and `high`, and the number of `rows` nearby.
    """
    subset = tuple(sorted(inputs))
    grid = _evaluate(model, subset, with_bounds=True)
    names = [quote_name(name) if name in _RESULT_COLUMNS else name for name in model.names]
    table = pd.DataFrame()
    for k, axis in zip(subset, "xy", strict=False):
        entry = model.inputs[k]
        numbers = grid[axis].mask(entry.is_blank(grid[axis].to_numpy()))
        table[names[k]] = grid[f"{axis}_level"] if entry.column.levels else numbers
    table = table.join(grid[_RESULT_COLUMNS])
    # An input with few values has each several times among its quantiles.
    points = table.groupby([names[k] for k in inputs], as_index=False, dropna=False)
    rows = points.rows.max() if len(subset) > 1 else points.rows.sum(min_count=1)
    return points.first().assign(rows=rows.rows)


def main_effects(model: Model, inputs: Sequence[int] | None = None) -> pd.DataFrame:
    """Tabulate the main effects of the inputs with these indices, or of all.

    Returns
    -------
    The columns input, label, share, value, effect, low, high, a category's level, and the nearest rows.
    """
    shares = model.overall_indices(model.options.max_order).first
    tables = []
    for k in inputs or range(len(model.inputs)):
        grid = _evaluate(model, (k,), with_bounds=True).rename(columns={"x": "value", "x_level": "level"})
        tables.append(grid.assign(input=model.names[k], label=model.columns[k].label, share=shares[k]))
    return pd.concat(tables, ignore_index=True)[_MAIN_COLUMNS]


def pair_maps(model: Model) -> pd.DataFrame | None:
    """Tabulate the effects of the strongest pairs.

    Returns
    -------
    The columns term, share, x_label, y_label, x, y, effect, x_level, y_level, and the rows nearby. None for
    an additive model.
    """
    indices = model.overall_indices(model.options.max_order)
    shares = dict(zip(indices.subsets, indices.shares, strict=True))
    tables: list[pd.DataFrame] = []
    for pair in indices.strongest_terms(2)[:_MAX_PAIRS]:
        if tables and shares[pair] < _NEGLIGIBLE_SHARE:
            continue
        grid = _evaluate(model, pair, with_bounds=False)
        grid = grid.assign(term=term_name(pair, model.names), share=shares[pair])
        tables.append(grid.assign(x_label=model.columns[pair[0]].label, y_label=model.columns[pair[1]].label))
    return pd.concat(tables, ignore_index=True)[_PAIR_COLUMNS] if tables else None


def _evaluate(model: Model, subset: Subset, *, with_bounds: bool) -> pd.DataFrame:
    """Tabulate a term at each point of its grid. Whatever the model does not know is NaN.

    The first input has the columns x and x_level, and a second one y and y_level. A level is the name of a
    category, or of a number's blank. The other columns are `_RESULT_COLUMNS`.
    """
    marginals = [model.inputs[k].effect_grid for k in subset]
    grids = [marginal.coarse if len(subset) > 1 else marginal.fine for marginal in marginals]
    axes = [grid.scaled for grid in grids]
    to_units = model.target.transform.difference_to_units
    term = to_units(model.decomposition.term_on_grid(subset, axes))
    low = high = np.nan
    posterior = model.component.posterior
    if with_bounds and posterior:
        x = grid_points(len(model.inputs), subset, axes)
        draws = posterior.evaluate_draws(lambda networks: networks.term(x, subset))
        low, high = posterior.credible_interval(term, to_units(draws))
    table = pd.DataFrame({"effect": term, "low": low, "high": high, "rows": _row_counts(model.space, subset)})
    points = grid_points(len(model.inputs), subset, [grid.values for grid in grids])
    for k, axis in zip(subset, "xy", strict=False):
        table[axis] = points[:, k]
        table[f"{axis}_level"] = _level_names(model.inputs[k], points[:, k])
    return table


def _level_names(entry: Input, values: PerPoint) -> list[str | None] | None:
    if entry.column.levels:
        return [entry.column.levels[int(value)] for value in values]
    is_blank = entry.is_blank(values)
    return [BLANK_LEVEL if blank else None for blank in is_blank] if is_blank.any() else None


def _row_counts(space: InputSpace, subset: Subset) -> PerPoint | float:
    first, *others = (space.inputs[k].effect_grid for k in subset)
    counts = space.rows_near(subset, first.coarse.values, others[0].coarse.values) if others else first.rows
    return np.nan if counts is None else counts.ravel()
