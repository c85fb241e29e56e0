"""Main effects and pairs on grids, in the data's own units: the numbers behind their figures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.decomposition import grid_points
from nanova.anova.naming import quote_name, term_name
from nanova.base.protocols import Subset
from nanova.data.dataset import BLANK_LEVEL
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input
from nanova.model.marginal_grid import Grid

_MAX_PAIRS = 4
_NEGLIGIBLE = 1e-4  # A pair with a smaller share shows only the error of the fit.
_COLUMNS = ("effect", "low", "high", "rows")

Flat = Float[np.ndarray, " points"]


class _Effect(NamedTuple):
    """A term at each point of a grid."""

    values: list[Flat]  # Of each input.
    levels: list[list[str | None] | None]  # Their names, for a category or a number's blank.
    effect: Flat
    low: Flat | float
    high: Flat | float
    rows: np.ndarray | float  # NaN if the model does not know.


def effect(model: FittedModel, places: Sequence[int]) -> pd.DataFrame:
    """One term, with a column for each of its one or two inputs and then effect, low, high and rows."""
    subset = tuple(sorted(places))
    found = _effect(model, subset, with_bounds=True)
    names = {k: quote_name(model.names[k]) if model.names[k] in _COLUMNS else model.names[k] for k in places}
    inputs = {
        names[k]: levels
        if model.columns[k].levels
        else np.where(model.inputs[k].is_blank(values), np.nan, values)
        for k, values, levels in zip(subset, found.values, found.levels, strict=True)
    }
    table = pd.DataFrame(inputs | {name: getattr(found, name) for name in _COLUMNS})
    # An input with few values has each several times among its quantiles.
    points = table.groupby(list(names.values()), as_index=False, dropna=False)
    return points.first().assign(
        rows=points.rows.max().rows if subset[1:] else points.rows.sum(min_count=1).rows
    )


def main_effects(model: FittedModel, places: Sequence[int] | None = None) -> pd.DataFrame:
    """Columns: input, label, share, value, effect, low, high, a category's level, and the nearest rows."""
    shares = model.indices.first

    def curve(k: int) -> pd.DataFrame:
        found, column = _effect(model, (k,), with_bounds=True), model.columns[k]
        heading = {"input": column.name, "label": column.label, "share": shares[k], "value": found.values[0]}
        bounded = {"effect": found.effect, "low": found.low, "high": found.high}
        return pd.DataFrame(heading | bounded | {"level": found.levels[0], "rows": found.rows})

    return pd.concat(map(curve, places or range(len(model.inputs))), ignore_index=True)


def strongest_pairs(model: FittedModel) -> dict[Subset, float]:
    """The pairs that are worth a map, with their shares. An additive model has none."""
    indices = model.indices
    shares = dict(zip(indices.subsets, indices.shares, strict=True))
    pairs = indices.strongest_terms(2)[:_MAX_PAIRS]
    return {pair: shares[pair] for pair in pairs if pair == pairs[0] or shares[pair] >= _NEGLIGIBLE}


def pair_maps(model: FittedModel) -> pd.DataFrame | None:
    """Columns: term, share, x_label, y_label, x, y, effect, x_level, y_level, and the rows nearby."""
    maps = [_pair_map(model, pair, share) for pair, share in strongest_pairs(model).items()]
    return pd.concat(maps, ignore_index=True) if maps else None


def _pair_map(model: FittedModel, pair: Subset, share: float) -> pd.DataFrame:
    found, (first, second) = _effect(model, pair, with_bounds=False), (model.columns[k] for k in pair)
    heading = {
        "term": term_name(pair, model.names),
        "share": share,
        "x_label": first.label,
        "y_label": second.label,
    }
    points = {"x": found.values[0], "y": found.values[1], "effect": found.effect}
    return pd.DataFrame(
        heading | points | {"x_level": found.levels[0], "y_level": found.levels[1], "rows": found.rows}
    )


def _effect(model: FittedModel, subset: Subset, *, with_bounds: bool) -> _Effect:
    spreads = [model.inputs[k].effect_grid for k in subset]
    grids: list[Grid] = [spread.coarse for spread in spreads] if subset[1:] else [spreads[0].fine]
    axes, in_units = [grid.scaled for grid in grids], model.transform.difference_to_units
    term, low, high = in_units(model.decomposition.term_on_grid(subset, axes)), np.nan, np.nan
    if with_bounds and model.posterior:
        x = grid_points(len(model.inputs), subset, axes)
        draws = model.posterior.evaluate_draws(lambda networks: networks.term(x, subset))
        low, high = model.posterior.credible_interval(term, in_units(draws))
    values = [axis.ravel() for axis in np.meshgrid(*(grid.values for grid in grids), indexing="ij")]
    levels = [_levels(model.inputs[k], axis) for k, axis in zip(subset, values, strict=True)]
    return _Effect(values, levels, term, low, high, _rows(model, subset))


def _levels(entry: Input, values: Flat) -> list[str | None] | None:
    if entry.column.levels:
        return [entry.column.levels[int(n)] for n in values]
    return (
        [BLANK_LEVEL if blank else None for blank in blanks]
        if (blanks := entry.is_blank(values)).any()
        else None
    )


def _rows(model: FittedModel, subset: Subset) -> np.ndarray | float:
    first, *others = (model.inputs[k].effect_grid for k in subset)
    if not others:
        return np.nan if first.rows is None else first.rows
    nearby = model.rows_near(subset, first.coarse.values, others[0].coarse.values)
    return np.nan if nearby is None else nearby.ravel()
