"""Run an experiment's seeds. Their results reach the folder first, and MLflow second."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.data.ingest.simulators import SampledSource
from nanova.mixed.checkpoints import Checkpoints
from nanova.reporting.text.console import say, warn
from nanova.runs import folder
from nanova.runs.config import RunSettings
from nanova.runs.metrics import run_metrics, standard_errors
from nanova.runs.results import SeedResult, combine_tables, fit_seed, render_seeds
from nanova.runs.teacher import Teacher
from nanova.runs.tracking import Tracker
from nanova.trainers.interface import RunContext


def check_experiment(experiment: RunSettings) -> None:
    """Raise an `InputError` if the settings, the data and any teacher cannot work together."""
    dataset = experiment.dataset.load(np.random.default_rng(experiment.seed))
    experiment.check([dataset])
    if experiment.teacher:
        Teacher.load(experiment, dataset)


def run_seed(settings: RunSettings, context: RunContext, reference: pd.DataFrame | None = None) -> SeedResult:
    """Load or sample the data with one seed, and fit it. Its indices are held to any `reference` ones."""
    rng = np.random.default_rng(settings.seed)
    dataset = settings.dataset.load(rng)
    if settings.teacher:
        teacher = Teacher.load(settings, dataset)
        dataset = replace(dataset, diagnostics=(*dataset.diagnostics, *teacher.diagnostics))
        context = replace(context, teacher=teacher)
    result = fit_seed(dataset, settings, rng, context)
    if reference is None or "inputs" not in result.report.tables:
        return result
    errors = (result.report.tables["inputs"].set_index("input")[list(reference)] - reference).abs().max()
    return replace(result, scores={**result.scores, **errors.add_prefix("index_error_")})


def run_experiment(
    experiment: RunSettings, tracker: Tracker, name: str, *, resume: bool = False
) -> list[SeedResult]:
    """Run every seed, write the run folder, and log the results.

    One seed is one MLflow run. Several are the children of a run that holds their means, and each also has a
    folder of its own, under seeds/.

    Parameters
    ----------
    experiment
        The settings. Their folder must be locked. An empty one gets each seed as it ends, while one with an
        earlier run keeps that until the last seed has ended.
    tracker
        Where to log.
    name
        For MLflow, and for warnings.
    resume
        Whether to go on from this run's checkpoints, if there are any.
    """
    output = folder.run_folder(experiment)
    has_earlier_run = bool(output.owned_files())
    several = experiment.n_seeds > 1
    marks = folder.TRAIN_MARK + folder.sources_mark(experiment)
    checkpoints = _open_checkpoints(experiment, marks, resume=resume)
    reference = _reference_indices(experiment)
    results = []
    seed_folders: dict[str, bytes] = {}
    tracker.kill_earlier_runs(experiment.folder)
    with tracker.run(name, experiment.recorded(), experiment.tags) as parent:
        for seed in experiment.seeds:
            settings = experiment.for_seed(seed)
            label = f"{name}, seed {seed}" if several else name
            # The child run is opened only if it is entered.
            child = tracker.run(label, settings.recorded(), settings.tags, parent.id)
            with child if several else nullcontext(parent) as run:
                context = RunContext(
                    label, settings.test_curve, checkpoints=checkpoints, on_point=run.log_point
                )
                result = run_seed(settings, context, reference)
                results.append(result)
                for warning in result.report.context["warnings"]:
                    warn(f"{label}: {warning}")
                files = seed_files = render_seeds(settings, [result])
                if several:
                    seed_folders |= {f"seeds/{seed}/{path}": content for path, content in seed_files.items()}
                    files = render_seeds(experiment, results)
                if not has_earlier_run or seed == experiment.seeds[-1]:
                    output.replace(seed_folders | files | {"config.yaml": files["config.yaml"] + marks})
                run.log(result.metrics(), seed_files, result.training.history)
                run.finish(result.status)
        checkpoints.clear()
        if several:
            errors = standard_errors([result.metrics() for result in results])
            parent.log(run_metrics(combine_tables(results)) | errors, files)
            parent.finish("ok" if all(result.model for result in results) else "diverged")
    return results


def _reference_indices(experiment: RunSettings) -> pd.DataFrame | None:
    """A function that fails at one of these many further points only goes without them."""
    has_indices = experiment.decompose and experiment.model.name in ("mixed", "product")
    if has_indices and isinstance(experiment.dataset, SampledSource):
        try:
            return experiment.dataset.reference_indices()
        except InputError as error:
            warn(f"The indices cannot be compared with the function's own. {error}")
    return None


def _open_checkpoints(experiment: RunSettings, marks: bytes, *, resume: bool) -> Checkpoints:
    """Keep those of an unfinished run if it is to be resumed, and has the same settings and sources."""
    checkpoints = Checkpoints.for_run(
        experiment.folder / "checkpoints", experiment.identity().encode() + marks
    )
    if resume and checkpoints.files:
        say(f"Going on from the checkpoints in {experiment.folder}.")
    elif experiment.resume and checkpoints.files_of_any_run:
        raise InputError(
            f"{experiment.folder} holds the checkpoints of a run with other settings, data or code. Resume "
            "with those, or start anew with resume=false."
        )
    else:
        if experiment.resume:
            say(f"There is no checkpoint in output_dir={experiment.folder}, so the run starts anew.")
        checkpoints.clear()
    return checkpoints


def log_finished_run(experiment: RunSettings, tracker: Tracker, name: str) -> None:
    """Log a run from its folder, as `run_experiment` would have, for a job that could not reach the store."""
    names = folder.run_folder(experiment).owned_files()

    def log(settings: RunSettings, label: str, subfolder: str, parent_id: str | None) -> dict[str, float]:
        path = experiment.folder / subfolder
        own = [file.removeprefix(subfolder) for file in names if file.startswith(subfolder)]
        files = {file: (path / file).read_bytes() for file in own if not file.startswith("seeds/")}
        metrics = run_metrics(folder.read_tables(path))
        with tracker.run(label, settings.recorded(), settings.tags, parent_id) as run:
            if settings.n_seeds == 1:
                run.log(metrics, files, folder.read_table(path / "figures" / "learning_curve.csv"))
            else:
                by_seed = [
                    log(settings.for_seed(seed), f"{name}, seed {seed}", f"seeds/{seed}/", run.id)
                    for seed in settings.seeds
                ]
                run.log(metrics | standard_errors(by_seed), files)
            run.finish("diverged" if metrics["n_diverged"] else "ok")
        return metrics

    log(experiment, name, "", None)
