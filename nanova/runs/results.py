"""Fit one seed, and turn the results of one seed or several into a run's files and MLflow metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from nanova.base.defaults import HELD_OUT_FILE
from nanova.base.device import use_device
from nanova.base.diagnostics import messages
from nanova.data.dataset import Dataset
from nanova.fitting.fit import Fit, fit
from nanova.fitting.training import DivergedError
from nanova.inference.results import TrainResult
from nanova.io.files import to_csv
from nanova.model.model import Model
from nanova.reporting.report import Report
from nanova.reporting.tables import combine_seeds, to_csv_files
from nanova.runs.config import RunSettings
from nanova.runs.metrics import run_metrics
from nanova.storage import archive
from nanova.trainers.interface import RunContext


@dataclass(frozen=True)
class SeedResult:
    """What a run keeps of the fit of one target with one seed.

    Attributes
    ----------
    seed
        The seed.
    training
        How the training went.
    seconds
        The time of training, over all starts, without compilation.
    report
        Its tables and figures. If training diverged, there is only the learning curve.
    errors
        The columns split, max_order and rmse. If training diverged, rmse is NaN.
    model
        None if training diverged.
    model_file
        The model's file, or empty if there is no model.
    scores
        The numbers that sum up the model: its accuracy, its intervals and its effective dimensions.
    """

    seed: int
    training: TrainResult
    seconds: float
    report: Report
    errors: pd.DataFrame
    model: Model | None = None
    model_file: bytes = b""
    scores: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_fit(cls, fit: Fit, seed: int) -> Self:
        """Report a fit, and serialise its model."""
        report = Report.from_model(fit.with_times())
        if (rows := fit.held_out_rows()) is not None:
            report.files[f"figures/{HELD_OUT_FILE}"] = to_csv(rows)
        model = fit.model
        model_file = archive.to_bytes(model)
        evaluation = model.assessment.evaluation
        assert evaluation
        scores = {
            "r2": model.assessment.r2,
            "rmse_in_units": model.assessment.rmse,
            "linear_r2": evaluation.linear_r2,
            "interval_coverage": evaluation.interval_coverage,
            "interval_width": evaluation.interval_width,
            **evaluation.scores,
        }
        if model.assessment.has_indices:
            indices = model.overall_indices(model.options.max_order)
            scores["superposition_dimension"] = indices.superposition_dimension
            scores["truncation_dimension"] = indices.truncation_dimension
        if "penalty" in evaluation.history:
            by_step = evaluation.history.set_index("step").penalty
            scores["penalty"] = by_step[evaluation.best_step] * model.target.transform.scale**2
        measured = {name: value for name, value in scores.items() if value is not None}
        training, seconds = fit.trained.result, fit.trained.seconds
        return cls(seed, training, seconds, report, evaluation.errors, model, model_file, measured)

    @property
    def status(self) -> str:
        """Either "ok" or "diverged"."""
        return "ok" if self.model else "diverged"

    def metrics(self) -> dict[str, float]:
        """Return the scores, errors and indices as MLflow metrics."""
        return run_metrics(combine_tables([self]))

    def to_row(self) -> dict[str, object]:
        """Return this seed's line of runs.csv."""
        context = self.report.context
        return {
            "seed": self.seed,
            "status": self.status,
            "stopped": self.training.stopped,
            "steps": self.training.history.step.iloc[-1],
            "best_step": self.training.best_step,
            "seconds": self.seconds,
            "n_parameters": self.training.network.n_parameters,
            "n_inputs": len(context["columns"]),
            **{f"n_{split}": count for split, count in context["n_rows"].items()},
            "measure": context["measure"],
            "warnings": " ".join(messages(context["warnings"])),
            **self.scores,
            **{f"chose_{name}": choice for name, choice in self.training.choices.items()},
        }


def fit_seed(
    dataset: Dataset, settings: RunSettings, rng: np.random.Generator, run: RunContext
) -> SeedResult:
    """Fit a dataset of one target. A training that diverges is a result too, and raises no error.

    Parameters
    ----------
    dataset, settings
        The rows, and the settings of a single seed.
    rng
        Made from that seed. It may have sampled the dataset already.
    run
        What the run adds to the fit.
    """
    options = settings.report_options
    try:
        with use_device(settings.device):
            return SeedResult.from_fit(
                fit(dataset, settings, settings.splitter, rng, options, run), settings.seed
            )
    except DivergedError as error:
        training, splits = error.result, error.splits
    n_rows = {split: len(rows) for split, rows in (splits.holdout or splits.folds[0])._asdict().items()}
    context = {
        "source": options.source,
        "target": splits.encoding.target,
        "columns": splits.encoding.inputs,
        "n_rows": n_rows,
        "warnings": [*dataset.diagnostics, *training.warnings],
        "measure": splits.encoding.measure_description,
    }
    report = Report(context)
    report.add_learning_curve(training.history, None)
    errors = pd.DataFrame({"split": list(n_rows), "max_order": "all", "rmse": np.nan})
    return SeedResult(settings.seed, training, training.seconds or 0.0, report, errors)


def combine_tables(results: Sequence[SeedResult]) -> dict[str, pd.DataFrame]:
    """Return a run's tables. `rmse` and `runs` list every seed, and the others are means over the seeds.

    `runs` comes last, so that a folder which has runs.csv is complete.
    """
    errors = pd.concat(result.errors.assign(seed=result.seed, status=result.status) for result in results)
    return {
        "rmse": errors[["seed", "split", "max_order", "rmse", "status"]],
        **combine_seeds([result.report.tables for result in results]),
        "runs": pd.DataFrame(result.to_row() for result in results).convert_dtypes(),
    }


def render_seeds(settings: RunSettings, results: Sequence[SeedResult]) -> dict[str, bytes]:
    """Return a run's files: the tables of all seeds, and the model and figures of the first that has one."""
    successes = [result for result in results if result.model]
    shown = (successes or results)[0]
    tables = combine_tables(results)
    report = replace(shown.report, tables=tables, files=shown.report.files | to_csv_files(tables))
    if successes and len(results) > 1:
        means = pd.DataFrame(result.scores for result in successes).mean()
        verdict = report.context["verdict"]
        verdict = replace(verdict, r2=means.r2, rmse=means.rmse_in_units, linear_r2=means.get("linear_r2"))
        verdict = replace(verdict, scores={name: means[name] for name in verdict.scores})
        report.context = report.context | {"verdict": verdict, "n_seeds": len(successes)}
    return render_run(settings, report, shown.model_file)


def render_run(settings: RunSettings, report: Report, model_file: bytes) -> dict[str, bytes]:
    """Return the files of a run folder, by path. `model_file` is empty if training has diverged."""
    page = report.render(model_file, settings=settings.recorded())
    files = {"config.yaml": settings.to_yaml().encode(), "report.html": page}
    if model_file:
        files[archive.FILE_NAME] = model_file
    return files | report.files
