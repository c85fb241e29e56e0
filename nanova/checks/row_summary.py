"""New rows, summed up chunk by chunk in the way that a model's training rows were."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import chdtr

from nanova.anova.decomposition import with_missing
from nanova.base.protocols import PerRow, Points, RowMask, Subset
from nanova.checks.finding import Finding
from nanova.data.dataset import fill_blanks
from nanova.inference.posterior import LEVEL
from nanova.model.drift.reference import (
    DriftReference,
    ErrorSums,
    InputBins,
    PredictionMoments,
    score_features,
)
from nanova.model.drift.relations import sum_powers
from nanova.model.drift.serial import continues_serially
from nanova.model.drift.summarise import summarise_errors, summarise_predictions
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import OUTSIDE, UNSEEN, MatchedRows

_N_EVEN_BINS = 12
_FIRST_ROWS = 1000  # They show whether the rows are serial.
_TOO_ALIKE = 1e-3  # The probability of so small a χ² between two independent samples.


class RowSummary:
    """Running sums over new rows. Its memory does not grow with their number.

    Parameters
    ----------
    model
        A model of one target, or of a curve.
    scenarios
        Further errors to sum: each is a target's name, and the inputs to treat as missing. Those of other
        models' targets are ignored.

    Attributes
    ----------
    training
        The same sums over the training rows. A file of format version 1 has none. If both tables are
        serial, their design effects allow for that.
    n_rows, n_infinite
        The number of rows, and of those with an infinite target.
    is_absent
        For each input, whether the table lacks its column.
    bins, counts
        Each input's histogram.
    lowest, highest
        Each input's extremes.
    n_outside
        For each input, the number of values beyond its training range or of an unseen category.
    relation_sums
        For the correlations between inputs.
    serial_rows
        If both tables are serial, the first values of each input that is so, by its index.
    moments
        Of the predictions.
    errors
        Over the rows with a target, if there are any.
    errors_in_range
        Over those of them in which no input is outside.
    scenario_errors
        By scenario, if its target has any value.
    """

    def __init__(self, model: Model, scenarios: Collection[tuple[str, Subset]]) -> None:
        reference = model.assessment.drift_reference
        self.model = model
        self.scenarios = {(target, missing) for target, missing in scenarios if target in model.target_names}
        self.training = reference.value if reference else None
        self.n_rows = 0
        self.n_infinite = 0
        self.is_absent: Sequence[bool] = ()
        self.bins = self.training.bins if self.training else tuple(map(_even_bins, model.inputs))
        self.counts = [np.zeros(bins.size) for bins in self.bins]
        self.lowest, self.highest = np.full((2, len(self.bins)), np.nan)
        self.n_outside = np.zeros(len(self.bins), int)
        self._features = self.training.relations.features if self.training and self.training.relations else ()
        self.relation_sums = sum_powers(np.zeros((0, len(self._features))))
        self._first_rows = np.zeros((0, len(self.bins) + 1))
        self.serial_rows: dict[int, PerRow] = {}
        self.moments: PredictionMoments | None = None
        self.errors: ErrorSums | None = None
        self.errors_in_range: ErrorSums | None = None
        self.scenario_errors: dict[tuple[str, Subset], ErrorSums] = {}

    def add(self, matched: MatchedRows, y: Float[np.ndarray, "rows targets"]) -> None:
        """Add a chunk of rows. `y` is NaN where a target is unknown. An infinite one is only counted."""
        values = self.model.space.blanks_to_nan(matched.x)
        is_outside = matched.flags[OUTSIDE] | matched.flags[UNSEEN]
        self.n_rows += len(y)
        self.n_infinite += np.isinf(y).any(axis=1).sum()
        self.is_absent = [not heading for heading in matched.headings]
        for k, bins in enumerate(self.bins):
            self.counts[k] += bins.sums(values[:, k])
        self.lowest = np.fmin(self.lowest, np.fmin.reduce(values))
        self.highest = np.fmax(self.highest, np.fmax.reduce(values))
        self.n_outside += is_outside.sum(axis=0)
        self.relation_sums += sum_powers(score_features(self._features, self.bins, values))
        self.moments = summarise_predictions(self.model, matched.x) + self.moments
        y = np.where(np.isinf(y), np.nan, y)
        has_target = ~np.isnan(y).all(axis=1)
        errors = np.full(len(y), np.nan)
        if has_target.any():
            in_range = ~is_outside[has_target].any(axis=1)
            errors[has_target] = self._add_errors(matched.x[has_target], y[has_target], in_range)
        self._allow_for_order(np.c_[values, errors])

    def _allow_for_order(self, series: Points) -> None:
        """Take the rows to be as serial as the training rows were, if the first ones are serial at all.

        A short stretch cannot show how slowly it varies, and a drift would pass for slow variation.
        """
        reference = self.model.assessment.drift_reference
        times = reference.value.autocorrelation_times if reference else None
        if not reference or times is None or len(self._first_rows) == _FIRST_ROWS:
            return
        self._first_rows = np.r_[self._first_rows, series[: _FIRST_ROWS - len(self._first_rows)]]
        is_serial = continues_serially(self._first_rows[:, times > 1])
        self.training = reference.value.as_serial() if is_serial else reference.value
        self.bins = self.training.bins
        self.serial_rows = {
            k: self._first_rows[:, k] for k in range(len(self.bins)) if is_serial and times[k] > 1
        }

    def _add_errors(self, x: Points, y: Float[np.ndarray, "rows targets"], in_range: RowMask) -> PerRow:
        """Add to the sums of the errors, and return each row's mean error."""
        model = self.model
        predicted, low, high = model.interval(x, LEVEL)
        errors = predicted - y
        self.errors = summarise_errors(model, x, errors, (low <= y) & (y <= high), self.bins) + self.errors
        self.errors_in_range = ErrorSums.from_errors(errors[in_range]) + self.errors_in_range

        errors_without: dict[Subset, np.ndarray] = {(): errors}  # The targets of a curve share a prediction.
        for target, missing in self.scenarios:
            if missing not in errors_without:
                blanks = [entry.blank if k in missing else None for k, entry in enumerate(model.inputs)]
                errors_without[missing] = model.predict(fill_blanks(with_missing(x, missing), blanks)) - y
            t = model.target_names.index(target)
            if not np.isnan(y[:, t]).all():
                sums = ErrorSums.from_errors(errors_without[missing][:, [t]])
                self.scenario_errors[target, missing] = sums + self.scenario_errors.get((target, missing))
        return np.nanmean(errors, axis=1)

    @property
    def n_with_target(self) -> int:
        """The number of rows whose error is known."""
        return self.errors.n_rows if self.errors else 0

    def choose_reference(self) -> DriftReference | None:
        """Choose the training rows' sums to compare with: the weighted or the unweighted ones."""
        return self.training and self.training.closest_to(self.counts)

    def mirrors_training(self) -> bool:
        """Test whether the inputs are far more like the training rows' than another sample's would be.

        Then many rows are the same, or else a design has been run again.
        """
        if self.model.surrogate or not self.training:
            return False
        n_filled_bins = np.count_nonzero(np.concatenate(self.training.counts) + np.concatenate(self.counts))
        chi_squared = self.training.distance(self.counts)
        return chi_squared == 0 or bool(chdtr(n_filled_bins - len(self.counts), chi_squared) < _TOO_ALIKE)

    def unless_infinite(self, finding: Finding) -> Finding:
        """Keep a finding about the errors from passing, if rows were left out for an infinite target."""
        reason = f"the target is infinite in {self.n_infinite:,} rows, which are left out."
        return finding.undecided_because(reason) if self.n_infinite else finding


def _even_bins(entry: Input) -> InputBins:
    n_bins = len(entry.column.levels) or _N_EVEN_BINS
    edges = np.linspace(entry.low, entry.high, n_bins + 1)[1:-1]
    return InputBins(edges, tails=np.full(2, (entry.high - entry.low) / n_bins), design_effect=1.0)
