"""What the model file needs to know of a field beyond its type hint.

The file mirrors `Model`: each dataclass or named tuple is a dict with a key for each of its fields, and the
field's type hint says how it is stored. By default an `int` is a count, and a `float` or an array is finite.
This module lists the exceptions. docs/formats.md says what the keys mean.

So a change to a stored class's fields is a change of the format. Once a version has been released, that takes
a new `VERSION` and a step in `migrations`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import numpy as np

from nanova.data.dataset import SplitKind

VERSION = 3

Document = dict[str, Any]  # Made of dicts, lists, JSON's scalars and NumPy arrays.


@dataclass(frozen=True)
class Plain:
    """A value that a document holds as it is.

    Attributes
    ----------
    kind
        The type that it must have on reading.
    conditions
        Further tests on reading, each with the fault to report if it fails.
    """

    kind: type
    conditions: tuple[tuple[Callable[[Any], object], str], ...] = ()

    def where(self, holds: Callable[[Any], object], fault: str) -> Self:
        """Return a copy with one more condition."""
        return replace(self, conditions=(*self.conditions, (holds, fault)))

    def among(self, choices: tuple[Any, ...]) -> Self:
        """Return a copy that allows only these values."""
        return self.where(lambda value: value in choices, f"it is none of {choices}")


@dataclass(frozen=True)
class Table:
    """A DataFrame, stored as a dict of its columns.

    Attributes
    ----------
    text, numbers
        The columns that it must have. Any further ones hold numbers.
    """

    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()


class OneOf:
    """An object of one of several classes, which the key `kind` tells apart.

    Parameters
    ----------
    **classes
        By kind, "module:Class" under `nanova`. A file can only choose among these. They are imported on
        first use, so that a product model does without JAX.
    """

    def __init__(self, **classes: str) -> None:
        self.classes = classes


TEXT = Plain(str)
COUNT = Plain(int).where(lambda count: 0 <= count < 2**53, "it is no count")
# What a fit has measured may be NaN or infinite. What a prediction is made from may not.
MEASUREMENT = Plain(float)
MEASUREMENTS = Plain(np.ndarray).where(lambda array: array.dtype.kind in "fiub", "it holds no numbers")
NUMBER = MEASUREMENT.where(math.isfinite, "it is not finite")
ARRAY = MEASUREMENTS.where(lambda array: np.isfinite(array).all(), "it is not finite")
_FACTORS = Plain(np.ndarray).where(
    lambda array: array.dtype in (float, complex) and np.isfinite(array).all(), "it is not finite"
)
_POSITIVE = NUMBER.where(lambda number: number > 0, "it is not positive")
_NONNEGATIVE = NUMBER.where(lambda number: number >= 0, "it is negative")

_PRODUCT = "product.network:ProductNetwork"
_NETWORK = OneOf(
    product=_PRODUCT,
    mixed="mixed.network:MixedNetwork",
    sines="mixed.sine:SineNetwork",
    mlp="mixed.baselines:Perceptron",
    nam="mixed.baselines:AdditiveNetwork",
)
_ACTIVATION = OneOf(
    sigmoid="mixed.activations:Sigmoid",
    swish="mixed.activations:Swish",
    rectified_power="mixed.activations:RectifiedPower",
    named="mixed.activations:Named",
    custom="mixed.activations:Custom",
)
_POSTERIOR = OneOf(draws="inference.posterior:Uncertainty", sum="inference.posterior:SummedUncertainty")
_QUANTILES = "data.marginals:Quantiles"
_LINK = OneOf(identity="data.links:Link", log="data.links:LogLink", logit="data.links:LogitLink")

_INDICES = tuple(kind + bound for kind in ("first", "total", "shapley") for bound in ("", "_low", "_high"))
_ERRORS = ("rows", "rmse_in_units", "bias_in_units")
_SCATTER = Table(numbers=("observed", "predicted", "rows"))

# By class and field, how the values are stored. If the field is optional, deferred, a sequence or a mapping,
# this applies to the values inside.
OVERRIDES: dict[str, dict[str, Plain | Table | OneOf]] = {
    # The inputs.
    "Input": {"scale": OneOf(range="data.marginals:Range", quantiles=_QUANTILES)},
    "InputDistribution": {"table": OneOf(atoms="data.marginals:Atoms", quantiles=_QUANTILES)},
    "InputSpace": {"dependence": Table(("pair",), ("strength",))},
    "LearnedDistribution": {"max_anomaly": MEASUREMENT, "mismatch": _NONNEGATIVE},
    "PairCounts": {"width": _POSITIVE},
    "Range": {"width": _POSITIVE},
    "ScipyFamily": {"positional": MEASUREMENT, "named": MEASUREMENT},
    # The networks.
    "Component": {
        "network": _NETWORK,
        "posterior": _POSTERIOR,
        "monotone": Plain(int).among((-1, 1)),
        "duplicates": Table(("group",), _INDICES),
    },
    "Axis": {"basis": OneOf(polyline="product.bases:Polyline", legendre="product.bases:Legendre")},
    "Weights": {"constant": _FACTORS, "varying": _FACTORS},
    "Draws": {"networks": OneOf(product=_PRODUCT, shared="product.shared_draws:SharedUnitDraws")},
    "Uncertainty": {"noise": _NONNEGATIVE},
    "SummedUncertainty": {"noise": _NONNEGATIVE},
    "Hooker": {"shares": MEASUREMENTS, "structural": MEASUREMENTS, "residual_shares": MEASUREMENTS},
    "TrainerScore": {"rmse": MEASUREMENT},
    "MixedNetwork": {"activation": _ACTIVATION},
    "Perceptron": {"activation": _ACTIVATION},
    "Dense": {"weight": ARRAY, "bias": ARRAY},
    # The targets.
    "Target": {"link": _LINK, "residual_variance": _NONNEGATIVE},
    "TargetTransform": {"scale": _POSITIVE},
    "LogLink": {"offset": _NONNEGATIVE},
    "Calibration": {"unmodelled_variance": _NONNEGATIVE},
    "Hurdle": {"least_mean": _POSITIVE},
    "CurveInfo": {"unmodelled_variance": _NONNEGATIVE},
    "SampleInfo": {"scatter": _SCATTER},
    # What the fit measured.
    "Assessment": {"rmse": MEASUREMENT, "r2": MEASUREMENT},
    "Diagnostic": {"code": TEXT},  # A later release may add codes.
    "Evaluation": {
        **dict.fromkeys(("linear_r2", "scores", "interval_coverage", "interval_width"), MEASUREMENT),
        "split_kind": TEXT.among(get_args(SplitKind)),
        "errors": Table(("split", "max_order"), ("rmse",)),
        "missing": Table(("missing",), ("n_missing", "rmse", "rmse_in_units")),
        "by_group": Table(("group",), _ERRORS),
        "over_time": Table(("start", "end"), _ERRORS),
        "scatter": _SCATTER,
        "history": Table(numbers=("step", "train_rmse", "validation_rmse")),
    },
    "InputBins": {"design_effect": _POSITIVE},
    "ErrorSums": {
        "design_effect": _POSITIVE,
        "powers": MEASUREMENTS,
        "by_bin": MEASUREMENTS,
        "by_fault": MEASUREMENTS,
    },
    "PredictionMoments": {"variance": _NONNEGATIVE, "mean_shap": MEASUREMENTS},
}

# By class, the fields that are not stored, with the values that they get on reading.
OMITTED: dict[str, dict[str, Any]] = {
    "Column": {"distribution": None},
    "Component": {"space": None},  # Components can share a space, so the spaces are stored apart.
    "Model": {"reads_blanks": True},
}
