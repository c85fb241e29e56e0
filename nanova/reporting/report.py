"""report.html: a model's findings on one page, for a reader who knows the data and not the method.

Every number comes from the tables, so that the page and the CSV files agree.
"""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Self

import jinja2
import pandas as pd
import yaml

from nanova.anova.tables import in_words, names_in
from nanova.data.dataset import Column
from nanova.io.files import to_csv
from nanova.io.folder import OutputFolder
from nanova.model.fitted import FittedModel
from nanova.model.record import Cloning
from nanova.reporting.analysis import Analysis
from nanova.reporting.choice import about_choice
from nanova.reporting.numbers import NOTABLE, percent, significant
from nanova.reporting.tables import Tables, combined


@dataclass(frozen=True)
class Page:
    """What the template is given. A run whose training diverged has only the first few."""

    source: str | None
    target: Column
    columns: Sequence[Column]
    n_rows: Mapping[str, int] | None  # By split. A file of version 1 does not say.
    warnings: Sequence[str]
    settings: str
    measure: str
    r2: float | None = None
    typical_error: float | None = None  # The RMSE, in the target's units.
    n_unseen: int = 0  # The rows behind those two.
    refit: bool = False
    fell_back: bool = False
    additive: bool = False
    cloning: Cloning | None = None
    choice: Sequence[str] = ()  # What the model was made of.
    tables: Tables = field(default_factory=dict)
    drawings: Mapping[str, list[bytes]] = field(default_factory=dict)
    n_seeds: int | None = None  # That gave a result, in a run of several.

    @classmethod
    def of(cls, model: FittedModel, analysis: Analysis) -> Self:
        evaluation, cloning = model.evaluation, model.cloning
        n_unseen = (
            cloning.n_fresh if cloning else evaluation.n_judging if evaluation else len(model.error_sizes)
        )
        return cls(
            model.request.source,
            model.target,
            model.columns,
            evaluation.n_rows if evaluation else None,
            model.warnings,
            yaml.safe_dump(dict(model.settings), sort_keys=False),
            r2=(evaluation or model).r2,
            typical_error=(evaluation or model).rmse,
            n_unseen=n_unseen,
            measure=model.measure,
            refit=bool(evaluation and evaluation.refit),
            fell_back=bool(evaluation and evaluation.fell_back),
            additive=model.settings["model"].get("fit_order") == 1,
            cloning=cloning,
            choice=about_choice(model),
            tables=analysis.tables,
            drawings=analysis.drawings,
        )

    def render(self) -> bytes:
        tables = {
            name: table.astype({"order": float} if "order" in table else {}).to_dict("records")
            for name, table in self.tables.items()
        }
        text = template("report.html").render(
            vars(self) | tables,
            labels={column.name: column.label for column in self.columns},
            drawings={
                name: [b64encode(svg).decode() for svg in sheets] for name, sheets in self.drawings.items()
            },
            notable=NOTABLE,
            made=f"nanova {version('nanova')} on {date.today()}",
        )
        return re.sub(r"(?m)^\s*\n", "", text).encode()


def write_report(model: FittedModel, folder: Path) -> None:
    """Write the page, with the tables and figures that a run folder has for this model."""
    analysis = Analysis.of(model)
    tables = {f"{name}.csv": to_csv(table) for name, table in combined([analysis.tables]).items()}
    files = analysis.figure_files | tables | {"report.html": Page.of(model, analysis).render()}
    with (output := OutputFolder(folder, "report", option="")).claimed():
        output.check(["report.html", *files])
        output.replace(files)


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, ""), autoescape=True)
    environment.filters |= {
        "percent": percent,
        "figure": significant,
        "names": names_in,
        "together": in_words,
    }
    environment.tests["known"] = pd.notna
    return environment.get_template(name)
