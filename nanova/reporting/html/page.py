"""report.html: a model's findings on one page, for a reader who knows the data and not the method.

Every number comes from the tables, so that the page and the CSV files agree.
"""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Self

import yaml

from nanova.base.diagnostics import Diagnostic
from nanova.data.column import Column
from nanova.model.evaluation import Evaluation, SurrogateInfo
from nanova.model.fitted import FittedModel
from nanova.reporting.analysis import Analysis
from nanova.reporting.html.distribution import Distribution
from nanova.reporting.html.rendering import made_by, rendered
from nanova.reporting.tables import Tables
from nanova.reporting.text import labels
from nanova.reporting.text.ensemble import about_choice
from nanova.reporting.text.numbers import NOTABLE
from nanova.reporting.text.verdict import Verdict, advice, how_judged
from nanova.storage import archive

_COSTLY, _CHANCE = (
    0.05,
    8,
)  # A rise in the squared error counts from this share, or from this many rows' worth.


@dataclass(frozen=True)
class Page:
    """What the template is given. A run whose training diverged has only the first few."""

    source: str | None
    target: Column
    columns: Sequence[Column]
    n_rows: Mapping[str, int] | None  # By split. A file of version 1 does not say.
    warnings: Sequence[Diagnostic]
    settings: Mapping[str, Any]
    measure: str
    verdict: Verdict | None = None
    evaluation: Evaluation | None = None
    judged: str = ""  # How the rows were held out.
    additive: bool = False
    cloning: SurrogateInfo | None = None
    choice: Sequence[str] = ()  # What the model was made of.
    choices: Mapping[str, str] = field(default_factory=dict)
    checksums: Mapping[str, str | None] = field(default_factory=dict)  # SHA-256, of the table and the model.
    tables: Tables = field(default_factory=dict)
    drawings: Mapping[str, list[bytes]] = field(default_factory=dict)
    n_seeds: int | None = None  # That gave a result, in a run of several.
    scale: str = ""  # That of the link.
    effects_on: str = ""
    remarks: Sequence[str] = ()  # On the link, the weights and the monotone inputs.
    n_samples: int | None = None  # Of a curve.
    predicts: str = ""
    sampled_for: str = ""  # The measure, whatever the link.
    outcomes: Distribution | None = None
    profiler: Mapping[str, Any] | None = None
    advice: str | None = None

    @classmethod
    def of(cls, model: FittedModel, analysis: Analysis, file: bytes | None = None) -> Self:
        """`file` is the model's, if it has one already."""
        evaluation = model.evaluation
        return cls(
            model.options.source,
            model.target,
            model.columns,
            evaluation.n_rows if evaluation else None,
            model.diagnostics,
            model.settings,
            labels.of_shares(model),
            Verdict.of(model),
            evaluation,
            how_judged(model),
            additive=model.settings["model"].get("fit_order") == 1,
            cloning=model.surrogate,
            choice=about_choice(model),
            choices=model.choices,
            checksums={
                "table": model.options.checksum,
                "model": sha256(file or archive.to_bytes(model)).hexdigest(),
            },
            tables=analysis.tables,
            drawings=analysis.drawings,
            scale=model.link.scale_name,
            effects_on=labels.of_terms(model) if model.link.scale_name else model.target.name,
            remarks=labels.about_the_fit(model),
            predicts=labels.of_predictions(model),
            sampled_for=model.measure,
            outcomes=analysis.outcomes,
            profiler=analysis.profiler,
            advice=advice(model),
        )

    def render(self) -> bytes:
        return rendered("report.html", self.values())

    def values(self) -> dict[str, Any]:
        tables = {
            name: table.astype({"order": float} if "order" in table else {}).to_dict("records")
            for name, table in self.tables.items()
        }
        return dict(
            vars(self) | tables,
            labels={column.name: column.label for column in self.columns},
            drawings={
                name: [b64encode(svg).decode() for svg in sheets] for name, sheets in self.drawings.items()
            },
            settings=yaml.safe_dump(_in_force(self.settings), sort_keys=False, allow_unicode=True),
            costliest=self._costliest(),
            outcomes=self.outcomes and self.outcomes.values(),
            notable=NOTABLE,
            made=made_by(),
        )

    def _costliest(self) -> Mapping[str, Any] | None:
        """The input whose loss raises the error most, unless that may be chance."""
        if "missing" not in self.tables or not self.verdict or not self.verdict.explains:
            return None
        singles = self.tables["missing"].query("n_missing == 1")
        worst = singles.loc[singles.rmse_in_units.idxmax()]
        clear = worst.rmse_in_units**2 > self.verdict.rmse**2 * (
            1 + max(_COSTLY, _CHANCE / self.verdict.n_independent)
        )
        return worst.to_dict() if clear else None


def _in_force(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without those that were left to the fit, or that its network has no use for."""
    shown = {
        name: _in_force(value) if isinstance(value, Mapping) else value for name, value in settings.items()
    }
    if shown.get("model", {}).get("name") == "product":
        del shown["activation"]
    return {name: value for name, value in shown.items() if value not in ("auto", None, [], {})}
