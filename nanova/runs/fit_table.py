"""What `nanova fit` makes of its datasets: a run's files and metrics, and the findings to print."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from nanova.base.diagnostics import messages
from nanova.data.dataset import Dataset
from nanova.fitting.curve import fit_curve
from nanova.fitting.fit import fit_targets
from nanova.model.model import Model
from nanova.reporting.report import Report
from nanova.reporting.tables import stack_targets, to_csv_files
from nanova.reporting.text.summaries import summarise_fit
from nanova.runs import metrics
from nanova.runs.background import RunOutput
from nanova.runs.config import RunSettings
from nanova.runs.results import SeedResult, combined_tables, files_of, run_files, run_seed
from nanova.storage import archive


def fit_table(datasets: Sequence[Dataset], settings: RunSettings) -> RunOutput:
    """Fit a curve, or else each dataset's target, and report the model."""
    how = settings, settings.splitter, np.random.default_rng(settings.seed), settings.report_options
    if datasets[0].curve:
        model = fit_curve(datasets[0], *how)
        report = Report.from_model(model)
        numbers = {
            "r2": model.assessment.r2,
            "rmse_in_units": model.assessment.rmse,
            "components": len(model.components),
        }
        return _output(
            settings, model, report, numbers | metrics.of_inputs(report.tables.get("inputs", pd.DataFrame()))
        )

    if len(datasets) == 1:
        return _output_of_one(settings, run_seed(datasets[0], settings, how[2], settings.title))
    finish = partial(SeedResult.of, seed=settings.seed)
    results = fit_targets(
        datasets, *how, finish, __name__, label=settings.title, monitor_test=settings.test_curve
    )
    model = Model.join([result.model for result in results if result.model])
    report = Report.from_sections(model, [result.report for result in results])
    tables = stack_targets(model.target_names, [combined_tables([result]) for result in results])
    report.files |= to_csv_files({name: tables[name] for name in ("rmse", "runs")})
    return _output(settings, model, report, metrics.of_targets(model.target_names, results))


def _output(settings: RunSettings, model: Model, report: Report, numbers: dict[str, float]) -> RunOutput:
    files = run_files(settings, report, archive.to_bytes(model))
    return RunOutput(settings.title, settings.recorded(), numbers, files, summarise_fit(model, report.tables))


def _output_of_one(settings: RunSettings, result: SeedResult) -> RunOutput:
    """It has a learning curve to log, and has its files even if training has diverged."""
    training = result.training
    summary = (
        summarise_fit(result.model, result.report.tables)
        if result.model
        else " ".join(messages(training.warnings))
    )
    files = files_of(settings, [result])
    numbers = metrics.of_seed(result)
    return RunOutput(
        settings.title, settings.recorded(), numbers, files, summary, result.status, training.history
    )
