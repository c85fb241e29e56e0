"""What a run keeps of each seed's fit, and the run folder's files from one seed or several."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from nanova.base.defaults import HELD_OUT_FILE
from nanova.base.diagnostics import messages
from nanova.fitting.fit import Fit
from nanova.inference.trainer import TrainResult
from nanova.io.files import to_csv
from nanova.model.fitted import FittedModel
from nanova.reporting.analysis import Analysis
from nanova.reporting.html.page import Page
from nanova.reporting.tables import as_files, combined
from nanova.runs.config import RunSettings
from nanova.storage import archive


@dataclass(frozen=True)
class SeedResult:
    seed: int
    training: TrainResult  # The first fit.
    seconds: float  # Of training, over all starts, compilation included.
    model: FittedModel | None  # Unless training diverged.
    file: bytes  # The model's.
    analysis: Analysis
    page: Page
    errors: pd.DataFrame  # split, max_order, rmse
    scalars: dict[str, float]

    @classmethod
    def of(cls, fit: Fit, seed: int) -> Self:
        """A training that diverged has its learning curve, and no result."""
        first, splits, seconds = fit.stages.first, fit.stages.splits, fit.stages.seconds
        if fit.diverged:
            (analysis := Analysis()).add_learning_curve(first.history, None)
            encoding, n_rows = splits.encoding, {name: len(rows) for name, rows in splits.by_name.items()}
            source, warnings = (
                fit.delivery.request.source,
                [*fit.delivery.dataset.diagnostics, *first.warnings],
            )
            page = Page(
                source, encoding.target, encoding.inputs, n_rows, warnings, {}, encoding.measure_description
            )
            errors = pd.DataFrame({"split": list(n_rows), "max_order": "all", "rmse": np.nan})
            return cls(seed, first, seconds, None, b"", analysis, page, errors, {})
        model, analysis = fit.model, Analysis.of(fit.with_times())
        if (rows := fit.held_out_rows()) is not None:
            analysis.figure_files[f"figures/{HELD_OUT_FILE}"] = to_csv(rows)
        assert model.evaluation
        page = Page.of(model, analysis, file := archive.to_bytes(model))
        return cls(
            seed, first, seconds, model, file, analysis, page, model.evaluation.errors, _scalars(model)
        )

    @property
    def status(self) -> str:
        return "ok" if self.model else "diverged"


def _scalars(model: FittedModel) -> dict[str, float]:
    evaluation = model.evaluation
    assert evaluation
    scalars = {
        "r2": model.r2,
        "rmse_in_units": model.rmse,
        "linear_r2": evaluation.linear_r2,
        "interval_coverage": evaluation.interval_coverage,
        "interval_width": evaluation.interval_width,
        **evaluation.scores,
    }
    if model.has_indices:
        indices = model.indices
        scalars["superposition_dimension"] = indices.superposition_dimension
        scalars["truncation_dimension"] = indices.truncation_dimension
    return {name: value for name, value in scalars.items() if value is not None}


def combined_tables(results: list[SeedResult]) -> dict[str, pd.DataFrame]:
    """`rmse` and `runs` list every seed. The others are means over the seeds that have them."""
    errors = pd.concat(result.errors.assign(seed=result.seed, status=result.status) for result in results)
    return {
        "rmse": errors[["seed", "split", "max_order", "rmse", "status"]],
        **combined([result.analysis.tables for result in results]),
        "runs": pd.DataFrame(map(_run_row, results)).convert_dtypes(),
    }


def files_of(settings: RunSettings, results: list[SeedResult]) -> dict[str, bytes]:
    """The tables of all the seeds, and the model and figures of the first that did not diverge.

    runs.csv comes last, so that a folder which has it is complete.
    """
    fitted, tables = [result for result in results if result.model], combined_tables(results)
    shown = (fitted or results)[0]
    page = replace(shown.page, tables=tables, settings=settings.recorded())
    if page.verdict and len(results) > 1:
        means = pd.DataFrame(result.scalars for result in fitted).mean()
        verdict = replace(
            page.verdict,
            r2=means.r2,
            rmse=means.rmse_in_units,
            linear_r2=means.get("linear_r2"),
            scores={name: means[name] for name in page.verdict.scores},
        )
        page = replace(page, verdict=verdict, n_seeds=len(fitted))
    return {
        "config.yaml": settings.to_yaml().encode(),
        "report.html": page.render(),
        **shown.analysis.figure_files,
        **({archive.FILE_NAME: shown.file} if shown.model else {}),
        **as_files(tables),
    }


def _run_row(result: SeedResult) -> dict[str, object]:
    training, page = result.training, result.page
    return {
        "seed": result.seed,
        "status": result.status,
        "stopped": training.stopped,
        "steps": training.history.step.iloc[-1],
        "best_step": training.best_step,
        "seconds": result.seconds,
        "n_parameters": training.network.n_parameters,
        "n_inputs": len(page.columns),
        **{f"n_{name}": count for name, count in (page.n_rows or {}).items()},
        "measure": page.measure,
        "warnings": " ".join(messages(page.warnings)),
        **result.scalars,
        **{f"chose_{name}": choice for name, choice in training.choices.items()},
    }
