"""Figures, each drawn from a table alone, so that its CSV file is enough to draw it again."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")  # Okabe and Ito's, for colour-blind readers.
BLUE, ORANGE, GREY = *PALETTE[:2], "#999999"
_PANEL_INCHES = (3.6, 2.9)
_MAX_TERMS, _MAX_INPUTS, _MAX_SHEETS = 10, 12, 4
_STRIP = 0.12  # Of a panel's height.
_VISIBLE = 0.001  # A share.
_LABEL_WIDTH, _LEVEL_WIDTH, _MAX_LEVELS = 26, 16, 12


def panels(count: int, columns: int = 4, title: str = "") -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    size = (max(5, _PANEL_INCHES[0] * columns), _PANEL_INCHES[1] * rows + 0.4)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(plain(title), wrap=True)
    axes = [figure.add_subplot(rows, columns, n + 1) for n in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object) -> str:
    """Text that Matplotlib will not read as a formula."""
    return str(text).replace("$", r"\$")


def label(text: object) -> str:
    """Plain text, in lines that fit beside one panel."""
    return plain(textwrap.fill(str(text), _LABEL_WIDTH))


def render(figure: Figure, file_format: str = "png") -> bytes:
    """In SVG, text stays text, so a browser draws the letters that Matplotlib's font lacks."""
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(buffer := io.BytesIO(), format=file_format, dpi=130)
    figure.set_layout_engine("none")  # It is laid out now, and quicker to render again.
    return buffer.getvalue()


def _strongest(inputs: Sized) -> str:
    return f" (the {_MAX_INPUTS} strongest of {len(inputs)} inputs)" if len(inputs) > _MAX_INPUTS else ""


def main_effects(effects: pd.DataFrame, target: str) -> list[Figure]:
    """The strongest first, on sheets with one scale. Of many inputs, those with a visible effect."""
    shares = effects.groupby("input", sort=False).share.first().sort_values(ascending=False, kind="stable")
    count = len(shares) if len(shares) <= 2 * _MAX_INPUTS else max(_MAX_INPUTS, (shares >= _VISIBLE).sum())
    shown, sheets = shares.index[: min(count, _MAX_SHEETS * _MAX_INPUTS)], list[Figure]()
    for names in (shown[first : first + _MAX_INPUTS] for first in range(0, len(shown), _MAX_INPUTS)):
        remark = ", continued" if sheets else _strongest(shares)
        figure, axes = panels(len(names), 3, title=f"Main effects on {target}{remark}")
        draw_main_effects(axes, effects.set_index("input").loc[names])
        if sheets:
            axes[0].set_ylim(sheets[0].axes[0].get_ylim())
        sheets.append(figure)
    return sheets


def draw_main_effects(axes: Sequence[Axes], effects: pd.DataFrame) -> None:
    """On one vertical scale, so that a weak input looks weak."""
    for ax, (name, curve) in zip(axes, effects.groupby("label", sort=False), strict=True):
        ax.axhline(0, color=GREY, linewidth=0.6)
        if curve.level.notna().any():
            ax.vlines(curve.value, curve.low, curve.high, color=BLUE, alpha=0.4, linewidth=3)
            ax.plot(curve.value, curve.effect, "o", color=BLUE, markersize=4)
            ax.set_xlim(-0.5, len(curve) - 0.5)
        else:
            ax.fill_between(curve.value, curve.low, curve.high, color=BLUE, alpha=0.25, linewidth=0)
            ax.plot(curve.value, curve.effect, color=BLUE)
        _draw_rows(ax, curve)
        ax.set(xlabel=label(name), ylabel="effect")
        ax.set_title(f"share {curve.share.iloc[0]:.2%}", fontsize="medium")
        ax.locator_params(axis="x", nbins=4)
        _name_levels(ax.xaxis, curve.value, curve.level)
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    low, high = axes[0].get_ylim()
    axes[0].set_ylim(low - _STRIP * (high - low), high)


def _draw_rows(ax: Axes, curve: pd.DataFrame) -> None:
    """A histogram along the foot of the panel."""
    if curve.level.notna().any():
        edges = np.ravel(curve.value.to_numpy()[:, None] + [-0.3, 0.3])
    else:
        edges = np.histogram_bin_edges(curve.value, 25)
    counts = np.histogram(curve.value, edges, weights=curve.rows)[0]
    heights = np.r_[_STRIP * counts / max(counts.max(), 1), 0]
    ax.fill_between(
        edges, heights, step="post", color="#cccccc", linewidth=0, transform=ax.get_xaxis_transform()
    )


def pairs(surfaces: pd.DataFrame, target: str) -> Figure:
    figure, axes = panels(surfaces.term.nunique(), 3, title=f"Strongest pairs: effect on {target}")
    draw_pairs(axes, surfaces)
    return figure


def draw_pairs(axes: Sequence[Axes], surfaces: pd.DataFrame) -> None:
    for ax, (_, surface) in zip(axes, surfaces.groupby("term", sort=False), strict=True):
        grid, first = surface.pivot_table(index="y", columns="x", values="effect"), surface.iloc[0]
        grid = grid.where(surface.pivot_table(index="y", columns="x", values="rows") > 0)
        colours = colormaps["RdBu_r"].with_extremes(bad="#b3b3b3")
        mesh = ax.pcolormesh(
            grid.columns, grid.index, grid, cmap=colours, norm=CenteredNorm(), rasterized=True
        )
        ax.figure.colorbar(mesh, ax=ax)
        ax.set(xlabel=label(first.x_label), ylabel=label(first.y_label))
        ax.set_title(f"share {first.share:.2%}", fontsize="medium")
        ax.locator_params(nbins=4)
        _name_levels(ax.xaxis, surface.x, surface.x_level)
        _name_levels(ax.yaxis, surface.y, surface.y_level)


def _name_levels(axis: Axis, places: pd.Series, levels: pd.Series) -> None:
    """Of many, as many as fit."""
    if named := list(dict(zip(places[levels.notna()], levels.dropna(), strict=True)).items()):
        ticks, names = zip(*named[:: math.ceil(len(named) / _MAX_LEVELS)], strict=True)
        short = [
            name if len(name) <= _LEVEL_WIDTH else f"{name[: _LEVEL_WIDTH - 1]}…" for name in map(str, names)
        ]
        crowded = isinstance(axis, XAxis) and len(short) * max(map(len, short)) > _LABEL_WIDTH
        style: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
        axis.set_ticks(ticks, map(plain, short), **style)


def indices_data(inputs: pd.DataFrame, terms: pd.DataFrame) -> pd.DataFrame:
    """Columns: kind (first, total or term), name, share, low, high."""
    by_input = [
        inputs.rename(
            columns={"input": "name", kind: "share", f"{kind}_low": "low", f"{kind}_high": "high"}
        ).assign(kind=kind)
        for kind in ("first", "total")
    ]
    by_term = (
        terms[terms.term != "rest"].head(_MAX_TERMS).rename(columns={"term": "name"}).assign(kind="term")
    )
    return pd.concat([*by_input, by_term], ignore_index=True)[["kind", "name", "share", "low", "high"]]


def indices(shares: pd.DataFrame, measure: str) -> Figure:
    figure, (left, right) = panels(
        2, title=f"Sobol indices, for {measure}{_strongest(shares[shares.kind == 'total'])}"
    )
    figure.set_size_inches(8 + 0.07 * shares.name.str.len().max(), 4)
    draw_input_indices(left, shares)
    draw_term_indices(right, shares)
    return figure


def draw_input_indices(ax: Axes, shares: pd.DataFrame) -> None:
    total = shares[shares.kind == "total"].set_index("name").nlargest(_MAX_INPUTS, "share")[::-1]
    first, rows = shares[shares.kind == "first"].set_index("name").loc[total.index], np.arange(len(total))
    ax.barh(rows + 0.2, first.share, 0.4, color=BLUE, label="first-order", **_whiskers(first))
    ax.barh(rows - 0.2, total.share, 0.4, color=ORANGE, label="total", **_whiskers(total))
    ax.set_yticks(rows, map(label, total.index))
    ax.set(xlabel="share of variance")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)


def draw_term_indices(ax: Axes, shares: pd.DataFrame) -> None:
    terms = shares[shares.kind == "term"][::-1]
    bars = ax.barh(range(len(terms)), terms.share, color=BLUE, **_whiskers(terms))
    ax.bar_label(bars, [f"{share:.3g}" for share in terms.share], padding=2, fontsize="small")
    ax.set_yticks(range(len(terms)), map(plain, terms.name))
    ax.margins(x=0.2)
    ax.set(xlabel="share of variance")
    ax.set_title("largest terms", fontsize="medium")


def _whiskers(shares: pd.DataFrame) -> dict[str, Any]:
    if shares.low.isna().all():
        return {}
    return {"xerr": [shares.share - shares.low, shares.high - shares.share], "error_kw": {"linewidth": 0.8}}


def predictions(rows: pd.DataFrame, target: str) -> Figure:
    figure, (ax,) = panels(1)
    figure.set_size_inches(4.6, 4.4)
    ax.plot(rows.observed, rows.predicted, ".", color=BLUE, alpha=0.5, markeredgewidth=0, rasterized=True)
    ends = np.array([rows.min(axis=None), rows.max(axis=None)])
    ax.plot(ends, ends, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"observed {label(target)}", ylabel=f"predicted {label(target)}")
    ax.locator_params(nbins=6)
    return figure


def learning_curve(curve: pd.DataFrame, best_step: int | None) -> Figure:
    """`best_step` is None for a run that diverged."""
    figure, (ax,) = panels(1, title="Learning curve" + (" (diverged)" if best_step is None else ""))
    shown = curve.where(curve < 1e100)  # A logarithmic axis overflows near the largest float.
    ax.semilogy(shown.step, shown.train_rmse, color=BLUE, label="training")
    ax.semilogy(shown.step, shown.validation_rmse, color=ORANGE, label="validation")
    if "test_rmse" in curve:
        ax.semilogy(shown.step, shown.test_rmse, color="black", linewidth=0.8, label="test, of kept weights")
    if best_step is not None:
        ax.axvline(best_step, color=GREY, linestyle=":", label="weights kept")
    ax.set(xlabel="step", ylabel="RMSE / target's range")
    ax.legend(frameon=False)
    return figure
