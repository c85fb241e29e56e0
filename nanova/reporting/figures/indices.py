"""The figure of one target's Sobol indices, as bars."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from nanova.anova.indices import INDEX_KINDS
from nanova.reporting.figures import canvas
from nanova.reporting.figures.canvas import BLUE, GREEN, MAX_INPUTS, ORANGE
from nanova.reporting.text.labels import JOINT_HEADINGS

_MAX_TERMS = 10
_STYLES = {"shapley": ("Shapley", GREEN), "first": ("first-order", BLUE), "total": ("total", ORANGE)}


def tabulate_indices(inputs: pd.DataFrame, terms: pd.DataFrame, *, is_joint: bool = False) -> pd.DataFrame:
    """Gather the figure's data from the tables of inputs and of terms.

    Returns
    -------
    The columns `kind` ("first", "total" or "term"), `name`, `share`, `low` and `high`. If the inputs' indices
    are under a joint distribution, there is the kind "shapley" too.
    """
    kinds = INDEX_KINDS if is_joint else ("first", "total")
    by_kind = {kind: inputs[["input", kind, f"{kind}_low", f"{kind}_high"]] for kind in kinds}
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
    """Draw each kind of index of the strongest inputs, from `tabulate_indices`."""
    by_kind = {
        kind: shares[shares.kind == kind].set_index("name") for kind in _STYLES if (shares.kind == kind).any()
    }
    names = by_kind.get("shapley", by_kind["total"]).nlargest(MAX_INPUTS, "share").index[::-1]
    height = 0.8 / len(by_kind)
    for n, (kind, rows) in enumerate(by_kind.items()):
        label, colour = _STYLES[kind]
        label = f"{JOINT_HEADINGS[kind]} ({label})" if "shapley" in by_kind else label
        _draw_bars(
            ax, rows.loc[names], shift=0.4 - (n + 0.5) * height, height=height, color=colour, label=label
        )
    ax.set_yticks(range(len(names)), map(canvas.wrap_label, names))
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=1 if "shapley" in by_kind else 2,
        frameon=False,
        borderaxespad=0,
    )


def draw_term_indices(ax: Axes, shares: pd.DataFrame) -> None:
    """Draw the shares of the largest terms, from `tabulate_indices`."""
    terms = shares[shares.kind == "term"][::-1]
    bars = _draw_bars(ax, terms, color=BLUE)
    ax.bar_label(bars, [f"{share:.3g}" for share in terms.share], padding=2, fontsize="small")
    ax.set_yticks(range(len(terms)), map(canvas.escape, terms.name))
    ax.margins(x=0.2)
    title = "largest terms, for independent inputs" if (shares.kind == "shapley").any() else "largest terms"
    ax.set_title(title, fontsize="medium")


def _draw_bars(ax: Axes, rows: pd.DataFrame, shift: float = 0, **style: Any) -> BarContainer:
    ax.set(xlabel="share of variance")
    errors = None if rows.low.isna().all() else [rows.share - rows.low, rows.high - rows.share]
    return ax.barh(np.arange(len(rows)) + shift, rows.share, xerr=errors, error_kw={"lw": 0.8}, **style)
