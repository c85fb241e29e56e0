"""Main effects as curves, and pairs as maps."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.axis
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from nanova.reporting.figures.canvas import (
    BLUE,
    GREY,
    LABEL_WIDTH,
    MAX_INPUTS,
    ORANGE,
    create_panels,
    label,
    of_how_many,
    plain,
)

_MAX_SHEETS = 4
_STRIP = 0.12  # Of a panel's height.
_VISIBLE = 0.001  # A share.
_LEVEL_WIDTH, _MAX_LEVELS = 16, 12


def plot_main_effects(effects: pd.DataFrame, target: str, max_sheets: int = _MAX_SHEETS) -> list[Figure]:
    """Sheets with one scale, the strongest inputs first. Of many, only those with a visible effect."""
    shares = effects.groupby("input", sort=False).share.first().sort_values(ascending=False, kind="stable")
    count = len(shares) if len(shares) <= 2 * MAX_INPUTS else max(MAX_INPUTS, (shares >= _VISIBLE).sum())
    shown, sheets = shares.index[: min(count, max_sheets * MAX_INPUTS)], list[Figure]()
    for names in (shown[first : first + MAX_INPUTS] for first in range(0, len(shown), MAX_INPUTS)):
        remark = ", continued" if sheets else of_how_many(shares)
        figure, axes = create_panels(len(names), 3, title=f"Main effects on {target}{remark}")
        draw_main_effects(axes, effects.set_index("input").loc[names])
        if sheets:
            axes[0].set_ylim(sheets[0].axes[0].get_ylim())
        sheets.append(figure)
    return sheets


def draw_main_effects(axes: Sequence[Axes], effects: pd.DataFrame) -> None:
    """Draw the curves on one vertical scale, so that a weak input looks weak."""
    for ax, (name, curve) in zip(axes, effects.groupby("label", sort=False), strict=True):
        ax.axhline(0, color=GREY, linewidth=0.6)
        named, line = curve[curve.level.notna()].drop_duplicates("value"), curve[curve.level.isna()]
        if len(line):
            ax.fill_between(line.value, line.low, line.high, color=BLUE, alpha=0.25, linewidth=0)
            ax.plot(line.value, line.effect, color=BLUE)
        if len(named):
            ax.vlines(named.value, named.low, named.high, color=BLUE, alpha=0.4, linewidth=3)
            ax.plot(named.value, named.effect, "o", color=BLUE, markersize=4)
        if line.empty:
            ax.set_xlim(-0.5, len(curve) - 0.5)
        if curve.rows.notna().all():
            _draw_rows(ax, curve)
        ax.set(xlabel=label(name), ylabel="effect")
        ax.set_title(f"share {curve.share.iloc[0]:.2%}", fontsize="medium")
        ax.locator_params(axis="x", nbins=4)
        _name_levels(ax.xaxis, curve.value, curve.level)
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    low, high = axes[0].get_ylim()
    axes[0].set_ylim(low - _STRIP * (high - low), high)


def plot_counterexample(line: pd.DataFrame, target: str) -> Figure:
    """The prediction along one input, with the two rows that break a trend."""
    figure, (ax,) = create_panels(1)
    ax.fill_between(line.index, line.low, line.high, color=BLUE, alpha=0.25, linewidth=0)
    ax.plot(line.prediction, color=BLUE)
    ax.plot(line.prediction[line.marked], "o", color=ORANGE)
    ax.set(xlabel=label(line.index.name), ylabel=label(target))
    return figure


def _draw_rows(ax: Axes, curve: pd.DataFrame) -> None:
    """A histogram along the foot of the panel."""
    if curve.level.notna().all():
        edges = np.ravel(curve.value.to_numpy()[:, None] + [-0.3, 0.3])
    else:
        edges = np.histogram_bin_edges(curve.value, 25)
    counts = np.histogram(curve.value, edges, weights=curve.rows)[0]
    heights = np.r_[_STRIP * counts / max(counts.max(), 1), 0]
    ax.fill_between(
        edges, heights, step="post", color="#cccccc", linewidth=0, transform=ax.get_xaxis_transform()
    )


def plot_pairs(surfaces: pd.DataFrame | None, target: str) -> Figure:
    """The maps, or if there are none a sheet that says so."""
    count = 1 if surfaces is None else surfaces.term.nunique()
    figure, axes = create_panels(count, 3, title=f"Strongest pairs: effect on {target}")
    if surfaces is None:
        axes[0].set_axis_off()
        axes[0].text(0.5, 0.5, "No two inputs interact in this model.", ha="center", va="center")
    else:
        draw_pairs(axes, surfaces)
    return figure


def draw_pairs(axes: Sequence[Axes], surfaces: pd.DataFrame) -> None:
    """Draw the maps on one colour scale, so that a weak pair looks weak. Grey marks where no row is near."""
    shown = surfaces.assign(effect=surfaces.effect.mask(surfaces.rows == 0))
    # A strongest pair that is only the fit's error gets the scale that a just visible one would have.
    faint = max(1, _VISIBLE / max(shown.share.max(), 1e-300)) ** 0.5
    norm = CenteredNorm(halfrange=faint * shown.effect.abs().max() or 1)
    colours = colormaps["RdBu_r"].with_extremes(bad="#b3b3b3")
    for ax, (_, surface) in zip(axes, shown.groupby("term", sort=False), strict=True):
        grid, first = surface.pivot_table("effect", "y", "x", dropna=False), surface.iloc[0]
        mesh = ax.pcolormesh(grid.columns, grid.index, grid, cmap=colours, norm=norm, rasterized=True)
        ax.set(xlabel=label(first.x_label), ylabel=label(first.y_label))
        ax.set_title(f"share {first.share:.2%}", fontsize="medium")
        ax.locator_params(nbins=4)
        _name_levels(ax.xaxis, surface.x, surface.x_level)
        _name_levels(ax.yaxis, surface.y, surface.y_level)
    axes[0].figure.colorbar(mesh, ax=axes, label="effect")


def _name_levels(axis: matplotlib.axis.Axis, places: pd.Series, levels: pd.Series) -> None:
    """Label a category's axis with its levels, or with as many as fit. A number may have one: its blank."""
    named = list(dict(zip(places[levels.notna()], levels.dropna(), strict=True)).items())
    if named and (numbers := places[levels.isna()]).size:
        marks = [
            (tick, f"{tick:zg}")
            for tick in axis.get_majorticklocs()
            if numbers.min() <= tick <= numbers.max()
        ]
        axis.set_ticks(*zip(*marks, *named, strict=True))
    elif named:
        ticks, names = zip(*named[:: math.ceil(len(named) / _MAX_LEVELS)], strict=True)
        short = [
            name if len(name) <= _LEVEL_WIDTH else f"{name[: _LEVEL_WIDTH - 1]}…" for name in map(str, names)
        ]
        crowded = isinstance(axis, matplotlib.axis.XAxis) and len(short) * max(map(len, short)) > LABEL_WIDTH
        style: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
        axis.set_ticks(ticks, map(plain, short), **style)
