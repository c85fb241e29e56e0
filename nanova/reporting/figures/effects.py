"""Figures of main effects as curves, and of pairs as maps, from the tables of `nanova.model.effects`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from nanova.anova.indices import TINY
from nanova.reporting.figures import canvas
from nanova.reporting.figures.canvas import BLUE, GREY, MAX_INPUTS, ORANGE, create_panels, wrap_label

VISIBLE_SHARE = 0.001  # An effect with a smaller share of the variance looks flat.
_HISTOGRAM_HEIGHT = 0.12  # Of a panel's height.
_HISTOGRAM_BINS = 25
_MAX_LEVELS = 12  # That are named on one axis.
_LEVEL_WIDTH = 16  # In characters.


def plot_main_effects(effects: pd.DataFrame, target: str, max_sheets: int = 4) -> list[Figure]:
    """Plot the main effects on one scale, the strongest first.

    Parameters
    ----------
    effects
        The table that `main_effects` returns.
    target
        What they are effects on.
    max_sheets
        The most figures to return, of up to `MAX_INPUTS` panels each. If the inputs need more than two,
        those without a visible effect are left out.
    """
    shares = effects.groupby("input", sort=False).share.first().sort_values(ascending=False, kind="stable")
    count = len(shares) if len(shares) <= 2 * MAX_INPUTS else max(MAX_INPUTS, (shares >= VISIBLE_SHARE).sum())
    shown = shares.index[: min(count, max_sheets * MAX_INPUTS)]
    figures: list[Figure] = []
    for start in range(0, len(shown), MAX_INPUTS):
        names = shown[start : start + MAX_INPUTS]
        note = ", continued" if figures else canvas.strongest_note(len(shares))
        figure, axes = create_panels(len(names), 3, title=f"Main effects on {target}{note}")
        draw_main_effects(axes, effects.set_index("input").loc[names])
        if figures:
            axes[0].set_ylim(figures[0].axes[0].get_ylim())
        figures.append(figure)
    return figures


def draw_main_effects(axes: Sequence[Axes], effects: pd.DataFrame) -> None:
    """Draw each input's effect in a panel. They share a vertical scale, so that a weak input looks weak."""
    for ax, (label, effect) in zip(axes, effects.groupby("label", sort=False), strict=True):
        ax.axhline(0, color=GREY, linewidth=0.6)
        line = effect[effect.level.isna()]
        dots = effect[effect.level.notna()].drop_duplicates("value")  # Categories, or a number's blank.
        if len(line):
            ax.fill_between(line.value, line.low, line.high, color=BLUE, alpha=0.25, linewidth=0)
            ax.plot(line.value, line.effect, color=BLUE)
        else:
            ax.set_xlim(-0.5, len(effect) - 0.5)
        if len(dots):
            ax.vlines(dots.value, dots.low, dots.high, color=BLUE, alpha=0.4, linewidth=3)
            ax.plot(dots.value, dots.effect, "o", color=BLUE, markersize=4)
        if effect.rows.notna().all():
            _draw_histogram(ax, effect)
        ax.set(xlabel=wrap_label(label), ylabel="effect")
        ax.set_title(f"share {effect.share.iloc[0]:.2%}", fontsize="medium")
        ax.locator_params(axis="x", nbins=4)
        _label_levels(ax.xaxis, effect.value, effect.level)
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    low, high = axes[0].get_ylim()
    axes[0].set_ylim(low - _HISTOGRAM_HEIGHT * (high - low), high)


def _draw_histogram(ax: Axes, effect: pd.DataFrame) -> None:
    """Show where the training rows lie, along the foot of the panel."""
    if effect.level.notna().all():
        edges = np.ravel(effect.value.to_numpy()[:, None] + [-0.3, 0.3])
    else:
        edges = np.histogram_bin_edges(effect.value, _HISTOGRAM_BINS)
    counts, _ = np.histogram(effect.value, edges, weights=effect.rows)
    heights = np.r_[_HISTOGRAM_HEIGHT * counts / max(counts.max(), 1), 0]
    ax.fill_between(edges, heights, step="post", color="#cccccc", lw=0, transform=ax.get_xaxis_transform())


def plot_counterexample(line: pd.DataFrame, target: str) -> Figure:
    """Plot the prediction along one input, with the two rows that break a trend.

    Parameters
    ----------
    line
        The columns `prediction`, `low`, `high` and `marked`, with the input's values as the index.
    target
        What is predicted.
    """
    figure, (ax,) = create_panels(1)
    ax.fill_between(line.index, line.low, line.high, color=BLUE, alpha=0.25, linewidth=0)
    ax.plot(line.prediction, color=BLUE)
    ax.plot(line.prediction[line.marked], "o", color=ORANGE)
    ax.set(xlabel=wrap_label(line.index.name), ylabel=wrap_label(target))
    return figure


def plot_pairs(surfaces: pd.DataFrame | None, target: str) -> Figure:
    """Plot the table that `pair_maps` returns, as effects on `target`. For None, say that there are none."""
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
    # If even the strongest pair is only the fit's error, the scale is that of a pair that is just visible.
    widening = max(1, VISIBLE_SHARE / max(shown.share.max(), TINY)) ** 0.5
    norm = CenteredNorm(halfrange=widening * shown.effect.abs().max() or 1)
    colours = colormaps["RdBu_r"].with_extremes(bad="#b3b3b3")
    for ax, (_, surface) in zip(axes, shown.groupby("term", sort=False), strict=True):
        grid = surface.pivot_table("effect", "y", "x", dropna=False)
        mesh = ax.pcolormesh(grid.columns, grid.index, grid, cmap=colours, norm=norm, rasterized=True)
        ax.set(xlabel=wrap_label(surface.x_label.iloc[0]), ylabel=wrap_label(surface.y_label.iloc[0]))
        ax.set_title(f"share {surface.share.iloc[0]:.2%}", fontsize="medium")
        ax.locator_params(nbins=4)
        _label_levels(ax.xaxis, surface.x, surface.x_level)
        _label_levels(ax.yaxis, surface.y, surface.y_level)
    axes[0].figure.colorbar(mesh, ax=axes, label="effect")


def _label_levels(axis: Axis, values: pd.Series, levels: pd.Series) -> None:
    """Label a category's axis with its levels, or with as many as fit. A number may have one: its blank."""
    names = dict(zip(values[levels.notna()], levels.dropna().map(str), strict=True))
    numbers = values[levels.isna()]
    if names and len(numbers):
        ticks = [tick for tick in axis.get_majorticklocs() if numbers.min() <= tick <= numbers.max()]
        axis.set_ticks([*ticks, *names], [*(f"{tick:zg}" for tick in ticks), *names.values()])
    elif names:
        ticks = list(names)[:: math.ceil(len(names) / _MAX_LEVELS)]
        texts = [_shorten(names[tick]) for tick in ticks]
        is_crowded = isinstance(axis, XAxis) and len(texts) * max(map(len, texts)) > canvas.LABEL_WIDTH
        style: dict[str, Any] = {"rotation": 45, "ha": "right"} if is_crowded else {}
        axis.set_ticks(ticks, map(canvas.escape, texts), **style)


def _shorten(level: str) -> str:
    return level if len(level) <= _LEVEL_WIDTH else f"{level[: _LEVEL_WIDTH - 1]}…"
