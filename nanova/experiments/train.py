"""`nanova train`: one experiment, or a sweep of several."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

from nanova.base.errors import InputError, RunError
from nanova.experiments.compose import Composer, parse_settings
from nanova.experiments.launch import Job, JobResult, launch
from nanova.experiments.run import run
from nanova.experiments.summary import status_of, summary
from nanova.io.files import to_csv
from nanova.io.output_folder import OutputFolder
from nanova.reporting.text.console import format_table, say
from nanova.reporting.text.numbers import plus_minus
from nanova.runs import folder
from nanova.runs.config import RunSettings
from nanova.runs.results import combined_tables
from nanova.runs.tracking import Tracker
from nanova.runs.tracking_config import public_uri


def show_config(overrides: Sequence[str], config_dir: Path | None) -> None:
    with Composer.open(config_dir) as composer:
        print(parse_settings(composer.compose(overrides)).to_yaml(), end="")


def train(overrides: Sequence[str], config_dir: Path | None, *, force: bool = False) -> None:
    with Composer.open(config_dir) as composer:
        experiment = parse_settings(composer.compose(overrides))
    experiment.check()
    with folder.run_folder(experiment).locked():
        folder.check(experiment)
        folder.protect_a_fit(experiment, force=force)
        tracker = Tracker(experiment.tracking)
        tables = combined_tables(results := run(experiment, tracker, experiment.title))
    choice = next(
        (result.report.context["choice"] for result in results if result.model), ()
    )  # Of the saved model.
    print(summary(experiment.title, tables, choice), flush=True)
    say(f"\nFiles: {experiment.folder}" + ("" if tracker.failed else f"\nMLflow: {tracker.public_uri}"))
    if (status := status_of(tables["runs"])) != "ok":
        raise RunError(f"{experiment.title}: {status}.")


def sweep(overrides: Sequence[str], config_dir: Path | None, *, force: bool = False) -> None:
    """Every job is checked before the first one starts."""
    with Composer.open(config_dir) as composer:
        config = composer.compose(overrides, sweep=True)
        choices = composer.expand(config)
        experiments = []
        for number, choice in enumerate(choices):
            job_config = composer.compose(choice)
            job_config.hydra.job.num = number
            OmegaConf.copy_cache(config, job_config)  # One ${now:…} for all.
            experiments.append(parse_settings(job_config))
            OmegaConf.copy_cache(job_config, config)
        swept = _swept(choices)
        jobs = _jobs(experiments, swept)
        root = Path(os.path.commonpath([experiment.folder.absolute() for experiment in experiments]))
        with (output := OutputFolder(root, "sweep", find_legacy_files=_without_ledger)).locked():
            output.check(["sweep.csv"])
            for job in jobs:
                folder.check(job.experiment)
                folder.protect_a_fit(job.experiment, force=force)
            outcomes = launch(composer, config, jobs, root)
            table = swept.join(pd.DataFrame(map(_comparison_row, jobs, outcomes)))
            output.replace({"sweep.csv": to_csv(table)})
    print(_comparison(table, list(swept)), flush=True)
    say(f"\nFiles: {root}")
    if unsuccessful := sum(outcome.status != "ok" for outcome in outcomes):
        raise RunError(f"{unsuccessful} of {len(jobs)} jobs did not deliver every result.")


def _without_ledger(root: Path) -> list[str]:
    """An earlier sweep's table, known by the end of its header."""
    path = root / "sweep.csv"
    return (
        [path.name]
        if path.is_file() and b",test_rmse_se,seconds,status,folder\n" in path.read_bytes()
        else []
    )


def _swept(choices: list[list[str]]) -> pd.DataFrame:
    """A row per job, and a column per setting in which the jobs differ."""
    table = pd.DataFrame([dict(override.partition("=")[::2] for override in choice) for choice in choices])
    return table.loc[:, table.nunique() > 1].map(public_uri, na_action="ignore")


def _jobs(experiments: list[RunSettings], swept: pd.DataFrame) -> list[Job]:
    """Jobs that would share a folder get numbered folders inside it."""
    shared = len({experiment.folder for experiment in experiments}) < max(2, len(experiments))
    jobs = []
    for number, experiment in enumerate(experiments):
        name = " ".join(f"{key}={value}" for key, value in swept.iloc[number].items()) or experiment.title
        try:
            experiment.check()
        except InputError as error:
            raise InputError(f"With {name}: {error}") from error
        place = {"output_dir": str(experiment.folder / str(number))} if shared else {}
        jobs.append(Job(name, experiment.model_copy(update=place)))
    return jobs


def _comparison_row(job: Job, outcome: JobResult) -> dict[str, object]:
    errors = outcome.tables.get("rmse", pd.DataFrame(columns=["split", "max_order", "rmse"]))
    row: dict[str, object] = {}
    for split in ("train", "validation", "test"):
        by_seed = errors.rmse[(errors.split == split) & (errors.max_order == "all")].astype(float)
        row |= {f"{split}_rmse": by_seed.mean(), f"{split}_rmse_se": by_seed.sem()}
    seconds = outcome.tables["runs"].seconds.sum() if outcome.tables else np.nan
    return row | {"seconds": seconds, "status": outcome.status, "folder": job.experiment.output_dir}


def _comparison(table: pd.DataFrame, swept: list[str]) -> str:
    errors = {
        f"{split} RMSE": list(map(plus_minus, table[f"{split}_rmse"], table[f"{split}_rmse_se"]))
        for split in ("train", "validation", "test")
    }
    seconds = [plus_minus(value, np.nan, ".0f") for value in table.seconds]
    shown = table[swept].assign(**errors, seconds=seconds, status=table.status)
    return format_table(shown.reset_index(names="job"))
