"""A saved model's report, as one page or as a folder."""

from pathlib import Path

from nanova.io.files import to_csv
from nanova.io.folder import OutputFolder
from nanova.model import storage
from nanova.model.outputs import Model, Outputs
from nanova.reporting.analysis import Analysis
from nanova.reporting.outputs import Overview
from nanova.reporting.report import Page
from nanova.reporting.tables import combined


def report_files(model: Model, file: bytes | None = None) -> dict[str, bytes]:
    """report.html, with the tables and figures of a run folder. `file` is the model's, if it has one."""
    if isinstance(model, Outputs):
        return Overview.of(model, file or storage.to_bytes(model)).files
    analysis = Analysis.of(model)
    tables = {f"{name}.csv": to_csv(table) for name, table in combined([analysis.tables]).items()}
    return analysis.figure_files | tables | {"report.html": Page.of(model, analysis, file).render()}


def write_report(model: Model, folder: Path, file: bytes | None = None) -> None:
    files = report_files(model, file)
    with (output := OutputFolder(folder, "report", option="")).claimed():
        output.check(["report.html", *files])
        output.replace(files)
