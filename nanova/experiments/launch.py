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
from pathlib import Path
from typing import cast

import pandas as pd
from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from nanova.experiments.compose import Composer
from nanova.experiments.run import run
from nanova.experiments.summary import status_of
from nanova.reporting.text.console import say, warn
from nanova.runs import folder
from nanova.runs.config import RunSettings
from nanova.runs.tracking import Tracker
from nanova.runs.tracking_config import public_uri

_POLL_SECONDS = 2
_URIS = "NANOVA_TRACKING_URIS"


@dataclass(frozen=True)
class Job:
    name: str
    experiment: RunSettings

    @property
    def finished(self) -> bool:
        return folder.holds_run_of(self.experiment)

    def tracked_through(self, replacements: Mapping[str, str]) -> "Job":
        """The job with another tracking URI, if its own is among the keys."""
        tracking = self.experiment.tracking
        tracking = tracking.model_copy(update={"uri": replacements.get(tracking.uri or "", tracking.uri)})
        return Job(self.name, self.experiment.model_copy(update={"tracking": tracking}))

    def read_result(self, error: str | None = None) -> "JobResult":
        if error or not self.finished:
            return JobResult(f"failed: {error}" if error else "not finished", {})
        tables = folder.read_tables(self.experiment.folder)
        return JobResult(status_of(tables["runs"]), tables)


@dataclass(frozen=True)
class JobResult:
    status: str  # "ok", or what went wrong.
    tables: dict[str, pd.DataFrame]


def launch(composer: Composer, config: DictConfig, jobs: Sequence[Job], workspace: Path) -> list[JobResult]:
    """One job's failure is its outcome, and does not stop the others. Launchers log under `workspace`."""
    tag = uuid.uuid4().hex
    config.hydra.sweep.dir = str(workspace)
    config.hydra.overrides.hydra.append("hydra.sweep.dir=.")  # Or Hydra makes an empty folder for each job.
    errors: list[str | None] = [None] * len(jobs)
    with _passwords_apart(config, jobs) as public:
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(composer.loader, Callbacks(config)),
            task_function=partial(_run_job, public, tag),
            config=config,
        )
        try:
            with _progress(jobs), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "A worker stopped")  # joblib renews one that has grown.
                errors = _errors_of(launcher, len(jobs))
        except KeyboardInterrupt:
            _kill_unfinished(jobs, tag)
            raise
        except Exception as error:  # A worker was killed, or the cluster refused the jobs.
            warn(f"The launcher stopped: {error}")
            _kill_unfinished(jobs, tag)
    if any(errors):  # A job that died has left its run open.
        _kill_unfinished(jobs, tag)
    return [job.read_result(error) for job, error in zip(jobs, errors, strict=True)]


def _errors_of(launcher: Launcher, n_jobs: int) -> list[str | None]:
    launch_all = partial(launcher.launch, [[] for _ in range(n_jobs)], initial_job_idx=0)
    if "submitit" not in type(launcher).__module__:
        return [result.return_value for result in launch_all()]
    from nanova.experiments.submitit_jobs import outlasting  # Importing submitit resets Python's logging.

    return outlasting(launch_all)


@contextmanager
def _passwords_apart(config: DictConfig, jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """A launcher may write the config and the jobs to files. So tracking URIs travel in the environment."""
    config.tracking.uri, config.hydra.sweeper.params, config.hydra.job.override_dirname = None, None, ""
    given = cast(list[str], OmegaConf.to_container(config.hydra.overrides.task))
    config.hydra.overrides.task = [override for override in given if public_uri(override) == override]
    HydraConfig.instance().set_config(config.copy())
    uris = {job.experiment.tracking.uri or "" for job in jobs}
    # Two URIs may differ in their credentials alone, so a fragment numbers those that have any.
    stand_ins = {uri: f"{public_uri(uri)}#{n}" for n, uri in enumerate(uris) if public_uri(uri) != uri}
    os.environ[_URIS] = json.dumps({stand_in: uri for uri, stand_in in stand_ins.items()})
    try:
        yield [job.tracked_through(stand_ins) for job in jobs]
    finally:
        del os.environ[_URIS]


def _run_job(jobs: Sequence[Job], tag: str, _: DictConfig) -> str | None:
    uris = json.loads(os.environ.get(_URIS, "{}"))
    job = jobs[HydraConfig.get().job.num].tracked_through(uris)
    try:
        with folder.run_folder(job.experiment).locked():
            folder.check(job.experiment)
            run(job.experiment, Tracker(job.experiment.tracking, tag), job.name)
    except Exception as error:
        warn(f"{job.name} failed: {error}")
        return f"{type(error).__name__}: {error}"
    return None


@contextmanager
def _progress(jobs: Sequence[Job]) -> Iterator[None]:
    """Report jobs as they finish. Watching their folders works wherever the launcher runs them."""
    left = [(job, folder.written_at(job.experiment.folder)) for job in jobs]
    started, over = time.monotonic(), threading.Event()

    def report() -> None:
        for job, before in left.copy():
            if folder.written_at(job.experiment.folder) != before and job.finished:
                left.remove((job, before))
                done = len(jobs) - len(left)
                minutes = (time.monotonic() - started) / 60 * len(left) / done
                say(f"[{done}/{len(jobs)}] {job.name}. {len(left)} left, about {minutes:.0f} min.")

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            report()

    say(f"Launching {len(jobs)} jobs.")
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
    report()


def _kill_unfinished(jobs: Sequence[Job], tag: str) -> None:
    for tracking in {job.experiment.tracking for job in jobs}:
        Tracker(tracking, tag).kill_unfinished()
