"""Whether new rows' inputs are like those of the training rows, and what that does to the mean prediction.

Both tables are samples, `new` and `old`, so each test allows for the sampling error of both. `alpha` is the
significance level. A test of one input divides it by the number of inputs (Bonferroni).
"""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy import stats

from nanova.base.protocols import PerRow
from nanova.checks.finding import Finding, fail_if
from nanova.checks.row_summary import RowSummary
from nanova.data.conditions import format_value
from nanova.model.drift.reference import InputBins
from nanova.model.inputs import Input

_RARE = 5  # Rows. If no category has fewer, the training rows are taken to have shown them all.
_TAIL_INDEX = 3  # The power at which a tail may fall off, beyond the training values.
_MAX_LISTED = 5
_MIN_EDGES = 9  # With fewer, an input has too many ties to be fitted by a smooth distribution.

Counts = Float[np.ndarray, " bins"]


def check_distributions(summary: RowSummary, alpha: float) -> list[Finding]:
    """Test each input for a change of its distribution.

    A finding's value is the change of the input's mean SHAP value. SHAP values add up to the prediction, so
    these add up to the change of its mean.
    """
    inputs = summary.model.inputs
    reference = summary.choose_reference()
    if not reference:
        why = "A file of format version 1 does not hold the training rows' distribution. Fit the table again."
        return [Finding("drift", "undecided", np.nan, why)]
    changes = np.full(len(inputs), np.nan)
    if summary.moments and summary.moments.mean_shap is not None:
        old = reference.moments
        changes = summary.moments.mean_shap - (old.mean_shap if old and old.mean_shap is not None else 0)
    findings = []
    for k, entry in enumerate(inputs):
        if summary.is_absent[k]:
            p_value, detail = 0.0, "The table has no such column."
        else:
            p_value, detail = _compare_counts(
                entry, reference.bins[k], reference.counts[k], summary.counts[k]
            )
            if k in summary.serial_rows and not entry.column.levels:
                p_level = _test_level(reference.bins[k], reference.counts[k], summary.serial_rows[k])
                p_value = min(p_value, 2 * p_level)
        verdict = fail_if(p_value < alpha / len(inputs))
        findings.append(
            Finding(f"drift of {entry.column.name}", verdict, changes[k], detail, is_per_input=True)
        )
    return findings


def _compare_counts(entry: Input, bins: InputBins, old: Counts, new: Counts) -> tuple[float, str]:
    """Find the p-value of the difference between two histograms, and put the clearest difference in words.

    Fisher's exact test compares the rows in each of several regions. A rank test adds power against a shift.
    """
    labels, masks = zip(*_regions(entry, bins), strict=True)
    totals = np.array([old.sum(), new.sum()])
    shares = np.array([np.array(masks) @ counts for counts in (old, new)]) / totals[:, None]
    effective_sizes = np.maximum(1, np.round(totals / bins.design_effect))
    old_inside, new_inside = np.round(shares * effective_sizes[:, None])
    null = stats.hypergeom(effective_sizes.sum(), old_inside + new_inside, effective_sizes[1])
    p_values = 2 * np.minimum(null.cdf(new_inside), null.sf(new_inside - 1))
    n = np.lexsort([-np.abs(shares[0] - shares[1]), p_values.clip(1e-12)])[0]  # Ties go to the larger change.
    p_value = p_values[n] * len(labels)
    if not entry.column.levels:
        p_value = min(p_value, _rank_sum_test(old[:-1] / bins.design_effect, new[:-1] / bins.design_effect))
    before, now = shares[:, n]
    return 2 * p_value, f"It is {labels[n]} in {before:.0%} of the training rows, and in {now:.0%} of these."


def _regions(entry: Input, bins: InputBins) -> Iterator[tuple[str, Bool[np.ndarray, " bins"]]]:
    """Each category, or a number's lower tails and central intervals; and the empty cells."""
    index = np.arange(bins.size)
    last = bins.size - 2  # The bin after it holds the empty cells.
    if entry.column.levels:
        for n in range(len(entry.column.levels)):
            yield format_value(entry.column, n), index == n
    else:
        for n, edge in enumerate(bins.edges):
            yield f"below {edge:.5g}", index <= n
            if 2 * n + 1 < len(bins.edges):
                yield f"between {edge:.5g} and {bins.edges[-1 - n]:.5g}", (n < index) & (index < last - n)
    yield "empty or unknown" if entry.column.levels else "empty", index > last


def _rank_sum_test(old: Counts, new: Counts) -> float:
    """Wilcoxon's p-value, by midranks. It is 1 if most values are tied, as the normal approximation fails."""
    both = old + new
    if min(old.sum(), new.sum()) < 1 or both.max() > both.sum() / 2:
        return 1.0
    ranks = (both.cumsum() - both / 2) / both.sum() - 1 / 2
    variance = both @ ranks**2 / (both.sum() - 1) * (1 / old.sum() + 1 / new.sum())
    return 2 * stats.norm.sf(abs(ranks @ (new / new.sum() - old / old.sum())) / np.sqrt(variance))


def _test_level(bins: InputBins, old: Counts, values: PerRow) -> float:
    """The p-value of the median of a serial stretch, by a t test of its normal score.

    A short stretch counts as so few rows that no ranks are significant, however far it has moved. The score z
    follows value = median + scale · (exp(skew · z) − 1) / skew, through three of the training quantiles. That
    is a log-normal on the side of the longer tail, and a normal on the other.
    """
    values = values[~np.isnan(values)]
    if len(bins.edges) < _MIN_EDGES or not len(values):
        return 1.0
    n_old = old[:-1].sum()
    scores = stats.norm.ppf(old[:-2].cumsum() / n_old)
    reach = min(-scores[0], scores[-1])
    if reach < 1:  # A tail is all ties.
        return 1.0
    low, median, high = np.interp([-reach, 0, reach], scores, bins.edges)
    change = np.median(values) - median
    side, other = (high - median, median - low) if change > 0 else (median - low, high - median)
    skew = max(np.log(side / other), 1e-6) / reach
    z = np.log1p(abs(change) / side * np.expm1(skew * reach)) / skew
    n_old, n_new = np.maximum(1, np.array([n_old, len(values)]) / bins.design_effect)
    return 2 * stats.t.sf(z / np.sqrt(1 / n_old + 1 / n_new), n_old)


def check_range(summary: RowSummary, k: int, alpha: float) -> Finding:
    """Test whether input k leaves its training range more often, or further, than by chance.

    An unseen category counts as outside the range. The finding's value is the share of the rows outside.
    """
    entry = summary.model.inputs[k]
    check = f"range of {entry.column.name}"
    share = summary.n_outside[k] / summary.n_rows
    if share == 0:
        return Finding(check, "pass", share, "No row lies outside.", is_per_input=True)
    # A range is that of the rows, whatever their weights.
    old = summary.training.counts[k][:-1] if summary.training else np.array([summary.model.space.n_rows])
    rows = f"{summary.n_outside[k]:,} of {summary.n_rows:,} rows"
    # n values cut a distribution into n + 1 gaps, each as likely as any other. A number has two outer gaps.
    if entry.column.levels:
        n_outer_gaps = int(np.sum(old < _RARE))
        p_distance = 1.0
        detail = f"An unseen category is in {rows}."
    else:
        n_outer_gaps = 2
        p_distance = _test_distance(summary, k, max(old.sum(), 1))
        detail = f"The training rows go from {entry.low:.6g} to {entry.high:.6g}"
        detail += f", and these from {summary.lowest[k]:.6g} to {summary.highest[k]:.6g}. Outside: {rows}."
    n_old, n_new = (max(1, round(n / summary.bins[k].design_effect)) for n in (old.sum(), summary.n_rows))
    p_count = 0.0
    if n_outer_gaps:
        n_inner_gaps = max(n_old + 1 - n_outer_gaps, 1)
        p_count = stats.betabinom.sf(round(share * n_new) - 1, n_new, n_outer_gaps, n_inner_gaps)
    if 2 * min(p_count, p_distance) < alpha / len(summary.bins):
        return Finding(check, "fail", share, detail, is_per_input=True)
    return Finding(check, "pass", share, f"{detail} Chance can account for that.", is_per_input=True)


def _test_distance(summary: RowSummary, k: int, n_old: float) -> float:
    """The p-value of the value furthest out, if Pareto tails begin where the training values end."""
    entry = summary.model.inputs[k]
    distances = np.fmax([entry.low - summary.lowest[k], summary.highest[k] - entry.high], 0)
    with np.errstate(over="ignore"):
        furthest = (distances / (_TAIL_INDEX * summary.bins[k].tails).clip(1e-300)).max()
    return 2 * (summary.n_rows / n_old + 1 / n_old**0.5) * (1 + furthest) ** -_TAIL_INDEX


def check_mean_prediction(summary: RowSummary, drifts: Sequence[Finding], alpha: float) -> Finding | None:
    """Test whether the mean prediction has changed, and name the drifted inputs that have moved it most.

    `drifts` are the findings of `check_distributions`. The result is None if no earlier mean is known.
    """
    assert summary.moments
    model = summary.model
    new = summary.moments
    reference = summary.choose_reference()
    if not reference or (not reference.moments and new.mean_shap is None):
        return None
    old = reference.moments
    contributions = np.array([drift.value for drift in drifts])
    drifted = [k for k in np.argsort(-np.abs(contributions)) if drifts[k].verdict == "fail"]

    # Without the training rows' mean, the model's own stands in. The two may differ with no drift at all, so
    # a change then counts only if some input has drifted.
    change = new.mean - old.mean if old else contributions.sum()
    n_old = old.n_rows if old else model.space.n_rows
    variance = max(old.variance, new.variance) if old else new.variance
    # The rows of a group or a period are at most as alike in their predictions as in any input.
    variance *= max(bins.design_effect for bins in reference.bins) * (1 / n_old + 1 / new.n_rows)
    is_significant = abs(change) > stats.t.isf(alpha / 2, n_old + new.n_rows - 2) * np.sqrt(variance)

    subject = f"On the {model.link.scale_name} scale, it" if model.link.scale_name else "It"
    subject = "The mean over the curve" if model.curve else subject
    where = "on the training rows" if old else "over the inputs' distributions"
    detail = f"{subject} is {new.mean - change:.5g} {where}, and {new.mean:.5g} here."
    if listed := [k for k in drifted if not np.isnan(contributions[k])][:_MAX_LISTED]:
        parts = [f"{contributions[k]:+.3g} from {model.names[k]}" for k in listed]
        if len(listed) < len(drifts):
            parts.append(f"and {change - contributions[listed].sum():+.3g} from the other inputs")
        detail += f" Of the change, there is {', '.join(parts)}."
    return Finding("mean prediction", fail_if(is_significant and bool(old or drifted)), change, detail)
