"""Whether the errors on new rows are like the held-out errors of the fit.

Both are samples, `new` and `old`, so each test allows for the sampling error of both. `alpha` is a test's
significance level, and `floor` is an error too small to count.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import stats

from nanova.checks.error_patterns import check_error_pattern, find_broken_sensor
from nanova.checks.finding import Finding, fail_if
from nanova.checks.row_summary import RowSummary
from nanova.data.links import LOGIT
from nanova.inference.posterior import LEVEL
from nanova.model.drift.reference import ErrorSums
from nanova.model.model import Model

# Of the predictions' standard deviation. A fit that is closer than this may err several times more by chance.
_NEGLIGIBLE_ERROR = 1e-3
_N_POINTS = 256
_ASSUMED_KURTOSIS = 6
_ALPHA_AFTER_ALARM = 0.02  # Once the RMSE has failed, naming a cause adds no false alarm.


def has_held_out_error(model: Model) -> bool:
    """Tell whether the model knows its error. A surrogate knows only how far it is from its original."""
    return not (model.surrogate or np.isnan(held_out_errors(model).rmse))


def held_out_errors(model: Model) -> ErrorSums:
    """Get the unweighted held-out errors. A curve's sample, or a file of version 1, knows only their RMSE."""
    reference = model.assessment.drift_reference
    if reference and reference.value.errors:
        return reference.value.errors
    return _assumed_errors(model.assessment.rmse, max(model.n_independent, 2))


def new_design_effect(summary: RowSummary) -> float:
    """How many new errors count as one. They are as alike as the held-out ones, but have no weights."""
    errors = summary.training and summary.training.errors
    return errors.design_effect if errors else 1.0


def _assumed_errors(rmse: float, n_rows: int) -> ErrorSums:
    """Errors of this size, with no bias or pattern, and with the nominal coverage."""
    return ErrorSums(n_rows * np.array([1, 0, rmse**2, _ASSUMED_KURTOSIS * rmse**4]), n_rows * LEVEL)


def check_errors(summary: RowSummary, suspects: Collection[int], alpha: float) -> list[Finding]:
    """Test the RMSE, the bias, the intervals' coverage, and whether the errors follow an input.

    A model without a held-out error gets only the second and the last test, and a classifier has no coverage.

    Parameters
    ----------
    summary
        The new rows, of which some must have a target.
    suspects
        The inputs that have drifted or left their range.
    alpha
        The significance level of each test.
    """
    assert summary.errors
    model = summary.model
    new = summary.errors
    reference = summary.choose_reference()
    floor = _negligible_error(model)
    if not has_held_out_error(model):  # Take the old errors to have scattered as the new ones do.
        n_old = reference.counts[0].sum() if reference else model.space.n_rows
        old = _assumed_errors(np.sqrt(max(new.rmse**2 - new.bias**2, 0)), n_old)
        bias = _check_bias(old, new, floor, alpha, f"Their RMSE is {new.rmse:.4g}")
        return [bias, check_error_pattern(model, old, new, floor, suspects, alpha)]

    old = (reference and reference.errors) or held_out_errors(model)
    new = replace(new, design_effect=new_design_effect(summary))
    when = "at fitting"
    if reference is not summary.training:
        when += ", by the rows' weights"
    if model.removed:
        when += ", with all the terms"

    # A few rows lie outside the training ranges by chance. The model only guesses there, and their errors can
    # outweigh all others. So the other rows decide, unless some input is suspect.
    tested = new
    if summary.errors_in_range and summary.errors_in_range.n_rows and not suspects:
        tested = replace(summary.errors_in_range, design_effect=new.design_effect)
    rmse = _check_rmse(old, new, tested, floor, alpha, when)
    findings = [rmse, _check_bias(old, new, floor, alpha, f"The bias was {old.bias:.3g} {when}")]
    if model.link != LOGIT:
        findings.append(_check_coverage(old, new, floor, alpha, when))
    if rmse.verdict == "pass":
        findings.append(check_error_pattern(model, old, new, floor, suspects, alpha))
    else:
        sensor = find_broken_sensor(summary, suspects)
        findings.append(sensor or check_error_pattern(model, old, new, floor, suspects, _ALPHA_AFTER_ALARM))

    # A file of version 2 has no weighted sums. A clear bias without the weights shows that they are needed.
    lacks_weighted_sums = model.options.weighted_by and summary.training and not summary.training.weighted
    if lacks_weighted_sums and abs(old.bias) > _critical_t(old, alpha) * old.rmse / np.sqrt(
        old.n_independent
    ):
        reason = "the model file has the held-out errors only without their weights. Fit the table again."
        return [finding.undecided_because(reason) for finding in findings]
    return findings


def _check_rmse(
    old: ErrorSums, new: ErrorSums, tested: ErrorSums, floor: float, alpha: float, when: str
) -> Finding:
    """A one-sided test of log MSE, whose variance is (kurtosis − 1) / rows. `tested` is a part of `new`."""
    variance = (max(old.kurtosis, tested.kurtosis) - 1) * (1 / old.n_independent + 1 / tested.n_independent)
    limit = np.hypot(old.rmse, floor) * np.exp(_critical_t(old, alpha) * np.sqrt(variance) / 2)
    detail = f"The RMSE is {new.rmse:.4g}, and was {old.rmse:.4g} {when}."
    detail += f" Chance can account for up to {limit:.4g}."
    if (new.rmse > limit) != (tested.rmse > limit):
        detail += f" The rows within the training ranges decide, and there it is {tested.rmse:.4g}."
    return Finding("error", fail_if(tested.rmse > limit), new.rmse, detail)


def _check_bias(old: ErrorSums, new: ErrorSums, floor: float, alpha: float, context: str) -> Finding:
    """A two-sided t test of whether the mean error is further from zero than it was."""
    variance = max(new.rmse**2 - new.bias**2, old.rmse**2)
    stderr = np.sqrt(variance / new.n_independent + old.rmse**2 / old.n_independent + floor**2)
    limit = abs(old.bias) + _critical_t(old, alpha / 2) * stderr
    detail = f"The predictions are {abs(new.bias):.3g} too {'high' if new.bias > 0 else 'low'} on average."
    detail += f" {context}. Chance can account for up to {limit:.3g} either way."
    return Finding("bias", fail_if(abs(new.bias) > limit), new.bias, detail)


def _check_coverage(old: ErrorSums, new: ErrorSums, floor: float, alpha: float, when: str) -> Finding:
    """A beta-binomial test: the intervals were calibrated on a sample, so their true coverage is a beta."""
    old_coverage = old.covered / old.n_rows
    coverage = new.covered / new.n_rows
    expected = min(old_coverage, LEVEL)
    n_new = round(new.n_independent)
    n_old = old.n_independent / 2  # The same rows also set how the widths follow the prediction.
    n_covered = stats.betabinom(n_new, expected * n_old + 0.5, (1 - expected) * n_old + 0.5)
    limit = np.searchsorted(n_covered.pmf(np.arange(n_new + 1)).cumsum(), alpha) / n_new
    detail = (
        f"The {LEVEL:.0%} intervals hold {coverage:.1%} of the targets, and held {old_coverage:.1%} {when}."
    )
    detail += f" Chance can account for as few as {limit:.1%}."
    return Finding("coverage", fail_if(coverage < limit and new.rmse > floor), coverage, detail)


def _critical_t(old: ErrorSums, alpha: float) -> float:
    return stats.t.isf(alpha, max(old.n_independent - 1, 1))


def _negligible_error(model: Model) -> float:
    x = model.space.sample(_N_POINTS)
    # A curve's predictions are about as variable as its strongest component.
    predictions = model.components[0].evaluate(x) if model.curve else model.predict(x)
    return _NEGLIGIBLE_ERROR * float(predictions.std()) + 1e-150
