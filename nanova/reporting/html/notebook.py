"""How a notebook shows a fitted model: its accuracy, its inputs by rank, and its warnings."""

from nanova.base.diagnostics import messages
from nanova.model.outputs import Model, Several, first_of
from nanova.reporting.html.rendering import template
from nanova.reporting.text.verdict import Verdict

_MAX_INPUTS = 15


def as_html(model: Model) -> str:
    """Of a curve, the whole is shown."""
    if isinstance(model, Several):
        return "\n".join(map(as_html, model.models))
    one = first_of(model)
    inputs = model.sensitivity().head(len(one.inputs)) if one.has_indices else None
    return template("notebook.html").render(
        target=one.target,
        scale=one.link.scale_name,
        verdict=Verdict.of(one),
        ranked=[]
        if inputs is None
        else inputs.sort_values("total", ascending=False, kind="stable").to_dict("records"),
        most=_MAX_INPUTS,
        warnings=messages(model.diagnostics),
    )
