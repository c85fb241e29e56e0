"""Figures take any name as plain text."""

import pandas as pd

from nanova.reporting.figures.canvas import render
from nanova.reporting.figures.effects import plot_main_effects


def test_awkward_names_can_be_drawn():
    names = ["a:b", "rest", r"$\cost_1$"]
    effects = pd.DataFrame({"input": names, "label": names, "share": 0.3, "value": 0, "effect": 1})
    effects = effects.assign(low=0.5, high=1.5, level=None, rows=1)
    assert render(plot_main_effects(effects, r"$\price$")[0]).startswith(b"\x89PNG")
