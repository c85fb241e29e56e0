"""Run an experiment's seeds. Their results reach the folder first, and MLflow second."""

from contextlib import nullcontext

import numpy as np

from nanova.reporting.text.console import warn
from nanova.runs import folder, metrics
from nanova.runs.config import RunSettings
from nanova.runs.results import SeedResult, files_of, run_seed
from nanova.runs.tracking import Tracker


def run(experiment: RunSettings, tracker: Tracker, name: str) -> list[SeedResult]:
    """One seed is one MLflow run. Several are the children of a run that holds their means.

    The experiment's folder must be claimed. An empty one gets each seed as it ends. One with an earlier run
    keeps that until the last seed has ended.
    """
    results, by_seed, several = list[SeedResult](), dict[str, bytes](), experiment.n_seeds > 1
    replacing = bool((output := folder.run_folder(experiment)).owned_files())
    with tracker.run(name, experiment.recorded()) as parent:
        for seed in experiment.seeds:
            alone = experiment.model_copy(update={"seed": seed, "n_seeds": 1})
            tracked = (
                tracker.run(f"seed {seed}", alone.recorded(), parent) if several else nullcontext(parent)
            )
            with tracked as child:
                rng = np.random.default_rng(seed)
                result = run_seed(alone.dataset.load(rng), alone, rng, f"{alone.title}, seed {seed}")
                results.append(result)
                for warning in result.report.context["warnings"]:
                    warn(f"{name}, seed {seed}: {warning}" if several else f"{name}: {warning}")
                all_files = seed_files = files_of(alone, [result])
                if several:
                    by_seed |= {f"seeds/{seed}/{path}": content for path, content in seed_files.items()}
                    all_files = files_of(experiment, results)
                if not replacing or seed == experiment.seeds[-1]:
                    marked = {"config.yaml": all_files["config.yaml"] + folder.TRAIN_MARK}
                    output.replace(by_seed | all_files | marked)
                child.log(metrics.of_seed(result), seed_files, curve=result.training.history)
                child.finish(result.status)
        if several:
            parent.log(metrics.over_seeds(results), all_files)
            parent.finish("ok" if all(result.model for result in results) else "diverged")
    return results
