"""What a model makes of rows, in the form in which its training rows and new ones are summed."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points
from nanova.data.links import IDENTITY
from nanova.model.curve import Curve
from nanova.model.drift.reference import ErrorSums, InputBins, PredictionMoments, Weight
from nanova.model.fitted import FittedModel
from nanova.model.outputs import first_of
from nanova.product.network import ProductNetwork

_STEP = 0.05  # Of a range.


def summarise_predictions(
    model: FittedModel | Curve, x: Points, weight: PerRow | None = None
) -> PredictionMoments:
    """A curve's is that of the mean over its samples."""
    if isinstance(model, FittedModel):
        shap = model.shap(x) if isinstance(model.network, ProductNetwork) else None
        return PredictionMoments.from_predictions(model.linear(x), shap, weight)
    shares = model.loadings.mean(axis=1)
    linear = model.means.mean() + shares @ [part.linear(x) for part in model.parts]
    return PredictionMoments.from_predictions(
        linear, np.tensordot(shares, [part.shap(x) for part in model.parts], 1), weight
    )


def summarise_errors(
    model: FittedModel | Curve,
    x: Points,
    errors: Float[np.ndarray, "rows samples"],
    inside: np.ndarray,
    bins: Sequence[InputBins],
    weight: Weight = 1.0,
) -> ErrorSums:
    values = blanks_to_nan(first := first_of(model), x)
    sums = ErrorSums.from_errors(errors, inside, weight)
    if not isinstance(first.network, ProductNetwork):
        return sums.by_input(errors, values, bins, np.zeros((len(bins), 0, len(x))), weight)
    if isinstance(model, Curve):
        slopes = np.tensordot(model.loadings.mean(axis=1), [_slopes(part, x) for part in model.parts], 1)
    else:
        slopes = _slopes(model, x)
    # A gain about zero, a gain about the middle of the range, and an offset.
    known, middles = (
        np.nan_to_num(values, posinf=0, neginf=0),
        [(one.low + one.high) / 2 for one in first.inputs],
    )
    changes = np.transpose([slopes * known, slopes * (known - middles), slopes], (2, 0, 1))
    return sums.by_input(errors, values, bins, changes, weight)


def blanks_to_nan(model: FittedModel, x: Points) -> Points:
    """The rows, with NaN again where a value beyond a number's range stands for its blank."""
    return np.where(x == np.array([entry.blank_value for entry in model.inputs], float), np.nan, x)


def _slopes(model: FittedModel, x: Points) -> Float[np.ndarray, "rows inputs"]:
    """Of the prediction along each number, over a stretch that is long enough to pass over rough detail."""
    assert isinstance(model.network, ProductNetwork)
    steps = np.array(
        [0 if entry.column.levels else _STEP * (entry.high - entry.low) for entry in model.inputs]
    )
    scaled, moving = model.to_scaled(x), steps * ~np.isnan(blanks_to_nan(model, x))
    below, above = (
        model.network.total_effects(scaled, model.to_scaled(x + side * moving)) for side in (-1, 1)
    )
    slopes = model.transform.difference_to_units(above - below) / np.where(steps, 2 * steps, 1)
    return (
        slopes
        if model.link == IDENTITY
        else slopes * model.link.inverse_derivative(model.predict(x))[:, None]
    )
