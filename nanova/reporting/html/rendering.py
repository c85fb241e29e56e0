"""The HTML templates of this package."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd

from nanova.anova.naming import split_term_name, term_in_words
from nanova.base.diagnostics import messages
from nanova.model.model import Model
from nanova.reporting.text.numbers import percent, significant
from nanova.reporting.text.verdict import Verdict


def version_and_date() -> str:
    return f"nanova {version('nanova')} on {date.today()}"


def render_page(name: str, values: Mapping[str, Any]) -> bytes:
    return re.sub(r"(?m)^\s*\n", "", template(name).render(values)).encode()


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    environment.filters |= {
        "percent": percent,
        "figure": significant,
        "names": split_term_name,
        "together": term_in_words,
    }
    environment.tests["known"] = pd.notna
    return environment.get_template(name)


# How a notebook shows a fitted model: its accuracy, its inputs by rank, and its warnings.

_MAX_INPUTS = 15


def render_for_notebook(model: Model) -> str:
    """Of a curve, the whole is shown."""
    return "\n".join(map(_part_as_html, model.parts))


def _part_as_html(model: Model) -> str:
    inputs = model.sensitivity().head(len(model.inputs)) if model.assessment.has_indices else None
    return template("notebook.html").render(
        target=model.response,
        scale=model.link.scale_name,
        verdict=Verdict.from_model(model),
        ranked=[]
        if inputs is None
        else inputs.sort_values("total", ascending=False, kind="stable").to_dict("records"),
        most=_MAX_INPUTS,
        warnings=messages(model.diagnostics),
    )
