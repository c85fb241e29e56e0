"""Run an experiment's seeds. Their results reach the folder first, and MLflow second."""

from contextlib import nullcontext

import numpy as np

from nanova.reporting.text.console import warn
from nanova.runs.config import RunSettings
from nanova.runs.folder import TRAIN_MARK, run_folder
from nanova.runs.results import SeedResult, fit_seed, mean_metrics, render_seeds
from nanova.runs.tracking import Tracker


def run_seed(experiment: RunSettings, seed: int) -> SeedResult:
    """Load or sample the experiment's data with one seed, and fit it."""
    rng = np.random.default_rng(seed)
    dataset = experiment.dataset.load(rng)
    return fit_seed(dataset, experiment.for_seed(seed), rng, f"{experiment.title}, seed {seed}")


def run_experiment(experiment: RunSettings, tracker: Tracker, name: str) -> list[SeedResult]:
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
    """
    output = run_folder(experiment)
    has_earlier_run = bool(output.owned_files())
    several = experiment.n_seeds > 1
    results = []
    seed_folders: dict[str, bytes] = {}
    with tracker.run(name, experiment.recorded()) as parent:
        for seed in experiment.seeds:
            settings = experiment.for_seed(seed)
            child = tracker.run(f"seed {seed}", settings.recorded(), parent.id)  # Opened only if entered.
            with child if several else nullcontext(parent) as run:
                result = run_seed(settings, seed)
                results.append(result)
                for warning in result.report.context["warnings"]:
                    warn(f"{name}, seed {seed}: {warning}" if several else f"{name}: {warning}")
                files = seed_files = render_seeds(settings, [result])
                if several:
                    seed_folders |= {f"seeds/{seed}/{path}": content for path, content in seed_files.items()}
                    files = render_seeds(experiment, results)
                if not has_earlier_run or seed == experiment.seeds[-1]:
                    output.replace(seed_folders | files | {"config.yaml": files["config.yaml"] + TRAIN_MARK})
                run.log(result.metrics(), seed_files, result.training.history)
                run.finish(result.status)
        if several:
            parent.log(mean_metrics(results), files)
            parent.finish("ok" if all(result.model for result in results) else "diverged")
    return results
