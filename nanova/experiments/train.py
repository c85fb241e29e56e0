"""The work of `nanova train`: one experiment, or a sweep of several."""

import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from omegaconf import DictConfig, OmegaConf

from nanova.base.errors import InputError, RunError
from nanova.experiments.compose import Composer, parse_settings
from nanova.experiments.launch import Job, JobResult, launch
from nanova.experiments.run import check_experiment, run_experiment
from nanova.experiments.summary import describe_status, summarise_experiment
from nanova.io.files import to_csv
from nanova.io.output_folder import OutputFolder
from nanova.reporting.figures.canvas import render
from nanova.reporting.figures.sweep import plot_sweep
from nanova.reporting.text.console import format_table, say
from nanova.reporting.text.numbers import plus_minus
from nanova.runs import folder
from nanova.runs.config import RunSettings
from nanova.runs.results import combine_tables
from nanova.runs.tracking import Tracker
from nanova.runs.tracking_config import public_uri
from nanova.storage.old_folders import find_sweep_files

_SPLITS = ("train", "validation", "test")
# The overrides that a run's name leaves out: it has them already, or they change no result.
_NOT_IN_NAME = re.compile(
    r"\W*((dataset(\.(name|path|function|distributions))?|model|output_dir|resume|n_seeds)=|tracking|hydra)"
)
_MAX_NAME_LENGTH = 200


def train(experiment: RunSettings, overrides: Sequence[str] = (), *, force: bool = False) -> None:
    """Run an experiment, and print its summary.

    Its name in MLflow has the `overrides` that made it. With `force`, it may replace a run of `nanova fit`.

    Raises
    ------
    RunError
        If a seed has diverged. The results are written and printed first.
    """
    check_experiment(experiment)
    with folder.run_folder(experiment).locked():
        _check_folder(experiment, force)
        if experiment.resume and folder.is_up_to_date(experiment):
            tables, notes, tracked = folder.read_tables(experiment.folder), ["It had finished already."], ""
        else:
            tracker = Tracker(experiment.tracking)
            results = run_experiment(
                experiment, tracker, _run_name(experiment, overrides), resume=bool(experiment.resume)
            )
            tables = combine_tables(results)
            # The saved model is that of the first seed which has one.
            notes = next((result.report.context["choice"] for result in results if result.model), [])
            tracked = "" if tracker.failed else f"\nMLflow: {tracker.public_uri}"
    print(summarise_experiment(experiment.title, tables, notes), flush=True)
    say(f"\nFiles: {experiment.folder}{tracked}")
    if (status := describe_status(tables["runs"])) != "ok":
        raise RunError(f"{experiment.title}: {status}.")


def sweep(composer: Composer, overrides: Sequence[str], *, force: bool = False) -> None:
    """Run an experiment for each combination of the listed values, and compare their errors in sweep.csv.

    Every job is checked before the first one starts. One whose folder holds its results is not repeated.

    Parameters
    ----------
    composer
        An open composer.
    overrides
        Hydra's overrides, such as model.width=8,16.
    force
        Whether a job may replace a run of `nanova fit`.

    Raises
    ------
    RunError
        If a job has failed or diverged. The table is written and printed first.
    """
    config = composer.compose(overrides, sweep=True)
    overrides_by_job = composer.expand(config)
    experiments = []
    for number, job_overrides in enumerate(overrides_by_job):
        job_config = composer.compose(job_overrides)
        job_config.hydra.job.num = number
        OmegaConf.copy_cache(config, job_config)  # One ${now:…} for all.
        experiments.append(parse_settings(job_config))
        OmegaConf.copy_cache(job_config, config)
    swept = _swept_settings(overrides_by_job)
    jobs = _make_jobs(experiments, swept)

    root = Path(os.path.commonpath([experiment.folder.absolute() for experiment in experiments]))
    output = OutputFolder(root, "sweep", find_legacy_files=find_sweep_files)
    with output.locked():
        output.check(["sweep.png", "sweep.csv"])
        for job in jobs:
            _check_folder(job.experiment, force)
        results = _run_unfinished(composer, config, jobs, root)
        table = swept.join(pd.DataFrame(map(_sweep_row, results)))
        table["folder"] = [job.experiment.output_dir for job in jobs]
        has_figure = len(swept.columns) and table.test_rmse.notna().any()
        figure = {"sweep.png": render(plot_sweep(table, list(swept)))} if has_figure else {}
        output.replace(figure | {"sweep.csv": to_csv(table)})
    print(_format_sweep(table, list(swept)), flush=True)
    say(f"\nFiles: {root}\nMLflow: {public_uri(experiments[0].tracking.store)}")
    if n_failed := sum(result.status != "ok" for result in results):
        raise RunError(f"{n_failed} of {len(jobs)} jobs did not deliver every result.")


def _run_unfinished(composer: Composer, config: DictConfig, jobs: list[Job], root: Path) -> list[JobResult]:
    """Return every job's result, after launching those that have none."""
    unfinished = [job for job in jobs if job.experiment.resume is False or not job.is_finished()]
    if len(unfinished) < len(jobs):
        n_finished = len(jobs) - len(unfinished)
        say(f"{n_finished} of {len(jobs)} jobs have finished already. resume=false repeats them.")
    launched = iter(launch(composer, config, unfinished, root) if unfinished else [])
    return [next(launched) if job in unfinished else job.read_result() for job in jobs]


def _run_name(experiment: RunSettings, overrides: Sequence[str]) -> str:
    """Return a name such as "mixed on Piston: activation=tanh"."""
    telling = " ".join(override for override in overrides if not _NOT_IN_NAME.match(override))
    return textwrap.shorten(": ".join(filter(None, [experiment.title, telling])), _MAX_NAME_LENGTH)


def _check_folder(experiment: RunSettings, force: bool) -> None:
    folder.check(experiment)
    if not force:
        folder.protect_fit(experiment)


def _swept_settings(overrides_by_job: list[list[str]]) -> pd.DataFrame:
    """Return a row for each job, and a column for each setting in which the jobs differ."""
    table = pd.DataFrame([dict(item.partition("=")[::2] for item in items) for items in overrides_by_job])
    return table.loc[:, table.nunique() > 1].map(
        lambda value: public_uri(value).strip("'"), na_action="ignore"
    )


def _make_jobs(experiments: list[RunSettings], swept: pd.DataFrame) -> list[Job]:
    """Name and check the jobs. They get numbered subfolders, unless several have a folder each already."""
    n_folders = len({experiment.folder for experiment in experiments})
    needs_subfolders = n_folders == 1 or n_folders < len(experiments)
    jobs = []
    for number, experiment in enumerate(experiments):
        choice = " ".join(f"{key}={value}" for key, value in swept.iloc[number].items())
        name = f"{experiment.title}: {choice}" if choice else experiment.title
        try:
            check_experiment(experiment)
        except InputError as error:
            raise InputError(f"With {choice or name}: {error}") from error
        changes = {"output_dir": str(experiment.folder / str(number))} if needs_subfolders else {}
        jobs.append(Job(name, experiment.model_copy(update=changes)))
    return jobs


def _sweep_row(result: JobResult) -> dict[str, object]:
    errors = result.tables.get("rmse", pd.DataFrame(columns=["split", "max_order", "rmse"]))
    row: dict[str, object] = {}
    for split in _SPLITS:
        by_seed = errors.rmse[(errors.split == split) & (errors.max_order == "all")].astype(float)
        row |= {f"{split}_rmse": by_seed.mean(), f"{split}_rmse_se": by_seed.sem()}
    seconds = result.tables["runs"].seconds.sum() if result.tables else np.nan
    return row | {"seconds": seconds, "status": result.status}


def _format_sweep(table: pd.DataFrame, swept: list[str]) -> str:
    errors = {}
    for split in _SPLITS:
        pairs = table[[f"{split}_rmse", f"{split}_rmse_se"]].to_numpy()
        errors[f"{split} RMSE"] = [plus_minus(mean, stderr) for mean, stderr in pairs]
    seconds = [plus_minus(value, np.nan, ".1f") for value in table.seconds]
    shown = table[swept].assign(**errors, seconds=seconds, status=table.status)
    return format_table(shown.reset_index(names="job"))
