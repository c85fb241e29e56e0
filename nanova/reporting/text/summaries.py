"""What `nanova fit` prints: a short answer, in the user's names and units."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nanova.inference.posterior import LEVEL
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.model.per_target import merge_remarks
from nanova.questions.optimum import Optimum
from nanova.reporting.tables import Tables
from nanova.reporting.text import labels
from nanova.reporting.text.console import WIDTH, describe_dependence, format_table
from nanova.reporting.text.ensemble import about_choice, about_rows
from nanova.reporting.text.numbers import NOTABLE, percent, resolved
from nanova.reporting.text.verdict import Verdict, advice, how_judged
from nanova.storage.archive import FILE_NAME

_MAX_INPUTS, _MAX_INTERACTIONS, _MAX_LISTED = 15, 5, 4


def summarise_fit(model: Model, tables: Tables) -> str:
    """The findings about one target or a whole curve, or a line for each of several targets."""
    paragraphs = _overview(model, tables) if len(model.parts) > 1 else _findings(model, tables)
    warnings = [
        textwrap.fill(f"- {warning}", WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for warning in model.diagnostics
    ]
    if warnings:
        paragraphs.append("\n".join(["Warnings", *warnings]))
    return "\n\n".join(paragraphs)


def file_locations(folder: Path) -> str:
    """Where a run's results are."""
    return f"Files: {folder}\nReport: {folder / 'report.html'}\nModel: {folder / FILE_NAME}"


def _findings(model: Model, tables: Tables) -> list[str]:
    verdict = Verdict.from_model(model)
    lines = (
        f"{labels.prediction_label(model)}, from {len(model.inputs)} inputs and {model.space.n_rows:,} rows",
        f"On held-out rows: {verdict.accuracy}"
        + ("." if verdict.auc is not None else f", RMSE {model.assessment.rmse:.3g}, in the target's units."),
        textwrap.fill(how_judged(model), WIDTH),
        verdict.headline,
        *(
            textwrap.fill(text, WIDTH)
            for text in (advice(model), *labels.describe_assumptions(model))
            if text
        ),
    )
    parts = ["\n".join(lines)]
    if model.curve:
        heading = (
            f"The whole curve, in which each of the {len(model.targets)} samples counts by its variance."
        )
        parts[0] = f"{heading} inputs.csv has each one.\n{parts[0]}"
    if "inputs" in tables:
        parts += [
            _inputs(tables["inputs"], labels.measure_label(model), verdict),
            _interactions(tables["terms"], tables["orders"], verdict),
        ]
    if "groups" in tables:
        parts.append(_shares(tables["groups"], "group"))
    if "dependent_terms" in tables:
        parts.append(describe_dependence(tables["dependence"], tables["dependent_terms"]))
    return parts + [textwrap.fill(text, WIDTH) for text in about_choice(model)]


def _overview(model: Model, tables: Tables) -> list[str]:
    models = model.parts
    verdicts = list(map(Verdict.from_model, models))
    rows = {
        "target": list(map(labels.prediction_label, models)),
        "rows": [f"{one.space.n_rows:,}" for one in models],
        "fit": [verdict.grade for verdict in verdicts],
        "on held-out rows": [verdict.accuracy for verdict in verdicts],
    }
    parts = [f"{len(models)} targets, from {len(model.names)} inputs\n{format_table(pd.DataFrame(rows))}"]
    if "inputs" in tables:
        parts.append(_strongest(tables["inputs"], models, verdicts))
    remarks = merge_remarks(
        {one.response.name: labels.describe_assumptions(one) + about_rows(one) for one in models}
    )
    return parts + [textwrap.fill(text, WIDTH) for text in remarks]


def _strongest(inputs: pd.DataFrame, models: Sequence[Model], verdicts: Sequence[Verdict]) -> str:
    def line(model: Model, verdict: Verdict) -> dict[str, str]:
        own = inputs[(inputs.target == model.response.name) & (inputs.total >= NOTABLE)].nlargest(
            _MAX_LISTED, "total"
        )
        shares = ", ".join(
            f"{name} {percent(share)}" for name, share in zip(own.input, own.total, strict=True)
        )
        return {
            "target": labels.term_label(model),
            "strongest inputs": "doubtful: " * (verdict.grade == "poor") + shares,
        }

    table = format_table(pd.DataFrame(map(line, models, verdicts)))
    measure = models[0].space.measure
    return f"Shares of each model's variance, interactions included\n{table}\nThey are for {measure}."


def _inputs(inputs: pd.DataFrame, measure: str, verdict: Verdict) -> str:
    bounds = f", with {LEVEL:.0%} intervals" if inputs.total_low.notna().any() else ""
    more = (
        f"\n… and {len(inputs) - _MAX_INPUTS} weaker ones in inputs.csv." if len(inputs) > _MAX_INPUTS else ""
    )
    table = _shares(inputs.nlargest(_MAX_INPUTS, "total"), "input")
    left = f"\nThe model leaves {percent(verdict.unexplained)} of the target's variance unexplained."
    return (
        f"{'Doubtful shares' if verdict.grade == 'poor' else 'Shares'} of the model's variance{bounds}\n"
        f"{table}{more}\nThey are for {measure}.{left if verdict.auc is None else ''}"
    )


def _shares(table: pd.DataFrame, key: str) -> str:
    cells = {
        heading: list(map(_with_bounds, table[kind], table[f"{kind}_low"], table[f"{kind}_high"]))
        for kind, heading in (("first", "alone"), ("total", "with its interactions"))
    }
    return format_table(table[[key]].assign(**cells))


def _interactions(terms: pd.DataFrame, orders: pd.DataFrame, verdict: Verdict) -> str:
    hold = "may hold" if verdict.grade == "poor" else "hold"
    total = f"Interactions {hold} {orders.share[orders.order > 1].sum():.1%} of the variance"
    notable = terms[(terms.order.fillna(0) > 1) & (terms.share >= NOTABLE)].head(_MAX_INTERACTIONS)
    if notable.empty:
        return f"{total}."
    shares = list(map(_with_bounds, notable.share, notable.low, notable.high))
    return f"{total}\n" + format_table(pd.DataFrame({"interaction": notable.term, "share": shares}))


def _with_bounds(share: float, low: float, high: float) -> str:
    return percent(share) + ("" if np.isnan(low) else f" ({100 * low:.1f} to {100 * high:.1f})")


# What `nanova optimize` prints.


def summarise_optimum(found: Optimum) -> str:
    model, (prediction, low, high) = found.model, found.interval
    wanted = {"min": "lowest", "max": "highest"}.get(str(found.goal)) or f"nearest to {found.goal:.10g}"
    settings = model.space.as_table(found.point[None]).astype(object).fillna("(blank)").iloc[0]

    def note(entry: Input, value: float) -> str:
        law = entry.distribution
        if law.is_fixed or entry.column.name in found.negligible_inputs:
            return "fixed" if law.is_fixed else "hardly matters here"
        return "at the end of its range" * (not entry.column.levels and value in (law.low, law.high))

    span, verdict = min(found.span, 10 * (high - low)) or abs(prediction), Verdict.from_model(model)
    table = {
        "input": [column.label for column in model.columns],
        "setting": [f"{value:.10g}" if isinstance(value, float) else str(value) for value in settings],
        "can move it by": [resolved(swing, found.span) for swing in found.swings],
        "": list(map(note, model.inputs, found.point)),
    }
    value, lower, upper = (resolved(number, span / 10) for number in found.interval)
    lines = [
        f"The prediction of {labels.prediction_label(model)} is {wanted} at",
        format_table(pd.DataFrame(table)),
        f"\nPrediction: {value}, with a {LEVEL:.0%} interval from {lower} to {upper}.",
    ]
    return "\n".join(lines if verdict.grade == "good" else [*lines, verdict.headline])
