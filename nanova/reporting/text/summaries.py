"""What `nanova fit` prints: a short answer, in the user's names and units."""

from pathlib import Path

import numpy as np
import pandas as pd

from nanova.inference.posterior import LEVEL
from nanova.model.model import Model
from nanova.model.per_target import merge_remarks
from nanova.reporting.tables import Tables
from nanova.reporting.text import labels
from nanova.reporting.text.console import describe_dependence, format_table, name_dependent_pairs, wrap
from nanova.reporting.text.numbers import NOTABLE_SHARE, percent, significant
from nanova.reporting.text.verdict import Verdict, advise, describe_validation
from nanova.storage.archive import FILE_NAME

_MAX_INPUTS = 15
_MAX_INTERACTIONS = 5
_MAX_INPUTS_PER_TARGET = 4
_HEADINGS = {"first": "alone", "total": "with its interactions"}
_JOINT_COLUMNS = (
    "The fair shares add up to 100%, and inputs that move together share the credit. 'Tells alone' is what "
    "you could predict from that input only. 'Only it tells' is what you would lose without it, if you kept "
    "the others."
)


def summarise_fit(model: Model, tables: Tables) -> str:
    """Summarise one target or a whole curve in full, or several targets with a line for each.

    Parameters
    ----------
    model
        The fitted model.
    tables
        Those of its `Report`.
    """
    paragraphs = _summarise_targets(model, tables) if len(model.parts) > 1 else _summarise_part(model, tables)
    if model.diagnostics:
        warnings = [wrap(f"- {warning}", indent="  ") for warning in model.diagnostics]
        paragraphs.append("\n".join(["Warnings", *warnings]))
    return "\n\n".join(paragraphs)


def file_locations(folder: Path) -> str:
    """Say where a run's files, report and model are."""
    return f"Files: {folder}\nReport: {folder / 'report.html'}\nModel: {folder / FILE_NAME}"


def _summarise_part(model: Model, tables: Tables) -> list[str]:
    verdict = Verdict.from_model(model)
    rmse = f", RMSE {significant(verdict.rmse)}, in the target's units" if verdict.auc is None else ""
    remarks = [describe_validation(model), verdict.headline, advise(model)]
    remarks += labels.describe_assumptions(model)
    lines = [
        f"{labels.prediction_label(model)}, from {len(model.inputs)} inputs and {model.space.n_rows:,} rows",
        f"On held-out rows: {verdict.accuracy}{rmse}.",
        *(wrap(text) for text in remarks if text),
    ]
    if model.curve:
        weighting = f"each of the {len(model.targets)} samples counts by its variance"
        lines.insert(0, f"The whole curve, in which {weighting}. inputs.csv has each one.")
    paragraphs = ["\n".join(lines)]
    if "inputs" in tables:
        paragraphs.append(_describe_inputs(model, tables["inputs"], verdict))
    if "groups" in tables:
        paragraphs.append(_format_indices(model, tables["groups"], "group"))
    if "independent_inputs" in tables:
        paragraphs.append(_describe_independent(tables["independent_inputs"], tables.get("dependence")))
    if "inputs" in tables:
        paragraphs.append(_describe_interactions(model, tables["terms"], tables["orders"], verdict))
    if "noise" in tables:
        paragraphs.append(_describe_scatter(tables["noise"]))
    if "dependent_terms" in tables and not model.reports_joint:
        paragraphs.append(describe_dependence(tables["dependence"], tables["dependent_terms"]))
    return paragraphs + [wrap(text) for text in labels.describe_ensemble(model)]


def _summarise_targets(model: Model, tables: Tables) -> list[str]:
    verdicts = [Verdict.from_model(part) for part in model.parts]
    columns = {
        "target": [labels.prediction_label(part) for part in model.parts],
        "rows": [f"{part.space.n_rows:,}" for part in model.parts],
        "fit": [verdict.grade for verdict in verdicts],
        "on held-out rows": [verdict.accuracy for verdict in verdicts],
    }
    heading = f"{len(model.parts)} targets, from {len(model.names)} inputs"
    paragraphs = [f"{heading}\n{format_table(pd.DataFrame(columns))}"]
    if "inputs" in tables:
        paragraphs.append(_describe_strongest_inputs(model, tables["inputs"], verdicts))
    remarks = {
        part.response.name: labels.describe_assumptions(part) + labels.describe_stored_rows(part)
        for part in model.parts
    }
    return paragraphs + [wrap(text) for text in merge_remarks(remarks)]


def _describe_strongest_inputs(model: Model, inputs: pd.DataFrame, verdicts: list[Verdict]) -> str:
    kind = model.ranking_index
    notable = inputs[inputs[kind] >= NOTABLE_SHARE]
    rows = []
    for part, verdict in zip(model.parts, verdicts, strict=True):
        strongest = notable[notable.target == part.response.name].nlargest(_MAX_INPUTS_PER_TARGET, kind)
        shares = ", ".join(f"{row.input} {percent(row[kind])}" for _, row in strongest.iterrows())
        rows.append((labels.term_label(part), f"doubtful: {shares}" if verdict.grade == "poor" else shares))
    table = format_table(pd.DataFrame(rows, columns=["target", "strongest inputs"]))
    heading = (
        "Fair shares of each model's variance"
        if model.reports_joint
        else "Shares of each model's variance, interactions included"
    )
    return f"{heading}\n{table}\nThey are for {model.space.joint_measure}."


def _describe_inputs(model: Model, inputs: pd.DataFrame, verdict: Verdict) -> str:
    shares = "Doubtful shares" if verdict.grade == "poor" else "Shares"
    intervals = f", with {LEVEL:.0%} intervals" if inputs.total_low.notna().any() else ""
    lines = [f"{shares} of the model's variance{intervals}"]
    lines.append(_format_indices(model, inputs.nlargest(_MAX_INPUTS, model.ranking_index), "input"))
    if len(inputs) > _MAX_INPUTS:
        lines.append(f"… and {len(inputs) - _MAX_INPUTS} weaker ones in inputs.csv.")
    lines.append(f"They are for {labels.measure_label(model)}.")
    if model.reports_joint:
        lines.append(wrap(_JOINT_COLUMNS))
    if verdict.auc is None:
        lines.append(f"The model leaves {percent(verdict.unexplained)} of the target's variance unexplained.")
    return "\n".join(lines)


def _describe_independent(inputs: pd.DataFrame, pairs: pd.DataFrame | None) -> str:
    strongest = inputs[inputs.total >= NOTABLE_SHARE].nlargest(_MAX_INTERACTIONS, "total")
    shares = ", ".join(f"{row.input} {percent(row.total)}" for row in strongest.itertuples())
    return wrap(
        ("" if pairs is None else f"{name_dependent_pairs(pairs)} ")
        + f"If each input were set freely, the strongest would be {shares}, interactions included "
        "(independent_inputs.csv). That counts combinations which never occur, where the model only guesses."
    )


def _describe_scatter(drivers: pd.DataFrame) -> str:
    ranges = [
        f"from {significant(row.sd_quietest)} where {row.input} is {row.quietest} to "
        f"{significant(row.sd_noisiest)} where it is {row.noisiest}"
        for row in drivers.itertuples()
    ]
    return wrap(f"The noise is uneven: its standard deviation goes {', and '.join(ranges)}.")


def _describe_interactions(model: Model, terms: pd.DataFrame, orders: pd.DataFrame, verdict: Verdict) -> str:
    hold = "may hold" if verdict.grade == "poor" else "hold"
    heading = f"Interactions {hold} {orders.share[orders.order > 1].sum():.1%} of the variance"
    heading += ", for independent inputs" if model.reports_joint else ""
    notable = terms[(terms.order.fillna(0) > 1) & (terms.share >= NOTABLE_SHARE)].head(_MAX_INTERACTIONS)
    if notable.empty:
        return f"{heading}."
    shares = _format_shares(notable[["share", "low", "high"]])
    return f"{heading}\n" + format_table(pd.DataFrame({"interaction": notable.term, "share": shares}))


def _format_indices(model: Model, table: pd.DataFrame, key: str) -> str:
    headings = labels.JOINT_HEADINGS if model.reports_joint else _HEADINGS
    columns = {
        name: _format_shares(table[[kind, f"{kind}_low", f"{kind}_high"]]) for kind, name in headings.items()
    }
    return format_table(pd.DataFrame({key: table[key], **columns}))


def _format_shares(shares_and_bounds: pd.DataFrame) -> list[str]:
    return [
        percent(share) if np.isnan(low) else f"{percent(share)} ({100 * low:.1f} to {100 * high:.1f})"
        for share, low, high in shares_and_bounds.to_numpy()
    ]
