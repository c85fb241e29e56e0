"""Which input the errors on new rows follow, if any.

The errors are regressed on one contrast at a time. For any input, the contrasts are polynomials of its rank,
or indicators of its categories. For a number, they are also what a faulty sensor would add to the
prediction f:

    a reading that is too high by δ:  δ · ∂f/∂x        one that is too high by the share δ:  δ · x · ∂f/∂x

Those tell a sensor from its neighbours, and find it even if its effect levels off or acts through others.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander
from scipy import stats

from nanova.checks.finding import Finding
from nanova.checks.row_summary import RowSummary
from nanova.model.drift.reference import ErrorSums
from nanova.model.inputs import Input
from nanova.model.model import Model

_DEGREE = 3
_MIN_SHARE = 0.05  # Of the errors' variance. Enough rows show a smaller pattern in any model.
_AS_GOOD = 0.9  # An explanation with this much of the best one's share is as good.
_AS_GOOD_IF_SUSPECT = 0.5  # An input that has drifted needs less.
_INDISTINGUISHABLE = 0.98  # A gain and an offset whose shares are in this ratio are both named.
_MAX_FAULT = 2  # As a gain, or as an offset in ranges.
_MIN_BROKEN = 0.4  # Of the rows, for a sensor to count as broken.

Moments = Float[np.ndarray, "contrasts 3 3"]  # [c, i, j] = Σ contrast^i · error^j
PerContrast = Float[np.ndarray, " contrasts"]


def find_broken_sensor(summary: RowSummary, suspects: Collection[int]) -> Finding | None:
    """Name a suspect input that matters, and that is stuck or largely outside its range.

    A regression would miss it: the model is flat out there, so the errors follow the input's partners.
    """
    model = summary.model
    importance = model.assessment.losses
    is_stuck = summary.lowest == summary.highest
    is_number = np.array([not column.levels for column in model.columns])
    shares = np.where(is_stuck & is_number & (summary.n_rows > 1), 1.0, summary.n_outside / summary.n_rows)
    broken = [k for k in suspects if importance[k] > model.typical_error / 2 and shares[k] >= _MIN_BROKEN]
    if not broken:
        return None
    k = max(broken, key=lambda j: shares[j] * importance[j] ** 2)
    outside = f"is outside its range in {shares[k]:.0%} of the rows"
    fault = "has the same value in every row" if is_stuck[k] else outside
    detail = f"This input {fault}, so the model cannot follow its effect. Check its sensor and its unit."
    return Finding(f"errors along {model.names[k]}", "fail", np.nan, detail)


def check_error_pattern(
    model: Model, old: ErrorSums, new: ErrorSums, floor: float, suspects: Collection[int], alpha: float
) -> Finding:
    """Test whether the new errors follow any input, and name it.

    Inputs that move together, or that multiply, share a pattern. The one that accounts for most of it is
    named. Among equals, that is a suspect.

    Parameters
    ----------
    model
        A model of one target, or of a curve.
    old, new
        Its errors on the held-out rows, and on the new ones.
    floor
        An error that is too small to count.
    suspects
        The inputs that have drifted or left their range.
    alpha
        The significance level for all inputs together (Bonferroni).
    """
    names = model.names
    p_values, shares = np.transpose([_test_input(model, k, old, new, floor) for k in range(len(names))])
    if np.all((p_values >= alpha / len(names)) | (shares < _MIN_SHARE)):
        detail = "The errors follow no input, beyond chance."
        return Finding("errors along an input", "pass", shares.max(), detail)

    shares = np.where(p_values < alpha, shares, -1)
    needed = [_AS_GOOD_IF_SUSPECT if j in suspects else _AS_GOOD for j in range(len(names))]
    equals = np.flatnonzero(shares >= np.multiply(needed, shares.max())).tolist()
    k, *rivals = sorted(equals, key=lambda j: (j not in suspects, -shares[j]))
    others = [j for j in rivals if j in suspects] if k in suspects else sorted({*rivals, *suspects})
    entry = model.inputs[k]
    pattern = _describe_fault(entry, new.by_fault[k], shares[k]) or _describe_means(entry, new.by_bin[k])
    detail = f"This input accounts for {shares[k]:.0%} of the errors' variance. {pattern}"
    if others:
        detail += f" The cause could also lie in {' or '.join(names[j] for j in others)}."
    if any(k in term for term in model.removed):
        detail += " It is in a term that was taken out, which may be the cause."
    return Finding(f"errors along {names[k]}", "fail", shares[k], detail)


class _Slopes(NamedTuple):
    """A simple regression of the errors on each contrast."""

    slopes: PerContrast
    variances: PerContrast  # Of the slopes. They are White's, which hold for uneven noise.
    sums_of_squares: PerContrast  # Of the contrasts about their means, or infinity for a constant one.
    r2: PerContrast


def _regress(moments: Moments) -> _Slopes:
    """With c and e centred: slope = Σce / Σc², and its variance is Σc²e² / (Σc²)²."""
    n_rows = moments[:, 0, 0]
    central = _centring(moments[:, 1, 0] / n_rows) @ moments @ _centring(moments[:, 0, 1] / n_rows).mT
    squares = np.where(central[:, 2, 0] > 1e-9 * moments[:, 2, 0], central[:, 2, 0], np.inf)
    slopes = central[:, 1, 1] / squares
    r2 = slopes * central[:, 1, 1] / central[:, 0, 2].clip(1e-300)
    return _Slopes(slopes, central[:, 2, 2].clip(0) / squares / squares, squares, r2)


def _centring(means: PerContrast) -> Float[np.ndarray, "contrasts 3 3"]:
    """The matrices that take (1, v, v²) to (1, v − mean, (v − mean)²)."""
    return np.array([[[1, 0, 0], [-mean, 1, 0], [mean * mean, -2 * mean, 1]] for mean in means])


def _test_input(model: Model, k: int, old: ErrorSums, new: ErrorSums, floor: float) -> tuple[float, float]:
    """Find the p-value of the clearest pattern along input k, and its share of the errors' variance.

    A slope counts only as far as it differs both from zero and from that of the held-out errors.
    """
    entry = model.inputs[k]
    now = _regress(_contrast_moments(entry, k, new, new))
    # The held-out rows' own scatter says little where they were few, so it is at least the usual one.
    old_variances = old.rmse**2 / now.sums_of_squares * new.n_rows / old.n_rows
    gaps = np.abs(now.slopes)
    if old.by_bin:
        before = _regress(_contrast_moments(entry, k, old, new))
        old_variances = np.maximum(old_variances, before.variances)
        gaps = np.minimum(gaps, np.abs(now.slopes - before.slopes))
    variances = new.design_effect * now.variances + old.design_effect * old_variances
    variances += floor**2 * new.n_rows / now.sums_of_squares

    # An input that hardly matters would need a vast fault to explain anything. The faults come last.
    max_slopes = np.full(len(gaps), np.inf)
    if new.by_fault[k].size and not entry.column.levels:
        max_slopes[-3:] = _MAX_FAULT * np.array([1, 1, entry.high - entry.low])
    is_plausible = np.abs(now.slopes) <= max_slopes
    z = np.max(gaps * is_plausible / np.sqrt(variances + 1e-300))
    return 2 * len(gaps) * stats.norm.sf(z), max(np.max(now.r2 * is_plausible), _omega_squared(new.by_bin[k]))


def _contrast_moments(entry: Input, k: int, errors: ErrorSums, new: ErrorSums) -> Moments:
    """The moments of some errors with the contrasts of input k. Ranks are those among the new rows."""
    counts = new.by_bin[k][0]
    powers = np.arange(3)[:, None]
    if entry.column.levels:
        return np.eye(len(counts))[:, None] ** powers @ errors.by_bin[k].T
    counts = counts[:-1]  # The last bin holds the empty cells, whose contrasts are zero.
    ranks = 2 * (counts.cumsum() - counts / 2) / max(counts.sum(), 1) - 1
    contrasts = np.pad(legvander(ranks, _DEGREE).T[1:], ((0, 0), (0, 1)))
    return np.concatenate([contrasts[:, None] ** powers @ errors.by_bin[k].T, errors.by_fault[k]])


def _omega_squared(by_bin: Float[np.ndarray, "3 bins"]) -> float:
    """The share of the errors' variance between the bins, less what chance puts there."""
    counts, sums, squares = by_bin[:, by_bin[0] > 0]
    total = squares.sum() - sums.sum() ** 2 / counts.sum()
    if total <= 0 or counts.sum() < 2 * len(counts):
        return 0.0
    within = (squares - sums**2 / counts).sum() / (counts.sum() - len(counts))
    return float(max(1 - within * (counts.sum() - 1) / total, 0))


def _describe_fault(entry: Input, by_fault: Moments, share: float) -> str | None:
    """Estimate the sensor's gain or offset, if that explains about all of the input's share."""
    if entry.column.levels or not by_fault.size:
        return None
    regression = _regress(by_fault)
    gain, _, offset = regression.slopes
    gain_r2, _, offset_r2 = regression.r2
    best = max(gain_r2, offset_r2)
    if not (best >= _AS_GOOD * share and abs(gain) < 1 / 2):
        return None
    faults = {f"{1 / (1 - gain) - 1:+.1%}": gain_r2, f"{offset:+.3g}": offset_r2}
    sizes = " or by ".join(size for size, r2 in faults.items() if r2 >= _INDISTINGUISHABLE * best)
    return f"They are as if its readings were off by about {sizes}. Check its sensor."


def _describe_means(entry: Input, by_bin: Float[np.ndarray, "3 bins"]) -> str:
    """Give the mean error in the two most extreme categories, or in each third of a number's values."""
    counts, sums, _ = by_bin[:, :-1]
    if entry.column.levels:
        means = sums / np.maximum(counts, 1)
        parts = [f"{means[n]:+.3g} for {entry.column.levels[n]!r}" for n in (means.argmin(), means.argmax())]
    else:
        thirds = np.minimum(3 * (counts.cumsum() - counts / 2) // max(counts.sum(), 1), 2)
        parts = [
            f"{sums[thirds == third].sum() / counts[thirds == third].sum():+.3g} at its {word} values"
            for third, word in enumerate(("low", "middle", "high"))
            if counts[thirds == third].any()
        ]
    advice = "Check its sensor and its unit, or whether its effect has changed."
    return f"The mean of prediction − target is {', and '.join(parts)}. {advice}"
