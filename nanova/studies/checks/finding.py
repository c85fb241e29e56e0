"""The result of one check, and the rule that turns an interval into a verdict."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from nanova.data.blanks import BLANK_LEVEL
from nanova.model.fitted import FittedModel

Verdict = Literal["pass", "undecided", "fail"]
_ORDER: tuple[Verdict, ...] = ("pass", "undecided", "fail")


class Finding(NamedTuple):
    check: str
    verdict: Verdict
    value: float
    detail: str
    counterexample: pd.DataFrame | None = None  # Rows of inputs, as `predict` takes them.
    line: pd.DataFrame | None = None  # The prediction along a trend's input, through that counterexample.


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


def in_words(model: FittedModel, point: np.ndarray, places: Sequence[int] | None = None) -> str:
    """A row, or these inputs of it."""
    cells = model.as_table(np.nan_to_num(point)[None]).astype(object).iloc[0].fillna(BLANK_LEVEL).tolist()
    texts = [f"{value:.10g}" if isinstance(value, float) else value for value in cells]
    return ", ".join(
        f"{model.names[k]} = {texts[k]}" for k in (range(len(texts)) if places is None else places)
    )
