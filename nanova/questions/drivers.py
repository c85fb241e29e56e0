"""Which inputs decide whether the target passes a limit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool

from nanova.base.protocols import Points
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.questions.parse_conditions import shown

_BINS = 10
_CHANCE = 6  # In standard deviations of a χ².
_LEAST_RATIO = 1.2


def drivers(model: Model, x: Points, passed: Bool[np.ndarray, " rows"]) -> pd.DataFrame:
    """By input, strongest first: the first-order `index` of the event, over tenths of the input or over its
    levels. Then the part `where` the event is likeliest, how often the input is there (`mass`), the event's
    `probability` there, and the `share` of the events that lie there."""
    rate = passed.mean()

    def rows() -> Iterator[tuple[str, float, str, float, float, float]]:
        for entry, values in zip(model.inputs, x.T, strict=True):
            bins = _bins(entry, values)
            sizes, events = np.bincount(bins), np.bincount(bins, passed)
            statistic = np.sum((events - rate * sizes) ** 2 / sizes) / (rate * (1 - rate))
            worst = ((events + 1) / (sizes + 1 / rate)).argmax()
            there, degrees = events[worst] / sizes[worst], len(sizes) - 1
            differs = max(there / rate, (1 - rate) / max(1 - there, 1e-300)) >= _LEAST_RATIO
            if differs and statistic > degrees + _CHANCE * np.sqrt(2 * degrees):
                where = _in_words(entry, values[bins == worst], worst == 0, worst == degrees)
                yield (
                    entry.column.name,
                    statistic / len(x),
                    where,
                    sizes[worst] / len(x),
                    there,
                    events[worst] / passed.sum(),
                )

    table = pd.DataFrame(
        rows() if 0 < rate < 1 else [], columns=["input", "index", "where", "mass", "probability", "share"]
    )
    return table.sort_values("index", ascending=False, ignore_index=True)


def _bins(entry: Input, values: np.ndarray) -> np.ndarray:
    """A blank's value has a bin of its own."""
    edges = (
        np.unique(values)
        if entry.column.levels
        else np.quantile(values, np.arange(1, _BINS) / _BINS, method="lower")
    )
    bins = np.where(entry.is_blank(values), -1, edges.searchsorted(values))
    return np.unique(bins, return_inverse=True)[1]


def _in_words(entry: Input, values: np.ndarray, is_first: bool, is_last: bool) -> str:
    if entry.is_blank(values[:1]).item():
        return "blank"
    if (low := values.min()) == (high := values.max()):
        return shown(entry.column, low)
    digits = 2 + max(0, int(np.ceil(np.log10(max(abs(low), abs(high)) / (high - low)))))
    low, high = (f"{float(f'{end:.{digits}g}'):.12g}" for end in (low, high))
    return f"up to {high}" if is_first else f"from {low} up" if is_last else f"{low} to {high}"
