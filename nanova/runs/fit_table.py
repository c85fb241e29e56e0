"""What `nanova fit` makes of its datasets: a run's files and metrics, and the findings to print."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova.base.defaults import WHOLE_CURVE
from nanova.base.workers import side_by_side
from nanova.data.dataset import Dataset
from nanova.fitting.curve import fit_curve
from nanova.fitting.fit import Fit, fit
from nanova.fitting.multi_target import named_in_errors
from nanova.io.files import to_csv
from nanova.model.outputs import Outputs, Several, by_target
from nanova.reporting.html.multi_target import Overview
from nanova.reporting.text import fit_summary as findings
from nanova.runs import metrics
from nanova.runs.background import Finished
from nanova.runs.config import RunSettings
from nanova.runs.results import SeedResult, combined_tables, files_of
from nanova.storage import archive


class Ended(NamedTuple):
    run: Finished
    findings: Callable[[Path], str]  # Given the run's folder. It raises if training has diverged.


def of_one(datasets: Sequence[Dataset], settings: RunSettings) -> Ended:
    result = SeedResult.of(fitted := _fit(datasets[0], settings), settings.seed)
    numbers, files, curve = metrics.of_seed(result), files_of(settings, [result]), result.training.history
    run = Finished(settings.title, settings.recorded(), numbers, files, curve, result.status)
    return Ended(run, lambda folder: findings.findings(fitted.model, result.analysis.tables, folder))


def of_outputs(datasets: Sequence[Dataset], settings: RunSettings) -> Ended:
    model, overview, own, numbers = (_curve if datasets[0].curve else _several)(datasets, settings)
    files = {"config.yaml": settings.to_yaml().encode(), **overview.files, **own}
    run = Finished(settings.title, settings.recorded(), numbers, files, None, "ok")
    return Ended(run, partial(findings.of_outputs, model, overview.analysis.tables))


class _Parts(NamedTuple):
    model: Outputs
    overview: Overview
    files: dict[str, bytes]  # Besides the overview's.
    metrics: dict[str, float]


def _curve(datasets: Sequence[Dataset], settings: RunSettings) -> _Parts:
    rng = np.random.default_rng(settings.seed)
    curve = fit_curve(datasets[0], settings, settings.splitter, rng, settings.request)
    overview = Overview.of(curve, file := archive.to_bytes(curve), settings.recorded())
    inputs = overview.analysis.tables.get("inputs", pd.DataFrame(columns=["target"]))
    numbers = {
        "r2": curve.outline.r2,
        "rmse_in_units": curve.outline.rmse,
        "components": len(curve.components),
    }
    numbers |= metrics.of_inputs(inputs[inputs.target == WHOLE_CURVE])
    return _Parts(curve, overview, {archive.FILE_NAME: file}, numbers)


def _several(datasets: Sequence[Dataset], settings: RunSettings) -> _Parts:
    found = side_by_side(__name__, [partial(_result, dataset, settings) for dataset in datasets], "target")
    results = {dataset.target.name: result for dataset, result in zip(datasets, found, strict=True)}
    model = Several(tuple(result.model for result in found if result.model))
    files = {archive.FILE_NAME: (file := archive.to_bytes(model))}
    overview = Overview.of_several(model, [result.analysis for result in found], file, settings.recorded())
    tables = {name: combined_tables([result]) for name, result in results.items()}
    for kind in ("rmse", "runs"):
        files[f"{kind}.csv"] = to_csv(by_target((name, own[kind]) for name, own in tables.items()))
    return _Parts(model, overview, files, metrics.of_targets(results))


def _result(dataset: Dataset, settings: RunSettings) -> SeedResult:
    with named_in_errors(dataset):
        _ = (fitted := _fit(dataset, settings)).model  # It raises if training has diverged.
    return SeedResult.of(fitted, settings.seed)


def _fit(dataset: Dataset, settings: RunSettings) -> Fit:
    rng, splitter, request = np.random.default_rng(settings.seed), settings.splitter, settings.request
    return fit(
        dataset, settings, splitter, rng, request, label=settings.title, watch_test=settings.test_curve
    )
