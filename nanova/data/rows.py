"""Rows of inputs and targets. Their order means nothing: a sample is drawn by lot."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, Subset

RowPositions = Int[np.ndarray, " chosen"]

_LEAST_WEIGHT = 1e-20


@dataclass(frozen=True, eq=False)
class Rows:
    x: Points
    y: PerRow
    weight: PerRow  # Each row's precision, relative to the others'.
    group: Int[np.ndarray, " rows"]  # Rows with the same number stay on one side of a split.
    sample_key: Int[np.ndarray, " rows"]  # Distinct and random. A sample takes the rows with the lowest lots.
    index: Int[np.ndarray, " rows"]  # In the dataset.
    relative_variance: PerRow  # Each row's variance relative to the others', as an earlier fit has found it.
    initial_prediction: PerRow  # That fit's value. A likelihood with a link starts from it.

    @classmethod
    def from_arrays(
        cls, x: Points, y: PerRow | None = None, weight: PerRow | None = None, group: np.ndarray | None = None
    ) -> Self:
        """New rows. By default the targets are unknown, the weights equal, and each row is a group."""
        return cls(
            x,
            np.full(len(x), np.nan) if y is None else y,
            np.ones(len(x)) if weight is None else weight,
            np.arange(len(x)) if group is None else group,
            np.random.default_rng(0).permutation(len(x)),
            np.arange(len(x)),
            np.ones(len(x)),
            np.zeros(len(x)),
        )

    @classmethod
    def concatenate(cls, *parts: Self) -> Self:
        """Parts of one table, put together again."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, chosen: RowPositions | slice | Bool[np.ndarray, " rows"]) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def sample_positions(self, n_rows: int | None = None) -> RowPositions:
        """The places of a random sample, or of all the rows, by lot. A larger sample holds a smaller one."""
        return np.argsort(self.sample_key, kind="stable")[:n_rows]

    def sample(self, n_rows: int | None = None) -> Self:
        """At most `n_rows` random rows. They are the same, in the same order, however these are stored."""
        return self.take(self.sample_positions(n_rows))

    def sample_complement(self, n_rows: int) -> Self:
        """The rows that `sample(n_rows)` leaves."""
        return self.take(self.sample_positions()[n_rows:])

    def without(self, part: Self) -> Self:
        """The rows that are not in this other part of the same table."""
        return self.take(~np.isin(self.sample_key, part.sample_key))

    def group_folds(self, n_parts: int) -> list[Self]:
        """Parts that the groups go to in turn, in the order in which a row of each is first drawn."""
        rows = self.sample()
        _, first, group = np.unique(rows.group, return_index=True, return_inverse=True)
        turn = first.argsort().argsort()[group]
        return [rows.take(turn % n_parts == number) for number in range(n_parts)]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """The same rows with new lots, which are dealt out at random over their places."""
        return self._drawn_in(rng.permutation(len(self)))

    def reshuffled(self) -> Self:
        """The same rows, with lots that favour none and depend on no seed."""
        return self.shuffled(np.random.default_rng(0))

    def prioritised(self, wanted: Bool[np.ndarray, " rows"]) -> Self:
        """The same rows, with lots that put the wanted ones in every sample that has room for them."""
        return self._drawn_in(np.lexsort([self.sample_key, ~wanted]))

    def positions_of(self, part: Self) -> RowPositions:
        """Where each row of `part` is among these rows."""
        return self.sample_positions()[np.sort(self.sample_key).searchsorted(part.sample_key)]

    def complete_cases(self) -> Self:
        """The rows without an empty cell."""
        return self.take(~np.isnan(self.x).any(axis=1))

    def observed_values(self, k: int) -> np.ndarray:
        """The values of input k, without its empty cells."""
        return self.x[~np.isnan(self.x[:, k]), k]

    def varying_inputs(self) -> Subset:
        """The inputs that take more than one value. The rows say nothing about the others."""
        varying = np.flatnonzero(np.fmax.reduce(self.x) > np.fmin.reduce(self.x))
        if not varying.size:
            raise InputError(f"No input varies in the {len(self)} training rows. Use more rows.")
        return tuple(varying.tolist())

    @cached_property
    def is_grouped(self) -> bool:
        """Whether groups are the rule, and not a few chance repeats: a third of the rows are not alone."""
        return bool(np.sum(np.bincount(self.group) == 1) <= 2 / 3 * len(self))

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weight))

    @property
    def relative_weight(self) -> PerRow:
        """The weights with a mean of 1. Rounding them makes the same ones out of any multiple."""
        return (self.weight / self.weight.mean()).astype(np.float32).astype(float).clip(_LEAST_WEIGHT)

    def mse(self, predictions: PerRow) -> float:
        return float(np.average((predictions - self.y) ** 2, weights=self.weight))

    def rmse(self, predictions: PerRow) -> float:
        return float(np.sqrt(self.mse(predictions)))

    @property
    def variance(self) -> float:
        """The weighted variance of the targets."""
        return self.mse(np.full(len(self), np.average(self.y, weights=self.weight)))

    def _drawn_in(self, order: RowPositions) -> Self:
        return replace(self.take(order), sample_key=np.arange(len(self)))
