"""The jobs behind the paper's results: one per experiment, choice of settings, and seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from omegaconf import DictConfig

from nanova.base.errors import InputError
from nanova.experiments.compose import Composer, experiment_of
from nanova.experiments.launch import Job
from nanova.experiments.overrides import key_of

_FIXED = ("dataset", "model", "experiment")


@dataclass(frozen=True)
class PaperJob(Job):
    setup: str  # Its name without the seed.
    study: str  # Its config in conf/experiment.
    dataset: str  # Its config in conf/dataset.


def plan(composer: Composer, studies: Sequence[str], overrides: Sequence[str]) -> list[PaperJob]:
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
        experiment = experiment_of(config)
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
