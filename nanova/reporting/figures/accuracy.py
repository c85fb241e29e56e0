"""How well the model fits: predicted against observed, and the learning curve."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from nanova.data.links import LOGIT, Link
from nanova.inference.posterior import LEVEL, critical_value
from nanova.reporting.figures.canvas import BLUE, GREY, ORANGE, create_panels, label

_DOT_AREA = 12  # In square points, for one row.


class _PlainLogFormatter(LogFormatter):
    """0.02, where Matplotlib would typeset 2 × 10⁻², and first load its parser of formulas."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def plot_held_out(points: pd.DataFrame, target: str, link: Link) -> Figure:
    return calibration(points, target) if link == LOGIT else predictions(points, target)


def calibration(bins: pd.DataFrame, target: str) -> Figure:
    """Each bar is Wilson's interval for its bin's share."""
    figure, (ax,) = create_panels(1, title="Calibration, on held-out rows")
    figure.set_size_inches(4.6, 4.6)
    extra = critical_value(LEVEL) ** 2 / bins.rows
    centre = (bins.observed + extra / 2) / (1 + extra)
    half = np.sqrt(extra * bins.observed * (1 - bins.observed) + extra**2 / 4) / (1 + extra)
    ax.vlines(bins.predicted, centre - half, centre + half, color=BLUE, alpha=0.4, linewidth=3)
    ax.plot(bins.predicted, bins.observed, "o", color=BLUE)
    ends = [0, max(bins.predicted.max(), (centre + half).max())]
    ax.plot(ends, ends, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"predicted {label(target)}", ylabel="observed share")
    return figure


def predictions(points: pd.DataFrame, target: str) -> Figure:
    """A dot for each point. If a column `rows` says how many rows it stands for, a busier one is larger."""
    figure, (ax,) = create_panels(1, title="Held-out rows")
    figure.set_size_inches(4.6, 4.6)
    rows = points.get("rows", pd.Series([1]))
    area = _DOT_AREA * np.sqrt(rows / max(1, rows.max() / 9))
    ax.scatter(points.observed, points.predicted, area, color=BLUE, alpha=0.5, linewidths=0, rasterized=True)
    values = points[["observed", "predicted"]]
    ends = np.array([values.min(axis=None), values.max(axis=None)])
    ax.plot(ends, ends, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"observed {label(target)}", ylabel=f"predicted {label(target)}")
    ax.locator_params(nbins=6)
    return figure


def learning_curve(curve: pd.DataFrame, best_step: int | None, scale: str = "") -> Figure:
    """`best_step` is None for a run that diverged. `scale` is that of a link."""
    figure, (ax,) = create_panels(1, title="Learning curve" + (" (diverged)" if best_step is None else ""))
    shown = curve.where(curve < 1e100)  # A logarithmic axis overflows near the largest float.
    style = "o" if len(curve) == 1 else "-"
    ax.semilogy(shown.step, shown.train_rmse, style, color=BLUE, label="training")
    ax.semilogy(shown.step, shown.validation_rmse, style, color=ORANGE, label="validation")
    if "test_rmse" in curve:
        ax.semilogy(
            shown.step, shown.test_rmse, style, color="black", linewidth=0.8, label="test, of kept weights"
        )
    if best_step is not None:
        ax.axvline(best_step, color=GREY, linestyle=":", label="weights kept")
    ax.set(xlabel="step", ylabel=f"deviance residual, {scale} scale" if scale else "RMSE / target's range")
    ax.yaxis.set(major_formatter=_PlainLogFormatter(), minor_formatter=_PlainLogFormatter())
    ax.legend(frameon=False)
    return figure
