"""New rows, summed part by part in the way that a model's training rows were."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.special import chdtr

from nanova.anova.decomposition import with_missing
from nanova.base.protocols import Points, RowMask, Subset
from nanova.checks.result import Finding
from nanova.data.dataset import fill_blanks
from nanova.inference.posterior import LEVEL
from nanova.model.drift.reference import DriftReference, ErrorSums, InputBins, PredictionMoments
from nanova.model.drift.summarise import summarise_errors, summarise_predictions
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import OUTSIDE, UNSEEN, MatchedRows

_EVEN_BINS = 12
_TOO_ALIKE = 1e-3  # The chance of so small a χ².


@dataclass
class Tally:
    model: Model  # Of one target, or of a curve.
    losses: Collection[tuple[int, Subset]] = ()  # The places of a target and of inputs, for the errors below.

    n_rows: int = 0
    n_infinite: int = 0  # The rows with an infinite target.
    absent: Sequence[bool] = ()  # By input, as are the next four.
    counts: list[np.ndarray] = field(default_factory=list)
    n_outside: np.ndarray = field(init=False)  # Beyond the range, or of an unseen category.
    lowest: np.ndarray = field(init=False)
    highest: np.ndarray = field(init=False)
    level: PredictionMoments | None = None
    errors: ErrorSums | None = None  # If any target is known.
    within: ErrorSums | None = None  # Those of the rows in which every input is within its range.
    with_losses: dict[tuple[int, Subset], ErrorSums] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.counts = [np.zeros(bins.size) for bins in self.bins]
        self.n_outside = np.zeros(len(self.bins), int)
        self.lowest, self.highest = np.full((2, len(self.bins)), np.nan)

    @property
    def training(self) -> DriftReference | None:
        """The training rows' sums. A file of version 1 has none."""
        reference = self.model.assessment.drift_reference
        return reference.value if reference else None

    @property
    def baseline(self) -> DriftReference | None:
        """The training rows' sums, with or without their weights."""
        return self.training and self.training.closest_to(self.counts)

    @cached_property
    def bins(self) -> Sequence[InputBins]:
        """A file of version 1 has none, and gets even ones."""
        if self.training:
            return self.training.bins
        sizes = [(entry, len(entry.column.levels) or _EVEN_BINS) for entry in self.model.inputs]
        return [
            InputBins(np.linspace(one.low, one.high, n + 1)[1:-1], np.full(2, (one.high - one.low) / n), 1.0)
            for one, n in sizes
        ]

    @property
    def n_judged(self) -> int:
        """The rows whose errors are known."""
        return self.errors.n_rows if self.errors else 0

    @property
    def mirrors_training(self) -> bool:
        """Whether the inputs are far more like the training rows' than another sample's would be. Then many
        rows are the same, or else a design has been run again."""
        training = self.training
        if self.model.surrogate or not training:
            return False
        n_filled = np.count_nonzero(np.concatenate(training.counts) + np.concatenate(self.counts))
        distance = training.distance(self.counts)
        return not distance or bool(chdtr(n_filled - len(self.counts), distance) < _TOO_ALIKE)

    def unless_infinite(self, finding: Finding) -> Finding:
        """A finding about the errors. If some targets are infinite, it cannot pass on the others."""
        if not self.n_infinite:
            return finding
        return finding.undecided_because(
            f"the target is infinite in {self.n_infinite:,} rows, which are not judged."
        )

    def strayed(self, k: int) -> float:
        """The share of the rows in which an input says nothing: it is outside its range, or stuck."""
        is_stuck = self.lowest[k] == self.highest[k] and self.n_rows > 1 and not self.model.columns[k].levels
        return 1.0 if is_stuck else float(self.n_outside[k] / self.n_rows)

    def add(self, matched: MatchedRows, y: Float[np.ndarray, "rows targets"]) -> None:
        """`y` is NaN where a target is unknown. An infinite one is counted, and not judged."""
        self.n_infinite += np.isinf(y).any(axis=1).sum()
        y = np.where(np.isinf(y), np.nan, y)
        x, values = matched.x, self.model.space.blanks_to_nan(matched.x)
        self.n_rows, self.absent = self.n_rows + len(x), [not name for name in matched.headings]
        self.counts = [
            old + bins.sums(own) for old, bins, own in zip(self.counts, self.bins, values.T, strict=True)
        ]
        self.n_outside += (outside := matched.flags[OUTSIDE] | matched.flags[UNSEEN]).sum(axis=0)
        self.lowest = np.fmin(self.lowest, np.fmin.reduce(values))
        self.highest = np.fmax(self.highest, np.fmax.reduce(values))
        self.level = summarise_predictions(self.model, x) + self.level
        if (known := ~np.isnan(y).all(axis=1)).any():
            self._add_errors(x[known], y[known], ~outside[known].any(axis=1))

    def _add_errors(self, x: Points, y: Float[np.ndarray, "rows targets"], within: RowMask) -> None:
        predicted, low, high = self.model.interval(x, LEVEL)
        errors, inside = predicted - y, (low <= y) & (y <= high)
        self.errors = summarise_errors(self.model, x, errors, inside, self.bins) + self.errors
        self.within = ErrorSums.from_errors(errors[within]) + self.within
        for lost in {lost for _, lost in self.losses}:
            blanks = [entry.blank if k in lost else None for k, entry in enumerate(self.model.inputs)]
            guesses = self.model.predict(fill_blanks(with_missing(x, lost), blanks)) if lost else predicted
            for key in (key for key in self.losses if key[1] == lost and not np.isnan(y[:, key[0]]).all()):
                own = ErrorSums.from_errors((guesses - y)[:, [key[0]]])
                self.with_losses[key] = own + self.with_losses.get(key)
