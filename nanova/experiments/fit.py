"""`nanova fit`: an experiment on the user's own table, with nothing to tune."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nanova.base.errors import InputError, RunError
from nanova.data.file import FileTable
from nanova.experiments import folder
from nanova.experiments.composing import Composer, experiment_of, key_of
from nanova.experiments.config import RunSettings
from nanova.experiments.run import run
from nanova.experiments.tracking import Tracker
from nanova.reporting.console import warn
from nanova.reporting.findings import findings

_FIXED = ("dataset", "n_seeds", "refit", "decompose", "experiment", "hydra")


def fit(table: FileTable, out: Path | None, overrides: Sequence[str], *, force: bool) -> None:
    experiment = _experiment(table, out, overrides)
    folder.check(experiment)
    experiment.check()
    dataset = experiment.dataset.load(np.random.default_rng(experiment.seed))
    for notice in dataset.notices:  # Now, while the fit is still cheap to stop.
        warn(notice)
    with (output := folder.run_folder(experiment)).claimed():
        if output.ours() and not force:
            raise InputError(
                f"{output.path} holds an earlier run. Choose another folder with --out, or add --force to "
                "replace that run."
            )
        (result,) = run(experiment, Tracker(experiment.tracking), experiment.title, quiet=True)
    if not result.surrogate:
        raise RunError(" ".join(result.training.warnings))
    print(findings(result.surrogate, result.analysis, experiment.folder), flush=True)


def _experiment(table: FileTable, out: Path | None, overrides: Sequence[str]) -> RunSettings:
    """Paths and column names stay out of Hydra, which would read their punctuation."""
    for override in overrides:
        if key_of(override).replace("/", ".").partition(".")[0] in _FIXED:
            raise InputError(f"{override} cannot be set for nanova fit. Use nanova train dataset=file.")
    own = ["dataset=file", "dataset.path=_", "dataset.target=_", "refit=true"]
    model = [] if "model" in map(key_of, overrides) else ["model=product"]
    with Composer.open() as composer:
        experiment = experiment_of(composer.compose([*own, *model, *overrides]))
    if "activation" not in map(key_of, overrides):
        experiment = experiment.with_activation_for_tables()
    return experiment.model_copy(update={"dataset": table} | ({"output_dir": str(out)} if out else {}))
