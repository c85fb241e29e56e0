"""A model's report: its tables and figures, as the files of a folder and on one page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from nanova.io.files import to_csv
from nanova.io.output_folder import OutputFolder
from nanova.model import effects
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.questions.distribution import LimitEvent
from nanova.reporting.figures import accuracy, indices, multi_target
from nanova.reporting.figures.canvas import laid_out, render
from nanova.reporting.figures.effects import plot_main_effects, plot_pairs
from nanova.reporting.figures.multi_target import plot_curve_effects, plot_curve_indices
from nanova.reporting.html import page
from nanova.reporting.html.distribution import Distribution
from nanova.reporting.html.profiler import Profiler
from nanova.reporting.tables import (
    Tables,
    combine_seeds,
    curve_tables,
    of_whole_curve,
    stack_targets,
    target_tables,
    to_csv_files,
)
from nanova.reporting.text import labels

PAGE_SIGNATURE = rb"(?s)<!doctype html>.*\n<p>Made by nanova "  # As head.html and foot.html have it.


@dataclass
class Report:
    """All that is reported of a model. `from_model` makes one.

    Attributes
    ----------
    facts
        What the page's template is told, apart from the tables and drawings.
    tables
        Those that the page and the console show. For a curve, they are those of the whole.
    files
        The tables as CSV, and the figures with their data, by path.
    drawings
        The page's figures, as sheets of SVG.
    outcomes
        The target's distribution, if it was sampled.
    sections
        The reports of several targets, each of which has a section of the page.
    """

    context: dict[str, Any]
    tables: Tables = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    drawings: dict[str, list[bytes]] = field(default_factory=dict)
    distribution: Distribution | None = None
    sections: Sequence["Report"] = ()

    @classmethod
    @threadpool_limits.wrap(1)  # As in a fit, so that a run's files do not depend on the cores.
    def from_model(cls, model: Model, limits: LimitEvent | None = None) -> Self:
        """Compute the tables and draw the figures. Only a model of one target takes `limits`."""
        if len(model.parts) > 1:
            return cls.from_sections(model, [cls.from_model(part) for part in model.parts])
        report = cls(page.describe(model))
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
        report = cls(sections[0].context | {"warnings": model.diagnostics}, tables, sections=sections)
        if "inputs" in tables:
            shares = tables["inputs"].filter(["target", "input", "total", "scale"])
            report._add_drawing("map", shares, multi_target.plot_index_map(model, shares))
        for number, section in enumerate(sections, 1):
            for path, content in section.files.items():
                if "/" in path:
                    report.files[path.replace("/", f"/{number}/")] = content
        report.files |= to_csv_files(tables)
        return report

    def render(self, model_file: bytes, **changes: Any) -> bytes:
        """Render the page, with the checksum of the model's file, and with any changes to the facts."""
        checksums = (
            {"table": self.context["checksum"], "model": sha256(model_file).hexdigest()} if model_file else {}
        )
        sections = [section._values() for section in self.sections]
        return page.render(self._values(checksums=checksums, **changes), sections)

    def write(self, folder: Path, model_file: bytes) -> None:
        """Write the files and the page to a folder, in place of an earlier report."""
        files = self.files | {"report.html": self.render(model_file)}
        output = OutputFolder(folder, "report", path_option="")
        with output.locked():
            output.check(["report.html", *files])
            output.replace(files)

    def add_learning_curve(self, history: pd.DataFrame, best_step: int | None, scale: str = "") -> None:
        """Draw the errors during training. `scale` is that of the link."""
        self._add_figure("learning_curve", history, accuracy.learning_curve(history, best_step, scale))

    def _values(self, **changes: Any) -> Mapping[str, Any]:
        return page.template_values(self.context | changes, self.tables, self.drawings, self.distribution)

    def _add_target(self, model: Model, limits: LimitEvent | None) -> None:
        self.tables = target_tables(model)
        if evaluation := model.assessment.evaluation:
            self.add_learning_curve(evaluation.history, evaluation.best_step, model.link.scale_name)
            figure = accuracy.plot_held_out(evaluation.scatter, labels.prediction_label(model), model.link)
            self._add_drawing("predictions", evaluation.scatter, figure)
        if model.assessment.has_indices:
            shares = indices.tabulate_indices(self.tables["inputs"], self.tables["terms"])
            self._add_figure(
                "indices",
                labels.marked(shares, model),
                indices.plot_indices(shares, labels.measure_label(model)),
            )
            target = labels.term_label(model)
            curves = effects.main_effects(model)
            self._add_drawing(
                "main_effects", labels.marked(curves, model), *plot_main_effects(curves, target)
            )
            if (surfaces := effects.pair_maps(model)) is not None:
                self._add_drawing("pairs", labels.marked(surfaces, model), plot_pairs(surfaces, target))
        is_quick = model.assessment.has_indices and isinstance(model.component.network, ProductNetwork)
        if is_quick:
            self.context["profiler"] = Profiler(model).values()
        if is_quick or limits:
            self.distribution = Distribution.of(model, limits)
            self.files |= to_csv_files(
                {f"outcomes/{name}": table for name, table in self.distribution.tables.items()}
            )
        self.files |= to_csv_files(combine_seeds([self.tables]))

    def _add_curve(self, model: Model) -> None:
        tables = curve_tables(model)
        self.tables = of_whole_curve(tables)
        if evaluation := model.assessment.evaluation:
            self._add_drawing(
                "predictions", evaluation.scatter, accuracy.predictions(evaluation.scatter, "samples")
            )
        if model.assessment.has_indices:
            shares = multi_target.tabulate_curve_indices(model)
            self._add_drawing(
                "map", shares[["target", "input", "total"]], multi_target.plot_index_map(model, shares)
            )
            self._add_drawing("indices", shares, plot_curve_indices(shares, model.space.measure))
            curves = multi_target.tabulate_curve_effects(model)
            self._add_drawing("main_effects", curves, plot_curve_effects(curves, model.response.label))
        self.files |= to_csv_files(tables)

    def _add_figure(self, name: str, data: pd.DataFrame, figure: Figure) -> None:
        png = render(laid_out(figure))
        self.files |= {f"figures/{name}.csv": to_csv(data), f"figures/{name}.png": png}

    def _add_drawing(self, name: str, data: pd.DataFrame, *sheets: Figure) -> None:
        """Add a figure that is on the page too, where it may go on over more sheets."""
        self._add_figure(name, data, sheets[0])
        self.drawings[name] = [render(sheet, "svg") for sheet in sheets]
