"""The waterfall figure: one prediction, built up from the mean term by term."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from nanova.anova.naming import split_term_name, term_in_words
from nanova.base.defaults import EXPLAINED_ORDER
from nanova.base.protocols import Points
from nanova.inference.posterior import LEVEL
from nanova.model.explain import term_values
from nanova.model.model import Model
from nanova.reporting.figures.canvas import BLUE, GREY, ORANGE, create_panels, escape, wrap_label
from nanova.reporting.text import labels
from nanova.reporting.text.numbers import at_resolution, significant

_MAX_BARS = 12
_MIN_BAR = 0.002  # Of the largest term.
_NEGLIGIBLE_REST = 1e-9  # Of the target's scale.
_NAME_WIDTH = 44  # In characters.


def plot_waterfall(model: Model, x: Points) -> Figure:
    """Plot how the largest terms lead from the mean to a prediction, and the prediction's interval.

    The axis is on the link's scale, and the title in the target's units.

    Parameters
    ----------
    model
        A model of one target.
    x
        A single row.
    """
    interval = model.interval(x, LEVEL).ravel()
    with np.errstate(divide="ignore"):
        linear = model.link.link(interval)
    # A count's interval may reach down to 0, which has no logarithm. It then ends at the prediction.
    prediction, low, high = np.where(np.isfinite(linear), linear, linear[0])
    mean, names, changes = _largest_terms(model, x, prediction)
    totals = mean + np.cumsum([0, *changes])
    span = np.ptp([*totals, low, high])
    last = len(totals)  # The mean is on line 0, and the prediction on this one.

    title = _title(model, x, interval, np.ptp(interval) if model.link.scale_name else span)
    figure, (ax,) = create_panels(1, title=title, size=(8, 1.6 + 0.36 * (last + 1)))
    colours = [ORANGE if change > 0 else BLUE for change in changes]
    bars = ax.barh(range(1, last), changes, height=0.65, left=totals[:-1], color=colours)
    for bar in bars:
        bar.sticky_edges.x.clear()  # Or the margin would end at a bar's start.
    texts = [f"{'+' if change > 0 else '−'}{significant(abs(change))}" for change in changes]
    ax.bar_label(bars, texts, padding=3, fontsize="small")
    ax.vlines(totals, range(last), range(1, last + 1), color=GREY, linewidth=0.8, zorder=0)
    ax.plot([low, high], [last, last], color="black", linewidth=1)
    ax.plot([mean, prediction], [0, last], "o", color="black")
    mean_text = at_resolution(mean, span)
    ax.annotate(mean_text, (mean, 0), (7, 0), textcoords="offset points", va="center", fontsize="small")
    ax.set_yticks(range(last + 1), [wrap_label(name, _NAME_WIDTH) for name in ("mean", *names, "prediction")])
    ax.set(xlabel=escape(labels.term_label(model)), ylim=(last + 0.6, -0.6))
    ax.margins(x=0.14)
    return figure


def _largest_terms(model: Model, x: Points, prediction: float) -> tuple[float, list[str], list[float]]:
    """Return the mean, and the names and values of the largest terms. Any others are summed into one."""
    terms = term_values(model, x, EXPLAINED_ORDER, np.array([prediction])).iloc[0]
    sizes = terms.drop(["mean", "rest"]).abs().sort_values(ascending=False, kind="stable")
    largest = terms[sizes[sizes > _MIN_BAR * sizes.max()].index[:_MAX_BARS]]
    names = [_describe_term(term, model, x[0]) for term in largest.index]
    rest = prediction - terms["mean"] - largest.sum()
    if abs(rest) > _NEGLIGIBLE_REST * model.target.transform.scale:
        return terms["mean"], [*names, "all other terms"], [*largest, rest]
    return terms["mean"], names, list(largest)


def _describe_term(term: str, model: Model, row: np.ndarray) -> str:
    name, *others = split_term_name(term)
    if others:
        return term_in_words(term)
    k = model.names.index(name)
    return f"{model.columns[k].label} = {labels.value_label(model.inputs[k], row[k], digits=6)}"


def _title(model: Model, x: Points, interval: np.ndarray, span: float) -> str:
    prediction, low, high = (at_resolution(value, span) for value in interval)
    title = f"Predicted {labels.prediction_label(model)}: {prediction} ({LEVEL:.0%} interval {low} to {high})"
    missing = ", ".join(name for name, value in zip(model.names, x[0], strict=True) if np.isnan(value))
    return f"{title}\nMissing: {textwrap.shorten(missing, 80, placeholder=' …')}" if missing else title
