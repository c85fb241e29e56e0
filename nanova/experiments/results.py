"""One seed's run, and the tables of several."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nanova.anova.tables import ranked
from nanova.data.encoding import Encoding
from nanova.experiments.config import RunSettings
from nanova.fitting.delivery import Delivery
from nanova.io.files import to_csv
from nanova.mixed.loop import Training
from nanova.model import storage
from nanova.model.fitted import Surrogate
from nanova.reporting.analysis import Analysis, analyse
from nanova.reporting.report import report
from nanova.reporting.tables import mean_over_seeds, with_the_same_rows

# The columns that name a row, and those that get a standard error.
_AVERAGED = {
    "terms": (["term", "order"], ["share"]),
    "inputs": (["input"], ["first", "total", "shapley"]),
    "orders": (["order"], ["share"]),
    "groups": (["group"], ["first", "total", "shapley"]),
    "dependent_terms": (["term", "order"], ["share"]),
    "dependence": (["pair"], ["strength"]),
    "missing": (["missing", "n_missing"], ["rmse"]),
}


@dataclass(frozen=True)
class SeedResult:
    seed: int
    training: Training
    seconds: float  # Of training, over all starts, compilation included.
    analysis: Analysis
    data: dict[str, object]  # The sizes of the splits, and the distribution that indices refer to.
    encoding: Encoding
    surrogate: Surrogate | None  # Unless training diverged.

    @property
    def status(self) -> str:
        return "diverged" if self.training.diverged else "ok"


def run_seed(experiment: RunSettings, seed: int) -> SeedResult:
    """The splits depend on the dataset and the seed alone, so that models meet the same rows."""
    rng = np.random.default_rng(seed)
    splits = experiment.splits(dataset := experiment.dataset.load(rng), rng)
    label, watched = f"{experiment.title}, seed {seed}", splits.test if experiment.test_curve else None
    started = time.perf_counter()
    delivery = Delivery.of(experiment, splits, rng, label, refitted=experiment.refit, watched=watched)
    seconds = time.perf_counter() - started
    analysis = analyse(
        delivery, dataset.groups, decompose=experiment.decompose, max_order=experiment.max_order
    )
    analysis.warnings[:0] = dataset.notices
    sizes = {f"n_{name}": len(rows.y) for name, rows in splits.by_name.items()}
    data = {"n_inputs": len(splits.encoding.inputs), **sizes, "measure": splits.encoding.measure}
    surrogate = None if delivery.first.diverged else delivery.surrogate
    return SeedResult(seed, delivery.first, seconds, analysis, data, splits.encoding, surrogate)


def combined_tables(results: list[SeedResult]) -> dict[str, pd.DataFrame]:
    """`rmse` and `runs` list every seed. The others are means over the seeds that have them."""
    tables = {"rmse": pd.DataFrame(row for result in results for row in _rmse_rows(result))}
    for name, (keys, values) in _AVERAGED.items():
        if per_seed := [result.analysis.tables[name] for result in results if name in result.analysis.tables]:
            aligned = with_the_same_rows(per_seed, keys) if values == ["share"] else per_seed
            tables[name] = mean_over_seeds(pd.concat(aligned), keys, values)
    tables |= {name: ranked(tables[name]) for name in ("terms", "dependent_terms") if name in tables}
    return tables | {"runs": pd.DataFrame(map(_run_row, results)).convert_dtypes()}


def files_of(experiment: RunSettings, results: list[SeedResult]) -> dict[str, bytes]:
    """The tables of all, and the model and figures of the first that did not diverge."""
    shown, tables = min(results, key=lambda result: result.training.diverged), combined_tables(results)
    settings = experiment.to_yaml()
    page = report(
        tables,
        shown.analysis,
        shown.encoding,
        source=experiment.dataset.title,
        settings=settings,
        refitted=experiment.refit,
        additive=getattr(experiment.model, "fit_order", None) == 1,
    )
    return {
        "config.yaml": settings.encode(),
        "report.html": page,
        **shown.analysis.files,
        **({"model.nanova": storage.to_bytes(shown.surrogate)} if shown.surrogate else {}),
        **{f"{name}.csv": to_csv(table) for name, table in tables.items()},
    }


def _rmse_rows(result: SeedResult) -> list[dict[str, object]]:
    return [
        {"seed": result.seed, "split": split, "max_order": order, "rmse": error, "status": result.status}
        for (split, order), error in result.analysis.errors.items()
    ]


def _run_row(result: SeedResult) -> dict[str, object]:
    training = result.training
    return {
        "seed": result.seed,
        "status": result.status,
        "stopped": training.stopped,
        "steps": training.curve.step.iloc[-1],
        "best_step": training.best_step,
        "seconds": result.seconds,
        "n_parameters": training.network.n_parameters,
        **result.data,
        "warnings": " ".join(result.analysis.warnings),
        **result.analysis.scalars,
        **{f"chose_{name}": choice for name, choice in training.choices.items()},
    }
