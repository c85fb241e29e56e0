"""Whether the prediction moves one way with an input, at every setting of the others.

A counterexample is two rows that differ only in that input, between which the prediction falls. In a product
network, a whole line along one input costs little more than a point. So the search takes the largest fall on
the lines through many random settings. From the best of them, each other input in turn then goes to the value
that makes the fall largest.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from nanova.base.defaults import DIRECTION_NAMES
from nanova.base.protocols import PerRow, Points
from nanova.checks.expectations import Trend
from nanova.checks.mean_interval import AFTER_A_SEARCH, USUAL, Doubt
from nanova.checks.result import Finding, Verdict, in_words
from nanova.data.marginals import Range
from nanova.model.input_distribution import InputDistribution
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.questions.parse_conditions import format_value
from nanova.questions.search import CoordinateSearch

_STARTS, _SWEEPS = 48, 6  # Half of the starts are the best lines, and half are any.
_JUDGED = 256  # The largest falls. The very largest may lie where the model is least sure.
_MARGIN = 0.1  # Each is also judged without this share of either end of the line, for the same reason.
_CHUNK = 2048
_ROUNDING = 1e-9  # Of the predictions' deviation.
_BEYOND = 0.1  # Of the rows' range.


class _Falls(NamedTuple):
    """For each line, its largest fall. If it has none, its flattest step, whose size is then negative."""

    sizes: PerRow
    ends: Int[np.ndarray, "rows 2"]  # Places on the line.


def check_trend(model: Model, trend: Trend) -> Finding:
    entry, (k, sign, between) = model.inputs[trend.place], trend
    check = f"{DIRECTION_NAMES[sign]} in {entry.column.name}"
    check += f" from {between[0]:.10g} to {between[1]:.10g}" if between else ""
    if model.component.monotone.get(k) == sign:
        detail = "Guaranteed: the model was fitted to be monotone in this input."
        return Finding(check, "pass", 0.0, detail).unless_warned(model, "guarantees")
    low, high = between or (entry.distribution.low, entry.distribution.high)
    found = _Hunt(_within(model, k, low, high) if between else model, k, sign).finding(check)
    inner = max(low, entry.low), min(high, entry.high)
    if (
        found.counterexample is None
        or found.verdict == "fail"
        or inner == (low, high)
        or inner[0] >= inner[1]
    ):
        return found
    # The largest falls may all end beyond the rows, where the model is least sure.
    among_rows = _Hunt(_within(model, k, *inner), k, sign).finding(check)
    return among_rows if among_rows.verdict == "fail" else found


def _within(model: Model, k: int, low: float, high: float) -> Model:
    """The model with these settings of input k. Its terms stay as they are."""
    if model.columns[k].levels:
        return model
    space = model.space.with_input(k, distribution=InputDistribution.from_declared(Range(low, high - low)))
    return replace(model, components=(replace(model.component, space=space),))


@dataclass(frozen=True)
class _Hunt:
    model: Model
    k: int
    sign: int

    def finding(self, check: str) -> Finding:
        model, doubt, (before, after) = self.model, self._doubt, self._candidates
        sizes = self.sign * (
            self._floored(model.component.evaluate(before)) - self._floored(model.component.evaluate(after))
        )
        if not (is_real := sizes > _ROUNDING * doubt.spread + 1e-13).any():
            return self._without_a_fall(check)
        before, after, sizes = before[is_real], after[is_real], sizes[is_real]
        clearness = sizes / doubt.of_changes(before, after, self.k)
        is_clear = clearness > AFTER_A_SEARCH
        n = np.argmax(sizes * is_clear if is_clear.any() else clearness)
        first, second = model.predict(pair := np.array([before[n], after[n]]))[:, 0]
        digits = int(np.clip(3 + np.log10(abs(first) / (abs(first - second) or 1) + 1), 4, 15))
        column, others = model.columns[self.k], [j for j in range(len(model.inputs)) if j != self.k]
        detail = (
            f"The prediction {self._wrong} from {first:.{digits}g} to {second:.{digits}g} as {column.name} "
            f"goes from {format_value(column, pair[0, self.k])} to {format_value(column, pair[1, self.k])}"
            + f", at {in_words(model, pair[0], others)}" * bool(others)
            + f". That is {clearness[n]:,.1f} times the model's doubt"
            + ("." if is_clear.any() else f", and it takes {AFTER_A_SEARCH} times to fail.")
            + doubt.remark
        )
        verdict: Verdict = "fail" if is_clear.any() else "undecided"
        rows = model.space.as_table(pair)
        return Finding(check, verdict, abs(first - second), detail, rows, self._drawn(pair))

    def _without_a_fall(self, check: str) -> Finding:
        entry = self.model.inputs[self.k]
        if entry.distribution.is_fixed:
            return Finding(check, "undecided", 0.0, "This input does not vary.")
        detail = (
            f"It never {self._wrong} in a search of {self._search.n_random:,} settings of the other "
            f"inputs, each at {len(self._line):,} values of this one, followed by a descent from {_STARTS} "
            "of them."
        )
        if max(entry.low - entry.distribution.low, entry.distribution.high - entry.high) <= _BEYOND * (
            entry.high - entry.low
        ):
            return Finding(check, "pass", 0.0, detail + self._doubt.remark).unless_warned(
                self.model, "effects"
            )
        seen = (
            f"But the rows go only from {entry.low:.6g} to {entry.high:.6g}, and beyond them the model "
            "guesses."
        )
        return Finding(check, "undecided", 0.0, f"{detail} {seen}")

    def _floored(self, f: np.ndarray) -> np.ndarray:
        """A fall of the network below the floor is no fall of the prediction."""
        return self.model.target.transform.apply_floor(f, self.model.target.floor)

    @property
    def _wrong(self) -> str:
        return "falls" if self.sign > 0 else "rises"

    @cached_property
    def _doubt(self) -> Doubt:
        return Doubt(self.model)

    @cached_property
    def _search(self) -> CoordinateSearch:
        return CoordinateSearch.thorough(self.model)

    @cached_property
    def _line(self) -> np.ndarray:
        """The input's settings, with the corners of the network's curves among them. A blank has no place."""
        entry, grid = self.model.inputs[self.k], self._search.grids[self.k]
        network = self.model.component.network
        corners = network.axes[self.k].basis.breaks if isinstance(network, ProductNetwork) else np.zeros(0)
        return np.unique(entry.distribution.nearest_settings(np.r_[grid, entry.scale.icdf(corners)]))

    @cached_property
    def _candidates(self) -> tuple[Points, Points]:
        """Pairs of rows, the one with the lower value of the input first."""
        x = self._search.random_points
        sizes, ends = self._falls(x)
        order, rng = np.argsort(-sizes, kind="stable"), np.random.default_rng(0)
        anywhere = np.sort(rng.integers(len(self._line), size=(_STARTS // 2, 2)), axis=1)
        starts = np.r_[order[: _STARTS // 2], : _STARTS // 2]
        swept, turned = x[starts], np.r_[ends[order[: _STARTS // 2]], anywhere]
        for _ in range(_SWEEPS):
            moved = self._swept(swept, turned)
            settled, swept, turned = np.array_equal(moved, swept), moved, self._falls(moved).ends
            if settled:
                break
        x, ends = np.r_[swept, x[order[:_JUDGED]]], np.r_[turned, ends[order[:_JUDGED]]]
        margin = int(_MARGIN * len(self._line))
        before, after = self._at(np.r_[x, x], np.r_[ends, ends.clip(margin, len(self._line) - 1 - margin)])
        return self._search.nearest_settings(before), self._search.nearest_settings(after)

    def _falls(self, x: Points) -> _Falls:
        component = self.model.component
        scaled = component.scaled_grid(self.k, self._line)
        chunks = np.split(x, range(_CHUNK, len(x), _CHUNK))
        found = (
            _largest_falls(
                self.sign * self._floored(component.predict_along(rows, self.k, scaled)),
                scaled,
            )
            for rows in chunks
        )
        sizes, ends = map(np.concatenate, zip(*found, strict=True))
        if (blank := self.model.inputs[self.k].blank) and not blank.informative:
            sizes[blank.region.contains(x)] = -np.inf  # The input does not apply there.
        return _Falls(sizes, ends)

    def _swept(self, x: Points, ends: np.ndarray) -> Points:
        x = x.copy()
        for j, grid in enumerate(self._search.grids):
            if j != self.k and len(grid) > 1:
                before, after = np.split(self._search.predict_along(np.vstack(self._at(x, ends)), j), 2)
                falls = self.sign * (before - after)
                matters = np.ptp(falls, axis=1) > 1e-12
                x[matters, j] = grid[falls.argmax(axis=1)[matters]]
        return self.model.space.hold_inapplicable(x)

    def _at(self, x: Points, ends: np.ndarray) -> tuple[Points, Points]:
        before, after = (
            np.where(np.arange(x.shape[1]) == self.k, self._line[end, None], x) for end in ends.T
        )
        return before, after

    def _drawn(self, pair: Points) -> pd.DataFrame:
        """The band is the doubt about the change from the first row."""
        model, start = self.model, pair[:1].repeat(len(self._line), axis=0)
        x = np.where(np.arange(pair.shape[1]) == self.k, self._line[:, None], start)
        f, reach = model.component.evaluate(x), USUAL * self._doubt.of_changes(start, x, self.k)
        prediction, low, high = model.target.to_predictions(f + reach * [[0], [-1], [1]])
        line = pd.DataFrame({"prediction": prediction, "low": low, "high": high})
        line["marked"] = np.isin(self._line, pair[:, self.k])
        return line.set_axis(pd.Index(self._line, name=model.columns[self.k].label))


def _largest_falls(lines: Float[np.ndarray, "rows values"], values: np.ndarray) -> _Falls:
    rows, drops = np.arange(len(lines)), np.maximum.accumulate(lines, axis=1) - lines
    last = drops.argmax(axis=1)
    first = np.where(np.arange(len(values)) <= last[:, None], lines, -np.inf).argmax(axis=1)
    sizes, ends = drops[rows, last], np.c_[first, last]
    if len(values) > 1:
        slopes, rising = np.diff(lines) / np.diff(values).clip(1e-300), sizes == 0
        flattest = slopes.argmin(axis=1)
        sizes[rising], ends[rising] = -slopes[rows, flattest][rising], flattest[rising, None] + [0, 1]
    return _Falls(sizes, ends)
