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
from nanova.reporting.text.numbers import percent, significant


def made_by() -> str:
    return f"nanova {version('nanova')} on {date.today()}"


def rendered(name: str, values: Mapping[str, Any]) -> bytes:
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
