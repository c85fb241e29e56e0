"""The figure of a sweep: its errors against each setting that was swept."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nanova.reporting.figures.canvas import BLUE, PlainLogFormatter, create_panels, wrap_label

_SPLITS = ("validation", "test")
_MAX_NAMED_LINES = 10
_MIN_RATIO_ON_LOG_AXIS = 10


def plot_sweep(table: pd.DataFrame, swept: Sequence[str]) -> Figure:
    """Plot panels for each `swept` column of sweep.csv, with a line for each choice of the others."""
    size = (10, 3.2 * len(swept) + 0.5)
    figure, axes = create_panels(
        2 * len(swept),
        2,
        "Errors of the sweep"
        + (", with standard errors over seeds" if table.test_rmse_se.notna().any() else ""),
        size,
    )
    errors = table[[f"{split}_rmse" for split in _SPLITS]]
    is_wide = errors.max(axis=None) > _MIN_RATIO_ON_LOG_AXIS * errors.min(axis=None)
    for setting, left, right in zip(swept, axes[::2], axes[1::2], strict=True):
        right.sharey(left)
        others = table[[name for name in swept if name != setting]]
        lines = pd.Series(
            [", ".join(f"{name}={value}" for name, value in row.items()) for _, row in others.iterrows()]
        )
        for ax, split in zip((left, right), _SPLITS, strict=True):
            _plot_lines(ax, table, setting, split, lines)
            if is_wide:
                ax.set_yscale("log")
                ax.yaxis.set(major_formatter=PlainLogFormatter(), minor_formatter=PlainLogFormatter())
        if 1 < lines.nunique() <= _MAX_NAMED_LINES:
            right.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _plot_lines(ax: Axes, table: pd.DataFrame, setting: str, split: str, lines: pd.Series) -> None:
    """The values are evenly spaced, numbers in ascending order. Only numbers are joined by a line."""
    values = table[setting].drop_duplicates()
    numbers = pd.to_numeric(values, errors="coerce")
    is_numeric = numbers.notna().all()
    values = values[numbers.sort_values().index] if is_numeric else values
    positions = table[setting].map({value: n for n, value in enumerate(values)})
    n_lines = lines.nunique()
    shifts = np.linspace(-0.1, 0.1, n_lines + 2)[1:-1]  # Or equal errors would hide each other.
    for shift, (label, jobs) in zip(
        shifts, table.assign(x=positions).groupby(lines, sort=False), strict=True
    ):
        jobs = jobs.sort_values("x")
        style: dict[str, Any] = {"color": BLUE, "alpha": 0.4} if n_lines > _MAX_NAMED_LINES else {}
        rmse, stderr = jobs[f"{split}_rmse"], jobs[f"{split}_rmse_se"].fillna(0)
        ax.errorbar(
            jobs.x + shift,
            rmse,
            stderr,
            fmt="o-" if is_numeric else "o",
            label=wrap_label(label, 40),
            **style,
        )
    ax.set_xticks(range(len(values)), [wrap_label(value, 14) for value in values])
    ax.set(
        xlabel=wrap_label(setting, 50),
        ylabel=f"{split} RMSE / target's range",
        xlim=(-0.4, len(values) - 0.6),
    )
