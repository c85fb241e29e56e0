"""The paper's protocol: a random 60/20/20 split, scaled by what the training rows show."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.data.dataset import Dataset, wild
from nanova.data.encoding import Encoding, Measure
from nanova.data.rows import Rows

_ENDS = (0.6, 0.8)  # Of the training and the validation rows, as shares of all.


@dataclass(frozen=True)
class Splits:
    """Scaled rows. The target is in units of its range over the training rows, before any noise."""

    train: Rows
    validation: Rows
    test: Rows
    encoding: Encoding
    refit: bool = False  # Whether a second fit, to all the rows, follows the first.

    @cached_property
    def held_out(self) -> Rows:
        return Rows.joined(self.validation, self.test)

    @cached_property
    def all(self) -> Rows:
        return Rows.joined(self.train, self.validation, self.test)

    @property
    def fitted(self) -> Rows:
        """The rows that the delivered network is fitted to."""
        return self.all if self.refit else self.train

    @property
    def judging(self) -> Rows:
        """The rows whose errors are reported. A refit is for few rows, so both held-out parts count."""
        return self.held_out if self.refit else self.test

    @property
    def calibrating(self) -> Rows:
        """The rows whose errors set the width of the delivered prediction intervals."""
        return self.held_out if self.refit else self.validation

    @property
    def by_name(self) -> dict[str, Rows]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


@dataclass(frozen=True)
class Splitter:
    """How a dataset is divided. A group of rows is never divided."""

    n_rows: int | None = None  # Use a random sample of this size.
    noise: float = 0.0  # A standard deviation, added to the scaled training targets alone.
    refit: bool = False

    def split(self, dataset: Dataset, rng: np.random.Generator, measure: Measure | None = None) -> Splits:
        """Divide the rows, and scale them.

        If a fit to all the rows is to follow, the scales are those of all the rows. Wild targets then go to
        the training rows: the first fit must meet them to choose for the second, and they would swamp its
        error.
        """
        rows = dataset.rows.redrawn(rng).sample(self.n_rows)
        if self.refit:
            rows = rows.favouring(wild(rows.y))
        parts = _parts(rows)
        encoding = Encoding.learn(dataset, rows if self.refit else parts[0], measure)
        train, validation, test = map(encoding.scaled, parts)
        noisy = replace(train, y=train.y + rng.normal(scale=self.noise, size=len(train)))
        return Splits(noisy, validation, test, encoding, self.refit)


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
