"""The predictions and errors of a model on some rows, summarised for the detection of drift.

The model is of one target or of a curve. A curve is summarised by the mean over its samples.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points
from nanova.data.links import IDENTITY
from nanova.data.target_scale import TargetTransform
from nanova.model.drift.reference import Errors, ErrorSums, InputBins, PredictionMoments, Weight
from nanova.model.explain import shap_values
from nanova.model.model import Model
from nanova.product.network import ProductNetwork

_SLOPE_STEP = 0.05  # Of an input's range: long enough to pass over rough detail.


def summarise_predictions(model: Model, x: Points, weight: PerRow | None = None) -> PredictionMoments:
    """Compute the moments of the predictions, and a product network's mean SHAP values."""
    model = _mean_of_targets(model)
    shap = shap_values(model, x) if isinstance(model.components[0].network, ProductNetwork) else None
    return PredictionMoments.from_predictions(model.linear_predictor(x)[:, 0], shap, weight)


def summarise_errors(
    model: Model,
    x: Points,
    errors: Errors,
    inside: np.ndarray,
    bins: Sequence[InputBins],
    weight: Weight = 1.0,
) -> ErrorSums:
    """Sum the errors: in all, in each input's bins, and against the faults that a sensor can have.

    The faults are a gain about zero, a gain about the middle of the range, and an offset. Only a product
    network has their sums.

    Parameters
    ----------
    model, x
        The model, and the rows that it has predicted.
    errors
        Its predictions less the targets.
    inside
        Whether each target lies within its interval.
    bins
        Of each input.
    weight
        Of each row.
    """
    values = model.space.blanks_to_nan(x)
    changes = np.zeros((len(bins), 0, len(x)))
    if isinstance(model.components[0].network, ProductNetwork):
        slopes = _slopes(_mean_of_targets(model), x)
        finite = np.nan_to_num(values, posinf=0, neginf=0)
        middles = model.space.ranges.mean(axis=0)
        changes = np.transpose([slopes * finite, slopes * (finite - middles), slopes], (2, 0, 1))
    return ErrorSums.from_errors(errors, inside, weight).with_input_sums(
        errors, values, bins, changes, weight
    )


def _mean_of_targets(model: Model) -> Model:
    """The model whose only target is the mean of this one's. It has the same components."""
    transform = TargetTransform(model.intercepts.mean(), 1.0)
    target = replace(model.targets[0], transform=transform, assessment=model.assessment)
    return replace(model, targets=(target,), loadings=model.weights.mean(axis=1)[None], curve=None)


def _slopes(model: Model, x: Points) -> Float[np.ndarray, "rows inputs"]:
    """The slope of the prediction along each number, by central differences."""
    is_number = [not column.levels for column in model.columns]
    steps = _SLOPE_STEP * np.ptp(model.space.ranges, axis=0) * is_number
    shifts = steps * ~np.isnan(model.space.blanks_to_nan(x))
    rises = []
    for component in model.components:
        assert isinstance(component.network, ProductNetwork)
        scaled = component.to_scaled(x)
        above = component.network.total_effects(scaled, component.to_scaled(x + shifts))
        below = component.network.total_effects(scaled, component.to_scaled(x - shifts))
        rises.append(above - below)
    slopes = np.tensordot(model.weights[:, 0], rises, 1) / np.where(steps, 2 * steps, 1)
    return slopes if model.link == IDENTITY else slopes * model.link.inverse_derivative(model.predict(x))
