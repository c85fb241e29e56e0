"""The tables, figures and page of a model with several targets."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from nanova.anova.tables import orders_table
from nanova.base.defaults import WHOLE_CURVE
from nanova.base.diagnostics import messages
from nanova.data.dataset import BLANK_LEVEL
from nanova.model.curve import Curve
from nanova.model.outputs import Outputs, Several, by_target
from nanova.reporting.analysis import Analysis
from nanova.reporting.figures.accuracy import predictions
from nanova.reporting.figures.canvas import MAX_INPUTS
from nanova.reporting.figures.outputs import effects_along, indices_along, shares_map
from nanova.reporting.html.page import Page
from nanova.reporting.html.rendering import rendered, template
from nanova.reporting.tables import Tables, as_files, combined, of_whole_curve

_VISIBLE = 0.001  # The share of an input whose effect on a curve is drawn.


class Overview(NamedTuple):
    analysis: Analysis  # Each of its tables begins with the column `target`.
    page: bytes

    @classmethod
    def of(cls, model: Outputs, file: bytes, settings: Mapping[str, Any] | None = None) -> Self:
        """`settings` are a run's, if it has more than the model keeps."""
        if isinstance(model, Several):
            return cls.of_several(model, list(map(Analysis.of, model.models)), file, settings)
        assert isinstance(model, Curve)
        analysis = _of_curve(model)
        whole = of_whole_curve(analysis.tables)
        page = replace(Page.of(model.outline, analysis, file), tables=whole, n_samples=len(model.samples))
        return cls(analysis, replace(page, settings=settings or page.settings).render())

    @classmethod
    def of_several(
        cls, model: Several, analyses: Sequence[Analysis], file: bytes, settings: Mapping[str, Any] | None
    ) -> Self:
        """Each target's figures go to a folder that is named for its place among them."""
        names = [column.name for column in model.targets]
        analysis = Analysis(_stacked(names, [combined([one.tables]) for one in analyses]) | _errors(model))
        if "inputs" in analysis.tables:
            shares = analysis.tables["inputs"].filter(["target", "input", "total", "scale"])
            analysis.add_drawing("map", shares, map_of(model, shares))
        for number, one in enumerate(analyses, 1):
            for path, content in one.figure_files.items():
                analysis.figure_files[path.replace("/", f"/{number}/")] = content
        pages = [Page.of(one, own, file) for one, own in zip(model.models, analyses, strict=True)]
        own = {
            "pages": [page.values() for page in pages],
            "parts": [_as_part(page, number) for number, page in enumerate(pages, 1)],
            "warnings": messages(model.diagnostics),
        }
        first = replace(pages[0], settings=settings or pages[0].settings, drawings=analysis.drawings)
        return cls(analysis, rendered("several.html", first.values() | own))

    @property
    def files(self) -> dict[str, bytes]:
        tables = as_files(self.analysis.tables)
        return self.analysis.figure_files | tables | {"report.html": self.page}


def map_of(model: Outputs, shares: pd.DataFrame) -> Figure:
    if isinstance(model, Curve):
        return shares_map(shares[shares.target != WHOLE_CURVE], model.first.measure, ordered=True)
    links = {one.target.name: one.link.scale_name for one in model.each()}
    named = shares.target.map(lambda name: f"{name} ({links[name]} scale)" if links[name] else name)
    return shares_map(shares.assign(target=named), model.first.measure)


def shares_along(model: Curve) -> pd.DataFrame:
    shares = model.sensitivity().loc[lambda table: table.target != WHOLE_CURVE]
    return shares.assign(variance=np.repeat(model.variances / model.variances.max(), len(model.names)))


def mean_curves(model: Curve, places: Sequence[int] | None = None) -> pd.DataFrame:
    """The curve with each input in turn at its 10%, 50% and 90% quantiles, or at its commonest levels."""
    shares = model.importances().to_numpy()
    shown = places or [k for k, share in enumerate(shares) if share >= min(_VISIBLE, shares.max())]

    def curves(k: int) -> Iterator[pd.DataFrame]:
        (entry, names), levels = (
            (model.first.inputs[k], [one.name for one in model.targets]),
            model.first.columns[k].levels,
        )
        grid, counts = entry.effect_grid.fine.values, entry.effect_grid.rows
        assert counts is not None
        values = (
            grid[np.sort(np.argsort(-counts)[:3])].astype(int)
            if levels
            else np.unique(np.quantile(grid, [0.1, 0.5, 0.9], method="nearest"))
        )
        x = np.where(np.arange(len(model.names)) == k, values[:, None], np.nan)
        for value, mean in zip(values, model.with_rule("drop").predict(lambda _: x), strict=True):
            shown = levels[value] if levels else BLANK_LEVEL if value == entry.blank_value else f"{value:.4g}"
            yield pd.DataFrame({"target": names, "input": entry.column.label, "value": shown, "mean": mean})

    strongest = sorted(shown, key=lambda k: -shares[k])[:MAX_INPUTS]
    return pd.concat((curve for k in strongest for curve in curves(k)), ignore_index=True)


@threadpool_limits.wrap(1)  # As in a fit, so that a run's files do not depend on the cores.
def _of_curve(model: Curve) -> Analysis:
    outline, evaluation = model.outline, model.outline.evaluation
    missing = evaluation and evaluation.missing
    own = {"missing": missing.value if missing else None, "dependence": outline.dependence}
    tables = _stacked([WHOLE_CURVE], [{name: table for name, table in own.items() if table is not None}])
    analysis = Analysis(tables | _errors(model))
    if evaluation:
        analysis.add_drawing("predictions", evaluation.scatter, predictions(evaluation.scatter, "samples"))
    if outline.has_indices:
        groups = outline.options.input_groups
        analysis.tables = {
            **analysis.tables,
            "inputs": model.sensitivity(),
            "terms": model.sobol(outline.options.max_order),
            "orders": model.of_indices(orders_table),
            **({"groups": model.sensitivity(groups)} if groups else {}),
        }
        shares, curves = shares_along(model), mean_curves(model)
        analysis.add_drawing("map", shares[["target", "input", "total"]], map_of(model, shares))
        analysis.add_drawing("indices", shares, indices_along(shares, outline.measure))
        analysis.add_drawing("main_effects", curves, effects_along(curves, outline.target.label))
    return analysis


def _errors(model: Outputs) -> dict[str, pd.DataFrame]:
    return {"targets": model.errors.reset_index()}


def _stacked(names: Sequence[str], by_name: Sequence[Tables]) -> dict[str, pd.DataFrame]:
    """Each kind of table, for the targets that have it."""
    kinds = dict.fromkeys(kind for tables in by_name for kind in tables)
    return {
        kind: by_target(
            (name, tables[kind]) for name, tables in zip(names, by_name, strict=True) if kind in tables
        )
        for kind in kinds
    }


def _as_part(page: Page, number: int) -> str:
    """A target's findings, one level of headings further down, and with ids of their own."""
    text = re.sub(r'( id="| href="#)', rf"\g<1>{number}-", template("findings.html").render(page.values()))
    return re.sub(r"<(/?)h([1-3])", lambda tag: f"<{tag[1]}h{int(tag[2]) + 1}", text)
