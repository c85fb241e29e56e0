"""New rows, summed part by part in the way that a model's training rows were."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.decomposition import hidden
from nanova.base.protocols import Points, Subset
from nanova.model.baseline import Baseline, Bins, Errors, Level
from nanova.model.curve import Curve
from nanova.model.fitted import FittedModel
from nanova.model.matching import OUTSIDE, UNSEEN, Matched
from nanova.model.outputs import first_of
from nanova.model.tallying import errors_of, level_of, without_blanks
from nanova.training.uncertainty import LEVEL

_EVEN_BINS = 12


@dataclass
class Tally:
    whole: FittedModel | Curve
    losses: Collection[tuple[int, Subset]] = ()  # The places of a target and of inputs, for the errors below.

    n_rows: int = 0
    absent: Sequence[bool] = ()  # By input, as are the next four.
    counts: list[np.ndarray] = field(default_factory=list)
    n_outside: np.ndarray = field(init=False)  # Beyond the range, or of an unseen category.
    lowest: np.ndarray = field(init=False)
    highest: np.ndarray = field(init=False)
    level: Level | None = None
    errors: Errors | None = None  # If any target is known.
    with_losses: dict[tuple[int, Subset], Errors] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.counts = [np.zeros(bins.size) for bins in self.bins]
        self.n_outside = np.zeros(len(self.bins), int)
        self.lowest, self.highest = np.full((2, len(self.bins)), np.nan)

    @property
    def model(self) -> FittedModel:
        return first_of(self.whole)

    @property
    def baseline(self) -> Baseline | None:
        return self.model.baseline.value if self.model.baseline else None

    @cached_property
    def bins(self) -> Sequence[Bins]:
        """A file of version 1 has none, and gets even ones."""
        if self.baseline:
            return self.baseline.bins
        sizes = [(entry, len(entry.column.levels) or _EVEN_BINS) for entry in self.model.inputs]
        return [
            Bins(np.linspace(one.low, one.high, n + 1)[1:-1], np.full(2, (one.high - one.low) / n), 1.0)
            for one, n in sizes
        ]

    @property
    def is_of_training(self) -> bool:
        """Whether these are the very rows that the model was fitted to, as far as their inputs tell."""
        known = not self.model.cloning and self.baseline
        return bool(known and all(map(np.array_equal, self.counts, known.counts)))

    def add(self, table: pd.DataFrame, y: Float[np.ndarray, "rows targets"]) -> None:
        """`y` is NaN where a target is unknown."""
        matched = Matched.of(table, self.model)
        x, values = matched.x, without_blanks(self.model, matched.x)
        self.n_rows, self.absent = self.n_rows + len(x), [not name for name in matched.columns]
        self.counts = [
            old + bins.sums(own) for old, bins, own in zip(self.counts, self.bins, values.T, strict=True)
        ]
        self.n_outside += (matched.flags[OUTSIDE] | matched.flags[UNSEEN]).sum(axis=0)
        self.lowest, self.highest = (
            np.fmin(self.lowest, np.fmin.reduce(values)),
            np.fmax(self.highest, np.fmax.reduce(values)),
        )
        level = level_of(self.whole, x)
        self.level = self.level + level if self.level else level
        if (known := ~np.isnan(y).all(axis=1)).any():
            self._add_errors(x[known], y[known])

    def _add_errors(self, x: Points, y: Float[np.ndarray, "rows targets"]) -> None:
        whole = self.whole
        predicted, low, high = (
            whole.interval(lambda _: x, LEVEL)
            if isinstance(whole, Curve)
            else whole.interval(x, LEVEL)[..., None]
        )
        errors = errors_of(whole, x, predicted - y, (low <= y) & (y <= high), self.bins)
        self.errors = self.errors + errors if self.errors else errors
        for lost in {lost for _, lost in self.losses}:
            guesses = self._predicted(hidden(x, lost)) if lost else predicted
            for key in (key for key in self.losses if key[1] == lost and not np.isnan(y[:, key[0]]).all()):
                own = Errors.of((guesses - y)[:, [key[0]]])
                self.with_losses[key] = self.with_losses[key] + own if key in self.with_losses else own

    def _predicted(self, x: Points) -> Float[np.ndarray, "rows targets"]:
        return (
            self.whole.predict(lambda _: x)
            if isinstance(self.whole, Curve)
            else self.whole.predict(x)[:, None]
        )
