"""The jobs behind the paper's results: one per experiment, choice of settings, and seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from omegaconf import DictConfig

from nanova.base.errors import InputError
from nanova.experiments.compose import Composer, parse_settings
from nanova.experiments.launch import Job, JobResult
from nanova.experiments.overrides import key_of
from nanova.runs import folder

_FIXED = ("dataset", "model", "experiment")


@dataclass(frozen=True)
class PaperJob(Job):
    setup: str  # Its name without the seed.
    study: str  # Its config in conf/experiment.
    dataset: str  # Its config in conf/dataset.


def plan_jobs(composer: Composer, studies: Sequence[str], overrides: Sequence[str]) -> list[PaperJob]:
    """The jobs go seed by seed, so that an unfinished reproduction already has something in every cell."""
    if fixed := [override for override in overrides if key_of(override) in _FIXED]:
        raise InputError(
            f"{fixed[0]} cannot be set here: the paper's studies choose their own. Use nanova train."
        )
    jobs = [job for study in studies for job in _jobs(composer, study, overrides)]
    return sorted(jobs, key=lambda job: job.experiment.seed)


def _jobs(composer: Composer, study: str, overrides: Sequence[str]) -> Iterator[PaperJob]:
    """What a study lists in its sweep wins. A setting that its model or optimizer lacks is passed over."""
    for choice in composer.expand(composer.compose([f"experiment={study}"], sweep=True)):
        listed = dict(override.split("=") for override in choice)
        others = [override for override in overrides if key_of(override) not in listed]
        config = composer.compose([*choice, *(override for override in others if not _is_optional(override))])
        if any(map(_is_optional, others)):
            config = composer.compose([*choice, *(kept for kept in others if not _lacks(config, kept))])
        experiment = parse_settings(config)
        values = [value for key, value in listed.items() if key != "experiment"]
        setup = " ".join([study, *values])
        for seed in experiment.seeds:
            folder = experiment.folder / "runs" / study / "-".join(values) / f"seed-{seed}"
            alone = experiment.model_copy(update={"seed": seed, "n_seeds": 1, "output_dir": str(folder)})
            yield PaperJob(f"{setup}, seed {seed}", alone, setup, study, listed["dataset"])


def _is_optional(override: str) -> bool:
    return key_of(override).startswith(("model.", "optimizer."))


def _lacks(config: DictConfig, override: str) -> bool:
    group, _, setting = key_of(override).partition(".")
    return _is_optional(override) and setting not in config[group]


# What the paper's jobs delivered, as long tables.


@dataclass(frozen=True)
class PaperResults:
    jobs: list[PaperJob]
    outcomes: list[JobResult]

    @cached_property
    def planned(self) -> pd.DataFrame:
        """A row per job, whatever became of it."""
        return pd.DataFrame(
            {
                "study": job.study,
                "dataset": job.dataset,
                "model": job.experiment.model.name,
                "activation": job.experiment.activation,
                "width": getattr(job.experiment.model, "width", None),
                "noise": job.experiment.dataset.noise,
                "optimizer": job.experiment.optimizer.name,
                "max_steps": job.experiment.optimizer.max_steps,
                "seed": job.experiment.seed,
                "status": outcome.status,
                "folder": job.experiment.output_dir,
            }
            for job, outcome in zip(self.jobs, self.outcomes, strict=True)
        )

    def of(self, **settings: object) -> "PaperResults":
        """The jobs with these values in `planned`."""
        kept = self.planned.index[(self.planned[list(settings)] == pd.Series(settings)).all(axis=1)]
        return PaperResults([self.jobs[n] for n in kept], [self.outcomes[n] for n in kept])

    def values(self, table: str, column: str, **row: object) -> pd.Series:
        """One cell from each job that succeeded and has it."""
        found = (outcome.tables.get(table) for outcome in self.outcomes if outcome.status == "ok")
        cells = (t[column][(t[list(row)] == pd.Series(row)).all(axis=1)] for t in found if t is not None)
        return pd.Series([value for cell in cells for value in cell], dtype=float)

    def figure_data(self, name: str) -> list[pd.DataFrame]:
        """The figure's data from each job that succeeded and drew it, by seed."""
        pairs = zip(self.jobs, self.outcomes, strict=True)
        paths = (
            job.experiment.folder / "figures" / f"{name}.csv" for job, out in pairs if out.status == "ok"
        )
        return [folder.read_table(path) for path in paths if path.exists()]
