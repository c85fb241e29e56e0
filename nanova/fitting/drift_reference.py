"""The summary of the training rows and their held-out errors, with which new rows are later compared."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.base.protocols import PerRow, Points, Predictor
from nanova.data.encoding import Encoding
from nanova.data.rows import Rows
from nanova.data.screening.row_groups import effective_sample_size
from nanova.model.drift.reference import DriftReference, Errors, InputBins, score_features
from nanova.model.drift.relations import Feature, Relations, sum_powers
from nanova.model.drift.serial import autocorrelation_time, is_sorted
from nanova.model.drift.summarise import summarise_errors, summarise_predictions
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.product.network import ProductNetwork

_MAX_BINS = 16
_MIN_ROWS_PER_BIN = 5
_TAIL_VALUES = 8  # The most extreme values, which show how long a tail is.
_THINNING_Z = 3  # Standard errors.
# Predictions are summarised over as many rows as take about a second, within these limits.
_MULTIPLICATIONS = 2e8
_MIN_ROWS = 1000
_MAX_ROWS = 20_000
_MAX_SERIES_ROWS = 100_000  # The last ones of the table show its serial correlation.
# The correlations between inputs.
_MAX_FEATURES = 64
_MAX_CATEGORIES = 8  # Of one input, the commonest.
_MIN_ROWS_PER_CATEGORY = 10
_ROWS_FOR_CHOICE = 1000


@threadpool_limits.wrap(1)  # As in a fit, so that no digit depends on the number of cores.
def build_drift_reference(
    model: Model, encoding: Encoding, rows: Rows, held_out: Rows, errors: Errors, inside: np.ndarray
) -> DriftReference:
    """Summarise the rows of a fit.

    Parameters
    ----------
    model
        Of one target, or of a curve.
    encoding
        The scaling that the rows are in.
    rows
        The rows that stand for the inputs' distribution.
    held_out
        The rows whose errors are known.
    errors
        Those errors, in the target's units.
    inside
        Whether each of their targets lies within its interval, or the probability of that.
    """
    x = _to_units(model, encoding, rows.x)
    values = model.space.blanks_to_nan(x)
    times = _autocorrelation_times(rows, values, held_out, errors)
    kept = np.sort(np.random.default_rng(0).permutation(len(held_out))[:_MAX_ROWS])
    held_out = held_out.take(kept)
    errors = errors[kept]
    held_out_x = _to_units(model, encoding, held_out.x)
    bins = [_choose_bins(entry, values[:, k], rows.group) for k, entry in enumerate(model.inputs)]
    row_errors = np.nanmean(errors, axis=1)
    row_squares = np.nanmean(errors**2, axis=1)
    n_independent = min(effective_sample_size(held_out.group, power) for power in (row_errors, row_squares))
    cost = sum(_shap_cost(component.network) for component in model.components)
    predicted = rows.sample_positions(int(np.clip(_MULTIPLICATIONS / cost, _MIN_ROWS, _MAX_ROWS)))
    related = rows.sample_positions(_MAX_ROWS)
    features = _choose_features(model, bins, values[related])
    scores = score_features(features, bins, values[related])

    def summarise(weight: PerRow, held_out_weight: PerRow) -> DriftReference:
        sums = summarise_errors(model, held_out_x, errors, inside[kept], bins, held_out_weight)
        return DriftReference(
            tuple(b._replace(design_effect=b.design_effect * _design_effect(weight)) for b in bins),
            tuple(b.sums(values[:, k], weight) for k, b in enumerate(bins)),
            replace(sums, design_effect=len(held_out) / n_independent * _design_effect(held_out_weight)),
            summarise_predictions(model, x[predicted], weight[predicted]),
            Relations.from_sums(features, sum_powers(scores, weight[related])) if features else None,
            times,
        )

    reference = summarise(np.ones(len(rows)), np.ones(len(held_out)))
    if not rows.is_weighted:
        return reference
    held_out_weight = held_out.weight / held_out.weight.mean()
    weighted = summarise(rows.weight / rows.weight.mean(), held_out_weight)
    shifts = (held_out_weight - 1) * row_errors  # Their mean is what the weights add to the mean error.
    is_thinned = abs(shifts.mean()) > _THINNING_Z * shifts.std() / np.sqrt(len(shifts))
    return replace(reference, weighted=weighted, is_thinned=bool(is_thinned))


def _autocorrelation_times(rows: Rows, values: Points, held_out: Rows, errors: Errors) -> np.ndarray | None:
    """Those of each input and of the errors, in the table's order. None if all are 1."""
    order = np.argsort(rows.index)[-_MAX_SERIES_ROWS:]
    if is_sorted(values[order], rows.y[order]):
        return None
    # An input may be serial in its value or in being empty, and the errors in their sign or in their size.
    traits = [(rows, (series, np.isnan(series))) for series in values.T]
    traits.append((held_out, (np.nanmean(errors, axis=1), np.nanmean(errors**2, axis=1))))
    times = np.array(
        [max(autocorrelation_time(_in_table_order(part, trait)) for trait in pair) for part, pair in traits]
    )
    return times if times.max() > 1 else None


def _in_table_order(rows: Rows, values: PerRow) -> PerRow:
    """Put the rows' values in their places in the table. Other rows leave gaps, which are NaN."""
    series = np.full(rows.index.max() + 1, np.nan)
    series[rows.index] = values
    return series[rows.index.min() :][-_MAX_SERIES_ROWS:]


def _choose_features(model: Model, bins: Sequence[InputBins], values: Points) -> list[Feature]:
    """The features whose correlations are kept. There are none unless two inputs have some.

    If there are too many, the most important inputs and the most correlated features take turns.
    """
    features = []
    for k in np.argsort(-model.assessment.losses, kind="stable").tolist():
        counts = bins[k].sums(values[:, k])[:-1]
        if model.columns[k].levels:  # The second of two categories would only mirror the first.
            levels = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MAX_CATEGORIES].tolist()
            features += [Feature(k, "category", n) for n in levels if counts[n] >= _MIN_ROWS_PER_CATEGORY]
        else:  # It takes two bins to have a rank, and three to have a middle.
            features += [Feature(k, "rank"), Feature(k, "distance")][: len(counts) - 1]
    inputs = np.array([feature.input for feature in features])
    if len(features) > _MAX_FEATURES:
        scores = pd.DataFrame(score_features(features, bins, values[:_ROWS_FOR_CHOICE]))
        standard = ((scores - scores.mean()) / scores.std()).fillna(0).to_numpy()
        is_first = np.r_[True, np.diff(inputs) != 0]
        strengths = np.max(np.abs(standard.T @ standard) * np.not_equal.outer(inputs, inputs), axis=0)
        orders = [np.argsort(~is_first, kind="stable"), np.argsort(-strengths, kind="stable")]
        features = [features[n] for n in pd.unique(np.ravel(orders, "F"))[:_MAX_FEATURES]]
    return features if len(set(inputs)) > 1 else []


def _design_effect(weight: PerRow) -> float:
    """How many rows with these weights count as one (Kish). The weights have a mean of 1."""
    return float(np.mean(weight**2))


def _shap_cost(network: Predictor) -> float:
    """The multiplications that one row's SHAP values take. Other networks get the fewest rows."""
    if isinstance(network, ProductNetwork):
        return 1 + network.weights.constant.size * (network.fit_order + 1)
    return _MULTIPLICATIONS


def _to_units(model: Model, encoding: Encoding, scaled: Points) -> Points:
    """Scaling there and back must not move a blank off its value."""
    columns = list(encoding.from_unit_box(scaled).T)
    for k, entry in enumerate(model.inputs):
        if entry.blank_value is not None:
            columns[k] = np.where(entry.is_blank(columns[k]), entry.blank_value, columns[k])
    return np.transpose(columns)


def _choose_bins(entry: Input, values: PerRow, group: np.ndarray) -> InputBins:
    """An edge lies midway between two values, so that rounding moves no row across it."""
    is_known = ~np.isnan(values)
    n_known = is_known.sum()
    distinct, inverse, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)

    # The rows of a group may share the input's being empty, its rank, or its commonest value.
    design_effect = float(len(group) / effective_sample_size(group, 1.0 * is_known))
    if n_known:
        ranks = (counts.cumsum() - counts / 2)[inverse]
        is_commonest = 1.0 * (counts[inverse] == counts.max())
        n_independent = min(effective_sample_size(group[is_known], trait) for trait in (ranks, is_commonest))
        design_effect = max(design_effect, float(n_known / n_independent))

    if entry.column.levels:
        return InputBins(np.arange(len(entry.column.levels) - 1) + 0.5, np.zeros(2), design_effect)
    if len(distinct) < 2:
        return InputBins(np.zeros(0), np.zeros(2), design_effect)
    n_bins = int(np.clip(n_known // _MIN_ROWS_PER_BIN, 2, _MAX_BINS))
    below = np.arange(len(distinct) - 1)  # The index of the value below each edge.
    if len(distinct) > n_bins:
        quantiles = counts.cumsum().searchsorted(np.arange(1, n_bins) / n_bins * n_known)
        below = np.unique(quantiles.clip(max=len(distinct) - 2))
    n = min(_TAIL_VALUES, len(distinct) - 1)
    tails = np.array([distinct[n] - distinct[:n].mean(), distinct[-n:].mean() - distinct[-1 - n]])
    return InputBins((distinct[below] + distinct[below + 1]) / 2, tails, design_effect)
