"""Find the inputs whose empty cells have a meaning, and fill those cells in before the fit.

See `nanova.data.dataset.Blank` for the two kinds: an input that does not apply, and an informative blank.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, stdtr

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow, RowMask
from nanova.data.dataset import BLANK_LEVEL, Blank, Dataset, fill_blanks
from nanova.data.regions import find_region
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.data.screening.outliers import trimmed_range
from nanova.data.screening.ridge import AdditiveRidge, Features, additive_features, max_ridge_rows

_MIN_ROWS = 5  # An input is tested if it is empty in this many rows, and observed in as many.
_MIN_AGREEMENT = 0.98  # The share of the blanks that a region must hold, and of its rows that must be blank.
_FALSE_ALARM_RATE = 0.002  # The chance of finding an informative blank when cells are missing at random.
_GAP = 0.25  # Between an input's values and the value for its blank, as a share of their range.
_DEGREE = 3  # Of the additive model that the tests adjust for.


def fill_meaningful_blanks(dataset: Dataset) -> Dataset:
    """Test each input's empty cells, and fill in those that have a meaning. The others stay missing.

    Returns
    -------
    Dataset
        The filled dataset, with its `blanks` set and a warning for each.
    """
    rows = dataset.rows.sample(max_ridge_rows(dataset.inputs, _DEGREE))
    empty = np.isnan(rows.x)
    tested = np.flatnonzero(np.minimum(empty.sum(axis=0), (~empty).sum(axis=0)) >= _MIN_ROWS).tolist()
    blanks = {}
    for k in tested:
        # An input does not apply in a region of the others if it is blank inside it, and not outside.
        if region := find_region(empty[:, k], rows.x, dataset.inputs):
            inside = region.contains(rows.x)
            if (empty[:, k] & inside).sum() >= _MIN_AGREEMENT * max(empty[:, k].sum(), inside.sum()):
                blanks[k] = Blank(_typical_value(dataset, k), region)
    if unexplained := [k for k in tested if k not in blanks]:
        blanks.update(_informative_blanks(unexplained, rows, dataset))
    return _apply_blanks(dataset, blanks)


def fill_all_blanks(dataset: Dataset) -> Dataset:
    """Treat every input's empty cells as informative, without a test. See `fill_meaningful_blanks`."""
    y = dataset.rows.y
    blanks = {}
    for k, empty in enumerate(np.isnan(dataset.rows.x).T):
        if empty.any() and not empty.all():
            blanks[k] = Blank(_separate_value(dataset, k, y[empty].mean() - y.mean()))
    return _apply_blanks(dataset, blanks)


def _apply_blanks(dataset: Dataset, blanks: dict[int, Blank]) -> Dataset:
    if not blanks:
        return dataset
    inputs = list(dataset.inputs)
    for k, blank in blanks.items():
        if blank.informative and inputs[k].levels:
            inputs[k] = replace(inputs[k], levels=(*inputs[k].levels, BLANK_LEVEL))

    def fill(rows: Rows) -> Rows:
        return replace(rows, x=fill_blanks(rows.x, [blanks.get(k) for k in range(len(inputs))]))

    test = dataset.split_rule.test
    warnings = [_blank_warning(dataset, k, blanks[k]) for k in sorted(blanks)]
    return replace(
        dataset,
        inputs=tuple(inputs),
        rows=fill(dataset.rows),
        split_rule=replace(dataset.split_rule, test=test and fill(test)),
        blanks=blanks,
        diagnostics=(*dataset.diagnostics, *warnings),
    )


def _informative_blanks(tested: list[int], rows: Rows, dataset: Dataset) -> Iterator[tuple[int, Blank]]:
    """Yield the inputs whose being blank predicts the residuals of a smooth additive model."""
    low, high = trimmed_range(rows.y, 0.02)
    y = rows.y.clip(low, high) if high > low else rows.y
    empty = np.isnan(rows.x[:, tested])
    # Regressing residuals on residuals gives a blank's effect adjusted for the model (Frisch–Waugh–Lovell).
    ridge = AdditiveRidge.fit(rows.x, y, dataset.inputs, _DEGREE)
    residuals, *indicators = ridge.residuals(np.c_[y, empty]).T

    # An input that depends on a tested one stands in for it, so its slope changes even where blanks are
    # random. Such inputs are left out of the test for interactions.
    x = rows.x.copy()
    for group in Dependence.estimate(rows, dataset.inputs).groups:
        if not set(group).isdisjoint(tested):
            x[:, group] = np.nan
    features = additive_features(x, x, dataset.inputs, _DEGREE)

    for k, is_blank, indicator in zip(tested, empty.T, indicators, strict=True):
        degrees_of_freedom = min(is_blank.sum(), (~is_blank).sum()) - 1
        effect, p_value = _test_slope(indicator, residuals, rows.group, degrees_of_freedom)
        if min(p_value, _test_interactions(is_blank, residuals, features)) < _FALSE_ALARM_RATE / len(tested):
            yield k, Blank(_separate_value(dataset, k, effect))


def _test_slope(x: PerRow, y: PerRow, group: np.ndarray, degrees_of_freedom: int) -> tuple[float, float]:
    """Return the slope of y on x and its two-sided p-value.

    The standard error is the cluster-robust (sandwich) one, or the ordinary one if that is larger.
    """
    sum_of_squares = x @ x + 1e-9
    slope = x @ y / sum_of_squares
    residuals = y - slope * x
    scores = np.bincount(np.unique(group, return_inverse=True)[1], x * residuals)
    stderr = np.sqrt(max(scores @ scores, sum_of_squares * np.var(residuals))) / sum_of_squares
    return slope, 2 * stdtr(degrees_of_freedom, -abs(slope) / (stderr + 1e-300))


def _test_interactions(is_blank: RowMask, residuals: PerRow, features: Features) -> float:
    """Score-test whether any feature's slope differs in the blank rows. Return the Bonferroni p-value."""
    scores = (is_blank - is_blank.mean()) * residuals
    centred = features - features[is_blank].mean(axis=0) * is_blank[:, None]
    statistics = (scores @ centred) ** 2 / (scores**2 @ centred**2 + 1e-300)
    return float(len(statistics) * chdtrc(1, statistics.max()))


def _typical_value(dataset: Dataset, k: int) -> float:
    """Return input k's commonest category, or its median."""
    values = dataset.rows.observed_values(k)
    if dataset.inputs[k].levels:
        return float(np.bincount(values.astype(int)).argmax())
    return float(np.quantile(values, 0.5, method="lower"))


def _separate_value(dataset: Dataset, k: int, effect: float) -> float:
    """Choose the value that stands for an informative blank in input k, given its effect on the target.

    It is one more category, or a number beyond the end of the range toward which the trend has the same sign.
    """
    if levels := dataset.inputs[k].levels:
        return float(len(levels))
    values = dataset.rows.observed_values(k)
    trend = np.cov(values, dataset.rows.y[~np.isnan(dataset.rows.x[:, k])])[0, 1]
    gap = _GAP * (np.ptp(values) or abs(values[0]) or 1)
    value = values.max() + gap if effect * trend > 0 else values.min() - gap
    return float(np.nextafter(value, np.inf))  # So that it never equals a number that somebody types.


def _blank_warning(dataset: Dataset, k: int, blank: Blank) -> Diagnostic:
    column = dataset.inputs[k]
    if not blank.informative:
        typical = repr(column.levels[int(blank.value)]) if column.levels else f"{blank.value:g}"
        return Diagnostic(
            "inapplicable_blank",
            f"{column.name!r} is blank where {blank.region.describe(dataset.inputs)}, so it is taken not to "
            f"apply there, and is held at {typical}. Read its share together with that of the condition. "
            "Elsewhere, a blank is a missing input.",
        )
    y = dataset.rows.y
    empty = np.isnan(dataset.rows.x[:, k])
    return Diagnostic(
        "informative_blank",
        f"A blank in {column.name!r} is informative, alone or through other inputs: {dataset.target.name!r} "
        f"averages {y[empty].mean():.3g} in those {empty.sum()} rows, and {y[~empty].mean():.3g} in the "
        f"others. So the blank is modelled as a value of {column.name!r}, and counts toward its share. To "
        "predict for a failed sensor instead, leave the column out, or choose the rule `conditional` for "
        "missing inputs.",
    )
