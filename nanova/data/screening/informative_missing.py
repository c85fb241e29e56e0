"""Find the inputs whose empty cells say something, and fill those in before the fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, stdtr

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow, RowMask
from nanova.data.dataset import BLANK_LEVEL, Blank, Dataset, fill_blanks
from nanova.data.regions import Region, find_region
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.data.screening.outliers import trimmed_range
from nanova.data.screening.ridge import AdditiveRidge, additive_features, max_ridge_rows

_LEAST_ROWS = 5  # With the cell empty, and with it known.
_EXACT = 0.98  # The share of the blanks that a region must hold, and of its rows that must be blank.
_CHANCE = 0.002  # That a table whose cells are empty at random has a telling blank.
_GAP = 0.25  # Between an input's values and its blank, as a share of their range.
_DEGREE = 3


def fill_meaningful_blanks(dataset: Dataset) -> Dataset:
    rows = dataset.rows.sample(max_ridge_rows(dataset.inputs, _DEGREE))
    empty = np.isnan(rows.x)
    gappy = np.flatnonzero(np.minimum(empty.sum(axis=0), (~empty).sum(axis=0)) >= _LEAST_ROWS).tolist()
    regions = {k: region for k in gappy if (region := _exact_region(empty[:, k], rows, dataset))}
    blanks = {k: Blank(_typical(dataset, k), region) for k, region in regions.items()}
    blanks |= dict(_telling([k for k in gappy if k not in regions], rows, dataset))
    return _with_blanks(dataset, blanks)


def fill_all_blanks(dataset: Dataset) -> Dataset:
    """Give every input's empty cells a value of their own, without testing whether they say something."""
    n_empty = np.isnan(dataset.rows.x).sum(axis=0)
    gappy = np.flatnonzero((n_empty > 0) & (n_empty < len(dataset.rows))).tolist()
    y = dataset.rows.y
    shifts = {k: y[np.isnan(dataset.rows.x[:, k])].mean() - y.mean() for k in gappy}
    return _with_blanks(dataset, {k: Blank(_own_value(dataset, k, shifts[k])) for k in gappy})


def _with_blanks(dataset: Dataset, blanks: dict[int, Blank]) -> Dataset:
    if not blanks:
        return dataset
    by_input, novelty = [blanks.get(k) for k in range(len(dataset.inputs))], dataset.split_rule
    inputs = tuple(
        replace(column, levels=(*column.levels, BLANK_LEVEL))
        if blank and blank.informative and column.levels
        else column
        for column, blank in zip(dataset.inputs, by_input, strict=True)
    )

    def read(part: Rows) -> Rows:
        return replace(part, x=fill_blanks(part.x, by_input))

    return replace(
        dataset,
        inputs=inputs,
        rows=read(dataset.rows),
        split_rule=replace(novelty, test=novelty.test and read(novelty.test)),
        blanks=blanks,
        diagnostics=(
            *dataset.diagnostics,
            *(_about(blank, k, dataset) for k, blank in sorted(blanks.items())),
        ),
    )


def _exact_region(empty: RowMask, rows: Rows, dataset: Dataset) -> Region | None:
    """The region of the other inputs in which this one is blank, and outside which it is not."""
    region = find_region(empty, rows.x, dataset.inputs)
    if region and (empty & (inside := region.contains(rows.x))).sum() >= _EXACT * max(
        empty.sum(), inside.sum()
    ):
        return region
    return None


def _typical(dataset: Dataset, k: int) -> float:
    values = dataset.rows.observed_values(k)
    if dataset.inputs[k].levels:
        return float(np.bincount(values.astype(int)).argmax())
    return float(np.quantile(values, 0.5, method="lower"))


def _telling(gappy: list[int], rows: Rows, dataset: Dataset) -> Iterator[tuple[int, Blank]]:
    """The inputs whose blanks predict what a smooth additive model leaves of the target."""
    if not gappy:
        return
    low, high = trimmed_range(rows.y, 0.02)
    y = rows.y.clip(low, high) if high > low else rows.y
    ridge, empty = AdditiveRidge.fit(rows.x, y, dataset.inputs, _DEGREE), np.isnan(rows.x[:, gappy])
    left, *marks = ridge.residuals(np.c_[y, empty]).T
    features = _unrelated_features(gappy, rows, dataset)
    for k, blank, mark in zip(gappy, empty.T, marks, strict=True):
        shift, chance = _slope(mark, left, rows, min(blank.sum(), (~blank).sum()) - 1)
        if min(chance, _chance_of_interaction(blank, left, features)) < _CHANCE / len(gappy):
            yield k, Blank(_own_value(dataset, k, shift))


def _slope(mark: PerRow, left: PerRow, rows: Rows, degrees: int) -> tuple[float, float]:
    """The slope of `left` on `mark`, and the chance of one so clear. Its variance is a sandwich estimate, in
    which a group of rows counts as one."""
    slope = mark @ left / (size := mark @ mark + 1e-9)
    by_group = np.bincount(np.unique(rows.group, return_inverse=True)[1], mark * (left - slope * mark))
    doubt = np.sqrt(max(by_group @ by_group, size * np.var(left - slope * mark))) / size
    return slope, 2 * stdtr(degrees, -abs(slope) / (doubt + 1e-300))


def _unrelated_features(gappy: list[int], rows: Rows, dataset: Dataset) -> np.ndarray:
    """Not those of an input that depends on one with blanks: its slope changes where it stands in."""
    related = {
        k for group in Dependence.estimate(rows, dataset.inputs).groups if {*group} & {*gappy} for k in group
    }
    x = np.where([k in related for k in range(len(dataset.inputs))], np.nan, rows.x)
    return additive_features(x, x, dataset.inputs, _DEGREE)


def _chance_of_interaction(blank: RowMask, left: PerRow, features: np.ndarray) -> float:
    """That of a feature's slope differing so clearly between the blank rows and the others."""
    scores = (blank - blank.mean()) * left
    centred = features - features[blank].mean(axis=0) * blank[:, None]
    statistics = (scores @ centred) ** 2 / (scores**2 @ centred**2 + 1e-300)
    return float(len(statistics) * chdtrc(1, statistics.max()))


def _own_value(dataset: Dataset, k: int, shift: float) -> float:
    """A number's blank lies beyond the end toward which the trend is like the blank's own effect."""
    if levels := dataset.inputs[k].levels:
        return float(len(levels))
    values, y = dataset.rows.observed_values(k), dataset.rows.y[~np.isnan(dataset.rows.x[:, k])]
    gap = _GAP * (np.ptp(values) or abs(values[0]) or 1)
    value = values.max() + gap if shift * np.cov(values, y)[0, 1] > 0 else values.min() - gap
    return float(np.nextafter(value, np.inf))  # So that nobody types it.


def _about(blank: Blank, k: int, dataset: Dataset) -> Diagnostic:
    column, empty = dataset.inputs[k], np.isnan(dataset.rows.x[:, k])
    if not blank.informative:
        typical = repr(column.levels[int(blank.value)]) if column.levels else f"{blank.value:g}"
        return Diagnostic(
            "inapplicable_blank",
            f"{column.name!r} is blank where {blank.region.describe(dataset.inputs)}, so it is taken not to "
            f"apply there, and is held at {typical}. Read its share together with that of the condition. "
            "Elsewhere, a blank is a missing input.",
        )
    y, name = dataset.rows.y, dataset.target.name
    return Diagnostic(
        "informative_blank",
        f"A blank in {column.name!r} is informative, alone or through other inputs: {name!r} averages "
        f"{y[empty].mean():.3g} in those {empty.sum()} rows, and {y[~empty].mean():.3g} in the others. So "
        f"the blank is modelled as a value of {column.name!r}, and counts toward its share. To predict for a "
        "failed sensor instead, leave the column out, or choose the rule `conditional` for missing inputs.",
    )
