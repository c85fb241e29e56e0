"""The rows of a dataset, with reproducible subsampling."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Int

from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, RowMask, Subset

RowPositions = Int[np.ndarray, " chosen"]

_MIN_WEIGHT = 1e-20


@dataclass(frozen=True, eq=False)
class Rows:
    """Observations of the inputs and one target, with each row's weight and group.

    The order in which rows are stored has no meaning. Each row carries a random key, and a sample of n rows
    is the n rows with the lowest keys. So sampling needs no generator, gives the same rows however they are
    stored, and a larger sample contains every smaller one.

    A row's *position* is where it is stored in this object. Its `index` identifies it in the whole dataset.

    Attributes
    ----------
    x
        The inputs. NaN is a missing value.
    y
        The target.
    weight
        Each row's precision, relative to the others'.
    group
        Rows with the same number always stay on the same side of a split.
    sample_key
        Distinct random integers, which give the order of sampling.
    index
        Each row's index in the dataset.
    relative_variance
        Each row's noise variance relative to the others', as estimated by an earlier fit.
    initial_prediction
        That earlier fit's prediction. A likelihood with a link function starts its iterations there.

    Examples
    --------
    >>> rows = Rows.from_arrays(np.arange(10.0)[:, None])
    >>> len(rows.sample(3)), len(rows.sample_complement(3))
    (3, 7)
    """

    x: Points
    y: PerRow
    weight: PerRow
    group: Int[np.ndarray, " rows"]
    sample_key: Int[np.ndarray, " rows"]
    index: Int[np.ndarray, " rows"]
    relative_variance: PerRow
    initial_prediction: PerRow

    @classmethod
    def from_arrays(
        cls, x: Points, y: PerRow | None = None, weight: PerRow | None = None, group: np.ndarray | None = None
    ) -> Self:
        """Create the rows of a new dataset.

        Parameters
        ----------
        x
            The inputs.
        y
            The target. By default it is unknown (NaN).
        weight
            The weights. By default they are all 1.
        group
            The group numbers. By default each row is its own group.
        """
        return cls(
            x=x,
            y=np.full(len(x), np.nan) if y is None else y,
            weight=np.ones(len(x)) if weight is None else weight,
            group=np.arange(len(x)) if group is None else group,
            sample_key=np.random.default_rng(0).permutation(len(x)),
            index=np.arange(len(x)),
            relative_variance=np.ones(len(x)),
            initial_prediction=np.zeros(len(x)),
        )

    @classmethod
    def concatenate(cls, *parts: Self) -> Self:
        """Join disjoint parts of one dataset."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.y)

    # Selecting rows.

    def take(self, chosen: RowPositions | slice | RowMask) -> Self:
        """Select rows by their positions, a slice or a mask."""
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def without(self, part: Self) -> Self:
        """Return the rows that are not in `part`, whose keys must come from the same shuffle."""
        return self.take(~np.isin(self.sample_key, part.sample_key))

    def positions_of(self, part: Self) -> RowPositions:
        """Return the position among these rows of each row of `part`, which was selected from them."""
        return self.sample_positions()[np.sort(self.sample_key).searchsorted(part.sample_key)]

    def complete_cases(self) -> Self:
        """Return the rows in which no input is missing."""
        return self.take(~np.isnan(self.x).any(axis=1))

    # Sampling.

    def sample_positions(self, n_rows: int | None = None) -> RowPositions:
        """Return the positions of the rows of `sample(n_rows)`."""
        return np.argsort(self.sample_key, kind="stable")[:n_rows]

    def sample(self, n_rows: int | None = None) -> Self:
        """Return a random sample of at most `n_rows` rows (default: all), in the order of their keys."""
        return self.take(self.sample_positions(n_rows))

    def sample_complement(self, n_rows: int) -> Self:
        """Return the rows that are not in `sample(n_rows)`."""
        return self.take(self.sample_positions()[n_rows:])

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Return the same rows in a random order, with new keys in that order."""
        return self._rekeyed(rng.permutation(len(self)))

    def reshuffled(self) -> Self:
        """Shuffle with a fixed seed. This undoes `prioritised`, so that samples are representative again."""
        return self.shuffled(np.random.default_rng(0))

    def prioritised(self, wanted: RowMask) -> Self:
        """Return the same rows with new keys, such that every sample takes the `wanted` rows first."""
        return self._rekeyed(np.lexsort([self.sample_key, ~wanted]))

    def _rekeyed(self, order: RowPositions) -> Self:
        return replace(self.take(order), sample_key=np.arange(len(self)))

    # Summaries.

    def observed_values(self, k: int) -> np.ndarray:
        """Return the values of input k that are not missing."""
        return self.x[~np.isnan(self.x[:, k]), k]

    def varying_inputs(self) -> Subset:
        """Return the inputs that take more than one value. The rows say nothing about the others.

        Raises
        ------
        InputError
            If every input is constant.
        """
        varying = np.flatnonzero(np.fmax.reduce(self.x) > np.fmin.reduce(self.x))
        if not varying.size:
            raise InputError(f"No input varies in the {len(self)} training rows. Use more rows.")
        return tuple(varying.tolist())

    @cached_property
    def is_grouped(self) -> bool:
        """Whether at least a third of the rows share their group, which is more than a few chance repeats."""
        n_singletons = np.sum(np.bincount(self.group) == 1)
        return bool(n_singletons <= 2 / 3 * len(self))

    @property
    def is_weighted(self) -> bool:
        """Whether the weights differ."""
        return bool(np.ptp(self.weight))

    @property
    def relative_weight(self) -> PerRow:
        """The weights with a mean of 1, rounded to single precision so that their scale leaves no trace."""
        return (self.weight / self.weight.mean()).astype(np.float32).astype(float).clip(_MIN_WEIGHT)

    @property
    def variance(self) -> float:
        """The weighted variance of the target."""
        return self.mse(np.full(len(self), np.average(self.y, weights=self.weight)))

    def mse(self, predictions: PerRow) -> float:
        """Return the weighted mean squared error of predictions for these rows."""
        return float(np.average((predictions - self.y) ** 2, weights=self.weight))

    def rmse(self, predictions: PerRow) -> float:
        """Return the square root of `mse`."""
        return float(np.sqrt(self.mse(predictions)))
