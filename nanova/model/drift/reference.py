"""Sufficient statistics of rows and their errors, which can be added up chunk by chunk.

A model keeps them for its training rows. New rows are summarised in the same way, and the two are compared
to detect drift.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points
from nanova.model.drift.relations import Feature, Relations, Scores

ByInput = tuple[np.ndarray, ...]
Weight = PerRow | float  # With a mean of 1.
Errors = Float[np.ndarray, "rows targets"]  # Prediction less target, and NaN where the target is unknown.

_CLEARLY_NEARER = 10  # In χ².
_MAX_ERROR = 1e70  # Its fourth power must not overflow.


class InputBins(NamedTuple):
    """The bins of one input's histogram.

    A number's bins hold about as many training rows each, and a category has one for each level. A last bin
    takes the empty cells.

    Attributes
    ----------
    edges
        The values between neighbouring bins.
    tails
        How far the lowest and the highest values typically lie from the next ones.
    design_effect
        How many rows count as one, since those of a group or a period resemble each other.
    """

    edges: Float[np.ndarray, " edges"]
    tails: Float[np.ndarray, "2"]
    design_effect: float

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.edges) + 2

    def bin_of(self, values: PerRow) -> Int[np.ndarray, " rows"]:
        """Find each value's bin."""
        return np.where(np.isnan(values), self.size - 1, self.edges.searchsorted(values))

    def sums(self, values: PerRow, weights: PerRow | None = None) -> Float[np.ndarray, " bins"]:
        """Count the values in each bin, or sum their weights."""
        return np.bincount(self.bin_of(values), weights, self.size).astype(float)


def score_features(features: Sequence[Feature], bins: Sequence[InputBins], values: Points) -> Scores:
    """Compute each row's features, given every input's bins and values."""
    scores = np.empty((len(values), len(features)))
    for n, feature in enumerate(features):
        k = feature.input
        scores[:, n] = feature.scores(bins[k].size)[bins[k].bin_of(values[:, k])]
    return scores


@dataclass(frozen=True)
class ErrorSums:
    """Sums of the errors over rows. A row of a curve counts with the mean over its samples.

    Attributes
    ----------
    powers
        The sums of 1, the error, its square, and the square of that.
    covered
        The number of targets inside their intervals.
    by_bin
        For each input, the first three `powers` in each of its bins.
    by_fault
        For each input and each fault of its sensor, Σ change^i · error^j for i and j up to 2. The change is
        what that fault would add to the prediction.
    design_effect
        How many rows count as one.
    """

    powers: Float[np.ndarray, "4"]
    covered: float
    by_bin: ByInput = ()
    by_fault: ByInput = ()
    design_effect: float = 1.0

    @classmethod
    def from_errors(cls, errors: Errors, inside: np.ndarray | float = 0.0, weight: Weight = 1.0) -> Self:
        """Sum the errors. `inside` says which targets lie within their intervals."""
        is_known = ~np.isnan(errors)
        covered = np.sum(is_known * inside, axis=1) / is_known.sum(axis=1).clip(1)
        return cls(np.sum(weight * _powers(errors), axis=1), float(np.sum(weight * covered)))

    def with_input_sums(
        self,
        errors: Errors,
        x: Points,
        bins: Sequence[InputBins],
        changes: Float[np.ndarray, "inputs faults rows"],
        weight: Weight = 1.0,
    ) -> Self:
        """Return a copy with `by_bin` and `by_fault`. `changes` are what each fault adds to a prediction."""
        powers = weight * _powers(errors)[:3]
        by_bin = [np.array([bins[k].sums(x[:, k], power) for power in powers]) for k in range(len(bins))]
        by_fault = [faults[:, None] ** np.arange(3)[:, None] @ powers.T for faults in changes]
        return replace(self, by_bin=tuple(by_bin), by_fault=tuple(by_fault))

    def __add__(self, other: Self | None) -> Self:
        if not other:
            return self
        by_bin = tuple(map(np.add, self.by_bin, other.by_bin))
        by_fault = tuple(map(np.add, self.by_fault, other.by_fault))
        return type(self)(self.powers + other.powers, self.covered + other.covered, by_bin, by_fault)

    @property
    def n_rows(self) -> int:
        """The number of rows with a known target."""
        return round(self.powers[0])

    @property
    def n_independent(self) -> float:
        """Their effective sample size."""
        return max(self.n_rows / self.design_effect, 1)

    @property
    def bias(self) -> float:
        """The mean error."""
        return float(self.powers[1] / self.n_rows)

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return float(np.sqrt(self.powers[2] / self.n_rows))

    @property
    def kurtosis(self) -> float:
        """The errors' kurtosis. Few rows seldom show the tails, so it is at least that of normal errors."""
        return float(max(3, self.powers[3] / self.n_rows / max(self.rmse**4, 1e-300)))


@dataclass(frozen=True)
class PredictionMoments:
    """The mean and variance of the predictions, on the link's scale.

    Attributes
    ----------
    n_rows, mean, variance
        Of the predictions.
    mean_shap
        Each input's mean SHAP value, if those are quick to compute.
    """

    n_rows: int
    mean: float
    variance: float
    mean_shap: Float[np.ndarray, " inputs"] | None

    @classmethod
    def from_predictions(
        cls, linear: PerRow, shap: Float[np.ndarray, "rows inputs"] | None, weight: PerRow | None = None
    ) -> Self:
        """Summarise the linear predictor and its SHAP values."""
        mean = float(np.average(linear, weights=weight))
        variance = float(np.average((linear - mean) ** 2, weights=weight))
        mean_shap = None if shap is None else np.average(shap, axis=0, weights=weight)
        return cls(len(linear), mean, variance, mean_shap)

    def __add__(self, other: Self | None) -> Self:
        if not other:
            return self
        # The law of total variance, for a mixture of the two sets of rows.
        n_rows = self.n_rows + other.n_rows
        share = other.n_rows / n_rows
        gap = other.mean - self.mean
        variance = self.variance + share * (other.variance - self.variance) + share * (1 - share) * gap**2
        mean_shap = None
        if self.mean_shap is not None and other.mean_shap is not None:
            mean_shap = self.mean_shap + share * (other.mean_shap - self.mean_shap)
        return type(self)(n_rows, self.mean + share * gap, variance, mean_shap)


@dataclass(frozen=True)
class DriftReference:
    """The summary of the training rows.

    Weights may be precisions, and new rows then resemble the training rows as they are. Or they may undo a
    thinning, and new rows then resemble the weighted ones. So a weighted fit keeps both kinds of sums.

    Attributes
    ----------
    bins, counts
        Each input's histogram.
    errors
        On the held-out rows. One sample of a curve has none of its own.
    moments
        Of the predictions. None once the terms have changed, by conditions or by taking some out.
    relations
        Between the inputs. None if there is no pair, or in a file of version 2.
    autocorrelation_times
        How many successive rows count as one, for each input and lastly for the errors. None if the table's
        order shows no serial correlation.
    weighted
        The same, by the rows' weights.
    is_thinned
        Whether the weights move the mean error, which precisions cannot do. Only `weighted` then counts.
    """

    bins: tuple[InputBins, ...]
    counts: ByInput
    errors: ErrorSums | None
    moments: PredictionMoments | None
    relations: Relations | None = None
    autocorrelation_times: Float[np.ndarray, " series"] | None = None
    weighted: "DriftReference | None" = None
    is_thinned: bool = False

    def without(self, *fields: str) -> Self:
        """Return a copy in which `errors`, `moments` or both are unknown."""
        unknown: dict[str, Any] = dict.fromkeys(fields)
        return replace(self, weighted=self.weighted and self.weighted.without(*fields), **unknown)

    def as_serial(self) -> Self:
        """Return a copy whose design effects allow for rows that follow each other in time."""
        assert self.autocorrelation_times is not None
        *input_times, error_time = self.autocorrelation_times.tolist()
        bins = tuple(
            each._replace(design_effect=max(each.design_effect, time))
            for each, time in zip(self.bins, input_times, strict=True)
        )
        errors = self.errors and replace(
            self.errors, design_effect=max(self.errors.design_effect, error_time)
        )
        return replace(self, bins=bins, errors=errors, weighted=self.weighted and self.weighted.as_serial())

    def closest_to(self, counts: Sequence[np.ndarray]) -> "DriftReference":
        """Choose the weighted or the unweighted sums, for new rows with these counts in the bins."""
        if not self.weighted:
            return self
        is_nearer = self.weighted.distance(counts) < self.distance(counts) - _CLEARLY_NEARER
        return self.weighted if self.is_thinned or is_nearer else self

    def distance(self, counts: Sequence[np.ndarray]) -> float:
        """Compute the two-sample χ² from new counts, summed over the inputs, as if rows were independent."""
        old = np.concatenate(self.counts)
        new = np.concatenate(counts)
        n_old = self.counts[0].sum()
        n_new = max(counts[0].sum(), 1)
        return float(np.sum((old / n_old - new / n_new) ** 2 / (old + new).clip(1e-300)) * n_old * n_new)


def _powers(errors: Errors) -> Float[np.ndarray, "4 rows"]:
    errors = errors.clip(-_MAX_ERROR, _MAX_ERROR)
    n_known = np.sum(~np.isnan(errors), axis=1)
    mean, mean_square = (np.nansum(errors**power, axis=1) / n_known.clip(1) for power in (1, 2))
    return np.array([n_known > 0, mean, mean_square, mean_square**2])
