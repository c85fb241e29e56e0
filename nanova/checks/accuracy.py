"""Whether the error keeps within limits, with all the inputs or with some of them lost."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nanova.anova.decomposition import with_missing
from nanova.anova.naming import parse_term
from nanova.base.protocols import Subset
from nanova.checks.accumulate import Tally
from nanova.checks.error_drift import at_fitting
from nanova.checks.expectations import Error
from nanova.checks.mean_interval import USUAL
from nanova.checks.result import Finding, Limit, worst
from nanova.model.drift.reference import ErrorSums
from nanova.model.model import Model

_POINTS = 8192
_FEWEST = 5  # Rows, to measure an error by.
_MEASURE = "Give a table of new rows with their targets, to measure it."


def check_error(model: Model, expectation: Error, tally: Tally, place: int) -> Finding:
    """The error on the new rows, if any were given, and else that on the fit's held-out rows.

    `place` is that of the model's target in the tally. If the new rows may be the training rows, they can
    only count against the model.
    """
    lost, limit = expectation
    check = "rmse" + f" without {', '.join(model.names[k] for k in lost)}" * bool(lost) + f" {limit}"
    if not tally.n_rows:
        found = [_held_out(check, model, limit, lost)]
    elif errors := tally.with_losses.get((place, lost)):
        errors = replace(errors, design_effect=at_fitting(tally.model).design_effect)
        found = [_held_out(check, model, limit, lost)] if tally.mirrors_training else []
        found.append(tally.unless_infinite(_on_table(check, model, limit, errors, tally.n_rows)))
    else:
        why = f"The table has no finite value of {model.response.name!r}, so its error cannot be measured."
        return Finding(check, "undecided", np.nan, why)
    finding = next(one for one in found if one.verdict == worst(one.verdict for one in found))
    if blanks := _informative_blanks(model, lost):
        remark = (
            f" That is by the default rule, under which an empty cell of {' or '.join(blanks)} means what it "
            "did in training. --missing conditional may cost less."
        )
        return finding._replace(detail=finding.detail + remark)
    return finding


def _informative_blanks(model: Model, lost: Subset) -> list[str]:
    return [model.names[k] for k in lost if (blank := model.inputs[k].blank) and blank.informative]


def _on_table(check: str, model: Model, limit: Limit, errors: ErrorSums, n_rows: int) -> Finding:
    low, high = errors.rmse * _reach(errors)
    rows = "the table" if errors.n_rows == n_rows else f"{errors.n_rows:,} of the table's {n_rows:,} rows"
    detail = f"On {rows}{', without weights,' * bool(model.options.weighted_by)} it is {errors.rmse:.4g}"
    if errors.n_rows < _FEWEST:
        return Finding(check, "undecided", errors.rmse, f"{detail}, but it takes {_FEWEST} rows to judge by.")
    if model.surrogate and not model.removed:  # By the triangle inequality.
        low, high = max(low - model.assessment.rmse, 0), high + model.assessment.rmse
        detail += " for the clone"
    return Finding(check, limit.verdict(low, high), errors.rmse, detail + _between(low, high))


def _held_out(check: str, model: Model, limit: Limit, lost: Subset) -> Finding:
    if model.removed:
        return Finding(
            check,
            "undecided",
            np.nan,
            f"Terms were taken out, so the error is no longer measured. {_MEASURE}",
        )
    if model.surrogate:
        return Finding(check, "undecided", np.nan, f"A clone does not know its original's error. {_MEASURE}")
    measured = _measured(model)
    if lost not in measured and _informative_blanks(model, lost):
        return Finding(check, "undecided", np.nan, f"The fit has not measured this loss. {_MEASURE}")
    (value, least, most), detail = _expected(model, lost, measured)
    low, high = [least, most] * _reach(at_fitting(model))
    weighted = f" Rows count by their weights in {model.options.weighted_by!r}." * bool(
        model.options.weighted_by
    )
    finding = Finding(check, limit.verdict(low, high), value, detail + _between(low, high) + weighted)
    return finding.unless_warned(model, "error")


def _between(low: float, high: float) -> str:
    return f", with an interval from {low:.4g} to {high:.4g}."


def _reach(errors: ErrorSums) -> np.ndarray:
    """The factors from an RMSE to its bounds. log RMSE has the variance (kurtosis − 1) / (4 · rows)."""
    return np.exp(np.array([-USUAL, USUAL]) * np.sqrt((errors.kurtosis - 1) / (4 * errors.n_independent)))


def _measured(model: Model) -> dict[Subset, float]:
    """The held-out RMSE under the default rule, by the inputs that are lost."""
    if not (model.assessment.evaluation and model.assessment.evaluation.missing):
        return {(): model.assessment.rmse}
    table = model.assessment.evaluation.missing.value
    losses = (parse_term(term, model.names) for term in table.missing)
    reads_blanks = "rmse_conditional" in table  # That of a file of version 2 does not.
    return {(): model.assessment.rmse} | {
        lost: error
        for lost, error in zip(losses, table.rmse_in_units, strict=True)
        if reads_blanks or not _informative_blanks(model, lost)
    }


def _expected(
    model: Model, lost: Subset, measured: Mapping[Subset, float]
) -> tuple[tuple[float, float, float], str]:
    """The error on rows like the fitted ones, and the least and the most that it could be but for chance."""
    if lost in measured:
        return (measured[lost],) * 3, f"On held-out rows it is {measured[lost]:.4g}"
    rmse, x = model.assessment.rmse, model.space.sample(_POINTS)
    changes = model.predict(x) - model.with_missing_rule("drop").predict(with_missing(x, lost))
    value = float(np.sqrt(rmse**2 + np.mean(changes**2)))
    if not model.component.scaled.is_dependent[list(lost)].any():
        detail = f"The held-out error, and what these inputs add to the predictions, make it {value:.4g}"
        return (value, value, value), detail
    least = max(error for subset, error in measured.items() if set(subset) <= set(lost))
    most = max(value, least, rmse / np.sqrt(max(1 - model.assessment.r2, 1e-300)))  # With no input at all.
    return (least, least, most), (
        "The fit has not measured this loss, and these inputs depend on others. A table of new rows with "
        f"their targets would settle it. It is at least {least:.4g}"
    )
