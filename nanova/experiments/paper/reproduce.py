"""`nanova reproduce`: run the jobs that are left, then make the tables and figures from all of them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from nanova.base.errors import DataError, RunError
from nanova.experiments.compose import Composer, parse_settings
from nanova.experiments.launch import JobResult, launch
from nanova.experiments.paper.figures import draw_ablation_figures, figure_files, paper_figures
from nanova.experiments.paper.jobs import PaperJob, PaperResults, plan_jobs
from nanova.experiments.paper.tables import render_tables
from nanova.io.files import file_starts_with, to_csv
from nanova.io.output_folder import OutputFolder
from nanova.reporting.text.console import say, warn
from nanova.runs.tracking import Tracker
from nanova.runs.tracking_config import public_uri

_QUICK_LABEL = "QUICK RUN at a small budget, not the paper's protocol. "


@dataclass(frozen=True)
class Part:
    """Studies whose tables and figures are made, and replaced, together."""

    name: str
    studies: tuple[str, ...]
    tables: tuple[int, ...]
    figures: tuple[str, ...]
    draw: Callable[[PaperResults, str], dict[str, bytes]]

    @property
    def file_names(self) -> list[str]:
        tables = [f"table{number}.{suffix}" for number in self.tables for suffix in ("csv", "md", "tex")]
        figures = [f"{name}.{suffix}" for name in self.figures for suffix in ("csv", "png", "pdf")]
        return [*tables, *figures, f"{self.name}_runs.csv"]

    def files(self, measured: PaperResults, label: str) -> dict[str, bytes]:
        runs = measured.planned[measured.planned.study.isin(self.studies)]
        return self.draw(measured, label) | {f"{self.name}_runs.csv": to_csv(runs)}

    def output(self, path: Path) -> OutputFolder:
        return OutputFolder(path, f"reproduce-{self.name}", find_legacy_files=self._without_ledger)

    def _without_ledger(self, path: Path) -> list[str]:
        """An earlier reproduction's files, known by the list of its runs beside them."""
        ours = file_starts_with(path / f"{self.name}_runs.csv", b"study,dataset,model,activation,")
        return [name for name in self.file_names if ours and (path / name).is_file()]


PARTS = {
    "paper": Part(
        "paper",
        ("indices", "accuracy", "additive", "optimizers", "product"),
        (1, 2, 3, 4, 5),
        ("figure2", "figure3", "optimizers"),
        lambda measured, label: render_tables(measured, label) | figure_files(paper_figures(measured, label)),
    ),
    "ablations": Part(
        "ablations",
        ("widths", "noise"),
        (),
        ("figure4",),
        lambda measured, label: figure_files(draw_ablation_figures(measured, label)),
    ),
}


def reproduce(
    part_names: Sequence[str], overrides: Sequence[str], config_dir: Path | None, *, quick: bool
) -> None:
    name, parts = "reproduce-quick" if quick else "reproduce", [PARTS[name] for name in part_names]
    defaults = [f"output_dir=outputs/{name}", f"tracking.experiment=nanova-{name}"]
    overrides = [*defaults, *(["budget=quick"] if quick else []), *overrides]
    with Composer.open(config_dir) as composer, ExitStack() as claims:
        jobs = plan_jobs(composer, [study for part in parts for study in part.studies], overrides)
        config = composer.compose(["experiment=indices", *overrides])
        base = parse_settings(config)
        left = [job for job in jobs if not job.finished]
        outcomes = _unavailable(left)
        for part in parts:
            claims.enter_context(part.output(base.folder).locked())
            part.output(base.folder).check(part.file_names)
        say(f"{len(jobs) - len(left)} of {len(jobs)} runs are already in {base.folder}.")
        if runnable := [job for job in left if job.name not in outcomes]:
            launched = launch(composer, config, runnable, base.folder)
            outcomes |= zip((job.name for job in runnable), launched, strict=True)
        measured = PaperResults(jobs, [outcomes.get(job.name) or job.read_result() for job in jobs])
        label, files = (
            _QUICK_LABEL if config.hydra.runtime.choices.budget == "quick" else "",
            dict[str, bytes](),
        )
        for part in parts:
            part.output(base.folder).replace(part_files := part.files(measured, label))
            files |= part_files
    print("\n".join(content.decode() for path, content in files.items() if path.endswith(".md")), flush=True)

    n_lost = sum(not outcome.tables for outcome in measured.outcomes)
    title = f"{name}: {', '.join(part_names)}"
    with Tracker(base.tracking).run(title, {"overrides": " ".join(map(public_uri, overrides))}) as run:
        run.log({"n_runs": len(jobs), "n_lost": n_lost}, files)
        run.finish("incomplete" if n_lost else "ok")
    say(f"Files: {base.folder}")
    _name_the_rest(measured)
    if n_lost:
        raise RunError(f"{n_lost} of {len(jobs)} runs have no result. The same command tries them again.")


def _unavailable(jobs: Sequence[PaperJob]) -> dict[str, JobResult]:
    """The outcomes, by name, of jobs whose data cannot be had. Any other fault stops everything."""
    reasons: dict[str, str] = {}
    for job in {job.setup: job for job in jobs}.values():
        if job.dataset not in reasons:
            try:
                job.experiment.check()
            except DataError as error:
                warn(str(error))
                reasons[job.dataset] = f"no {job.dataset} data"
    return {job.name: JobResult(reasons[job.dataset], {}) for job in jobs if job.dataset in reasons}


def _name_the_rest(measured: PaperResults) -> None:
    """Every run that is in no mean, and why."""
    runs = measured.planned.assign(name=[job.setup for job in measured.jobs])
    for (name, status), seeds in runs[runs.status != "ok"].groupby(["name", "status"], sort=False).seed:
        warn(f"{name}, seed {', '.join(map(str, seeds))}: {status}")
