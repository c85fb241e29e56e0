"""Figures of how well a model fits: predicted against observed values, and the learning curve."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nanova.data.links import LOGIT, Link
from nanova.inference.posterior import LEVEL, critical_value
from nanova.reporting.figures.canvas import BLUE, GREY, ORANGE, PlainLogFormatter, create_panels, wrap_label

_SQUARE = (4.6, 4.6)  # Inches.
_DOT_AREA = 12  # In square points, for one row.
_MAX_DOT_GROWTH = 3  # The largest dot has at most this many times that area.
_MAX_ON_LOG_AXIS = 1e100  # Near the largest float, the axis would overflow.


def plot_held_out(points: pd.DataFrame, target: str, link: Link) -> Figure:
    """Plot an `Evaluation.scatter`: the calibration for two classes, and otherwise the predictions."""
    return _plot_calibration(points, target) if link == LOGIT else plot_predictions(points, target)


def _plot_calibration(bins: pd.DataFrame, target: str) -> Figure:
    figure, (ax,) = create_panels(1, title="Calibration, on held-out rows", size=_SQUARE)
    # Wilson's interval for a share p of n rows, with c = z² / n: (p + c/2 ± √(c·p·(1 − p) + c²/4)) / (1 + c)
    p = bins.observed
    c = critical_value(LEVEL) ** 2 / bins.rows
    low, high = ((p + c / 2 + sign * np.sqrt(c * p * (1 - p) + c**2 / 4)) / (1 + c) for sign in (-1, 1))
    ax.vlines(bins.predicted, low, high, color=BLUE, alpha=0.4, linewidth=3)
    ax.plot(bins.predicted, p, "o", color=BLUE)
    diagonal = [0, max(bins.predicted.max(), high.max())]
    ax.plot(diagonal, diagonal, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"predicted {wrap_label(target)}", ylabel="observed share")
    return figure


def plot_predictions(points: pd.DataFrame, target: str) -> Figure:
    """Plot predicted against observed values.

    Parameters
    ----------
    points
        The columns `observed` and `predicted`. If a column `rows` says how many rows a point stands for, its
        dot grows with them.
    target
        What the axes are called.
    """
    figure, (ax,) = create_panels(1, title="Held-out rows", size=_SQUARE)
    rows = points.get("rows", pd.Series([1]))
    area = _DOT_AREA * np.sqrt(rows / max(1, rows.max() / _MAX_DOT_GROWTH**2))
    ax.scatter(points.observed, points.predicted, area, color=BLUE, alpha=0.5, linewidths=0, rasterized=True)
    values = points[["observed", "predicted"]]
    diagonal = np.array([values.min(axis=None), values.max(axis=None)])
    ax.plot(diagonal, diagonal, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"observed {wrap_label(target)}", ylabel=f"predicted {wrap_label(target)}")
    ax.locator_params(nbins=6)
    return figure


def plot_learning_curve(history: pd.DataFrame, best_step: int | None, scale: str = "") -> Figure:
    """Plot the errors during training.

    Parameters
    ----------
    history
        The columns `step`, `train_rmse`, `validation_rmse`, and perhaps `test_rmse`.
    best_step
        The step whose weights were kept, or None if training diverged.
    scale
        The name of the link's scale, if there is a link.
    """
    figure, (ax,) = create_panels(1, title="Learning curve" + (" (diverged)" if best_step is None else ""))
    shown = history.where(history < _MAX_ON_LOG_AXIS)
    style = "o" if len(history) == 1 else "-"
    ax.semilogy(shown.step, shown.train_rmse, style, color=BLUE, label="training")
    ax.semilogy(shown.step, shown.validation_rmse, style, color=ORANGE, label="validation")
    if "test_rmse" in history:
        ax.semilogy(shown.step, shown.test_rmse, style, color="black", lw=0.8, label="test, of kept weights")
    if best_step is not None:
        ax.axvline(best_step, color=GREY, linestyle=":", label="weights kept")
    ax.set(xlabel="step", ylabel=f"deviance residual, {scale} scale" if scale else "RMSE / target's range")
    ax.yaxis.set(major_formatter=PlainLogFormatter(), minor_formatter=PlainLogFormatter())
    ax.legend(frameon=False)
    return figure
