"""How a notebook shows a fitted model: its accuracy, its inputs by rank, and its warnings."""

from nanova.model.fitted import FittedModel
from nanova.reporting.report import template
from nanova.reporting.verdict import Verdict

_MAX_INPUTS = 15


def as_html(model: FittedModel) -> str:
    inputs = (
        model.sensitivity().sort_values("total", ascending=False, kind="stable") if model.ranked else None
    )
    return template("notebook.html").render(
        target=model.target,
        verdict=Verdict.of(model),
        ranked=[] if inputs is None else inputs.to_dict("records"),
        most=_MAX_INPUTS,
        warnings=model.warnings,
    )
