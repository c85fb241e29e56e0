"""A run's MLflow metrics, from its tables. So they have the same names whatever the number of seeds."""

import re
from collections.abc import Mapping, Sequence
from zlib import crc32

import pandas as pd

from nanova.anova.indices import INDEX_KINDS

Tables = Mapping[str, pd.DataFrame]

# MLflow takes 250 characters for a metric's name, which may hold both a target's and an input's.
_MAX_TARGET_LENGTH = 25
_MAX_INPUT_LENGTH = 200
_MAX_INTERACTIONS = 30


def run_metrics(tables: Tables) -> dict[str, float]:
    """Return the scores, errors and indices, as means over the seeds that have not diverged."""
    runs = tables["runs"]
    finished = runs[runs.status == "ok"].drop(columns="seed")
    metrics = finished.select_dtypes("number").astype(float).mean().to_dict()
    for (split, order), error in tables["rmse"].groupby(["split", "max_order"]).rmse.mean().items():
        metrics[f"{split}_rmse" if order == "all" else f"{split}_rmse_order_{order}"] = error
    metrics |= index_metrics(tables) | {"n_diverged": len(runs) - len(finished)}
    return pd.Series(metrics, dtype=float).dropna().to_dict()


def standard_errors(by_seed: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the standard error of each metric's mean over the seeds, under its name with _se."""
    return pd.DataFrame(by_seed).drop(columns="n_diverged").sem().add_suffix("_se").dropna().to_dict()


def target_metrics(names: Sequence[str], by_target: Sequence[Tables]) -> dict[str, float]:
    """Return the metrics of several targets, under names such as 1_Strength/r2."""
    return {
        f"{t + 1}_{_plain(names[t], _MAX_TARGET_LENGTH)}/{metric}": value
        for t, tables in enumerate(by_target)
        for metric, value in run_metrics(tables).items()
    }


def index_metrics(tables: Tables) -> dict[str, float]:
    """Return the inputs' indices and the largest interactions, as in total/2_Load and share/a x b."""
    if "inputs" not in tables:
        return {}
    metrics = {
        f"{kind}/{position}_{_plain(row['input'], _MAX_INPUT_LENGTH)}": row[kind]
        for position, row in enumerate(tables["inputs"].to_dict("records"), 1)
        for kind in INDEX_KINDS
    }
    terms = tables["terms"]
    interactions = terms[terms.order.astype(float) > 1].head(_MAX_INTERACTIONS)
    for term, share in zip(interactions.term, interactions.share, strict=True):
        name = term.replace(":", " x ")
        plain = _plain(name, _MAX_INPUT_LENGTH)
        metrics[f"share/{plain}" if plain == name else f"share/{plain}_{crc32(term.encode()):08x}"] = share
    metrics["share/interactions"] = 1 - terms.share[terms.order.astype(float) == 1].sum()
    return metrics


def _plain(name: str, max_length: int) -> str:
    """Replace the punctuation that MLflow refuses. A number must keep apart names that differ only in it."""
    return re.sub(r"[^\w -]", "_", name)[:max_length]
