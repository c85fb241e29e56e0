"""The report's profiler, in which a reader sets the inputs and sees the prediction change.

The page holds the network's packed form, with each input's coefficients evaluated at the steps of its
widget. `profiler.js` multiplies the products. A network that is too large for the page is compressed.
"""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from matplotlib.ticker import MaxNLocator

from nanova.base.protocols import Points
from nanova.data.links import IDENTITY, LogLink
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.product.packed import PackedNetwork

_MAX_BYTES = 1_500_000  # Of the factors. In base 64 they take a third more.
_COMPRESSED_RANKS = (128, 256, 512)
_FLOAT32 = np.dtype("<f4")
_FLOAT64 = np.dtype("<f8")

_MAX_STEPS = 160  # Of a slider.
_SKEWED = 20  # A positive input gets a logarithmic slider if its maximum is this many medians.

# The page's copy is tested at random settings. Its errors are shares of the target's range.
_N_TEST_POINTS = 1000
_OVERSHOOT = 0.15  # Settings are drawn this far beyond a slider's ends and clipped, so many lie at an end.
_TOLERANCE = 0.006  # The page promises 1%, because other settings may be further off.
_EXACT = 1e-5

_Json = dict[str, Any]


class InputWidget(NamedTuple):
    """The slider or menu that sets one input.

    Attributes
    ----------
    label
        The input's name and unit.
    values, texts
        The settings on offer, as numbers and as they are shown.
    start
        The index of the first setting: the median, or the commonest category.
    is_menu
        Whether the input is a category.
    step
        The distance between a slider's values, if it is even. Otherwise the slider counts them from 0.
    """

    label: str
    values: Float[np.ndarray, " settings"]
    texts: list[str]
    start: int
    is_menu: bool
    step: float | None

    @classmethod
    def from_input(cls, entry: Input) -> Self:
        """Choose the settings of an input from its distribution."""
        levels = entry.column.levels
        values = _choose_settings(entry)
        texts = [levels[int(value)] if levels else f"{value:z.12g}" for value in values]
        percentiles = entry.distribution.table.icdf(np.linspace(0, 1, 201)[1::2])
        typical = np.bincount(percentiles.astype(int)).argmax() if levels else percentiles[50]
        start = int(np.abs(values - typical).argmin())
        steps = np.diff(values)
        is_even = steps.size and np.allclose(steps, steps[0], rtol=1e-6, atol=0)
        return cls(entry.column.label, values, texts, start, bool(levels), steps[0] if is_even else None)


def build_profiler(model: Model) -> dict[str, Any]:
    """Collect the variables of `profiler.html`, for a product model of one target.

    Its `data` is None if no copy of the network is both small enough for the page and close enough.
    """
    widgets = [InputWidget.from_input(entry) for entry in model.inputs]
    x = _draw_settings(widgets)
    exact = model.predict(x)[:, 0]
    for network, dtype, tolerance in _candidates(model):
        f = _round_factors(network, dtype).predict(model.component.to_scaled(x))
        error = np.abs(model.target.to_predictions(f) - exact).max() / _target_range(model)
        if error <= tolerance:
            break
    else:
        return {"data": None}

    prediction = model.predict(np.array([[widget.values[widget.start] for widget in widgets]])).item()
    data = _to_json(network, dtype, model, widgets)
    data["span"] = float(np.ptp(exact)) or abs(prediction) or 1.0  # It sets the number of decimals.
    data["view"] = np.quantile(exact, [0.1, 0.9]).tolist()  # The vertical axis shows at least this.
    ranking = np.argsort(-model.overall_indices(model.options.max_order).total, kind="stable")
    return {
        "widgets": [(k, widgets[k]) for k in ranking.tolist()],
        "prediction": prediction,
        "error": None if error <= _EXACT else error,
        "n_test_points": _N_TEST_POINTS,
        "data": data,
    }


def _candidates(model: Model) -> Iterator[tuple[PackedNetwork, np.dtype, float]]:
    """Yield the networks that fit the page, in order of preference, with their precision and tolerance."""
    network = model.component.network
    assert isinstance(network, ProductNetwork)
    packed = network.packed
    numbers_per_unit = (1 + sum(map(len, packed.factors))) * (2 if network.is_complex else 1)
    max_units = _MAX_BYTES // (_FLOAT32.itemsize * numbers_per_unit)
    if packed.n_units <= max_units // 2:  # Units that cancel each other need double precision.
        yield packed, _FLOAT32, _EXACT
        yield packed, _FLOAT64, _TOLERANCE
    elif packed.n_units <= max_units:
        yield packed, _FLOAT32, _TOLERANCE

    from nanova.trainers.postprocess.compression import compress_to_rank  # SciPy is slow to import.

    max_rank = min(max_units, packed.n_units - 1)
    if max_rank > 0:
        for rank in sorted({min(rank, max_rank) for rank in _COMPRESSED_RANKS}):
            yield compress_to_rank(network, rank, np.random.default_rng(0)).packed, _FLOAT32, _TOLERANCE


def _round_factors(network: PackedNetwork, dtype: np.dtype) -> PackedNetwork:
    """Return the network as the page would hold it."""
    inputs = tuple(
        entry if entry.factors is None else entry._replace(factors=_rounded(entry.factors, dtype))
        for entry in network.inputs
    )
    return replace(network, inputs=inputs)


def _as_reals(array: np.ndarray) -> np.ndarray:
    """A complex number becomes its real part, followed by its imaginary part."""
    return np.ascontiguousarray(array).view(float)


def _rounded(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return _as_reals(array).astype(dtype).astype(float).view(array.dtype)


def _to_json(network: PackedNetwork, dtype: np.dtype, model: Model, widgets: list[InputWidget]) -> _Json:
    """Return what `profiler.js` reads. Its arrays are in base 64, row by row."""

    def encode(array: np.ndarray | None) -> str:
        return "" if array is None else b64encode(_as_reals(array).astype(dtype).tobytes()).decode()

    inputs = []
    for k, (basis, coefficients, factors) in enumerate(network.inputs):
        values = basis.evaluate(model.component.scaled_grid(k, widgets[k].values), coefficients)
        inputs.append({"texts": widgets[k].texts, "values": encode(values), "factors": encode(factors)})
    return {
        "bytes": dtype.itemsize,
        "inputs": inputs,
        "isComplex": any(map(np.iscomplexobj, network.factors)),
        "offset": network.offset,
        "nUnits": network.n_units,
        "nOrders": network.n_orders,
        "link": model.link.name,
        "floor": model.target.floor,
        **vars(model.target.transform),
    }


def _choose_settings(entry: Input) -> Float[np.ndarray, " settings"]:
    """Return the input's own values if they are few, and otherwise round numbers within its range."""
    distribution = entry.distribution
    if entry.column.levels or 0 < len(distribution.choices) <= _MAX_STEPS:
        return distribution.choices
    low, high = distribution.low, distribution.high
    if low > 0 and high > _SKEWED * distribution.table.icdf(np.array(0.5)):
        texts = [f"{value:.2g}" for value in np.geomspace(low, high, _MAX_STEPS)]
    else:
        texts = [f"{v:.12g}" for v in MaxNLocator(_MAX_STEPS, steps=[1, 2, 5, 10]).tick_values(low, high)]
    values = np.unique(np.array(texts, float))
    values = values[(low <= values) & (values <= high)]
    return values if len(values) > 1 else np.unique([low, high])


def _draw_settings(widgets: list[InputWidget]) -> Points:
    rng = np.random.default_rng(0)
    columns = []
    for widget in widgets:
        positions = rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, _N_TEST_POINTS).clip(0, 1)
        columns.append(widget.values[(positions * (len(widget.values) - 1)).round().astype(int)])
    return np.transpose(columns)


def _target_range(model: Model) -> float:
    if model.link == IDENTITY:
        return model.target.transform.scale
    return model.link.max_target if isinstance(model.link, LogLink) else 1.0
