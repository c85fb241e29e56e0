"""Render the HTML templates: whole pages, and the summary that a notebook shows for a fitted model."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd

from nanova.anova.naming import split_term_name, term_in_words
from nanova.model.model import Model
from nanova.reporting.text.numbers import at_resolution, percent, significant
from nanova.reporting.text.verdict import Verdict


def version_and_date() -> str:
    """Return what follows "Made by" at the foot of a page."""
    return f"nanova {version('nanova')} on {date.today()}"


@cache
def load_template(name: str) -> jinja2.Template:
    """Load a file of `templates/`. It escapes every value, and has the filters that format numbers."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    environment.filters |= {"percent": percent, "figure": significant, "at_resolution": at_resolution}
    environment.filters |= {"input_names": split_term_name, "term_in_words": term_in_words}
    environment.tests["known"] = pd.notna
    return environment.get_template(name)


def render_page(name: str, variables: Mapping[str, Any]) -> bytes:
    """Render a template as the content of a file, without empty lines."""
    return re.sub(r"(?m)^\s*\n", "", load_template(name).render(variables)).encode()


def render_for_notebook(model: Model) -> str:
    """Render each target's accuracy, ranked inputs and warnings. A curve is shown as a whole."""
    blocks = []
    for part in model.parts:
        ranked = []
        if part.assessment.has_indices:
            # A curve's samples come after the whole.
            inputs = part.sensitivity(dependent=part.reports_joint).head(len(part.inputs))
            ranked = inputs.sort_values(part.ranking_index, ascending=False, kind="stable").to_dict("records")
        verdict = Verdict.from_model(part)
        blocks.append(load_template("notebook.html").render(model=part, verdict=verdict, ranked=ranked))
    return "\n".join(blocks)
