"""A dataset's rows, divided and scaled: by the paper's random 60/20/20 split, or into folds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.data.dataset import Dataset, SplitRule
from nanova.data.encoding import Encoding, Measure
from nanova.data.links import IDENTITY
from nanova.data.rows import Rows
from nanova.data.screening.outliers import find_extremes
from nanova.fitting import folds
from nanova.fitting.folds import Fold

_ENDS = (0.6, 0.8)  # Of the training and the validation rows, as shares of all.
_FEWEST = 2  # Training rows.


@dataclass(frozen=True)
class Splits:
    """Rows, as `encoding` scales them."""

    folds: tuple[Fold, ...]  # The first fit is that of the first one.
    all: Rows  # Without a test table.
    encoding: Encoding
    novelty: SplitRule
    refit: bool = False  # Whether a second fit, to all the rows, follows the first.

    @property
    def train(self) -> Rows:
        return self.folds[0].train

    @property
    def validation(self) -> Rows:
        return self.folds[0].validation

    @property
    def test(self) -> Rows:
        return self.folds[0].test

    @property
    def by_name(self) -> dict[str, Rows]:
        return self.folds[0]._asdict()


@dataclass(frozen=True)
class Splitter:
    """How a dataset is divided. A group of rows is never divided."""

    n_rows: int | None = None  # Use a random sample of this size.
    noise: float = 0.0  # A standard deviation, added to the scaled training targets alone.
    refit: bool = False
    once: bool = False  # Whether one hold-out judges a refit, even of few rows.

    def split(self, dataset: Dataset, rng: np.random.Generator, measure: Measure | None = None) -> Splits:
        """Divide the rows, and scale them. If a fit to all the rows is to follow, the scales are theirs.

        Wild targets are then in every sample: the first fit must meet them, to choose for the second.
        """
        rows = replace(dataset.rows, weight=dataset.rows.relative_weight)
        if (
            rows.is_weighted
        ):  # By their contents, so that copies give the same fit as weights, wherever they are.
            rows = rows.take(np.lexsort([rows.y, *rows.x.T]))
        rows = rows.shuffled(rng).sample(self.n_rows)
        if self.refit:
            rows = rows.prioritised(find_extremes(rows.y) & (dataset.link == IDENTITY))
        # The paper's networks, which have no measure, take too long to be fitted once for every fold.
        once = self.once or not self.refit or measure is None or folds.is_large(rows)
        divided = self._divided(rows, dataset.split_rule, once=once)
        if (fewest := min(len(fold.train) for fold in divided)) < _FEWEST:
            raise InputError(
                f"The groups or times are so uneven that a fold has only {fewest} of the {len(rows)} rows to "
                "fit. Use more groups, of more even sizes."
            )
        encoding = Encoding.fit(dataset, rows if self.refit else divided[0].train, measure)
        noise = np.zeros(len(dataset.rows))
        noise[divided[0].train.index] = rng.normal(scale=self.noise, size=len(divided[0].train))

        def noisy(part: Rows) -> Rows:
            return replace(scaled := encoding.scale_rows(part), y=scaled.y + noise[part.index])

        scaled = (Fold(noisy(train), *map(encoding.scale_rows, others)) for train, *others in divided)
        return Splits(tuple(scaled), noisy(rows), encoding, dataset.split_rule, self.refit)

    def _divided(self, rows: Rows, novelty: SplitRule, *, once: bool) -> list[Fold]:
        if novelty.test is not None:
            return [folds.with_test(rows, novelty.test)]
        if novelty.splits:
            return folds.given(rows, novelty.splits)
        if novelty.kind == "time":
            return folds.forward(rows, once=once)
        return folds.rotated(rows, once=once) if self.refit else [Fold(*_parts(rows))]


def _parts(rows: Rows) -> list[Rows]:
    """The groups fill the three parts in turn, in the order in which a row of each is first drawn."""
    rows = rows.sample()
    turn, _ = pd.factorize(rows.group)
    sizes = np.bincount(turn)
    rows_before = (sizes.cumsum() - sizes)[turn]
    part = np.searchsorted([round(share * len(rows)) for share in _ENDS], rows_before, side="right")
    if len(np.unique(part)) < 3:
        raise InputError(
            f"{len(sizes)} groups of rows, the largest with {sizes.max()} of {len(rows)}, cannot fill the "
            "training, validation and test rows. Use more groups."
        )
    return [rows.take(part == number) for number in range(3)]
