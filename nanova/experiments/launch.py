"""Run many experiments through the Hydra launcher of the user's choice.

A job carries its experiment, composed and checked before the launch, and leaves its results in its folder.
So results do not travel back through the launcher, and outlive it.
"""

import json
import os
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from hydra._internal.callbacks import Callbacks  # A launcher needs one, and Hydra 1.3 exports it nowhere.
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from nanova.experiments.compose import Composer, user_overrides
from nanova.experiments.run import log_finished_run, run_experiment
from nanova.experiments.summary import describe_status
from nanova.reporting.text.console import say, warn
from nanova.runs import folder
from nanova.runs.config import RunSettings
from nanova.runs.tracking import Tracker
from nanova.runs.tracking_config import public_uri

_POLL_SECONDS = 2
_URIS_VARIABLE = "NANOVA_TRACKING_URIS"


class JobResult(NamedTuple):
    """A job's `status`, which is "ok" or what went wrong, and the `tables` of its run folder, by name."""

    status: str
    tables: dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Job:
    """An `experiment` to launch, with a `name` for messages and for MLflow."""

    name: str
    experiment: RunSettings

    def is_finished(self) -> bool:
        """Tell whether the job's folder holds all its results, from today's tables and code."""
        return folder.is_up_to_date(self.experiment)

    def read_result(self) -> JobResult:
        """Read the job's tables from its folder, if it has finished."""
        if not folder.holds_run_of(self.experiment):
            return JobResult("not finished", {})
        tables = folder.read_tables(self.experiment.folder)
        return JobResult(describe_status(tables["runs"]), tables)


def launch(composer: Composer, config: DictConfig, jobs: Sequence[Job], workspace: Path) -> list[JobResult]:
    """Run the jobs, and return their results in order. One job's failure does not stop the others.

    Parameters
    ----------
    composer
        An open composer.
    config
        Its `hydra` section chooses and sets up the launcher. It is changed in place.
    jobs
        Each needs a folder of its own.
    workspace
        Where the launcher keeps its logs.
    """
    tag = uuid.uuid4().hex
    config.hydra.sweep.dir = str(workspace)
    config.hydra.overrides.hydra.append("hydra.sweep.dir=.")  # Or Hydra makes an empty folder for each job.
    errors = None
    earlier_times = [folder.finished_at(job.experiment.folder) for job in jobs]
    # SQLite's locks are not safe on a cluster's shared disk, so this process logs such jobs afterwards.
    logged_here = [_is_remote(config) and job.experiment.tracking.store.startswith("sqlite:") for job in jobs]
    with _hide_credentials(config, jobs) as public_jobs:
        context = HydraContext(composer.loader, Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context,
            task_function=partial(_run_job, public_jobs, logged_here, tag),
            config=config,
        )
        try:
            with _report_progress(jobs, earlier_times), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "A worker stopped")  # joblib renews one that has grown.
                errors = _run_launcher(launcher, len(jobs))
        except Exception as error:  # A worker was killed, or the cluster refused the jobs.
            warn(f"The launcher stopped: {error}")
        finally:
            if errors is None or any(errors):  # A job that died or was interrupted has left its run open.
                for tracking in {job.experiment.tracking for job in jobs}:
                    Tracker(tracking, tag).kill_unfinished()
    results = list(map(_collect, jobs, errors or [None] * len(jobs), earlier_times))
    for job, result in compress(zip(jobs, results, strict=True), logged_here):
        if result.tables:
            log_finished_run(job.experiment, Tracker(job.experiment.tracking, tag), job.name)
    return results


def _collect(job: Job, error: str | None, earlier_time: int | None) -> JobResult:
    """A job that was killed has no error, and its folder may still hold an earlier run."""
    if error:
        return JobResult(f"failed: {error}", {})
    if folder.finished_at(job.experiment.folder) == earlier_time:
        return JobResult("not finished", {})
    return job.read_result()


def _is_remote(config: DictConfig) -> bool:
    return "Slurm" in config.hydra.launcher._target_


def _run_launcher(launcher: Launcher, n_jobs: int) -> list[str | None]:
    """Return each job's error message, or None. Jobs need no overrides: each finds itself by its number."""
    launch_all = partial(launcher.launch, [[] for _ in range(n_jobs)], initial_job_idx=0)
    if "submitit" not in type(launcher).__module__:
        return [result.return_value for result in launch_all()]
    from nanova.experiments.submitit_jobs import wait_for_all  # Importing submitit resets Python's logging.

    return wait_for_all(launch_all)


def _run_job(jobs: Sequence[Job], logged_later: Sequence[bool], tag: str, _: DictConfig) -> str | None:
    """Run the job whose number Hydra has set, perhaps on another machine, and return its error message."""
    secret_uris = json.loads(os.environ.get(_URIS_VARIABLE, "{}"))
    number = HydraConfig.get().job.num
    job = _replace_uri(jobs[number], secret_uris)
    try:
        with folder.run_folder(job.experiment).locked():
            folder.check(job.experiment)
            tracker = Tracker(None if logged_later[number] else job.experiment.tracking, tag)
            run_experiment(job.experiment, tracker, job.name, resume=job.experiment.resume is not False)
    except Exception as error:
        warn(f"{job.name} failed: {error}")
        return f"{type(error).__name__}: {error}"
    return None


@contextmanager
def _hide_credentials(config: DictConfig, jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """Take tracking credentials out of the config and the jobs, which a launcher may write to files.

    The jobs that are yielded have placeholders for such URIs. The real ones travel in the environment.
    """
    config.tracking.uri = None
    config.hydra.sweeper.params = None
    config.hydra.job.override_dirname = ""
    config.hydra.overrides.task = [item for item in user_overrides(config) if public_uri(item) == item]
    HydraConfig.instance().set_config(config.copy())
    uris = {job.experiment.tracking.uri or "" for job in jobs}
    # Two URIs may differ in their credentials alone, so the placeholders are numbered.
    placeholders = {uri: f"{public_uri(uri)}#{n}" for n, uri in enumerate(uris) if public_uri(uri) != uri}
    os.environ[_URIS_VARIABLE] = json.dumps({placeholder: uri for uri, placeholder in placeholders.items()})
    try:
        yield [_replace_uri(job, placeholders) for job in jobs]
    finally:
        del os.environ[_URIS_VARIABLE]


def _replace_uri(job: Job, replacements: Mapping[str, str]) -> Job:
    tracking = job.experiment.tracking
    tracking = tracking.model_copy(update={"uri": replacements.get(tracking.uri or "", tracking.uri)})
    return Job(job.name, job.experiment.model_copy(update={"tracking": tracking}))


@contextmanager
def _report_progress(jobs: Sequence[Job], earlier_times: Sequence[int | None]) -> Iterator[None]:
    """Print a line as each job finishes. Watching their folders works wherever the launcher runs them."""
    pending = list(zip(jobs, earlier_times, strict=True))
    started = time.monotonic()
    stop = threading.Event()

    def poll() -> None:
        for job, earlier_time in pending.copy():
            is_rewritten = folder.finished_at(job.experiment.folder) != earlier_time
            if is_rewritten and folder.holds_run_of(job.experiment):
                pending.remove((job, earlier_time))
                n_done = len(jobs) - len(pending)
                minutes = (time.monotonic() - started) / 60 * len(pending) / n_done
                say(f"[{n_done}/{len(jobs)}] {job.name}. {len(pending)} left, about {minutes:.0f} min.")

    def watch() -> None:
        while not stop.wait(_POLL_SECONDS):
            poll()

    say(f"Launching {len(jobs)} jobs.")
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
    poll()
