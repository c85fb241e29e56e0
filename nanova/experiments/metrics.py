"""A run's results as MLflow metrics."""

import re

import pandas as pd

from nanova.experiments.results import SeedResult


def of_seed(result: SeedResult) -> dict[str, float]:
    if result.training.diverged:
        return {}
    metrics = {
        "seconds": result.seconds,
        "best_step": result.training.best_step,
        **result.scalars,
    }
    for split, order, error in result.errors.itertuples(index=False):
        metrics[f"{split}_rmse" if order == "all" else f"{split}_rmse_order_{order}"] = error
    for position, row in enumerate(
        result.analysis.tables.get("inputs", pd.DataFrame()).to_dict("records"), 1
    ):
        # MLflow refuses most punctuation. The position keeps apart the names that differ only there.
        name = re.sub(r"[^\w -]", "_", row["input"])[:200]
        metrics |= {f"{kind}/{position}_{name}": row[kind] for kind in ("first", "total", "shapley")}
    return metrics


def over_seeds(results: list[SeedResult]) -> dict[str, float]:
    """The mean and standard error of each metric, over the seeds that have it."""
    table = pd.DataFrame(map(of_seed, results))
    summary = pd.concat([table.mean().add_suffix("_mean"), table.sem().add_suffix("_se")]).dropna()
    return summary.to_dict() | {"n_diverged": sum(result.training.diverged for result in results)}
