"""The folds that judge a fit. Each has rows to fit, rows to choose by, and test rows that do neither."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from nanova.base.errors import InputError
from nanova.data.rows import RowPositions, Rows

FEW_ROWS = 120  # Up to here there are ten folds: the error still falls fast with each row that is added.
# With more rows and more groups than this, one hold-out judges well enough, and more would take long.
MANY_ROWS, MANY_GROUPS = 1500, 200
_CHOOSING = 0.25  # Of the rows that a fold does not test.


class Fold(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows

    @property
    def seen(self) -> Rows:
        return Rows.concatenate(self.train, self.validation)


def is_large(rows: Rows) -> bool:
    return len(rows) > MANY_ROWS and len(np.unique(rows.group)) > MANY_GROUPS


def rotated(rows: Rows, *, once: bool) -> list[Fold]:
    """Each part of the rows is the test in turn, and the next fifth of them validates."""
    n_parts = min(10 if len(rows) <= FEW_ROWS and not once else 5, len(np.unique(rows.group)))
    if n_parts < 3:
        raise InputError(
            f"There are only {n_parts} groups of rows. It takes three: to fit, to choose and to test."
        )
    part, n_validating = _dealt(rows, n_parts), max(1, n_parts // 5)
    turns = ((part - first) % n_parts for first in range(1 if once else n_parts))
    return [
        Fold(
            rows.take(turn > n_validating),
            rows.take((turn > 0) & (turn <= n_validating)),
            rows.take(turn == 0),
        )
        for turn in turns
    ]


def forward(rows: Rows, *, once: bool) -> list[Fold]:
    """The later rows are predicted from the earlier ones, the latest first. Groups count up in time."""
    order = np.unique(rows.group)
    if len(order) < 3:
        raise InputError(
            f"There are only {len(order)} different times. It takes three: to fit, choose and test."
        )
    shares = (0.8, 1) if once else np.linspace(0.5, 1, 6)
    starts = np.unique(
        np.r_[np.round(np.multiply(shares, len(order))).clip(2, len(order) - 1)[:-1], len(order)]
    )
    age, folds = order.searchsorted(rows.group), []
    for start, end in pairwise(starts):
        part = np.searchsorted([start - max(1, round(_CHOOSING * start)), start, end], age, side="right")
        folds.append(Fold(*(rows.take(part == number) for number in range(3))))
    return folds[::-1]


def given(rows: Rows, splits: Sequence[tuple[RowPositions, RowPositions]]) -> list[Fold]:
    """Folds with the user's own test rows, the last one first. Those of the folds before it validate, if they
    can, so that the fit is chosen for what the user calls new."""
    folds = []
    for number, (seen, tested) in enumerate(splits):
        inside, test = (rows.take(np.isin(rows.index, places)) for places in (seen, tested))
        if len(inside) < 4 or not len(test) or np.isin(tested, seen).any():
            raise InputError(
                f"Split {number + 1} of the validation has {len(inside)} usable rows to fit and {len(test)} "
                "to test. It needs at least 4 and 1, and no row may be on both sides."
            )
        earlier = (splits[number - back][1] for back in range(1, len(splits)))
        choosing = next(_fair_parts(inside, earlier), None)
        if choosing is None:
            folds.append(with_test(inside, test))
        else:
            folds.append(Fold(inside.take(~choosing), inside.take(choosing), test))
    return folds[::-1]


def with_test(rows: Rows, test: Rows) -> Fold:
    """A fold whose test rows are given. A single group has to be divided."""
    n_groups = len(np.unique(rows.group))
    n_parts = min(round(1 / _CHOOSING), n_groups)
    choosing = (
        _dealt(rows, n_parts) == 0
        if n_groups > 1
        else rows.sample_key <= np.quantile(rows.sample_key, _CHOOSING)
    )
    return Fold(rows.take(~choosing), rows.take(choosing), test)


def _fair_parts(rows: Rows, candidates: Iterator[RowPositions]) -> Iterator[np.ndarray]:
    """The unions of the first few candidates that hold neither too few of the rows nor too many."""
    chosen = np.zeros(len(rows), bool)
    for places in candidates:
        chosen = chosen | np.isin(rows.index, places)
        if _CHOOSING / 2 <= chosen.mean() <= 2 * _CHOOSING:
            yield chosen


def _dealt(rows: Rows, n_parts: int) -> Int[np.ndarray, " rows"]:
    """Parts of about the same size, each with its share of the high and the low targets.

    The most extreme row is in the last part, so that the first fold's fit meets it and can guard against it.
    """
    table = pd.DataFrame({"y": rows.y, "lot": rows.sample_key}).groupby(rows.group)
    groups = table.agg(size=("y", "size"), y=("y", "mean"), lot=("lot", "min"))
    sizes, lots = groups["size"].to_numpy(), groups.lot.to_numpy()
    order = np.lexsort([lots, -groups.y, -np.round(np.log2(sizes))])
    part, filled = np.zeros(len(groups), int), np.zeros(n_parts, int)
    for hand in np.split(order, range(n_parts, len(order), n_parts)):
        hand = hand[np.lexsort([lots[hand], -sizes[hand]])]
        part[hand] = emptiest = filled.argsort(kind="stable")[: len(hand)]
        filled[emptiest] += sizes[hand]
    part = part[groups.index.searchsorted(rows.group)]
    extreme = np.lexsort([rows.sample_key, -np.abs(rows.y - np.median(rows.y))])[0]
    return (part - part[extreme] - 1) % n_parts
