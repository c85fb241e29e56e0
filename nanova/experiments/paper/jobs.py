"""The jobs behind the paper's results, and a way to look up what they measured.

A study is a config in conf/experiment. It has one job for each combination of its settings and each seed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from nanova.base.errors import InputError
from nanova.experiments.compose import Composer, parse_settings
from nanova.experiments.launch import Job, JobResult
from nanova.runs.folder import read_table


@dataclass(frozen=True)
class PaperJob(Job):
    """A job of one seed in one of the paper's studies.

    Attributes
    ----------
    setup
        Its name without the seed.
    study, dataset
        The names of its configs in conf/experiment and conf/dataset.
    """

    setup: str
    study: str
    dataset: str


def plan_jobs(composer: Composer, studies: Sequence[str], overrides: Sequence[str]) -> list[PaperJob]:
    """List the studies' jobs, seed by seed, so that an unfinished reproduction has something in every cell.

    Parameters
    ----------
    composer
        An open composer.
    studies
        Names of configs in conf/experiment.
    overrides
        For every job. What a study lists in its sweep wins over them, and a setting that a job's model or
        optimizer lacks is passed over.
    """
    for override in overrides:
        if _key(override) in ("dataset", "model", "experiment"):
            reason = "the paper's studies choose their own"
            raise InputError(f"{override} cannot be set here: {reason}. Use nanova train.")
    jobs = [job for study in studies for job in _plan_study(composer, study, overrides)]
    return sorted(jobs, key=lambda job: job.experiment.seed)


def _plan_study(composer: Composer, study: str, overrides: Sequence[str]) -> Iterator[PaperJob]:
    for choice in composer.expand(composer.compose([f"experiment={study}"], sweep=True)):
        swept = dict(override.split("=") for override in choice)
        others = [override for override in overrides if _key(override) not in swept]
        # Which settings the model and the optimizer have is known only once they are composed.
        optional = [override for override in others if _key(override).startswith(("model.", "optimizer."))]
        config = composer.compose([*choice, *(override for override in others if override not in optional)])
        if optional:
            known = [f"{group}.{setting}" for group in ("model", "optimizer") for setting in config[group]]
            kept = [override for override in others if override not in optional or _key(override) in known]
            config = composer.compose([*choice, *kept])
        experiment = parse_settings(config)
        values = [value for key, value in swept.items() if key != "experiment"]
        setup = " ".join([study, *values])
        for seed in experiment.seeds:
            folder = experiment.folder / "runs" / study / "-".join(values) / f"seed-{seed}"
            settings = experiment.for_seed(seed, output_dir=str(folder))
            yield PaperJob(f"{setup}, seed {seed}", settings, setup, study, swept["dataset"])


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


@dataclass(frozen=True)
class PaperResults:
    """Some of the paper's `jobs`, with their `results` in the same order.

    Examples
    --------
    The test error of the MLP on Piston, for each seed:

    >>> jobs = everything.where(study="accuracy", dataset="piston", model="mlp")
    >>> errors = jobs.values("rmse", "rmse", split="test", max_order="all")
    """

    jobs: list[PaperJob]
    results: list[JobResult]

    @cached_property
    def overview(self) -> pd.DataFrame:
        """A row for each job with its settings and status, whether or not it succeeded."""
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
                "status": result.status,
                "folder": job.experiment.output_dir,
            }
            for job, result in zip(self.jobs, self.results, strict=True)
        )

    def where(self, **settings: object) -> "PaperResults":
        """Select the jobs that have these values in `overview`."""
        kept = _select(self.overview, settings).index
        return PaperResults([self.jobs[n] for n in kept], [self.results[n] for n in kept])

    def values(self, table: str, column: str, **row: object) -> pd.Series:
        """Collect one cell from each job that succeeded and has it.

        Parameters
        ----------
        table, column
            A table of the run folder, without .csv, and its column.
        row
            The values in other columns that identify the row.
        """
        values = []
        for status, tables in self.results:
            if status == "ok" and table in tables:
                values += _select(tables[table], row)[column].tolist()
        return pd.Series(values, dtype=float)

    def read_figure_data(self, name: str) -> list[pd.DataFrame]:
        """Read the numbers behind a figure, from each job that succeeded and drew it."""
        paths = [job.experiment.folder / "figures" / f"{name}.csv" for job in self.where(status="ok").jobs]
        return [read_table(path) for path in paths if path.exists()]


def _select(table: pd.DataFrame, values: Mapping[str, object]) -> pd.DataFrame:
    return table[(table[list(values)] == pd.Series(values)).all(axis=1)]
