"""What `nanova fit` prints: a short answer, in the user's names and units."""

import textwrap
from pathlib import Path

import numpy as np
import pandas as pd

from nanova.model.fitted import FittedModel
from nanova.model.storage import FILE_NAME
from nanova.reporting.choice import about_choice
from nanova.reporting.console import WIDTH, about_dependence, text_table
from nanova.reporting.numbers import NOTABLE, percent
from nanova.reporting.tables import Tables
from nanova.reporting.verdict import Verdict, how_judged
from nanova.training.uncertainty import LEVEL

_MAX_INPUTS, _MAX_INTERACTIONS = 15, 5


def findings(model: FittedModel, tables: Tables, folder: Path) -> str:
    verdict = Verdict.of(model)
    lines = (
        f"{model.target.label}, from {len(model.inputs)} inputs and {model.n_rows:,} rows",
        f"On held-out rows: {verdict.accuracy}, RMSE {model.rmse:.3g}, in the target's units.",
        textwrap.fill(how_judged(model), WIDTH),
        verdict.headline,
    )
    parts = ["\n".join(lines)]
    if "inputs" in tables:
        parts += [
            _inputs(tables["inputs"], model.measure, verdict),
            _interactions(tables["terms"], tables["orders"], verdict),
        ]
    if "groups" in tables:
        parts.append(_shares(tables["groups"], "group"))
    if "dependence" in tables:
        parts.append(about_dependence(tables["dependence"], tables["dependent_terms"]))
    parts += [textwrap.fill(text, WIDTH) for text in about_choice(model)]
    if model.warnings:
        listed = (
            textwrap.fill(f"- {text}", WIDTH, subsequent_indent="  ", break_on_hyphens=False)
            for text in model.warnings
        )
        parts.append("\n".join(["Warnings", *listed]))
    return "\n\n".join(
        [*parts, f"Files: {folder}\nReport: {folder / 'report.html'}\nModel: {folder / FILE_NAME}"]
    )


def _inputs(inputs: pd.DataFrame, measure: str, verdict: Verdict) -> str:
    bounds = f", with {LEVEL:.0%} intervals" if inputs.total_low.notna().any() else ""
    more = (
        f"\n… and {len(inputs) - _MAX_INPUTS} weaker ones in inputs.csv." if len(inputs) > _MAX_INPUTS else ""
    )
    table = _shares(inputs.nlargest(_MAX_INPUTS, "total"), "input")
    return (
        f"{'Doubtful shares' if verdict.grade == 'poor' else 'Shares'} of the model's variance{bounds}\n"
        f"{table}{more}\nThey are for {measure}.\n"
        f"The model leaves {percent(verdict.unexplained)} of the target's variance unexplained."
    )


def _shares(table: pd.DataFrame, key: str) -> str:
    cells = {
        heading: list(map(_with_bounds, table[kind], table[f"{kind}_low"], table[f"{kind}_high"]))
        for kind, heading in (("first", "alone"), ("total", "with its interactions"))
    }
    return text_table(table[[key]].assign(**cells))


def _interactions(terms: pd.DataFrame, orders: pd.DataFrame, verdict: Verdict) -> str:
    hold = "may hold" if verdict.grade == "poor" else "hold"
    total = f"Interactions {hold} {orders.share[orders.order > 1].sum():.1%} of the variance"
    notable = terms[(terms.order.fillna(0) > 1) & (terms.share >= NOTABLE)].head(_MAX_INTERACTIONS)
    if notable.empty:
        return f"{total}."
    shares = list(map(_with_bounds, notable.share, notable.low, notable.high))
    return f"{total}\n" + text_table(pd.DataFrame({"interaction": notable.term, "share": shares}))


def _with_bounds(share: float, low: float, high: float) -> str:
    return percent(share) + ("" if np.isnan(low) else f" ({100 * low:.1f} to {100 * high:.1f})")
