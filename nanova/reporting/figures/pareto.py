"""The figure of a Pareto front."""

from collections.abc import Mapping
from itertools import combinations

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nanova.reporting.figures.canvas import BLUE, create_panels, wrap_label

_MAX_NUMBERED = 7  # Designs in one panel.


def plot_front(front: pd.DataFrame, goals: Mapping[str, str | float]) -> Figure:
    """Plot each pair of goals. A few designs are numbered as the table's rows are, from 1."""
    pairs = list(combinations(goals, 2))
    figure, axes = create_panels(
        len(pairs), 3, "The best trade-offs, as predicted", (6, 4.2) if len(pairs) == 1 else None
    )
    wishes = {"min": "lower is better", "max": "higher is better"}
    labels = {name: f"{name} ({wishes.get(str(goal), f'aimed at {goal}')})" for name, goal in goals.items()}
    last = len(front) - 1
    for (first, second), ax in zip(pairs, axes, strict=True):
        ax.plot(front[first], front[second], "o", color=BLUE, markersize=5)
        for n in {round(step * last / (_MAX_NUMBERED - 1)) for step in range(_MAX_NUMBERED)}:
            point = front[first].iloc[n], front[second].iloc[n]
            ax.annotate(str(n + 1), point, xytext=(5, 5), textcoords="offset points", fontsize="small")
        ax.set(xlabel=wrap_label(labels[first], 40), ylabel=wrap_label(labels[second], 40))
        ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.margins(0.08)
    return figure
