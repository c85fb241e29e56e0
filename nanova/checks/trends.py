"""Whether the prediction is monotone in an input, at every setting of the others.

For an increasing trend, a counterexample is two rows that differ only in that input, between which the
prediction falls. A decreasing trend is the same for the negated prediction, so "fall" stands for both here.

In a product network, a whole line along one input costs little more than a point. So the search takes the
largest fall on the lines through many random settings. From the best of them, coordinate descent moves each
other input in turn to the value that makes the fall largest.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from nanova.base.defaults import DIRECTION_NAMES
from nanova.base.protocols import PerRow, Points
from nanova.checks.finding import Finding, describe_row, describe_scope
from nanova.checks.standard_errors import Z_AFTER_SEARCH, Z_INTERVAL, change_stderr, signal_std
from nanova.data.conditions import format_value
from nanova.data.marginals import Range
from nanova.model.input_distribution import InputDistribution
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.questions.search import CoordinateSearch

_N_STARTS = 48  # Half of them are the best lines, and half are random.
_MAX_SWEEPS = 6
_N_CANDIDATES = 256  # So many falls are tested, since the very largest may lie where the model is least sure.
_TRIM = 0.1  # Each is also tested without this share of either end of the line, for the same reason.
_LINES_PER_CHUNK = 2048
_ROUNDING = 1e-9  # Of the predictions' standard deviation. A smaller fall is none.
_MAX_EXTRAPOLATION = 0.1  # Of the training range. Further out, only the trend of a line can pass.
_TAIL = 0.025  # So much of either tail of a distribution may lie further out, since runs seldom reach there.
_WRONG_WAY = {1: "falls", -1: "rises"}

Ends = Int[np.ndarray, "rows 2"]  # Where a fall starts and ends, as indices into the input's values.


def check_trend(model: Model, k: int, sign: int, between: tuple[float, float] | None) -> Finding:
    """Check that the prediction never moves against a trend.

    Parameters
    ----------
    model
        A model of one target.
    k
        The input's index.
    sign
        1 for an increasing trend, and −1 for a decreasing one.
    between
        The part of the input's range to check, or None for all of it.
    """
    entry = model.inputs[k]
    low, high = between or (entry.distribution.low, entry.distribution.high)
    check = f"{DIRECTION_NAMES[sign]} in {entry.column.name}"
    if between:
        check += f" from {low:.10g} to {high:.10g}"
    if model.component.monotone.get(k) == sign:
        detail = "Guaranteed: the model was fitted to be monotone in this input."
        return Finding(check, "pass", 0.0, detail).unless_warned(model, "guarantees")

    bulk = np.array(between or entry.distribution.table.icdf(np.array([_TAIL, 1 - _TAIL])))
    finding = _search_trend(_with_range(model, k, low, high) if between else model, k, sign, check, bulk)
    observed = (max(low, entry.low), min(high, entry.high))
    has_unclear_fall = finding.verdict == "undecided" and finding.counterexample is not None
    if has_unclear_fall and observed != (low, high) and observed[0] < observed[1]:
        # The largest falls may all end beyond the training rows, where the model is least sure.
        among_rows = _search_trend(_with_range(model, k, *observed), k, sign, check, bulk)
        if among_rows.verdict == "fail":
            return among_rows
    return finding


def _with_range(model: Model, k: int, low: float, high: float) -> Model:
    """The model in which input k has this range. Its terms stay as they are."""
    if model.columns[k].levels:
        return model
    space = model.space.with_input(k, distribution=InputDistribution.from_declared(Range(low, high - low)))
    return replace(model, components=(replace(model.component, space=space),))


def _search_trend(model: Model, k: int, sign: int, check: str, bulk: PerRow) -> Finding:
    """Report the largest significant fall over the whole range of input k, or else the most nearly so.

    Without a fall, the trend passes if the rows support it between the two values in `bulk`.
    """
    lines = _LineSearch(model, k, sign)
    before, after = lines.find_falls()
    sizes = lines.oriented(model.component.evaluate(before)) - lines.oriented(model.component.evaluate(after))
    is_fall = sizes > _ROUNDING * signal_std(model) + 1e-13
    if not is_fall.any():
        return _report_no_fall(lines, check, bulk)
    before, after, sizes = before[is_fall], after[is_fall], sizes[is_fall]
    z = sizes / change_stderr(model, before, after, k)
    is_clear = z > Z_AFTER_SEARCH
    n = np.argmax(sizes * is_clear if is_clear.any() else z)
    pair = np.array([before[n], after[n]])

    first, second = model.predict(pair)[:, 0]
    size = abs(first - second)
    digits = int(np.clip(3 + np.log10(abs(first) / (size or 1) + 1), 4, 15))  # Enough to tell them apart.
    start, end = (format_value(model.columns[k], value) for value in pair[:, k])
    detail = f"The prediction {_WRONG_WAY[sign]} from {first:.{digits}g} to {second:.{digits}g}"
    detail += f" as {model.names[k]} goes from {start} to {end}"
    if others := [j for j in range(len(model.inputs)) if j != k]:
        detail += f", at {describe_row(model, pair[0], others)}"
    detail += f". That is {z[n]:,.1f} times the model's uncertainty"
    detail += "." if is_clear.any() else f", and it takes {Z_AFTER_SEARCH} times to fail."
    detail += describe_scope(model)
    rows = model.space.as_table(pair)
    return Finding(check, "fail" if is_clear.any() else "undecided", size, detail, rows, lines.profile(pair))


def _report_no_fall(lines: "_LineSearch", check: str, bulk: PerRow) -> Finding:
    model = lines.model
    entry = model.inputs[lines.k]
    if entry.distribution.is_fixed:
        return Finding(check, "undecided", 0.0, "This input does not vary.")
    detail = (
        f"It never {_WRONG_WAY[lines.sign]} in a search of {lines.search.n_random:,} settings of the other "
        f"inputs, each at {len(lines.values):,} values of this one, followed by a descent from {_N_STARTS} "
        "of them."
    )
    observed = f"from {entry.low:.6g} to {entry.high:.6g}"
    if not _is_supported(model, lines.k, bulk):
        detail += f" But the rows go only {observed}, and beyond them the model guesses."
        return Finding(check, "undecided", 0.0, detail)
    if not _is_supported(model, lines.k, np.array([entry.distribution.low, entry.distribution.high])):
        detail += f" The rows go {observed}, so in the distribution's far tails the model guesses."
    return Finding(check, "pass", 0.0, detail + describe_scope(model)).unless_warned(model, "effects")


def _is_supported(model: Model, k: int, values: PerRow) -> bool:
    """Whether these values of input k are near the rows, or its effect is as certain as any is near them."""
    entry = model.inputs[k]
    margin = _MAX_EXTRAPOLATION * (entry.high - entry.low)
    far = values[(values < entry.low - margin) | (values > entry.high + margin)]
    variances = model.extrapolation_variances(model.space.rows_with_only(k, far))[k]
    at_margin = model.assessment.losses[k] ** 2 * entry.extrapolation_factor(np.array([entry.high + margin]))
    return bool((variances < at_margin).all())


class _LineSearch:
    """A search for falls on lines along input k.

    `values` are that input's settings, with the breakpoints of the network's shape functions among them. A
    blank has no place in their order, and is left out.
    """

    def __init__(self, model: Model, k: int, sign: int) -> None:
        self.model = model
        self.k = k
        self.sign = sign
        self.search = CoordinateSearch.thorough(model)
        entry = model.inputs[k]
        network = model.component.network
        breaks = network.axes[k].basis.breaks if isinstance(network, ProductNetwork) else np.zeros(0)
        grid = np.r_[self.search.grids[k], entry.scale.icdf(breaks)]
        self.values = np.unique(entry.distribution.nearest_settings(grid))

    def oriented(self, f: np.ndarray) -> np.ndarray:
        """Sign the network's values so that they should rise, and floor them as the prediction is."""
        return self.sign * self.model.target.transform.apply_floor(f, self.model.target.floor)

    def find_falls(self) -> tuple[Points, Points]:
        """Find the rows at the start and at the end of the most promising falls."""
        points = self.search.random_points
        sizes, point_ends = self._scan_lines(points)
        best = np.argsort(-sizes, kind="stable")[:_N_CANDIDATES]

        half = _N_STARTS // 2
        random_ends = np.sort(np.random.default_rng(0).integers(len(self.values), size=(half, 2)), axis=1)
        x = np.r_[points[best[:half]], points[:half]]
        ends = np.r_[point_ends[best[:half]], random_ends]
        for _ in range(_MAX_SWEEPS):
            previous = x
            x = self._sweep(previous, ends)
            _, ends = self._scan_lines(x)
            if np.array_equal(x, previous):
                break

        x = np.r_[x, points[best]]
        ends = np.r_[ends, point_ends[best]]
        trim = int(_TRIM * len(self.values))
        trimmed_ends = ends.clip(trim, len(self.values) - 1 - trim)
        before, after = self._at_ends(np.r_[x, x], np.r_[ends, trimmed_ends])
        return self.search.nearest_settings(before), self.search.nearest_settings(after)

    def profile(self, pair: Points) -> pd.DataFrame:
        """Tabulate the prediction on the line through two rows. Its band is for the change from the first."""
        start = pair[:1].repeat(len(self.values), axis=0)
        x = start.copy()
        x[:, self.k] = self.values
        margin = Z_INTERVAL * change_stderr(self.model, start, x, self.k)
        band = self.model.target.to_predictions(self.model.component.evaluate(x) + margin * [[0], [-1], [1]])
        index = pd.Index(self.values, name=self.model.columns[self.k].label)
        table = pd.DataFrame(band.T, index, ["prediction", "low", "high"])
        return table.assign(marked=np.isin(self.values, pair[:, self.k]))

    def _scan_lines(self, x: Points) -> tuple[PerRow, Ends]:
        """The largest fall on the line through each row."""
        component = self.model.component
        scaled = component.scaled_grid(self.k, self.values)
        sizes = np.empty(len(x))
        ends = np.empty((len(x), 2), int)
        for first in range(0, len(x), _LINES_PER_CHUNK):
            chunk = slice(first, first + _LINES_PER_CHUNK)
            lines = self.oriented(component.predict_along(x[chunk], self.k, scaled))
            sizes[chunk], ends[chunk] = _largest_falls(lines, scaled)
        blank = self.model.inputs[self.k].blank
        if blank and not blank.informative:
            sizes[blank.region.contains(x)] = -np.inf  # The input does not apply there.
        return sizes, ends

    def _sweep(self, x: Points, ends: Ends) -> Points:
        """Move each other input in turn to the setting with the largest fall between these ends."""
        x = x.copy()
        for j, grid in enumerate(self.search.grids):
            if j != self.k and len(grid) > 1:
                before, after = np.split(self.search.predict_along(np.vstack(self._at_ends(x, ends)), j), 2)
                falls = self.sign * (before - after)
                matters = np.ptp(falls, axis=1) > 1e-12
                x[matters, j] = grid[falls.argmax(axis=1)[matters]]
        return self.model.space.hold_inapplicable(x)

    def _at_ends(self, x: Points, ends: Ends) -> list[Points]:
        """The rows with input k at the start of each fall, and those with it at the end."""
        return [np.where(np.arange(x.shape[1]) == self.k, self.values[end, None], x) for end in ends.T]


def _largest_falls(lines: Float[np.ndarray, "rows values"], values: np.ndarray) -> tuple[PerRow, Ends]:
    """Find each line's largest drop below its running maximum.

    A line that never falls gets its flattest step instead, with minus the slope as the size. That ranks such
    lines by how near they come to falling.
    """
    drops = np.maximum.accumulate(lines, axis=1) - lines
    last = drops.argmax(axis=1)
    first = np.where(np.arange(len(values)) <= last[:, None], lines, -np.inf).argmax(axis=1)
    sizes = drops.max(axis=1)
    ends = np.c_[first, last]
    if len(values) > 1:
        is_rising = sizes == 0
        slopes = np.diff(lines[is_rising]) / np.diff(values).clip(1e-300)
        sizes[is_rising] = -slopes.min(axis=1)
        ends[is_rising] = slopes.argmin(axis=1)[:, None] + [0, 1]
    return sizes, ends
