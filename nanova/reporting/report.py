"""A saved model's report, as one page or as a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from nanova.base.diagnostics import Diagnostic
from nanova.io.output_folder import OutputFolder
from nanova.model.outputs import Model, Outputs
from nanova.questions.distribution import Limits
from nanova.reporting.analysis import Analysis
from nanova.reporting.html.multi_target import Overview
from nanova.reporting.html.page import Page
from nanova.reporting.tables import as_files, combined
from nanova.reporting.text.labels import of_predictions
from nanova.storage import archive

SIGNATURE = rb"(?s)<!doctype html>.*\n<p>Made by nanova "  # As head.html and foot.html have it.


class Report(NamedTuple):
    files: dict[str, bytes]  # report.html, with the tables and figures of a run folder.
    warnings: Sequence[Diagnostic]
    answers: Sequence[str] = ()  # To a question about a limit.

    @classmethod
    def of(cls, model: Model, file: bytes | None = None, limits: Limits | None = None) -> Self:
        """`file` is the model's, if it has one. Only a model of one target takes limits."""
        if isinstance(model, Outputs):
            return cls(Overview.of(model, file or archive.to_bytes(model)).files, model.diagnostics)
        analysis = Analysis.of(model, limits)
        tables = as_files(combined([analysis.tables]))
        files = analysis.figure_files | tables | {"report.html": Page.of(model, analysis, file).render()}
        if not (analysis.outcomes and (answer := analysis.outcomes.answer)):
            return cls(files, model.diagnostics)
        return cls(
            files, [*model.diagnostics, *analysis.outcomes.warnings], [f"{of_predictions(model)} {answer}"]
        )

    def write(self, folder: Path) -> None:
        with (output := OutputFolder(folder, "report", path_option="")).locked():
            output.check(["report.html", *self.files])
            output.replace(self.files)
