"""A model's report: CSV tables, figures, and one HTML page for a reader who knows the data, not the method.

The page takes its numbers from the tables, so that it agrees with the CSV files.
"""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import pandas as pd
import yaml
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from nanova.anova.naming import term_name
from nanova.base.defaults import WHOLE_CURVE
from nanova.io.files import to_csv
from nanova.io.output_folder import OutputFolder
from nanova.model.effects import main_effects, pair_maps
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.questions.distribution import LimitEvent
from nanova.reporting.answers import Answer
from nanova.reporting.figures import accuracy, effects, indices, multi_target
from nanova.reporting.figures.canvas import laid_out, render
from nanova.reporting.html.distribution import TargetDistribution
from nanova.reporting.html.profiler import build_profiler
from nanova.reporting.html.rendering import load_template, render_page, version_and_date
from nanova.reporting.tables import combine_seeds, curve_tables, stack_targets, target_tables, to_csv_files
from nanova.reporting.text import labels
from nanova.reporting.text.numbers import NOTABLE_SHARE
from nanova.reporting.text.verdict import Verdict, advise, describe_validation

# Recognises a page that an earlier report wrote. It must match head.html and foot.html.
PAGE_SIGNATURE = rb"(?s)<!doctype html>.*\n<p>Made by nanova "

# A missing input is called costly if the squared error rises by this share, and by this many rows' worth.
_COSTLY_RISE = 0.05
_COSTLY_ROWS = 8


@dataclass
class Report:
    """Everything that is reported of a model. `from_model` makes one.

    Attributes
    ----------
    context
        The template's variables, apart from the tables and figures. A run whose training diverged needs only
        `source`, `target`, `columns`, `n_rows`, `warnings` and `settings`.
    tables
        The tables that the page and the console show. For a curve, they are those of the whole curve.
    files
        The tables as CSV, and the figures as PNG with their data, by path.
    svgs
        The figures on the page, as SVG in base 64. One name may have several.
    distribution
        The target's distribution, if it was sampled.
    sections
        The reports of several targets, each of which has a section of the page.
    """

    context: dict[str, Any]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    svgs: dict[str, list[str]] = field(default_factory=dict)
    distribution: TargetDistribution | None = None
    sections: Sequence["Report"] = ()

    @classmethod
    @threadpool_limits.wrap(1)  # As in a fit, so that a run's files do not depend on the cores.
    def from_model(cls, model: Model, limits: LimitEvent | None = None) -> Self:
        """Compute the tables and draw the figures.

        Parameters
        ----------
        model
            A model of one target, of several, or of a curve.
        limits
            An event whose probability is to be reported. Only a model of one target takes it.
        """
        if len(model.parts) > 1:
            return cls.from_sections(model, [cls.from_model(part) for part in model.parts])
        report = cls(_model_context(model))
        if model.curve:
            report._add_curve(model)
        else:
            report._add_target(model, limits)
        return report

    @classmethod
    def from_sections(cls, model: Model, sections: Sequence["Report"]) -> Self:
        """Join the reports of a model's parts. Each one's figures go to a folder with its number."""
        tables = stack_targets(model.target_names, [combine_seeds([section.tables]) for section in sections])
        tables["targets"] = model.errors().reset_index()
        report = cls(
            sections[0].context | {"warnings": model.diagnostics, "ranking_index": model.ranking_index},
            tables,
            sections=sections,
        )
        if "inputs" in tables:
            shares = tables["inputs"].filter(["target", "input", model.ranking_index, "scale"])
            report._add_figure("map", shares, multi_target.plot_index_map(model, shares))
        for number, section in enumerate(sections, 1):
            for path, content in section.files.items():
                if "/" in path:
                    report.files[path.replace("/", f"/{number}/")] = content
        report.files |= to_csv_files(tables)
        return report

    def render(self, model_file: bytes, **changes: Any) -> bytes:
        """Render the page.

        Parameters
        ----------
        model_file
            The saved model, whose checksum the page shows. It is empty if training diverged.
        **changes
            Entries that replace those of `context`.
        """
        variables = self._template_variables(**changes)
        if model_file:
            variables["checksums"] = {"table": variables["checksum"], "model": sha256(model_file).hexdigest()}
        if not self.sections:
            return render_page("report.html", variables)
        pages = [section._template_variables() for section in self.sections]
        sections = [_render_section(page, number) for number, page in enumerate(pages, 1)]
        return render_page("several.html", variables | {"pages": pages, "sections": sections})

    def write(self, folder: Path, model_file: bytes) -> None:
        """Write the files and the page to a folder, in place of an earlier report."""
        files = self.files | {"report.html": self.render(model_file)}
        output = OutputFolder(folder, "report", path_option="")
        with output.locked():
            output.check(["report.html", *files])
            output.replace(files)

    def add_answer(self, answer: Answer) -> None:
        """Put a study's answer at the head of the page, and its tables in the folder `answer`."""
        self.context = self.context | {"answer": answer}
        self.files |= to_csv_files(answer.tables, folder="answer/")
        for name, figure in answer.figures.items():
            self._add_figure(name, answer.tables[name], figure)

    def add_learning_curve(self, history: pd.DataFrame, best_step: int | None, scale: str = "") -> None:
        """Add the figure of the errors during training. `plot_learning_curve` describes the arguments."""
        figure = accuracy.plot_learning_curve(history, best_step, scale)
        self._add_figure("learning_curve", history, figure, on_page=False)

    def _add_target(self, model: Model, limits: LimitEvent | None) -> None:
        self.tables = target_tables(model)
        if evaluation := model.assessment.evaluation:
            self.add_learning_curve(evaluation.history, evaluation.best_step, model.link.scale_name)
            figure = accuracy.plot_held_out(evaluation.scatter, labels.prediction_label(model), model.link)
            self._add_figure("predictions", evaluation.scatter, figure)
        if model.assessment.has_indices:
            shares = indices.tabulate_indices(
                self.tables["inputs"], self.tables["terms"], is_joint=model.reports_joint
            )
            figure = indices.plot_indices(shares, labels.measure_label(model))
            self._add_figure("indices", labels.with_scale_column(shares, model), figure, on_page=False)
            curves = main_effects(model)
            figures = effects.plot_main_effects(curves, labels.term_label(model))
            self._add_figure("main_effects", labels.with_scale_column(curves, model), *figures)
            if (surfaces := pair_maps(model)) is not None:
                figure = effects.plot_pairs(surfaces, labels.term_label(model))
                self._add_figure("pairs", labels.with_scale_column(surfaces, model), figure)
        has_profiler = model.assessment.has_indices and isinstance(model.component.network, ProductNetwork)
        if has_profiler:
            self.context["profiler"] = build_profiler(model)
        if has_profiler or limits:  # Another network is too slow to sample unless the user asks.
            self.distribution = TargetDistribution.estimate(model, limits)
            self.files |= to_csv_files(self.distribution.tables, folder="outcomes/")
        self.files |= to_csv_files(combine_seeds([self.tables]))

    def _add_curve(self, model: Model) -> None:
        tables = curve_tables(model)
        self.tables = {name: table[table.target == WHOLE_CURVE] for name, table in tables.items()}
        if evaluation := model.assessment.evaluation:
            figure = accuracy.plot_predictions(evaluation.scatter, "samples")
            self._add_figure("predictions", evaluation.scatter, figure)
        if model.assessment.has_indices:
            shares = multi_target.tabulate_curve_indices(model)
            totals = shares[["target", "input", model.ranking_index]]
            self._add_figure("map", totals, multi_target.plot_index_map(model, totals))
            self._add_figure(
                "indices", shares, multi_target.plot_curve_indices(shares, model.space.joint_measure)
            )
            curves = multi_target.tabulate_curve_effects(model)
            figure = multi_target.plot_curve_effects(curves, model.response.label)
            self._add_figure("main_effects", curves, figure)
        self.files |= to_csv_files(tables)

    def _add_figure(self, name: str, data: pd.DataFrame, *figures: Figure, on_page: bool = True) -> None:
        """Add the first figure as a file, with its data. The page shows any that continue it, too."""
        self.files[f"figures/{name}.csv"] = to_csv(data)
        self.files[f"figures/{name}.png"] = render(laid_out(figures[0]))
        if on_page:
            self.svgs[name] = [b64encode(render(figure, "svg")).decode() for figure in figures]

    def _template_variables(self, **changes: Any) -> dict[str, Any]:
        variables = self.context | changes
        for name, table in self.tables.items():
            # A row without an order gets NaN, which a template can compare.
            variables[name] = table.astype({"order": float} if "order" in table else {}).to_dict("records")
        settings = _settings_in_use(variables["settings"])
        return variables | {
            "labels": {column.name: column.label for column in variables["columns"]},
            "svgs": self.svgs,
            "settings": yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
            "costliest": _find_costliest_input(self.tables.get("missing"), variables.get("verdict")),
            "distribution": self.distribution,
            "notable_share": NOTABLE_SHARE,
            "made": version_and_date(),
        }


def _model_context(model: Model) -> dict[str, Any]:
    """Collect what the page says of one target or a curve, apart from the tables and figures."""
    evaluation = model.assessment.evaluation
    return {
        "source": model.options.source,
        "checksum": model.space.checksum,
        "target": model.response,
        "columns": model.columns,
        "n_rows": evaluation.n_rows if evaluation else None,  # A file of version 1 does not say.
        "n_samples": len(model.targets) if model.curve else None,
        "warnings": model.diagnostics,
        "settings": model.settings,
        "measure": labels.measure_label(model),
        "measure_of_terms": labels.measure_label(model, of_terms=True),
        "input_distribution": model.space.joint_measure,
        "ranking_index": model.ranking_index,
        "found_groups": [term_name(group, model.names) for group in model.space.correlated_groups()],
        "verdict": Verdict.from_model(model),
        "advice": advise(model),
        "evaluation": evaluation,
        "validation": describe_validation(model),
        "is_additive": model.settings["model"].get("fit_order") == 1,
        "surrogate": model.surrogate,
        "choice": labels.describe_ensemble(model),
        "choices": model.components[0].choices,
        "scale": model.link.scale_name,
        "effects_on": labels.term_label(model) if model.link.scale_name else model.response.name,
        "predicts": labels.prediction_label(model),
        "assumptions": labels.describe_assumptions(model),
    }


def _render_section(variables: Mapping[str, Any], number: int) -> str:
    """Render one target's findings, with the headings one level down and the number before each id."""
    html = load_template("findings.html").render(variables)
    html = re.sub(r'( id="| href="#)', rf"\g<1>{number}-", html)
    return re.sub(r"<(/?)h([1-3])", lambda tag: f"<{tag[1]}h{int(tag[2]) + 1}", html)


def _find_costliest_input(missing: pd.DataFrame | None, verdict: Verdict | None) -> Mapping[str, Any] | None:
    """Return the row of the input whose loss raises the error most, unless that may be chance."""
    if missing is None or not verdict or not verdict.beats_constant:
        return None
    singles = missing.query("n_missing == 1")
    worst = singles.loc[singles.rmse_in_units.idxmax()]
    min_rise = max(_COSTLY_RISE, _COSTLY_ROWS / verdict.n_independent)
    return worst.to_dict() if worst.rmse_in_units**2 > verdict.rmse**2 * (1 + min_rise) else None


def _settings_in_use(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the settings that were left to the fit, or that its network has no use for."""
    shown = {key: _settings_in_use(v) if isinstance(v, Mapping) else v for key, v in settings.items()}
    if shown.get("model", {}).get("name") == "product":
        del shown["activation"]
    return {key: value for key, value in shown.items() if value not in ("auto", None, [], {})}
