"""The training rows and their held-out errors in sums, with which new rows can later be compared."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.protocols import PerRow, Points
from nanova.data.encoding import Encoding
from nanova.data.rows import Rows
from nanova.data.screening.row_groups import effective_sample_size
from nanova.model.curve import Curve
from nanova.model.drift.reference import DriftReference, InputBins
from nanova.model.drift.summarise import blanks_to_nan, summarise_errors, summarise_predictions
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input
from nanova.model.outputs import first_of
from nanova.product.network import ProductNetwork

_MOST_BINS, _ROWS_IN_A_BIN = 16, 5
_LAST_VALUES = 8  # That show the length of a tail.
_CLEAR = 3  # Standard errors.
_WORK, _ROWS = 2e8, (1000, 20_000)  # The rows whose predictions are summed: as many as take a second or so.


@threadpool_limits.wrap(1)  # As in a fit, so that no digit depends on the number of cores.
def build_drift_reference(
    whole: FittedModel | Curve,
    encoding: Encoding,
    rows: Rows,
    judged: Rows,
    errors: Float[np.ndarray, "rows samples"],
    inside: np.ndarray,
) -> DriftReference:
    """The rows are scaled, and the errors of the `judged` ones are in the target's units."""
    model = first_of(whole)
    chosen = np.sort(np.random.default_rng(0).permutation(len(judged))[: _ROWS[1]])
    judged, errors, inside = judged.take(chosen), errors[chosen], inside[chosen]
    x, x_judged = (_in_units(model, encoding, part.x) for part in (rows, judged))
    values = blanks_to_nan(model, x)
    bins = tuple(_bins(entry, own, rows.group) for entry, own in zip(model.inputs, values.T, strict=True))
    means, squares = np.nanmean(errors, axis=1), np.nanmean(errors**2, axis=1)
    alike = len(judged) / min(effective_sample_size(judged.group, one) for one in (means, squares))
    work = sum(map(_work, whole.parts if isinstance(whole, Curve) else [whole]))
    drawn = rows.sample_positions(int(np.clip(_WORK / work, *_ROWS)))

    def summed(weight: PerRow, of_judged: PerRow) -> DriftReference:
        sums = summarise_errors(whole, x_judged, errors, inside, bins, of_judged)
        return DriftReference(
            tuple(own._replace(design_effect=own.design_effect * _design_effect(weight)) for own in bins),
            tuple(own.sums(column, weight) for own, column in zip(bins, values.T, strict=True)),
            replace(sums, design_effect=alike * _design_effect(of_judged)),
            summarise_predictions(whole, x[drawn], weight[drawn]),
        )

    baseline = summed(np.ones(len(rows)), np.ones(len(judged)))
    if not rows.is_weighted:
        return baseline
    weight, of_judged = (part.weight / part.weight.mean() for part in (rows, judged))
    shifts = (of_judged - 1) * means  # Their mean is what the weights add to the mean error.
    is_thinned = abs(shifts.mean()) > _CLEAR * shifts.std() / np.sqrt(len(shifts))
    return replace(baseline, weighted=summed(weight, of_judged), is_thinned=bool(is_thinned))


def _design_effect(weight: PerRow) -> float:
    """How many rows with these weights count as one (Kish). The weights have a mean of 1."""
    return float(np.mean(weight**2))


def _work(model: FittedModel) -> float:
    """The products that one row's SHAP values take. Other networks get the fewest rows."""
    network = model.network
    return (
        1 + network.weights.constant.size * (network.fit_order + 1)
        if isinstance(network, ProductNetwork)
        else _WORK
    )


def _in_units(model: FittedModel, encoding: Encoding, scaled: Points) -> Points:
    def column(entry: Input, values: PerRow) -> PerRow:
        return (
            values
            if entry.blank_value is None
            else np.where(entry.is_blank(values), entry.blank_value, values)
        )

    return np.transpose(list(map(column, model.inputs, encoding.from_unit_box(scaled).T)))


def _bins(entry: Input, values: PerRow, group: np.ndarray) -> InputBins:
    """An edge lies midway between two values, so that rounding moves no row across it."""
    known = ~np.isnan(values)
    distinct, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    # The rows of a group may share an input's value, or its being empty.
    traits = [(counts.cumsum() - counts / 2)[places], counts[places] == counts.max(initial=0)]
    sizes = [
        known.sum() / effective_sample_size(group[known], 1.0 * trait) for trait in traits if known.any()
    ]
    alike = float(max([*sizes, len(group) / effective_sample_size(group, 1.0 * known)]))
    if entry.column.levels:
        return InputBins(np.arange(len(entry.column.levels) - 1) + 0.5, np.zeros(2), alike)
    if len(distinct) < 2:
        return InputBins(np.zeros(0), np.zeros(2), alike)
    n_bins = int(np.clip(known.sum() // _ROWS_IN_A_BIN, 2, _MOST_BINS))
    reached = counts.cumsum().searchsorted(np.arange(1, n_bins) / n_bins * known.sum())
    below = (
        np.arange(len(distinct) - 1)
        if len(distinct) <= n_bins
        else np.unique(reached.clip(max=len(distinct) - 2))
    )
    n = min(_LAST_VALUES, len(distinct) - 1)
    tails = np.array([distinct[n] - distinct[:n].mean(), distinct[-n:].mean() - distinct[-1 - n]])
    return InputBins((distinct[below] + distinct[below + 1]) / 2, tails, alike)
