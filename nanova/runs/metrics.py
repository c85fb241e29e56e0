"""A run's results as MLflow metrics."""

import re
from collections.abc import Sequence

import pandas as pd

from nanova.anova.indices import INDEX_KINDS
from nanova.runs.results import SeedResult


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
    return metrics | of_inputs(result.report.tables.get("inputs", pd.DataFrame()))


def of_inputs(inputs: pd.DataFrame) -> dict[str, float]:
    return {
        f"{kind}/{_key(position, row['input'], 200)}": row[kind]
        for position, row in enumerate(inputs.to_dict("records"), 1)
        for kind in INDEX_KINDS
    }


def of_targets(names: Sequence[str], results: Sequence[SeedResult]) -> dict[str, float]:
    return {
        f"{_key(position, name, 25)}/{key}": value
        for position, (name, result) in enumerate(zip(names, results, strict=True), 1)
        for key, value in of_seed(result).items()
    }


def _key(position: int, name: str, most: int) -> str:
    """MLflow refuses most punctuation. The position keeps apart the names that differ only there."""
    return f"{position}_" + re.sub(r"[^\w -]", "_", name)[:most]


def over_seeds(results: list[SeedResult]) -> dict[str, float]:
    """The mean and standard error of each metric, over the seeds that have it."""
    table = pd.DataFrame(map(of_seed, results))
    summary = pd.concat([table.mean().add_suffix("_mean"), table.sem().add_suffix("_se")]).dropna()
    return summary.to_dict() | {"n_diverged": sum(result.training.diverged for result in results)}
