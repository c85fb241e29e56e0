"""The figure of one target's Sobol indices, as bars."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from nanova.reporting.figures import canvas
from nanova.reporting.figures.canvas import BLUE, MAX_INPUTS, ORANGE

_MAX_TERMS = 10


def tabulate_indices(inputs: pd.DataFrame, terms: pd.DataFrame) -> pd.DataFrame:
    """Gather the figure's data from the tables of inputs and of terms.

    Returns
    -------
    The columns `kind` ("first", "total" or "term"), `name`, `share`, `low` and `high`.
    """
    by_kind = {kind: inputs[["input", kind, f"{kind}_low", f"{kind}_high"]] for kind in ("first", "total")}
    by_kind["term"] = terms.loc[terms.term != "rest", ["term", "share", "low", "high"]].head(_MAX_TERMS)
    tables = {kind: rows.set_axis(["name", "share", "low", "high"], axis=1) for kind, rows in by_kind.items()}
    return pd.concat(tables, names=["kind"]).reset_index("kind").reset_index(drop=True)


def plot_indices(shares: pd.DataFrame, measure: str) -> Figure:
    """Plot the strongest inputs beside the largest terms.

    Parameters
    ----------
    shares
        The table that `tabulate_indices` returns.
    measure
        The inputs' distribution in words, for the title.
    """
    title = f"Sobol indices, for {measure}{canvas.strongest_note((shares.kind == 'total').sum())}"
    width = 8 + 0.07 * shares.name.str.len().max()
    figure, (left, right) = canvas.create_panels(2, title=title, size=(width, 4))
    draw_input_indices(left, shares)
    draw_term_indices(right, shares)
    return figure


def draw_input_indices(ax: Axes, shares: pd.DataFrame) -> None:
    """Draw the first-order and total indices of the strongest inputs, from `tabulate_indices`."""
    total = shares[shares.kind == "total"].set_index("name").nlargest(MAX_INPUTS, "share")[::-1]
    first = shares[shares.kind == "first"].set_index("name").loc[total.index]
    _draw_bars(ax, first, shift=0.2, height=0.4, color=BLUE, label="first-order")
    _draw_bars(ax, total, shift=-0.2, height=0.4, color=ORANGE, label="total")
    ax.set_yticks(range(len(total)), map(canvas.wrap_label, total.index))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)


def draw_term_indices(ax: Axes, shares: pd.DataFrame) -> None:
    """Draw the shares of the largest terms, from `tabulate_indices`."""
    terms = shares[shares.kind == "term"][::-1]
    bars = _draw_bars(ax, terms, color=BLUE)
    ax.bar_label(bars, [f"{share:.3g}" for share in terms.share], padding=2, fontsize="small")
    ax.set_yticks(range(len(terms)), map(canvas.escape, terms.name))
    ax.margins(x=0.2)
    ax.set_title("largest terms", fontsize="medium")


def _draw_bars(ax: Axes, rows: pd.DataFrame, shift: float = 0, **style: Any) -> BarContainer:
    ax.set(xlabel="share of variance")
    errors = None if rows.low.isna().all() else [rows.share - rows.low, rows.high - rows.share]
    return ax.barh(np.arange(len(rows)) + shift, rows.share, xerr=errors, error_kw={"lw": 0.8}, **style)
