"""The work of `nanova fit`: from a table's datasets to the run's files, metrics and printed findings."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nanova.base.diagnostics import messages
from nanova.data.dataset import Dataset
from nanova.fitting.curve import fit_curve
from nanova.fitting.fit import fit_targets
from nanova.model.model import Model
from nanova.reporting.answers import Answer
from nanova.reporting.report import Report
from nanova.reporting.tables import stack_targets, to_csv_files
from nanova.reporting.text.console import wrap
from nanova.reporting.text.summaries import summarise_fit
from nanova.runs.background import RunOutput
from nanova.runs.config import RunSettings
from nanova.runs.metrics import index_metrics, target_metrics
from nanova.runs.results import (
    SeedResult,
    combine_tables,
    fit_seed,
    render_run,
    render_seeds,
)
from nanova.storage import archive
from nanova.trainers.interface import RunContext

Question = Callable[[Model], Answer | None]


def fit_table(
    datasets: Sequence[Dataset], settings: RunSettings, ask: Question = lambda _: None
) -> RunOutput:
    """Fit a curve, or else each dataset's target, and report the model with its answer to `ask`."""
    rng = np.random.default_rng(settings.seed)
    if datasets[0].curve:
        model = fit_curve(datasets[0], settings, settings.splitter, rng, settings.report_options)
        report = Report.from_model(model)
        metrics = {"r2": model.assessment.r2, "rmse_in_units": model.assessment.rmse}
        metrics |= {"components": len(model.components), **index_metrics(report.tables)}
    elif len(datasets) > 1:
        model, report, metrics = _fit_several(datasets, settings, rng)
    else:
        return _fit_one(datasets[0], settings, rng, ask)
    summary = _summarise(model, report, ask)
    return RunOutput(metrics, render_run(settings, report, archive.to_bytes(model)), summary)


def _summarise(model: Model, report: Report, ask: Question) -> str:
    """Put the findings in words, followed by any answer. That is also added to the report."""
    paragraphs = [summarise_fit(model, report.tables)]
    if answer := ask(model):
        report.add_answer(answer)
        paragraphs += [answer.text, *(wrap(f"warning: {warning}") for warning in answer.warnings)]
    return "\n\n".join(paragraphs)


def _fit_one(dataset: Dataset, settings: RunSettings, rng: np.random.Generator, ask: Question) -> RunOutput:
    """A single target has a learning curve to log, and has its files even if training diverges."""
    result = fit_seed(dataset, settings, rng, RunContext(settings.title, settings.test_curve))
    if result.model:
        summary = _summarise(result.model, result.report, ask)
    else:
        summary = " ".join(messages(result.training.warnings))
    files = render_seeds(settings, [result])
    return RunOutput(result.metrics(), files, summary, result.status, result.training.history)


def _fit_several(
    datasets: Sequence[Dataset], settings: RunSettings, rng: np.random.Generator
) -> tuple[Model, Report, dict[str, float]]:
    """Each target is reported by the process that fits it, so that the figures are drawn in parallel too."""
    finish = partial(SeedResult.from_fit, seed=settings.seed)
    arguments = datasets, settings, settings.splitter, rng, settings.report_options, finish, __name__
    results = fit_targets(*arguments, context=RunContext(settings.title, settings.test_curve))
    model = Model.join([result.model for result in results if result.model])
    report = Report.from_sections(model, [result.report for result in results])
    by_target = [combine_tables([result]) for result in results]
    tables = stack_targets(model.target_names, by_target)
    report.files |= to_csv_files({name: tables[name] for name in ("rmse", "runs")})
    return model, report, target_metrics(model.target_names, by_target)
