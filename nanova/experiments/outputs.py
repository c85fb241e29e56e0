"""`nanova fit` with several targets or a curve: its files, its metrics, and what it prints."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from nanova.base.defaults import WHOLE_CURVE
from nanova.data.dataset import Dataset
from nanova.experiments import metrics
from nanova.experiments.config import RunSettings
from nanova.experiments.results import SeedResult, combined_tables
from nanova.fitting.curve import fit_curve
from nanova.fitting.fit import fit
from nanova.fitting.several import named_in_errors
from nanova.io.files import to_csv
from nanova.model import storage
from nanova.model.outputs import Outputs, Several, by_target
from nanova.reporting.outputs import Overview
from nanova.training.helper import side_by_side


class OutputsResult(NamedTuple):
    model: Outputs
    overview: Overview
    files: dict[str, bytes]
    metrics: dict[str, float]

    @classmethod
    def of(cls, datasets: Sequence[Dataset], settings: RunSettings) -> Self:
        rng = np.random.default_rng(settings.seed)
        if datasets[0].samples:
            curve = fit_curve(datasets[0], settings, settings.splitter, rng, settings.request)
            overview = Overview.of(curve, file := storage.to_bytes(curve), settings.model_dump())
            inputs = overview.analysis.tables.get("inputs", pd.DataFrame(columns=["target"]))
            numbers = {
                "r2": curve.outline.r2,
                "rmse_in_units": curve.outline.rmse,
                "components": len(curve.components),
            }
            numbers |= metrics.of_inputs(inputs[inputs.target == WHOLE_CURVE])
            return cls(curve, overview, _files(settings, overview, file), numbers)
        jobs = [partial(_result, dataset, settings, deepcopy(rng)) for dataset in datasets]
        results = dict(
            zip((one.target.name for one in datasets), side_by_side(__name__, jobs, "target"), strict=True)
        )
        model = Several(tuple(result.model for result in results.values() if result.model))
        analyses = [result.analysis for result in results.values()]
        overview = Overview.of_several(
            model, analyses, file := storage.to_bytes(model), settings.model_dump()
        )
        tables = {name: combined_tables([result]) for name, result in results.items()}
        runs = {
            f"{kind}.csv": to_csv(by_target((name, own[kind]) for name, own in tables.items()))
            for kind in ("rmse", "runs")
        }
        return cls(model, overview, _files(settings, overview, file) | runs, metrics.of_targets(results))


def _result(dataset: Dataset, settings: RunSettings, rng: np.random.Generator) -> SeedResult:
    with named_in_errors(dataset):
        fitted = fit(
            dataset, settings, settings.splitter, rng, settings.request, watch_test=settings.test_curve
        )
        assert fitted.model  # It raises if training has diverged.
    return SeedResult.of(fitted, settings.seed)


def _files(settings: RunSettings, overview: Overview, file: bytes) -> dict[str, bytes]:
    return {"config.yaml": settings.to_yaml().encode(), storage.FILE_NAME: file, **overview.files}
