"""A dataset's rows, divided into folds and scaled. A group of rows is never divided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Int

from nanova.base.errors import InputError
from nanova.data.dataset import Dataset, SplitRule
from nanova.data.encoding import PAPER_SCALING, Encoding, Scaling
from nanova.data.links import IDENTITY
from nanova.data.rows import RowPositions, Rows
from nanova.data.screening.outliers import find_extremes
from nanova.trainers.hyperparameters import ENSEMBLE

# Up to `ENSEMBLE.few_rows` the error still falls fast with each row, so a fold keeps nine in ten.
_FOLDS_OF_FEW_ROWS = 10

# With more rows and more groups than this, one hold-out is precise enough, and more would take long.
MANY_ROWS = 1500
MANY_GROUPS = 200
_USUAL_FOLDS = 5
_VALIDATION_SHARE = 0.25  # Of the rows that a single hold-out does not test.
_PAPER_ENDS = (0.6, 0.8)  # Of the training and the validation rows, as shares of all.
_MIN_TRAINING_ROWS = 2


class Fold(NamedTuple):
    """One division of the rows.

    Attributes
    ----------
    train
        The rows that are fitted.
    validation
        Rows that make choices about that fit: when to stop, and how to weight the trainers. One fold of
        several needs none, since the other folds give its weights.
    test
        Rows that have no part in it, and measure its error.
    """

    train: Rows
    validation: Rows
    test: Rows

    @property
    def held_out(self) -> Rows:
        """The validation and the test rows."""
        return Rows.concatenate(self.validation, self.test)


@dataclass(frozen=True)
class Splits:
    """The rows of a fit, as `encoding` scales them.

    Attributes
    ----------
    folds
        Those of the cross-validation.
    all
        Every row but those of a test table.
    encoding
        The scales and the distributions of the inputs.
    split_rule
        What counts as a new row.
    refit
        Whether the final fit has all the rows. If not, it has the training rows of `holdout`.
    holdout
        If the final fit itself is tested: its training rows, any validation rows, and those test rows.
    """

    folds: tuple[Fold, ...]
    all: Rows
    encoding: Encoding
    split_rule: SplitRule
    refit: bool
    holdout: Fold | None = None

    @property
    def final(self) -> Rows:
        """The rows of the final fit."""
        return self.holdout.train if self.holdout else self.all

    def map_rows(self, change: Callable[[Rows], Rows]) -> Self:
        """Return the same division of rows that are changed."""
        folds = tuple(Fold(*map(change, fold)) for fold in self.folds)
        holdout = self.holdout and Fold(*map(change, self.holdout))
        return replace(self, folds=folds, all=change(self.all), holdout=holdout)


@dataclass(frozen=True)
class Splitter:
    """How a dataset is divided.

    Attributes
    ----------
    n_rows
        Use only a random sample of this size.
    noise
        A standard deviation, which is added to the scaled training targets alone.
    refit
        Whether to cross-validate and then fit all the rows. If not, they are split 60/20/20 as in the paper.
    once
        Whether one hold-out is to do for the cross-validation, however few the rows.
    """

    n_rows: int | None = None
    noise: float = 0.0
    refit: bool = False
    once: bool = False

    def split(self, dataset: Dataset, rng: np.random.Generator, scaling: Scaling = PAPER_SCALING) -> Splits:
        """Divide the rows, and scale them by those of the final fit.

        Parameters
        ----------
        dataset, rng
            The splits depend on these alone, so that different models meet the same rows.
        scaling
            That of the model. The paper's networks, which want uniform inputs, take too long to be fitted to
            many folds, and need validation rows in each.
        """
        rows = replace(dataset.rows, weight=dataset.rows.relative_weight)
        if rows.is_weighted:  # In the order of their contents, copies give the same fit as weights.
            rows = rows.take(np.lexsort([rows.y, *rows.x.T]))
        rows = rows.shuffled(rng).sample(self.n_rows)
        if self.refit:  # Extreme targets are in every sample, so that the folds can guard against them.
            rows = rows.prioritised(find_extremes(rows.y) & (dataset.link == IDENTITY))

        rule = dataset.split_rule
        once = self.once or scaling.to_uniform
        if self.refit:
            holdout = None if rule.test is None else Fold(rows, rows.sample(0), rule.test)
            folds = make_folds(rows, rule, once=once)
        else:
            holdout = _paper_split(rows, rule)
            folds = [holdout._replace(test=rows.sample(0))]
            if (
                not once
                and len(holdout.train) <= ENSEMBLE.few_rows
                and _count_groups(holdout.train) >= _USUAL_FOLDS
            ):
                folds = k_folds(holdout.train, _USUAL_FOLDS)
        fewest = min(len(fold.train) for fold in folds)
        if fewest < _MIN_TRAINING_ROWS:
            raise InputError(
                f"The groups or times are so uneven that a fold has only {fewest} of the {len(rows)} rows to "
                "fit. Use more groups, of more even sizes."
            )

        encoding = Encoding.fit(dataset, holdout.train if holdout else rows, scaling)
        splits = Splits(tuple(folds), rows, encoding, rule, self.refit, holdout).map_rows(encoding.scale_rows)
        noise = np.zeros(len(dataset.rows))
        noise[splits.final.index] = rng.normal(scale=self.noise, size=len(splits.final))

        def add_noise(part: Rows) -> Rows:
            return replace(part, y=part.y + noise[part.index])

        def with_noise(fold: Fold) -> Fold:
            return fold._replace(train=add_noise(fold.train))

        holdout = splits.holdout and with_noise(splits.holdout)
        return replace(
            splits, folds=tuple(map(with_noise, splits.folds)), all=add_noise(splits.all), holdout=holdout
        )


def make_folds(rows: Rows, rule: SplitRule, *, once: bool) -> list[Fold]:
    """Divide rows for cross-validation.

    Parameters
    ----------
    rows
        With their groups.
    rule
        What counts as a new row.
    once
        Whether to make one hold-out with validation rows, as a large table gets anyway. The user's own splits
        are all kept, and each gets validation rows.
    """
    n_groups = _count_groups(rows)
    if rule.splits:
        folds = _given_folds(rows, rule.splits)
        return [_with_validation(fold.train, fold.test) for fold in folds] if once or not folds[1:] else folds
    once = once or (len(rows) > MANY_ROWS and n_groups > MANY_GROUPS)
    if rule.test is not None and (once or n_groups < 3):
        return [_with_validation(rows, rows.sample(0))]
    if rule.kind == "time":
        return _forward_folds(rows, once=once)
    if n_groups < 3:
        raise InputError(
            f"There are only {n_groups} groups of rows. It takes three: to fit, to choose and to test."
        )
    if once:
        part = _stratify(rows, min(_USUAL_FOLDS, n_groups))
        return [Fold(rows.take(part > 1), rows.take(part == 1), rows.take(part == 0))]
    n_folds = _FOLDS_OF_FEW_ROWS if len(rows) <= ENSEMBLE.few_rows else _USUAL_FOLDS
    return k_folds(rows, min(n_folds, n_groups))


def k_folds(rows: Rows, n_folds: int) -> list[Fold]:
    """Return folds that test every row once, each with its share of the high and the low targets."""
    part = _stratify(rows, n_folds)
    return [Fold(rows.take(part != k), rows.sample(0), rows.take(part == k)) for k in range(n_folds)]


def _forward_folds(rows: Rows, *, once: bool) -> list[Fold]:
    """The later rows are predicted from the earlier ones, the latest first. Groups count up in time."""
    times, age = np.unique(rows.group, return_inverse=True)
    if len(times) < 3:
        raise InputError(
            f"There are only {len(times)} different times. It takes three: to fit, choose and test."
        )
    shares = np.array([0.8]) if once else np.linspace(0.5, 1, _USUAL_FOLDS + 1)[:-1]
    starts = np.unique(np.round(shares * len(times)).clip(2, len(times) - 1))
    folds = []
    for start, end in pairwise([*starts, len(times)]):
        n_validating = max(1, round(_VALIDATION_SHARE * start)) if len(starts) == 1 else 0
        part = np.searchsorted([start - n_validating, start, end], age, side="right")
        folds.append(Fold(*(rows.take(part == number) for number in range(3))))
    return folds[::-1]


def _given_folds(rows: Rows, splits: Sequence[tuple[RowPositions, RowPositions]]) -> list[Fold]:
    """The user's own splits, the last one first."""
    folds = []
    for number, indices in enumerate(splits, 1):
        train, test = (rows.take(np.isin(rows.index, part)) for part in indices)
        if len(train) < 4 or not len(test) or np.isin(*indices).any():
            raise InputError(
                f"Split {number} of the validation has {len(train)} usable rows to fit and {len(test)} "
                "to test. It needs at least 4 and 1, and no row may be on both sides."
            )
        folds.append(Fold(train, rows.sample(0), test))
    return folds[::-1]


def _with_validation(rows: Rows, test: Rows) -> Fold:
    """A fold whose test rows are given. A single group has to be divided."""
    n_parts = min(round(1 / _VALIDATION_SHARE), _count_groups(rows))
    if n_parts > 1:
        validates = _stratify(rows, n_parts) == 0
    else:
        validates = rows.sample_key <= np.quantile(rows.sample_key, _VALIDATION_SHARE)
    return Fold(rows.take(~validates), rows.take(validates), test)


def _paper_split(rows: Rows, rule: SplitRule) -> Fold:
    """The groups fill the three parts in turn, in the order in which a row of each is first drawn."""
    if rule.test is not None:
        return _with_validation(rows, rule.test)
    if rule.kind == "time":
        return _forward_folds(rows, once=True)[0]
    rows = rows.sample()
    turn, _ = pd.factorize(rows.group)
    sizes = np.bincount(turn)
    rows_before = (sizes.cumsum() - sizes)[turn]
    part = np.searchsorted([round(share * len(rows)) for share in _PAPER_ENDS], rows_before, side="right")
    if len(np.unique(part)) < 3:
        raise InputError(
            f"{len(sizes)} groups of rows, the largest with {sizes.max()} of {len(rows)}, cannot fill the "
            "training, validation and test rows. Use more groups."
        )
    return Fold(*(rows.take(part == number) for number in range(3)))


def _stratify(rows: Rows, n_parts: int) -> Int[np.ndarray, " rows"]:
    """Each row's part. The parts are of about one size, and stratified by the groups' mean targets.

    The most extreme row is in the last part, so that the first fold's fit meets it and can guard against it.
    """
    table = pd.DataFrame({"y": rows.y, "key": rows.sample_key}).groupby(rows.group)
    groups = table.agg(size=("y", "size"), y=("y", "mean"), key=("key", "min"))
    sizes, keys = groups["size"].to_numpy(), groups["key"].to_numpy()
    order = np.lexsort([keys, -groups["y"], -np.round(np.log2(sizes))])
    part_of_group = np.zeros(len(groups), int)
    part_sizes = np.zeros(n_parts, int)
    for stratum in np.split(order, range(n_parts, len(order), n_parts)):
        largest_first = stratum[np.lexsort([keys[stratum], -sizes[stratum]])]
        emptiest = part_sizes.argsort(kind="stable")[: len(stratum)]
        part_of_group[largest_first] = emptiest
        part_sizes[emptiest] += sizes[largest_first]
    part = part_of_group[groups.index.searchsorted(rows.group)]
    extreme = np.lexsort([rows.sample_key, -np.abs(rows.y - np.median(rows.y))])[0]
    return (part - part[extreme] - 1) % n_parts


def _count_groups(rows: Rows) -> int:
    return len(np.unique(rows.group))
