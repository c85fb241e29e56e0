"""Whether the RMSE keeps within limits, with all the inputs or with some of them missing."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from nanova.anova.decomposition import with_missing
from nanova.anova.naming import parse_term
from nanova.base.protocols import Subset
from nanova.checks.error_drift import held_out_errors, new_design_effect
from nanova.checks.finding import AllowedRange, Finding, worst_finding
from nanova.checks.row_summary import RowSummary
from nanova.checks.standard_errors import Z_INTERVAL
from nanova.model.drift.reference import ErrorSums
from nanova.model.model import Model

_N_POINTS = 8192
_MIN_ROWS = 5


@dataclass(frozen=True)
class RmseExpectation:
    """The expectation that the RMSE keeps to a range.

    Attributes
    ----------
    missing
        The inputs to predict without, if any.
    allowed
        The range, in the target's units.
    """

    missing: Subset
    allowed: AllowedRange

    def check(self, model: Model, summary: RowSummary) -> Finding:
        """Check one target's RMSE on the new rows if there are any, and else on the fit's held-out rows.

        If the new rows may be the training rows, they can only count against the model.
        """
        without = f" without {', '.join(model.names[k] for k in self.missing)}" if self.missing else ""
        check = f"rmse{without} {self.allowed}"
        target = model.response.name
        errors = summary.scenario_errors.get((target, self.missing))
        if errors:
            finding = summary.unless_infinite(self._check_new_rows(check, model, summary, errors))
            if summary.mirrors_training():
                finding = worst_finding([self._check_held_out(check, model), finding])
        elif summary.n_rows:
            detail = f"The table has no finite value of {target!r}, so its error cannot be measured."
            return Finding(check, "undecided", np.nan, detail)
        else:
            finding = self._check_held_out(check, model)
        if blanks := _informative_blanks(model, self.missing):
            finding = finding._replace(
                detail=f"{finding.detail} That is by the default rule, under which an empty cell of "
                f"{' or '.join(blanks)} means what it did in training. --missing conditional may cost less."
            )
        return finding

    def _check_new_rows(self, check: str, model: Model, summary: RowSummary, errors: ErrorSums) -> Finding:
        rows = "the table"
        if errors.n_rows < summary.n_rows:
            rows = f"{errors.n_rows:,} of the table's {summary.n_rows:,} rows"
        detail = (
            f"On {rows}{', without weights,' if model.options.weighted_by else ''} it is {errors.rmse:.4g}"
        )
        if errors.n_rows < _MIN_ROWS:
            return Finding(
                check, "undecided", errors.rmse, f"{detail}, but a verdict takes {_MIN_ROWS} rows."
            )
        errors = replace(errors, design_effect=new_design_effect(summary))
        low, high = errors.rmse * _interval_factors(errors)
        if model.surrogate and not model.removed:  # By the triangle inequality, for the original.
            low = max(low - model.assessment.rmse, 0)
            high += model.assessment.rmse
            detail += " for the clone"
        detail += f", with an interval from {low:.4g} to {high:.4g}."
        return Finding(check, self.allowed.verdict(low, high), errors.rmse, detail)

    def _check_held_out(self, check: str, model: Model) -> Finding:
        measured = _measured_rmses(model)
        if obstacle := _why_unknown(model, self.missing, measured):
            detail = f"{obstacle} Give a table of new rows with their targets, to measure it."
            return Finding(check, "undecided", np.nan, detail)
        rmse, upper, detail = _bound_rmse(model, self.missing, measured)
        low, high = [rmse, upper] * _interval_factors(held_out_errors(model))
        detail += f" {rmse:.4g}, with an interval from {low:.4g} to {high:.4g}."
        if model.options.weighted_by:
            detail += f" Rows count by their weights in {model.options.weighted_by!r}."
        return Finding(check, self.allowed.verdict(low, high), rmse, detail).unless_warned(model, "error")


def _informative_blanks(model: Model, inputs: Subset) -> list[str]:
    """The names of those among the inputs whose empty cells mean something."""
    return [model.names[k] for k in inputs if (blank := model.inputs[k].blank) and blank.informative]


def _interval_factors(errors: ErrorSums) -> Float[np.ndarray, "2"]:
    """The factors from an RMSE to the ends of its interval. Var(log RMSE) = (kurtosis − 1) / (4 · rows)."""
    stderr = np.sqrt((errors.kurtosis - 1) / (4 * errors.n_independent))
    return np.exp(np.array([-Z_INTERVAL, Z_INTERVAL]) * stderr)


def _measured_rmses(model: Model) -> dict[Subset, float]:
    """The held-out RMSEs that the fit has measured under the default rule, by the missing inputs.

    No check passes by a correction that has lowered the reported RMSE.
    """
    measured: dict[Subset, float] = {(): max(model.held_out_rmse, model.assessment.rmse)}
    evaluation = model.assessment.evaluation
    if evaluation and evaluation.missing:
        table = evaluation.missing.value
        reads_blanks = "rmse_conditional" in table  # The table in a file of version 2 does not.
        for term, rmse in zip(table.missing, table.rmse_in_units, strict=True):
            missing = parse_term(term, model.names)
            if reads_blanks or not _informative_blanks(model, missing):
                measured[missing] = rmse
    return measured


def _why_unknown(model: Model, missing: Subset, measured: dict[Subset, float]) -> str | None:
    if model.removed:
        return "Terms were taken out, so the error is no longer measured."
    if model.surrogate:
        return "A clone does not know its original's error."
    if missing not in measured and _informative_blanks(model, missing):
        return "The fit has not measured this loss."
    return None


def _bound_rmse(model: Model, missing: Subset, measured: dict[Subset, float]) -> tuple[float, float, str]:
    """Bound the RMSE without these inputs, apart from sampling error. The text leads up to the lower bound.

    If they are independent of the others, MSE = held-out MSE + E[(f(x) − E[f | the others])²]. Otherwise the
    RMSE is at least that without some of them, and at most that without any input.
    """
    if missing in measured:
        return measured[missing], measured[missing], "On held-out rows it is"
    x = model.space.sample(_N_POINTS)
    changes = model.predict(x) - model.with_missing_rule("drop").predict(with_missing(x, missing))
    rmse = float(np.sqrt(measured[()] ** 2 + np.mean(changes**2)))
    if not model.component.scaled.is_dependent[list(missing)].any():
        return rmse, rmse, "The held-out error, and what these inputs add to the predictions, make it"
    lower = max(error for subset, error in measured.items() if set(subset) <= set(missing))
    without_any = model.assessment.rmse / np.sqrt(max(1 - model.assessment.r2, 1e-300))
    detail = (
        "The fit has not measured this loss, and these inputs depend on others. A table of new rows with "
        "their targets would settle it. It is at least"
    )
    return lower, max(rmse, lower, without_any), detail
