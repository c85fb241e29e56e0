"""Figures of several targets at once: a map of the indices, and indices and effects along a curve."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nanova.base.defaults import WHOLE_CURVE
from nanova.model.model import Model
from nanova.reporting.figures import canvas
from nanova.reporting.figures.canvas import BLUE, GREY, MAX_INPUTS, ORANGE, create_panels, wrap_label
from nanova.reporting.figures.effects import VISIBLE_SHARE
from nanova.reporting.text.labels import value_label
from nanova.reporting.text.numbers import NOTABLE_SHARE

_MAX_MAP_INPUTS = 25
_MAX_NAMED_TARGETS = 40
_MAX_ANNOTATED_TARGETS = 14  # With more, the map's cells are too narrow for their numbers.
_SAMPLE_TICKS = 5
_MIN_RELATIVE_VARIANCE = 0.01  # A sample that varies less has no say in which inputs are drawn.


def plot_index_map(model: Model, shares: pd.DataFrame) -> Figure:
    """Plot the index that ranks each input for each target, as a heat map.

    Parameters
    ----------
    model
        A model of several targets or of a curve. A target with a link has its scale named.
    shares
        The columns `target`, `input`, and the model's `ranking_index`.
    """
    grid = shares.pivot_table(model.ranking_index, "input", "target", sort=False, dropna=False)
    shown = grid.loc[grid.max(axis=1).nlargest(_MAX_MAP_INPUTS).index]
    scales = {target.column.name: target.link.scale_name for target in model.targets}
    names = [f"{name} ({scales[name]} scale)" if scales[name] else name for name in shown]
    kind = "Shapley effects" if model.reports_joint else "Total indices"
    title = f"{kind}, for {model.space.joint_measure}{canvas.strongest_note(len(grid), _MAX_MAP_INPUTS)}"
    size = (np.clip(3.5 + 0.7 * len(names), 6, 9.5), 2.2 + 0.36 * len(shown))
    figure, (ax,) = create_panels(1, title=title, size=size)
    image = ax.imshow(shown, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.set_yticks(range(len(shown)), map(wrap_label, shown.index))
    if model.curve:
        _label_samples(ax, names)
    else:
        step = math.ceil(len(names) / _MAX_NAMED_TARGETS)
        ax.set_xticks(range(0, len(names), step), map(wrap_label, names[::step]), rotation=25, ha="right")
    if len(names) <= _MAX_ANNOTATED_TARGETS:
        for (row, column), share in np.ndenumerate(shown):
            colour = "white" if share > 0.55 else "black"
            ax.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, fontsize="small")
    figure.colorbar(image, ax=ax, label="share of variance")
    return figure


def tabulate_curve_indices(model: Model) -> pd.DataFrame:
    """Tabulate the inputs' indices at each sample of a curve, and its `variance` relative to the largest."""
    shares = model.sensitivity()
    variances = model.functional_indices.variances.by_order.sum(axis=0)[1:]  # The first is the whole curve's.
    relative = np.repeat(variances / variances.max(), len(model.names))
    return shares[shares.target != WHOLE_CURVE].assign(variance=relative)


def plot_curve_indices(shares: pd.DataFrame, measure: str) -> Figure:
    """Plot the first-order and total indices along a curve, for each input that matters somewhere.

    Parameters
    ----------
    shares
        The table that `tabulate_curve_indices` returns.
    measure
        The inputs' distribution in words, for the title.
    """
    totals = shares[["first", "total"]].max(axis=1) * (shares.variance > _MIN_RELATIVE_VARIANCE)
    peaks = totals.groupby(shares.input, sort=False).max()
    notable = peaks[peaks >= min(NOTABLE_SHARE, peaks.max())]
    names = notable.nlargest(MAX_INPUTS).index
    title = f"Sobol indices along the curve, for {measure}{canvas.strongest_note(len(notable))}"
    figure, axes = create_panels(len(names), 3, title)
    for ax, name in zip(axes, names, strict=True):
        rows = shares[shares.input == name]
        x = np.arange(len(rows))
        ax.fill_between(x, rows.variance, color="#e6e6e6", linewidth=0, label="the curve's variance")
        shown = rows.mask(rows.variance == 0)
        for kind, colour, label in (("total", ORANGE, "total"), ("first", BLUE, "first-order")):
            ax.fill_between(x, shown[f"{kind}_low"], shown[f"{kind}_high"], color=colour, alpha=0.3, lw=0)
            ax.plot(x, shown[kind], color=colour, label=label, linewidth=1.2)
        ax.set(ylim=(-0.02, 1.02), ylabel="share of variance")
        ax.set_title(wrap_label(name), fontsize="medium")
        _label_samples(ax, list(rows.target))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def tabulate_curve_effects(model: Model, inputs: Sequence[int] | None = None) -> pd.DataFrame:
    """Tabulate the mean curve with each input at its 10%, 50% and 90% quantiles, or its commonest levels.

    Parameters
    ----------
    model
        The model of a curve.
    inputs
        The indices of the inputs. By default, those with a visible effect. Only the strongest are kept.

    Returns
    -------
    The columns `target`, `input`, `value` and `mean`.
    """
    shares = model.importances()
    inputs = inputs or [k for k, share in enumerate(shares) if share >= min(VISIBLE_SHARE, shares.max())]
    independent = model.with_missing_rule("drop")
    tables = []
    for k in sorted(inputs, key=lambda k: -shares[k])[:MAX_INPUTS]:
        entry = model.inputs[k]
        grid = entry.effect_grid
        if entry.column.levels:
            assert grid.rows is not None
            values = grid.fine.values[np.sort(np.argsort(-grid.rows)[:3])]
        else:
            values = np.unique(np.quantile(grid.fine.values, [0.1, 0.5, 0.9], method="nearest"))
        means = independent.predict(model.space.rows_with_only(k, values))
        for value, mean in zip(values, means, strict=True):
            setting = {"input": entry.column.label, "value": value_label(entry, value, digits=4)}
            tables.append(pd.DataFrame({"target": model.target_names, **setting, "mean": mean}))
    return pd.concat(tables, ignore_index=True)


def plot_curve_effects(effects: pd.DataFrame, target: str) -> Figure:
    """Plot the table that `tabulate_curve_effects` returns, for the curve that is called `target`."""
    title = f"{target}, on average at some values of each input"
    figure, axes = create_panels(effects.input.nunique(), 3, title)
    for ax, (name, rows) in zip(axes, effects.groupby("input", sort=False), strict=True):
        curves = rows.groupby("value", sort=False)
        colours = (BLUE, GREY, ORANGE) if len(curves) > 2 else (BLUE, ORANGE)
        for (value, curve), colour in zip(curves, colours, strict=False):
            # Without the space, the legend would skip a level that starts with an underscore.
            ax.plot(curve["mean"].to_numpy(), color=colour, label=canvas.escape(f" {value}"))
        ax.set_title(wrap_label(name), fontsize="medium")
        ax.legend(frameon=False, fontsize="small")
        ax.sharey(axes[0])
        _label_samples(ax, list(rows.target.unique()))
    axes[0].autoscale(axis="y")
    return figure


def _label_samples(ax: Axes, names: Sequence[str]) -> None:
    ticks = np.unique(np.linspace(0, len(names) - 1, _SAMPLE_TICKS).round().astype(int))
    style: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(len(names[n]) for n in ticks) > 6 else {}
    ax.set_xticks(ticks, [wrap_label(names[n]) for n in ticks], fontsize="small", **style)
