"""Run an experiment's seeds. Each one's results reach the folder first, and MLflow second."""

from contextlib import nullcontext

from nanova.experiments import folder, metrics
from nanova.experiments.config import RunSettings
from nanova.experiments.results import SeedResult, files_of, run_seed
from nanova.experiments.tracking import Tracker
from nanova.reporting.console import warn


def run(experiment: RunSettings, tracker: Tracker, name: str, *, quiet: bool = False) -> list[SeedResult]:
    """One seed is one MLflow run. Several are the children of a run that holds their means."""
    by_seed: dict[str, bytes] = {}
    results: list[SeedResult] = []
    several = experiment.n_seeds > 1
    with tracker.run(name, experiment.model_dump()) as parent:
        for seed in experiment.seeds:
            alone = experiment.model_copy(update={"seed": seed, "n_seeds": 1})
            with (
                tracker.run(f"seed {seed}", alone.model_dump(), parent)
                if several
                else nullcontext(parent) as child
            ):
                results.append(result := run_seed(alone, seed))
                for warning in [] if quiet else result.analysis.warnings:
                    warn(f"{name}, seed {seed}: {warning}" if several else f"{name}: {warning}")
                seed_files = files_of(alone, [result])
                if several:
                    by_seed |= {f"seeds/{seed}/{name}": content for name, content in seed_files.items()}
                all_files = files_of(experiment, results)
                folder.run_folder(experiment).replace(by_seed | all_files)
                child.log(metrics.of_seed(result), seed_files, curve=result.training.curve)
                child.finish(result.status)
        if several:
            parent.log(metrics.over_seeds(results), all_files)
            parent.finish("ok" if all(result.status == "ok" for result in results) else "diverged")
    return results
