"""Whether new rows' inputs are like those of the training rows, and what that does to the mean prediction.

Both tables are samples, so each test allows for the chance in both. `risk` is how often it may raise an alarm
if they come from one source.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy import stats

from nanova.checks.accumulate import Tally
from nanova.checks.result import Finding, unless
from nanova.model.drift.reference import InputBins
from nanova.model.inputs import Input
from nanova.questions.parse_conditions import format_value

_RARE = 5  # Rows. If no category has fewer, the training rows have shown them all.
_TAIL = 3  # The power at which a tail may fall off, beyond the training values.
_LISTED = 5


class _Part(NamedTuple):
    words: str
    bins: Bool[np.ndarray, " bins"]


def check_drift(tally: Tally, risk: float) -> list[Finding]:
    """A finding's value is its input's part in the change of the mean prediction."""
    inputs, baseline = tally.model.inputs, tally.baseline
    if not baseline:
        why = "A file of format version 1 does not hold the training rows' distribution. Fit the table again."
        return [Finding("drift", "undecided", np.nan, why)]

    def finding(k: int, part: float) -> Finding:
        entry = inputs[k]
        chance, detail = (
            (0.0, "The table has no such column.")
            if tally.absent[k]
            else _drift(entry, baseline.bins[k], baseline.counts[k], tally.counts[k])
        )
        return Finding(
            f"drift of {entry.column.name}",
            unless(chance < risk / len(inputs)),
            part,
            detail,
            kind="input_drift",
        )

    return list(map(finding, range(len(inputs)), _parts(tally)))


def check_ranges(tally: Tally, risk: float) -> Iterator[tuple[int, Finding]]:
    """Each with its input's place. A finding's value is the share of the rows that lie outside."""
    training = tally.training  # A range is that of the rows, unweighted.
    for k, entry in enumerate(tally.model.inputs):
        if tally.absent[k]:  # Its drift fails, and it has no range to pass.
            continue
        old = training.counts[k][:-1] if training else np.array([tally.model.space.n_rows])
        count, rows = tally.n_outside[k], f"{tally.n_outside[k]:,} of {tally.n_rows:,} rows"
        if entry.column.levels:
            n_gaps, by_distance, detail = int(np.sum(old < _RARE)), 1.0, f"An unseen category is in {rows}."
        else:
            n_gaps, by_distance = 2, _chance_of_reach(tally, k, old.sum())
            detail = (
                f"The training rows go from {entry.low:.6g} to {entry.high:.6g}, and these from "
                f"{tally.lowest[k]:.6g} to {tally.highest[k]:.6g}. Outside: {rows}."
            )
        # n values cut a distribution into n + 1 gaps, each as likely as any other. Some lie outside them.
        n_old, n_new = (max(1, round(n / tally.bins[k].design_effect)) for n in (old.sum(), tally.n_rows))
        by_count = n_gaps and stats.betabinom.sf(
            round(count / tally.n_rows * n_new) - 1, n_new, n_gaps, max(n_old + 1 - n_gaps, 1)
        )
        alarm = count and 2 * min(by_count, by_distance) < risk / len(tally.bins)
        detail = detail + " Chance can account for that." * (not alarm) if count else "No row lies outside."
        yield (
            k,
            Finding(
                f"range of {entry.column.name}",
                unless(alarm),
                count / tally.n_rows,
                detail,
                kind="input_range",
            ),
        )


def check_level(tally: Tally, drifts: Sequence[Finding], risk: float) -> Iterator[Finding]:
    model, baseline, new, parts = tally.model, tally.baseline, tally.level, _parts(tally)
    old = baseline and baseline.moments
    assert new
    if not old and (new.mean_shap is None or not baseline):
        return
    # Without the training rows' own mean, the model's stands in. It may differ from theirs with no drift at
    # all.
    change, start = (
        (new.mean - old.mean, "on the training rows")
        if old
        else (parts.sum(), "over the inputs' distributions")
    )
    n_old = old.n_rows if old else model.space.n_rows
    variance = max(old.variance, new.variance) if old else new.variance
    # The rows of a group or a period are as much alike in their predictions as in any input, at most.
    variance *= max(bins.design_effect for bins in (baseline or tally).bins) * (1 / n_old + 1 / new.n_rows)
    is_clear = abs(change) > stats.t.isf(risk / 2, n_old + new.n_rows - 2) * np.sqrt(variance)
    alarm = is_clear and (old or any(drift.verdict == "fail" for drift in drifts))
    what = f"On the {model.link.scale_name} scale, it" if model.link.scale_name else "It"
    what = "The mean over the curve" if model.curve else what
    detail = f"{what} is {new.mean - change:.5g} {start}, and {new.mean:.5g} here."
    drifted = [
        k for k in np.argsort(-np.abs(parts)) if drifts[k].verdict == "fail" and not np.isnan(parts[k])
    ][:_LISTED]
    if drifted:
        listed = ", ".join(f"{parts[k]:+.3g} from {model.names[k]}" for k in drifted)
        others = f", and {change - parts[drifted].sum():+.3g} from the other inputs" * (
            len(drifted) < len(parts)
        )
        detail += f" Of the change, there is {listed}{others}."
    yield Finding("mean prediction", unless(alarm), change, detail)


def _parts(tally: Tally) -> np.ndarray:
    """SHAP values add up to the prediction, so the changes of their means add up to the change of its
    mean."""
    new, old = tally.level, tally.baseline and tally.baseline.moments
    if not new or new.mean_shap is None:
        return np.full(len(tally.bins), np.nan)
    return new.mean_shap - (old.mean_shap if old and old.mean_shap is not None else 0)


def _drift(entry: Input, bins: InputBins, old: np.ndarray, new: np.ndarray) -> tuple[float, str]:
    """The chance of a difference so large, and the clearest one in words. Fisher's exact test compares the
    rows in each of some parts of the input's values. A rank test adds power against a shift."""
    parts = list(_parts_of(entry, bins))
    inside, totals = np.array([part.bins for part in parts]), np.array([old.sum(), new.sum()])
    shares = np.array([inside @ old, inside @ new]) / totals[:, None]
    sizes = np.maximum(1, np.round(totals / bins.design_effect))
    before, now = np.round(shares * sizes[:, None])
    drawn = stats.hypergeom(sizes.sum(), before + now, sizes[1])
    chances = 2 * np.minimum(drawn.cdf(now), drawn.sf(now - 1))
    n = np.lexsort([-np.abs(shares[0] - shares[1]), chances.clip(1e-12)])[0]
    by_ranks = (
        1.0
        if entry.column.levels
        else _chance_by_ranks(old[:-1] / bins.design_effect, new[:-1] / bins.design_effect)
    )
    detail = (
        f"It is {parts[n].words} in {shares[0, n]:.0%} of the training rows, and in {shares[1, n]:.0%} of "
        "these."
    )
    return 2 * min(chances[n] * len(parts), by_ranks), detail


def _parts_of(entry: Input, bins: InputBins) -> Iterator[_Part]:
    place, edges, last = np.arange(bins.size), bins.edges, bins.size - 2
    for n in range(len(entry.column.levels)):
        yield _Part(format_value(entry.column, n), place == n)
    for n in () if entry.column.levels else range(len(edges)):
        yield _Part(f"below {edges[n]:.5g}", place <= n)
        if 2 * n + 1 < len(edges):
            yield _Part(f"between {edges[n]:.5g} and {edges[-1 - n]:.5g}", (n < place) & (place < last - n))
    yield _Part("empty or unknown" if entry.column.levels else "empty", place > last)


def _chance_by_ranks(old: np.ndarray, new: np.ndarray) -> float:
    """Wilcoxon's test. Its normal approximation fails if most values are the same."""
    both = old + new
    if min(old.sum(), new.sum()) < 1 or both.max() > both.sum() / 2:
        return 1.0
    ranks = (both.cumsum() - both / 2) / both.sum() - 1 / 2
    variance = both @ ranks**2 / (both.sum() - 1) * (1 / old.sum() + 1 / new.sum())
    return 2 * stats.norm.sf(abs(ranks @ (new / new.sum() - old / old.sum())) / np.sqrt(variance))


def _chance_of_reach(tally: Tally, k: int, n_old: float) -> float:
    """Of a value as far out as the furthest, if the tails are Pareto's and begin as the training values
    end."""
    entry = tally.model.inputs[k]
    beyond = np.nan_to_num([entry.low - tally.lowest[k], tally.highest[k] - entry.high], posinf=np.inf).clip(
        0
    )
    with np.errstate(over="ignore"):
        lengths = (beyond / (_TAIL * tally.bins[k].tails).clip(1e-300)).max()
    return 2 * (tally.n_rows / max(n_old, 1) + 1 / max(n_old, 1) ** 0.5) * (1 + lengths) ** -_TAIL
