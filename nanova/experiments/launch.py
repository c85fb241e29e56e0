"""Run many experiments through the Hydra launcher of the user's choice."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from nanova.experiments.composing import Composer
from nanova.experiments.config import Experiment
from nanova.experiments.run import run
from nanova.experiments.tracking import Tracker
from nanova.reporting.console import say, status_of


@dataclass(frozen=True)
class Job:
    name: str
    overrides: list[str]
    experiment: Experiment


@dataclass(frozen=True)
class Outcome:
    status: str  # "ok", or what went wrong.
    tables: dict[str, pd.DataFrame]


def launch(composer: Composer, config: DictConfig, jobs: Sequence[Job], folder: Path) -> list[Outcome]:
    """One job's failure is its outcome, and does not stop the others."""
    tag = uuid.uuid4().hex
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(composer.loader, Callbacks(config)),
        task_function=partial(_run_job, jobs, tag),
        config=config,
    )
    return [result.return_value for result in launcher.launch([job.overrides for job in jobs], initial_job_idx=0)]


def _run_job(jobs: Sequence[Job], tag: str, _: DictConfig) -> Outcome:
    number = HydraConfig.get().job.num
    job = jobs[number]
    say(f"[{number + 1}/{len(jobs)}] {job.name}")
    try:
        tables = run(job.experiment, Tracker(job.experiment.tracking, tag), job.name)
    except Exception as error:
        return Outcome(f"failed: {type(error).__name__}: {error}", {})
    return Outcome(status_of(tables["runs"]), tables)
