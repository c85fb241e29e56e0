"""The result of one check, and the rule that turns an interval into a verdict."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Subject
from nanova.data.dataset import BLANK_LEVEL
from nanova.model.model import Model
from nanova.questions.extrapolation import severe_warnings

Verdict = Literal["pass", "undecided", "fail"]
Kind = Literal["input_drift", "input_range", "other"]  # Each input has its own check of the first two.
_ORDER: tuple[Verdict, ...] = ("pass", "undecided", "fail")


class Finding(NamedTuple):
    check: str
    verdict: Verdict
    value: float
    detail: str
    counterexample: pd.DataFrame | None = None  # Rows of inputs, as `predict` takes them.
    line: pd.DataFrame | None = None  # The prediction along a trend's input, through that counterexample.
    kind: Kind = "other"

    def undecided_because(self, reason: str) -> "Finding":
        """A pass becomes undecided, and the detail ends with this reason."""
        if self.verdict != "pass":
            return self
        return self._replace(verdict="undecided", detail=f"{self.detail} But it cannot pass: {reason}")

    def unless_warned(self, model: Model, subject: Subject) -> "Finding":
        """The finding rests on this subject, so a severe warning about that keeps it from passing."""
        warnings = severe_warnings(model) if self.verdict == "pass" else ()
        warning = next((one for one in warnings if subject in one.bears_on), None)
        return self.undecided_because(f"a warning bears on it. {warning}") if warning else self


class Limit(NamedTuple):
    least: float = -inf
    most: float = inf

    def verdict(self, low: float, high: float) -> Verdict:
        """For a quantity that lies between these two, if they are known."""
        if low > self.most or high < self.least:
            return "fail"
        return "pass" if self.least <= low and high <= self.most else "undecided"

    def __str__(self) -> str:
        if self.least == -inf or self.most == inf:
            return f"at most {self.most:.10g}" if self.most < inf else f"at least {self.least:.10g}"
        return f"from {self.least:.10g} to {self.most:.10g}"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_ORDER.index)


def unless(alarm: object) -> Verdict:
    """A pass, unless there is an alarm."""
    return "fail" if alarm else "pass"


def in_words(model: Model, point: np.ndarray, places: Sequence[int] | None = None) -> str:
    """A row, or these inputs of it."""
    row = model.space.as_table(np.nan_to_num(point)[None])
    cells = row.astype(object).iloc[0].fillna(BLANK_LEVEL).tolist()
    texts = [f"{value:.10g}" if isinstance(value, float) else value for value in cells]
    return ", ".join(
        f"{model.names[k]} = {texts[k]}" for k in (range(len(texts)) if places is None else places)
    )
