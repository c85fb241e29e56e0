"""The work of `nanova reproduce`: run the jobs that have not finished, then make the tables and figures."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nanova.base.errors import DataError, RunError
from nanova.experiments.compose import Composer, parse_settings
from nanova.experiments.launch import JobResult, launch
from nanova.experiments.paper.figures import PaperFigure, draw_ablation_figures, draw_paper_figures
from nanova.experiments.paper.jobs import PaperJob, PaperResults, plan_jobs
from nanova.experiments.paper.tables import TABLE_FILES, render_tables
from nanova.io.files import to_csv
from nanova.io.output_folder import OutputFolder
from nanova.reporting.figures.canvas import render
from nanova.reporting.text.console import say, warn
from nanova.runs.tracking import Tracker
from nanova.runs.tracking_config import public_uri
from nanova.storage.old_folders import find_reproduction_files

_QUICK_LABEL = "QUICK RUN at a small budget, not the paper's protocol. "


@dataclass(frozen=True)
class Part:
    """Studies whose tables and figures are made, and replaced, together.

    Attributes
    ----------
    name
        The part's name.
    studies
        Names of configs in conf/experiment.
    figures
        The names of the figures that `draw` makes.
    draw
        Makes them from the results and a label for their titles.
    has_tables
        Whether Tables 1 to 5 belong to this part.
    """

    name: str
    studies: tuple[str, ...]
    figures: tuple[str, ...]
    draw: Callable[[PaperResults, str], Iterable[PaperFigure]]
    has_tables: bool = False

    @property
    def file_names(self) -> list[str]:
        """All that the part may write. The last file lists its runs."""
        tables = TABLE_FILES if self.has_tables else []
        figures = [f"{name}.{suffix}" for name in self.figures for suffix in ("csv", "png", "pdf")]
        return [*tables, *figures, f"{self.name}_runs.csv"]

    def output(self, folder: Path) -> OutputFolder:
        """Return the folder with this part's manifest. Each part has its own, so they can share a folder."""
        find_files = partial(find_reproduction_files, runs_table=self.file_names[-1], names=self.file_names)
        return OutputFolder(folder, f"reproduce-{self.name}", find_legacy_files=find_files)

    def render(self, results: PaperResults, label: str) -> dict[str, bytes]:
        """Make the part's files. The `label` opens every caption and title."""
        files = render_tables(results, label) if self.has_tables else {}
        for name, data, figure in self.draw(results, label):
            files[f"{name}.csv"] = to_csv(data)
            files |= {f"{name}.{suffix}": render(figure, suffix) for suffix in ("png", "pdf")}
        runs = results.overview[results.overview.study.isin(self.studies)]
        return files | {self.file_names[-1]: to_csv(runs)}


_PAPER_STUDIES = ("indices", "accuracy", "additive", "optimizers", "product")
_PAPER_FIGURES = ("figure2", "figure3", "optimizers")
PARTS = {
    "paper": Part("paper", _PAPER_STUDIES, _PAPER_FIGURES, draw_paper_figures, has_tables=True),
    "ablations": Part("ablations", ("widths", "noise"), ("figure4",), draw_ablation_figures),
}


def reproduce(composer: Composer, parts: Sequence[Part], overrides: Sequence[str], *, quick: bool) -> None:
    """Run the unfinished jobs, write and log the tables and figures of all jobs, and print the tables.

    Parameters
    ----------
    composer
        An open composer.
    parts
        What to reproduce.
    overrides
        Hydra's overrides, for every job.
    quick
        Whether to use a small budget, and a folder and an MLflow experiment of its own.

    Raises
    ------
    RunError
        If a job has no result. What the others measured is written first.
    """
    name = "reproduce-quick" if quick else "reproduce"
    budget = ["budget=quick"] if quick else []
    overrides = [f"output_dir=outputs/{name}", f"tracking.experiment=nanova-{name}", *budget, *overrides]
    jobs = plan_jobs(composer, [study for part in parts for study in part.studies], overrides)
    config = composer.compose(["experiment=indices", *overrides])  # Any study gives the shared settings.
    settings = parse_settings(config)
    label = _QUICK_LABEL if config.hydra.runtime.choices.budget == "quick" else ""
    unfinished = [job for job in jobs if not job.is_finished()]
    by_name = _results_without_data(unfinished)

    files: dict[str, bytes] = {}
    with ExitStack() as locks:
        for part in parts:
            locks.enter_context(part.output(settings.folder).locked())
            part.output(settings.folder).check(part.file_names)
        say(f"{len(jobs) - len(unfinished)} of {len(jobs)} runs are already in {settings.folder}.")
        if runnable := [job for job in unfinished if job.name not in by_name]:
            launched = launch(composer, config, runnable, settings.folder)
            by_name |= {job.name: result for job, result in zip(runnable, launched, strict=True)}
        results = PaperResults(jobs, [by_name.get(job.name) or job.read_result() for job in jobs])
        for part in parts:
            part_files = part.render(results, label)
            part.output(settings.folder).replace(part_files)
            files |= part_files
    print("\n".join(content.decode() for path, content in files.items() if path.endswith(".md")), flush=True)

    n_lost = sum(not result.tables for result in results.results)
    title = f"{name}: {', '.join(part.name for part in parts)}"
    with Tracker(settings.tracking).run(title, {"overrides": " ".join(map(public_uri, overrides))}) as run:
        run.log({"n_runs": len(jobs), "n_lost": n_lost}, files)
        run.finish("incomplete" if n_lost else "ok")
    say(f"Files: {settings.folder}")
    _warn_of_failures(results)
    if n_lost:
        raise RunError(f"{n_lost} of {len(jobs)} runs have no result. The same command tries them again.")


def _results_without_data(jobs: Sequence[PaperJob]) -> dict[str, JobResult]:
    """Check each setup. Jobs whose data cannot be had get a result, by name. Any other fault is raised."""
    absent = set()
    for job in {job.setup: job for job in jobs}.values():
        if job.dataset not in absent:
            try:
                job.experiment.check()
            except DataError as error:
                warn(str(error))
                absent.add(job.dataset)
    return {job.name: JobResult(f"no {job.dataset} data", {}) for job in jobs if job.dataset in absent}


def _warn_of_failures(results: PaperResults) -> None:
    """Name every run that is in no mean, and say why."""
    runs = results.overview.assign(setup=[job.setup for job in results.jobs])
    for (setup, status), seeds in runs[runs.status != "ok"].groupby(["setup", "status"], sort=False).seed:
        warn(f"{setup}, seed {', '.join(map(str, seeds))}: {status}")
