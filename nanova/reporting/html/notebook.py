"""How a notebook shows a fitted model: its accuracy, its inputs by rank, and its warnings."""

from nanova.base.diagnostics import messages
from nanova.model.model import Model
from nanova.reporting.html.rendering import template
from nanova.reporting.text.verdict import Verdict

_MAX_INPUTS = 15


def as_html(model: Model) -> str:
    """Of a curve, the whole is shown."""
    return "\n".join(map(_part_as_html, model.parts))


def _part_as_html(model: Model) -> str:
    inputs = model.sensitivity().head(len(model.inputs)) if model.assessment.has_indices else None
    return template("notebook.html").render(
        target=model.response,
        scale=model.link.scale_name,
        verdict=Verdict.of(model),
        ranked=[]
        if inputs is None
        else inputs.sort_values("total", ascending=False, kind="stable").to_dict("records"),
        most=_MAX_INPUTS,
        warnings=messages(model.diagnostics),
    )
