"""What a run keeps of each seed's fit, and the run folder's files from one seed or several."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from nanova.base.defaults import HELD_OUT_FILE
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
from nanova.storage import archive


@dataclass(frozen=True)
class SeedResult:
    seed: int
    training: TrainResult
    seconds: float  # Of training, over all starts, compilation included.
    model: Model | None  # Unless training diverged.
    file: bytes  # The model's.
    report: Report
    errors: pd.DataFrame  # split, max_order, rmse
    scalars: dict[str, float]

    @classmethod
    def of(cls, fit: Fit, seed: int) -> Self:
        model, report = fit.model, Report.from_model(fit.with_times())
        if (rows := fit.held_out_rows()) is not None:
            report.files[f"figures/{HELD_OUT_FILE}"] = to_csv(rows)
        assert model.assessment.evaluation
        errors = model.assessment.evaluation.errors
        return cls(
            seed,
            fit.trained.result,
            fit.trained.seconds,
            model,
            archive.to_bytes(model),
            report,
            errors,
            _scalars(model),
        )

    @property
    def status(self) -> str:
        return "ok" if self.model else "diverged"


def run_seed(dataset: Dataset, settings: RunSettings, rng: np.random.Generator, label: str) -> SeedResult:
    """Fit a dataset. A training that diverges has its learning curve, and no result."""
    started = time.perf_counter()
    try:
        how = settings, settings.splitter, rng, settings.report_options
        return SeedResult.of(fit(dataset, *how, label=label, monitor_test=settings.test_curve), settings.seed)
    except DivergedError as error:
        result, splits = error.result, error.splits
    n_rows = {name: len(rows) for name, rows in (splits.holdout or splits.folds[0])._asdict().items()}
    facts = {
        "source": settings.report_options.source,
        "target": splits.encoding.target,
        "columns": splits.encoding.inputs,
        "n_rows": n_rows,
        "warnings": [*dataset.diagnostics, *result.warnings],
        "measure": splits.encoding.measure_description,
    }
    report = Report(facts)
    report.add_learning_curve(result.history, None)
    errors = pd.DataFrame({"split": list(n_rows), "max_order": "all", "rmse": np.nan})
    return SeedResult(settings.seed, result, time.perf_counter() - started, None, b"", report, errors, {})


def _scalars(model: Model) -> dict[str, float]:
    evaluation = model.assessment.evaluation
    assert evaluation
    scalars = {
        "r2": model.assessment.r2,
        "rmse_in_units": model.assessment.rmse,
        "linear_r2": evaluation.linear_r2,
        "interval_coverage": evaluation.interval_coverage,
        "interval_width": evaluation.interval_width,
        **evaluation.scores,
    }
    if model.assessment.has_indices:
        indices = model.overall_indices(model.options.max_order)
        scalars["superposition_dimension"] = indices.superposition_dimension
        scalars["truncation_dimension"] = indices.truncation_dimension
    return {name: value for name, value in scalars.items() if value is not None}


def combined_tables(results: list[SeedResult]) -> dict[str, pd.DataFrame]:
    """`rmse` and `runs` list every seed. The others are means over the seeds that have them."""
    errors = pd.concat(result.errors.assign(seed=result.seed, status=result.status) for result in results)
    return {
        "rmse": errors[["seed", "split", "max_order", "rmse", "status"]],
        **combine_seeds([result.report.tables for result in results]),
        "runs": pd.DataFrame(map(_run_row, results)).convert_dtypes(),
    }


def files_of(settings: RunSettings, results: list[SeedResult]) -> dict[str, bytes]:
    """The tables of all the seeds, and the model and figures of the first that did not diverge.

    runs.csv comes last, so that a folder which has it is complete.
    """
    fitted, tables = [result for result in results if result.model], combined_tables(results)
    shown = (fitted or results)[0]
    report = replace(shown.report, tables=tables, files=shown.report.files | to_csv_files(tables))
    if fitted and len(results) > 1:
        means = pd.DataFrame(result.scalars for result in fitted).mean()
        verdict = replace(
            report.context["verdict"],
            r2=means.r2,
            rmse=means.rmse_in_units,
            linear_r2=means.get("linear_r2"),
            scores={name: means[name] for name in report.context["verdict"].scores},
        )
        report.context = report.context | {"verdict": verdict, "n_seeds": len(fitted)}
    return run_files(settings, report, shown.file)


def run_files(settings: RunSettings, report: Report, model_file: bytes) -> dict[str, bytes]:
    """The files of a run folder. `model_file` is empty if training has diverged."""
    return {
        "config.yaml": settings.to_yaml().encode(),
        "report.html": report.render(model_file, settings=settings.recorded()),
        **({archive.FILE_NAME: model_file} if model_file else {}),
        **report.files,
    }


def _run_row(result: SeedResult) -> dict[str, object]:
    training, facts = result.training, result.report.context
    return {
        "seed": result.seed,
        "status": result.status,
        "stopped": training.stopped,
        "steps": training.history.step.iloc[-1],
        "best_step": training.best_step,
        "seconds": result.seconds,
        "n_parameters": training.network.n_parameters,
        "n_inputs": len(facts["columns"]),
        **{f"n_{name}": count for name, count in facts["n_rows"].items()},
        "measure": facts["measure"],
        "warnings": " ".join(messages(facts["warnings"])),
        **result.scalars,
        **{f"chose_{name}": choice for name, choice in training.choices.items()},
    }
