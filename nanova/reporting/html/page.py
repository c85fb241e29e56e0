"""report.html: a model's findings on one page, for a reader who knows the data and not the method.

Every number comes from the tables, so that the page and the CSV files agree.
"""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from nanova.model.model import Model
from nanova.reporting.html.distribution import Distribution
from nanova.reporting.html.rendering import render_page, template, version_and_date
from nanova.reporting.tables import Tables
from nanova.reporting.text import labels
from nanova.reporting.text.ensemble import about_choice
from nanova.reporting.text.numbers import NOTABLE
from nanova.reporting.text.verdict import Verdict, advice, how_judged

# A rise in the squared error counts from this share, or from this many rows' worth.
_COSTLY = 0.05
_CHANCE = 8


def describe(model: Model) -> dict[str, Any]:
    """Collect what the page says of one target or a curve, apart from the tables and figures."""
    evaluation = model.assessment.evaluation
    return {
        "source": model.options.source,
        "checksum": model.space.checksum,
        "target": model.response,
        "columns": model.columns,
        "n_rows": evaluation.n_rows if evaluation else None,  # A file of version 1 does not say.
        "n_samples": len(model.targets) if model.curve else None,
        "warnings": model.diagnostics,
        "settings": model.settings,
        "measure": labels.measure_label(model),
        "sampled_for": model.space.measure,
        "verdict": Verdict.from_model(model),
        "advice": advice(model),
        "evaluation": evaluation,
        "judged": how_judged(model),
        "additive": model.settings["model"].get("fit_order") == 1,
        "cloning": model.surrogate,
        "choice": about_choice(model),
        "choices": model.components[0].choices,
        "scale": model.link.scale_name,
        "effects_on": labels.term_label(model) if model.link.scale_name else model.response.name,
        "predicts": labels.prediction_label(model),
        "remarks": labels.describe_assumptions(model),
    }


def template_values(
    facts: Mapping[str, Any],
    tables: Tables,
    drawings: Mapping[str, list[bytes]],
    outcomes: Distribution | None,
) -> dict[str, Any]:
    """Put the parts of a `Report` in the form that the template takes.

    A run whose training diverged has only the facts source, target, columns, n_rows, warnings and settings.
    """
    records = {
        name: table.astype({"order": float} if "order" in table else {}).to_dict("records")
        for name, table in tables.items()
    }
    return dict(
        {**facts, **records},
        labels={column.name: column.label for column in facts["columns"]},
        drawings={name: [b64encode(svg).decode() for svg in sheets] for name, sheets in drawings.items()},
        settings=yaml.safe_dump(_in_force(facts["settings"]), sort_keys=False, allow_unicode=True),
        costliest=_costliest(tables, facts.get("verdict")),
        outcomes=outcomes and outcomes.values(),
        notable=NOTABLE,
        made=version_and_date(),
    )


def render(values: Mapping[str, Any], sections: Sequence[Mapping[str, Any]]) -> bytes:
    """Render the page. `sections` has the template's values for each of several targets."""
    if not sections:
        return render_page("report.html", values)
    parts = [_as_section(section, number) for number, section in enumerate(sections, 1)]
    return render_page("several.html", {**values, "pages": sections, "parts": parts})


def _as_section(values: Mapping[str, Any], number: int) -> str:
    """A target's findings, one level of headings further down, and with ids of their own."""
    text = re.sub(r'( id="| href="#)', rf"\g<1>{number}-", template("findings.html").render(values))
    return re.sub(r"<(/?)h([1-3])", lambda tag: f"<{tag[1]}h{int(tag[2]) + 1}", text)


def _costliest(tables: Tables, verdict: Verdict | None) -> Mapping[str, Any] | None:
    """The input whose loss raises the error most, unless that may be chance."""
    if "missing" not in tables or not verdict or not verdict.explains:
        return None
    singles = tables["missing"].query("n_missing == 1")
    worst = singles.loc[singles.rmse_in_units.idxmax()]
    least_rise = max(_COSTLY, _CHANCE / verdict.n_independent)
    return worst.to_dict() if worst.rmse_in_units**2 > verdict.rmse**2 * (1 + least_rise) else None


def _in_force(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without those that were left to the fit, or that its network has no use for."""
    shown = {
        name: _in_force(value) if isinstance(value, Mapping) else value for name, value in settings.items()
    }
    if shown.get("model", {}).get("name") == "product":
        del shown["activation"]
    return {name: value for name, value in shown.items() if value not in ("auto", None, [], {})}
