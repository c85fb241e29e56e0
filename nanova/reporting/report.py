"""report.html: a run's findings on one page, for a reader who knows the data and not the method.

Every number comes from the run's tables, so that the page and the CSV files agree.
"""

import re
from base64 import b64encode
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.metadata import version

import jinja2
import numpy as np
import pandas as pd

from nanova.anova.tables import names_in
from nanova.data.encoding import Encoding
from nanova.reporting.analysis import Analysis
from nanova.reporting.tables import NOTABLE, percent


def report(
    tables: Mapping[str, pd.DataFrame],
    shown: Analysis,
    encoding: Encoding,
    *,
    source: str,
    settings: str,
    refitted: bool,
    additive: bool,
) -> bytes:
    """`shown` is the seed whose figures are drawn."""
    means = tables["runs"].select_dtypes("number").astype(float).mean()
    page = _template().render(
        {
            name: table.astype({"order": float} if "order" in table else {}).to_dict("records")
            for name, table in tables.items()
        },
        mean=means.dropna().to_dict(),
        labels={column.name: column.label for column in encoding.inputs},
        target=encoding.target,
        drawings={
            name: [b64encode(sheet).decode() for sheet in sheets] for name, sheets in shown.drawings.items()
        },
        warnings=shown.warnings,
        notable=NOTABLE,
        source=source,
        additive=additive,
        settings=settings,
        refitted=refitted,
        made=f"nanova {version('nanova')} on {date.today()}",
    )
    return re.sub(r"(?m)^\s*\n", "", page).encode()


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, ""), autoescape=True)
    environment.filters |= {"percent": percent, "figure": _figure, "names": names_in, "together": _together}
    environment.tests["known"] = pd.notna
    return environment.get_template("report.html")


def _together(term: str) -> str:
    first, *others = names_in(term)
    return f"{first} with {' and '.join(others)}" if others else first


def _figure(value: float) -> str:
    """Three significant digits, with an exponent only where it is needed."""
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(abs(value)))))}f}"
