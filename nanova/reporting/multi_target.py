"""The numbers behind the figures that show all of a model's targets at once."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nanova.base.defaults import WHOLE_CURVE
from nanova.data.dataset import BLANK_LEVEL
from nanova.model.model import Model
from nanova.reporting.figures.canvas import MAX_INPUTS
from nanova.reporting.figures.outputs import shares_map

_VISIBLE = 0.001  # The share of an input whose effect on a curve is drawn.


def map_of(model: Model, shares: pd.DataFrame) -> Figure:
    """Draw the total indices in `shares` by input and target. A target with a link has its scale named."""
    scales = {target.column.name: target.link.scale_name for target in model.targets}
    named = shares.target.map(lambda name: f"{name} ({scales[name]} scale)" if scales[name] else name)
    return shares_map(shares.assign(target=named), model.space.measure, ordered=bool(model.curve))


def shares_along(model: Model) -> pd.DataFrame:
    """The inputs' indices at each sample of a curve, with its variance as a share of the largest."""
    shares = model.sensitivity().loc[lambda table: table.target != WHOLE_CURVE]
    variances = model.functional_indices.variances.by_order.sum(axis=0)[1:]
    return shares.assign(variance=np.repeat(variances / variances.max(), len(model.names)))


def mean_curves(model: Model, places: Sequence[int] | None = None) -> pd.DataFrame:
    """The curve with each input in turn at its 10%, 50% and 90% quantiles, or at its commonest levels."""
    shares = model.importances()
    shown = places or [k for k, share in enumerate(shares) if share >= min(_VISIBLE, shares.max())]
    independent = model.with_missing_rule("drop")

    def curves(k: int) -> Iterator[pd.DataFrame]:
        entry, levels = model.inputs[k], model.columns[k].levels
        grid, counts = entry.effect_grid.fine.values, entry.effect_grid.rows
        assert counts is not None
        values = (
            grid[np.sort(np.argsort(-counts)[:3])].astype(int)
            if levels
            else np.unique(np.quantile(grid, [0.1, 0.5, 0.9], method="nearest"))
        )
        means = independent.predict(model.space.rows_with_only(k, values))
        for value, mean in zip(values, means, strict=True):
            shown = levels[value] if levels else BLANK_LEVEL if value == entry.blank_value else f"{value:.4g}"
            curve = {"target": model.target_names, "input": entry.column.label, "value": shown, "mean": mean}
            yield pd.DataFrame(curve)

    strongest = sorted(shown, key=lambda k: -shares[k])[:MAX_INPUTS]
    return pd.concat((curve for k in strongest for curve in curves(k)), ignore_index=True)
