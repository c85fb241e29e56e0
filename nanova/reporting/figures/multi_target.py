"""Several targets at a glance, and a curve's indices and effects along it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nanova.base.defaults import WHOLE_CURVE
from nanova.data.dataset import BLANK_LEVEL
from nanova.model.model import Model
from nanova.reporting.figures.canvas import (
    BLUE,
    GREY,
    MAX_INPUTS,
    ORANGE,
    create_panels,
    label,
    of_how_many,
    plain,
)

_MAP_INPUTS, _WRITTEN_TARGETS, _NAMED_TARGETS = 25, 14, 40
_TICKS = 5
_VISIBLE = 0.005  # An input that never has this share is not drawn along a curve.


def shares_map(shares: pd.DataFrame, measure: str, *, ordered: bool = False) -> Figure:
    """The total index of each input for each target. `shares` has the columns target, input and total."""
    grid = shares.pivot_table("total", "input", "target", sort=False, dropna=False)
    shown = grid.loc[grid.max(axis=1).nlargest(_MAP_INPUTS).index]
    remark = f" (the {len(shown)} strongest of {len(grid)} inputs)" if len(shown) < len(grid) else ""
    figure, (ax,) = create_panels(1, title=f"Total indices, for {measure}{remark}")
    n_inputs, n_targets = shown.shape
    figure.set_size_inches(np.clip(3.5 + 0.7 * n_targets, 6, 9.5), 2.2 + 0.36 * n_inputs)
    image = ax.imshow(shown, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.set_yticks(range(n_inputs), map(label, shown.index))
    if ordered:
        _name_samples(ax, list(shown))
    else:
        step = math.ceil(n_targets / _NAMED_TARGETS)
        ax.set_xticks(range(0, n_targets, step), map(label, shown.columns[::step]), rotation=25, ha="right")
    for (row, column), share in np.ndenumerate(shown if n_targets <= _WRITTEN_TARGETS else []):
        colour = "white" if share > 0.55 else "black"
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, fontsize="small")
    figure.colorbar(image, ax=ax, label="share of variance")
    return figure


def plot_curve_indices(shares: pd.DataFrame, measure: str) -> Figure:
    """`shares` is the table of inputs by sample, with each sample's `variance` as a share of the largest."""
    peaks = (shares.total * (shares.variance > 0.01)).groupby(shares.input, sort=False).max()
    names = peaks[peaks >= min(_VISIBLE, peaks.max())].nlargest(MAX_INPUTS).index
    figure, axes = create_panels(
        len(names),
        3,
        title=f"Sobol indices along the curve, for {measure}{of_how_many(peaks[peaks >= _VISIBLE])}",
    )
    for ax, name in zip(axes, names, strict=True):
        own = shares[shares.input == name].reset_index(drop=True)
        ax.fill_between(own.index, own.variance, color="#e6e6e6", linewidth=0, label="the curve's variance")
        varies = own.mask(own.variance == 0)
        for kind, colour, words in (("total", ORANGE, "total"), ("first", BLUE, "first-order")):
            ax.fill_between(
                own.index, varies[f"{kind}_low"], varies[f"{kind}_high"], color=colour, alpha=0.3, linewidth=0
            )
            ax.plot(own.index, varies[kind], color=colour, label=words, linewidth=1.2)
        ax.set(ylim=(-0.02, 1.02), ylabel="share of variance")
        ax.set_title(label(name), fontsize="medium")
        _name_samples(ax, list(own.target))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_curve_effects(effects: pd.DataFrame, target: str) -> Figure:
    """The mean curve at a few values of each input. The columns are target, input, value and mean."""
    figure, axes = create_panels(
        effects.input.nunique(), 3, title=f"{target}, on average at some values of each input"
    )
    for ax, (name, own) in zip(axes, effects.groupby("input", sort=False), strict=True):
        curves = own.groupby("value", sort=False)
        colours = (BLUE, GREY, ORANGE) if len(curves) > 2 else (BLUE, ORANGE)
        for (value, curve), colour in zip(curves, colours, strict=False):
            ax.plot(curve["mean"].to_numpy(), color=colour, label=plain(f" {value}"))
        ax.set_title(label(name), fontsize="medium")
        ax.legend(frameon=False, fontsize="small")
        ax.sharey(axes[0])
        _name_samples(ax, list(own.target.unique()))
    axes[0].autoscale(axis="y")
    return figure


def _name_samples(ax: Axes, names: Sequence[str]) -> None:
    places = np.unique(np.linspace(0, len(names) - 1, _TICKS).round().astype(int))
    style: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(len(names[n]) for n in places) > 6 else {}
    ax.set_xticks(places, [label(names[n]) for n in places], fontsize="small", **style)


# The numbers behind the figures that show all of a model's targets at once.

_MIN_EFFECT_SHARE = 0.001  # The share of an input whose effect on a curve is drawn.


def plot_index_map(model: Model, shares: pd.DataFrame) -> Figure:
    """Draw the total indices in `shares` by input and target. A target with a link has its scale named."""
    scales = {target.column.name: target.link.scale_name for target in model.targets}
    named = shares.target.map(lambda name: f"{name} ({scales[name]} scale)" if scales[name] else name)
    return shares_map(shares.assign(target=named), model.space.measure, ordered=bool(model.curve))


def tabulate_curve_indices(model: Model) -> pd.DataFrame:
    """The inputs' indices at each sample of a curve, with its variance as a share of the largest."""
    shares = model.sensitivity().loc[lambda table: table.target != WHOLE_CURVE]
    variances = model.functional_indices.variances.by_order.sum(axis=0)[1:]
    return shares.assign(variance=np.repeat(variances / variances.max(), len(model.names)))


def tabulate_curve_effects(model: Model, places: Sequence[int] | None = None) -> pd.DataFrame:
    """The curve with each input in turn at its 10%, 50% and 90% quantiles, or at its commonest levels."""
    shares = model.importances()
    shown = places or [k for k, share in enumerate(shares) if share >= min(_MIN_EFFECT_SHARE, shares.max())]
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
