"""The work of `nanova train`: one experiment, or a sweep of several."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

from nanova.base.errors import InputError, RunError
from nanova.experiments.compose import Composer, parse_settings
from nanova.experiments.launch import Job, JobResult, launch
from nanova.experiments.run import run_experiment
from nanova.experiments.summary import describe_status, summarise_experiment
from nanova.io.files import to_csv
from nanova.io.output_folder import OutputFolder
from nanova.reporting.text.console import format_table, say
from nanova.reporting.text.numbers import plus_minus
from nanova.runs import folder
from nanova.runs.config import RunSettings
from nanova.runs.results import combine_tables
from nanova.runs.tracking import Tracker
from nanova.runs.tracking_config import public_uri
from nanova.storage.old_folders import find_sweep_files

_SPLITS = ("train", "validation", "test")


def train(experiment: RunSettings, *, force: bool = False) -> None:
    """Run an experiment, and print its summary. With `force`, it may replace a run of `nanova fit`.

    Raises
    ------
    RunError
        If a seed has diverged. The results are written and printed first.
    """
    experiment.check()
    with folder.run_folder(experiment).locked():
        _check_folder(experiment, force)
        tracker = Tracker(experiment.tracking)
        results = run_experiment(experiment, tracker, experiment.title)
    tables = combine_tables(results)
    # The saved model is that of the first seed which has one.
    notes = next((result.report.context["choice"] for result in results if result.model), ())
    print(summarise_experiment(experiment.title, tables, notes), flush=True)
    say(f"\nFiles: {experiment.folder}" + ("" if tracker.failed else f"\nMLflow: {tracker.public_uri}"))
    if (status := describe_status(tables["runs"])) != "ok":
        raise RunError(f"{experiment.title}: {status}.")


def sweep(composer: Composer, overrides: Sequence[str], *, force: bool = False) -> None:
    """Run an experiment for each combination of the listed values, and compare their errors in sweep.csv.

    Every job is checked before the first one starts.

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
        output.check(["sweep.csv"])
        for job in jobs:
            _check_folder(job.experiment, force)
        results = launch(composer, config, jobs, root)
        table = swept.join(pd.DataFrame(map(_sweep_row, results)))
        table["folder"] = [job.experiment.output_dir for job in jobs]
        output.replace({"sweep.csv": to_csv(table)})
    print(_format_sweep(table, list(swept)), flush=True)
    say(f"\nFiles: {root}")
    if n_failed := sum(result.status != "ok" for result in results):
        raise RunError(f"{n_failed} of {len(jobs)} jobs did not deliver every result.")


def _check_folder(experiment: RunSettings, force: bool) -> None:
    folder.check(experiment)
    if not force:
        folder.protect_fit(experiment)


def _swept_settings(overrides_by_job: list[list[str]]) -> pd.DataFrame:
    """Return a row for each job, and a column for each setting in which the jobs differ."""
    table = pd.DataFrame([dict(item.partition("=")[::2] for item in items) for items in overrides_by_job])
    return table.loc[:, table.nunique() > 1].map(public_uri, na_action="ignore")


def _make_jobs(experiments: list[RunSettings], swept: pd.DataFrame) -> list[Job]:
    """Name and check the jobs. They get numbered subfolders, unless several have a folder each already."""
    n_folders = len({experiment.folder for experiment in experiments})
    needs_subfolders = n_folders == 1 or n_folders < len(experiments)
    jobs = []
    for number, experiment in enumerate(experiments):
        name = " ".join(f"{key}={value}" for key, value in swept.iloc[number].items()) or experiment.title
        try:
            experiment.check()
        except InputError as error:
            raise InputError(f"With {name}: {error}") from error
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
    seconds = [plus_minus(value, np.nan, ".0f") for value in table.seconds]
    shown = table[swept].assign(**errors, seconds=seconds, status=table.status)
    return format_table(shown.reset_index(names="job"))
