"""Whether the error keeps within limits, with all the inputs or with some of them lost."""

from dataclasses import replace

import numpy as np

from nanova.anova.decomposition import hidden
from nanova.anova.naming import subset_of
from nanova.base.protocols import Subset
from nanova.model.baseline import Errors
from nanova.model.fitted import FittedModel
from nanova.studies.checks.doubt import USUAL
from nanova.studies.checks.expectations import Error
from nanova.studies.checks.finding import Finding, Limit, worst
from nanova.studies.checks.service import at_fitting

_POINTS = 8192
_FEWEST = 5  # Rows, to measure an error by.
_MEASURE = "Give a table of new rows with their targets, to measure it."


def check_error(
    model: FittedModel, expectation: Error, on_table: Errors | None, *, is_suspect: bool
) -> Finding:
    """`on_table` are the errors on new rows, with those inputs lost. They count if there are any. If the rows
    may be the training rows, they can only count against the model."""
    lost, limit = expectation
    check = "rmse" + f" without {', '.join(model.names[k] for k in lost)}" * bool(lost) + f" {limit}"
    found = [_on_table(check, model, limit, on_table)] if on_table else []
    if is_suspect or not found:
        found.insert(0, _held_out(check, model, limit, lost))
    finding = next(one for one in found if one.verdict == worst(one.verdict for one in found))
    if blanks := [model.names[k] for k in lost if (blank := model.inputs[k].blank) and blank.telling]:
        remark = (
            f" That needs --missing conditional: otherwise an empty cell of {' or '.join(blanks)} means what "
            "it did in training."
        )
        return finding._replace(detail=finding.detail + remark)
    return finding


def _on_table(check: str, model: FittedModel, limit: Limit, errors: Errors) -> Finding:
    low, high = errors.rmse * _reach(errors)
    detail = f"On the table{', without weights,' * bool(model.request.weighted_by)} it is {errors.rmse:.4g}"
    if errors.n_rows < _FEWEST:
        return Finding(check, "undecided", errors.rmse, f"{detail}, but it takes {_FEWEST} rows to judge by.")
    if model.cloning and not model.removed:  # By the triangle inequality.
        low, high, detail = max(low - model.rmse, 0), high + model.rmse, f"{detail} for the clone"
    return Finding(check, limit.verdict(low, high), errors.rmse, detail + _between(low, high))


def _held_out(check: str, model: FittedModel, limit: Limit, lost: Subset) -> Finding:
    if model.removed:
        return Finding(
            check,
            "undecided",
            np.nan,
            f"Terms were taken out, so the error is no longer measured. {_MEASURE}",
        )
    if model.cloning:
        return Finding(check, "undecided", np.nan, f"A clone does not know its original's error. {_MEASURE}")
    (value, least, most), detail = _expected(model, lost)
    low, high = [least, most] * _reach(at_fitting(model))
    weighted = f" Rows count by their weights in {model.request.weighted_by!r}." * bool(
        model.request.weighted_by
    )
    return Finding(check, limit.verdict(low, high), value, detail + _between(low, high) + weighted)


def _between(low: float, high: float) -> str:
    return f", with an interval from {low:.4g} to {high:.4g}."


def _reach(errors: Errors) -> np.ndarray:
    """The factors from an RMSE to its bounds. log RMSE has the variance (kurtosis − 1) / (4 · rows)."""
    return np.exp(np.array([-USUAL, USUAL]) * np.sqrt((errors.kurtosis - 1) / (4 * errors.n_independent)))


def _expected(model: FittedModel, lost: Subset) -> tuple[tuple[float, float, float], str]:
    """The error on rows like the fitted ones, and the least and the most that it could be but for chance."""
    measured: dict[Subset, float] = {(): model.rmse}
    if model.evaluation and model.evaluation.missing:
        table = model.evaluation.missing.value
        measured |= {
            subset_of(term, model.names): error
            for term, error in zip(table.missing, table.rmse_in_units, strict=True)
        }
    if lost in measured:
        return (measured[lost],) * 3, f"On held-out rows it is {measured[lost]:.4g}"
    x, independent = model.sample(_POINTS), replace(model, joint=None)
    value = float(
        np.sqrt(model.rmse**2 + np.mean((model.predict(x) - independent.predict(hidden(x, lost))) ** 2))
    )
    if not model.scaled.informed[list(lost)].any():
        detail = f"The held-out error, and what these inputs add to the predictions, make it {value:.4g}"
        return (value, value, value), detail
    least = max(error for subset, error in measured.items() if set(subset) <= set(lost))
    most = max(value, least, model.rmse / np.sqrt(max(1 - model.r2, 1e-300)))  # With no input at all.
    return (least, least, most), (
        "The fit has not measured this loss, and these inputs depend on others. A table of new rows with "
        f"their targets would settle it. It is at least {least:.4g}"
    )
