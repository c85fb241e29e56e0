"""One prediction, built up term by term from the mean."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nanova.anova.naming import split_term_name, term_in_words
from nanova.base.defaults import EXPLAINED_ORDER
from nanova.base.protocols import Points
from nanova.data.dataset import BLANK_LEVEL
from nanova.data.links import Link
from nanova.inference.posterior import LEVEL
from nanova.model.explain import term_values
from nanova.model.model import Model
from nanova.reporting.figures.canvas import BLUE, GREY, ORANGE, create_panels, plain
from nanova.reporting.text import labels
from nanova.reporting.text.numbers import resolved, significant

_MAX_BARS = 12
_VISIBLE = 0.002  # Of the largest term.
_NAME_WIDTH = 44


def steps_of(model: Model, x: Points) -> pd.DataFrame:
    """Columns name, start and end for one row: the mean, its largest terms, the rest, and the prediction.

    The last step has the prediction's interval as its start and end, and every step has its `value`.
    All are on the link's scale.
    """
    (prediction,), (low,), (high,) = _finite(model.link, model.interval(x, LEVEL)[..., 0])
    terms = term_values(model, x, EXPLAINED_ORDER, np.array([prediction])).iloc[0]
    mean = terms["mean"]
    sizes = terms.drop(["mean", "rest"]).abs().sort_values(ascending=False, kind="stable")
    changes = terms[sizes[sizes > _VISIBLE * sizes.max()].index[:_MAX_BARS]]
    names, values = [_describe(term, model, x[0]) for term in changes.index], list(changes)
    if abs(rest := prediction - mean - changes.sum()) > 1e-9 * model.target.transform.scale:
        names, values = [*names, "all other terms"], [*values, rest]
    ends = mean + np.cumsum([0, *values])
    return pd.DataFrame(
        {
            "name": ["mean", *names, "prediction"],
            "start": [mean, *ends[:-1], low],
            "end": [*ends, high],
            "value": [mean, *values, prediction],
        }
    )


def _finite(link: Link, interval: np.ndarray) -> np.ndarray:
    """The interval of a count may reach down to 0, which has no logarithm. It then ends at the prediction."""
    with np.errstate(divide="ignore"):
        return np.where(np.isfinite(linear := link.link(interval)), linear, linear[0])


def _describe(term: str, model: Model, row: np.ndarray) -> str:
    name, *others = split_term_name(term)
    if others:
        return term_in_words(term)
    column, value = model.columns[k := model.names.index(name)], row[k]
    if value == model.inputs[k].blank_value:
        return f"{column.label} = {BLANK_LEVEL}"
    return f"{column.label} = {column.levels[int(value)] if column.levels else format(value, '.6g')}"


def plot_waterfall(model: Model, x: Points) -> Figure:
    """The title is in the target's units, whatever the link."""
    steps, interval = steps_of(model, x), model.interval(x, LEVEL).ravel()
    (mean, *_, result), bars, last = steps.itertuples(), steps[1:-1], len(steps) - 1
    span = np.ptp(steps[["start", "end"]].to_numpy())
    prediction, low, high = (
        resolved(value, np.ptp(interval) if model.link.scale_name else span) for value in interval
    )
    title = f"Predicted {labels.prediction_label(model)}: {prediction} ({LEVEL:.0%} interval {low} to {high})"
    missing = [name for name, value in zip(model.names, x[0], strict=True) if np.isnan(value)]
    lacks = f"\nMissing: {textwrap.shorten(', '.join(missing), 80, placeholder=' …')}" if missing else ""
    figure, (ax,) = create_panels(1, title=title + lacks)
    figure.set_size_inches(8, 1.6 + 0.36 * len(steps))
    drawn = ax.barh(bars.index, bars.value, 0.65, bars.start, color=np.where(bars.value > 0, ORANGE, BLUE))
    for patch in drawn:
        patch.sticky_edges.x.clear()  # Or the margin would end at a bar's start.
    changes = [f"{'+' if value > 0 else '−'}{significant(abs(value))}" for value in bars.value]
    ax.bar_label(drawn, changes, padding=3, fontsize="small")
    ax.vlines(steps.end[:-1], steps.index[:-1], steps.index[1:], color=GREY, linewidth=0.8, zorder=0)
    ax.plot([result.start, result.end], [last, last], color="black", linewidth=1)
    ax.plot([mean.value, result.value], [0, last], "o", color="black")
    ax.annotate(
        resolved(mean.value, span),
        (mean.value, 0),
        (7, 0),
        textcoords="offset points",
        va="center",
        fontsize="small",
    )
    ax.set_yticks(steps.index, [plain(textwrap.fill(name, _NAME_WIDTH)) for name in steps.name])
    ax.set(xlabel=plain(labels.term_label(model)), ylim=(last + 0.6, -0.6))
    ax.margins(x=0.14)
    return figure
