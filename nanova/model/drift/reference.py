"""Rows and their errors in sums, which can be added up part by part.

A model keeps such sums of its training rows. New rows are summed in the same way, and the two are compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points

ByInput = tuple[np.ndarray, ...]
Weight = PerRow | float  # With a mean of 1.

_CLEARLY_NEARER = 10  # In χ².
_LARGEST = 1e70  # Of an error. Its fourth power must not overflow.


class InputBins(NamedTuple):
    """Of one input: a number's hold about as many training rows each, and a category has one for each level.
    A last bin takes the empty cells."""

    edges: Float[np.ndarray, " edges"]
    tails: Float[np.ndarray, "2"]  # How far the lowest and the highest values typically lie from the next.
    design_effect: (
        float  # The rows that count as one, since those of a group or a period resemble each other.
    )

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def bin_of(self, values: PerRow) -> Int[np.ndarray, " rows"]:
        return np.where(np.isnan(values), self.size - 1, self.edges.searchsorted(values))

    def sums(self, values: PerRow, weights: PerRow | None = None) -> Float[np.ndarray, " bins"]:
        return np.bincount(self.bin_of(values), weights, self.size).astype(float)


@dataclass(frozen=True)
class ErrorSums:
    """Sums over rows of the prediction less the target. For a curve, a row has the mean of its samples."""

    powers: Float[np.ndarray, "4"]  # Of 1, the error, its square, and the square of that.
    covered: float  # The targets inside their intervals.
    by_bin: ByInput = ()  # For each input, the first three of those sums in each of its bins.
    # For each input and each fault of its sensor, Σ change^i · error^j for i and j up to 2.
    by_fault: ByInput = ()
    design_effect: float = 1.0

    @classmethod
    def from_errors(
        cls, errors: Float[np.ndarray, "rows samples"], inside: np.ndarray | float = 0.0, weight: Weight = 1.0
    ) -> Self:
        """An error is NaN where the target is unknown."""
        known = ~np.isnan(errors)
        covered = np.sum(known * inside, axis=1) / known.sum(axis=1).clip(1)
        return cls(np.sum(weight * _powers(errors), axis=1), float(np.sum(weight * covered)))

    def by_input(
        self,
        errors: Float[np.ndarray, "rows samples"],
        x: Points,
        bins: Sequence[InputBins],
        changes: Float[np.ndarray, "inputs faults rows"],
        weight: Weight = 1.0,
    ) -> Self:
        """With the sums for each input. `changes` are what each fault would add to a prediction."""
        powers = weight * _powers(errors)[:3]
        by_bin = (
            np.array([own.sums(values, power) for power in powers])
            for own, values in zip(bins, x.T, strict=True)
        )
        by_fault = (own[:, None] ** np.arange(3)[:, None] @ powers.T for own in changes)
        return replace(self, by_bin=tuple(by_bin), by_fault=tuple(by_fault))

    def __add__(self, other: Self | None) -> Self:
        if not other:
            return self
        by_bin, by_fault = map(np.add, self.by_bin, other.by_bin), map(np.add, self.by_fault, other.by_fault)
        return type(self)(
            self.powers + other.powers, self.covered + other.covered, tuple(by_bin), tuple(by_fault)
        )

    @property
    def n_rows(self) -> int:
        return round(self.powers[0])

    @property
    def n_independent(self) -> float:
        return max(self.n_rows / self.design_effect, 1)

    @property
    def bias(self) -> float:
        return float(self.powers[1] / self.n_rows)

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.powers[2] / self.n_rows))

    @property
    def kurtosis(self) -> float:
        """Few rows seldom show the tails, so it is at least that of normal errors."""
        return float(max(3, self.powers[3] / self.n_rows / max(self.rmse**4, 1e-300)))


@dataclass(frozen=True)
class PredictionMoments:
    """Sums of the predictions, on the link's scale."""

    n_rows: int
    mean: float
    variance: float
    mean_shap: Float[np.ndarray, " inputs"] | None  # The mean SHAP values, if they are quick to get.

    @classmethod
    def from_predictions(
        cls, linear: PerRow, shap: Float[np.ndarray, "rows inputs"] | None, weight: PerRow | None = None
    ) -> Self:
        mean = float(np.average(linear, weights=weight))
        return cls(
            len(linear),
            mean,
            float(np.average((linear - mean) ** 2, weights=weight)),
            None if shap is None else np.average(shap, axis=0, weights=weight),
        )

    def __add__(self, other: Self | None) -> Self:
        if not other:
            return self
        share, gap = other.n_rows / (self.n_rows + other.n_rows), other.mean - self.mean
        variance = self.variance + share * (other.variance - self.variance) + share * (1 - share) * gap**2
        parts = (
            None
            if self.mean_shap is None or other.mean_shap is None
            else self.mean_shap + share * (other.mean_shap - self.mean_shap)
        )
        return type(self)(self.n_rows + other.n_rows, self.mean + share * gap, variance, parts)


@dataclass(frozen=True)
class DriftReference:
    """The training rows.

    Weights may be precisions, and new rows then resemble the training rows as they are. Or they may undo a
    thinning, and new rows then resemble the weighted ones. So a weighted fit keeps both kinds of sums.
    """

    bins: tuple[InputBins, ...]
    counts: ByInput
    errors: ErrorSums | None  # On held-out rows. One sample of a curve has none of its own.
    level: PredictionMoments | None  # None once the terms have changed, by conditions or by taking some out.
    weighted: "DriftReference | None" = None
    # Whether the weights move the mean error, which precisions cannot do. Only the weighted sums then count.
    is_thinned: bool = False

    def without(self, *sums: str) -> Self:
        """A copy in which `errors`, `level` or both are unknown."""
        unknown: dict[str, Any] = dict.fromkeys(sums)
        return replace(self, weighted=self.weighted and self.weighted.without(*sums), **unknown)

    def closest_to(self, counts: Sequence[np.ndarray]) -> "DriftReference":
        """The sums to compare new rows with, which have these counts in the bins."""
        if not self.weighted:
            return self
        is_nearer = self.weighted.distance(counts) < self.distance(counts) - _CLEARLY_NEARER
        return self.weighted if self.is_thinned or is_nearer else self

    def distance(self, counts: Sequence[np.ndarray]) -> float:
        """The χ² of two samples, summed over the inputs, as if no rows were alike."""
        old, new = np.concatenate(self.counts), np.concatenate(counts)
        n_old, n_new = self.counts[0].sum(), max(counts[0].sum(), 1)
        return float(np.sum((old / n_old - new / n_new) ** 2 / (old + new).clip(1e-300)) * n_old * n_new)


def _powers(errors: Float[np.ndarray, "rows samples"]) -> Float[np.ndarray, "4 rows"]:
    errors, n_known = errors.clip(-_LARGEST, _LARGEST), np.sum(~np.isnan(errors), axis=1)
    first, second = (np.nansum(errors**power, axis=1) / n_known.clip(1) for power in (1, 2))
    return np.array([n_known > 0, first, second, second**2])
