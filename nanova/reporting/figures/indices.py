"""Sobol indices as bars."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nanova.reporting.figures.canvas import BLUE, MAX_INPUTS, ORANGE, create_panels, label, of_how_many, plain

_MAX_TERMS = 10


def tabulate_indices(inputs: pd.DataFrame, terms: pd.DataFrame) -> pd.DataFrame:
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


def plot_indices(shares: pd.DataFrame, measure: str) -> Figure:
    figure, (left, right) = create_panels(
        2, title=f"Sobol indices, for {measure}{of_how_many(shares[shares.kind == 'total'])}"
    )
    figure.set_size_inches(8 + 0.07 * shares.name.str.len().max(), 4)
    draw_input_indices(left, shares)
    draw_term_indices(right, shares)
    return figure


def draw_input_indices(ax: Axes, shares: pd.DataFrame) -> None:
    total = shares[shares.kind == "total"].set_index("name").nlargest(MAX_INPUTS, "share")[::-1]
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
