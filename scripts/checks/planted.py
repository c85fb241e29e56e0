"""Trends and bounds, with violations that fill a thousandth of the volume, and with none."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import stats

from nanova import NeuralANOVA, decompose
from nanova.estimator.loading import regressor_of
from nanova.product.bases import Axis, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork, Weights
from nanova.product.weighted_sum import sum_networks

VOLUME = 1e-3
_TREND = {"input": "x1", "trend": "increasing"}
_EDGE = 1e-4  # Of a box.
# Each never falls. The last four have a stretch on which a fit may wiggle.
_RISING: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda x: x,
    lambda x: x**3,
    lambda x: 1 - np.exp(-8 * x),
    lambda x: np.maximum(2 * x - 1, 0),
    lambda x: 1.0 * (x > 0.4),
    lambda x: 0 * x,
]


def in_a_function(n_inputs: int, shape: str, seed: int) -> dict[str, object]:
    """The whole way: a function has the violation, and its clone is checked."""
    rng = np.random.default_rng([seed, n_inputs])
    slopes, inside = (
        rng.uniform(0.2, 1, n_inputs),
        1 + rng.choice(n_inputs - 1, rng.integers(2, 5), replace=False),
    )
    centre, sides = rng.uniform(0.25, 0.75, len(inside)), rng.integers(2, size=len(inside))

    def nearness(x: np.ndarray) -> np.ndarray:
        if shape == "corner":
            return np.abs(x[:, inside] - sides).prod(axis=1) ** 2
        return np.exp(-(((x[:, inside] - centre) / 0.25) ** 2).sum(axis=1))

    x = rng.random((1_000_000, n_inputs))
    edge = np.quantile(nearness(x), 1 - VOLUME)

    def f(x: np.ndarray) -> np.ndarray:
        return x[:, 1:] ** 2 @ slopes[1:] + 2 * x[:, 0] * (1 - nearness(x) / edge)

    with warnings.catch_warnings(action="ignore"):
        clone = decompose(
            f, distributions={f"x{k + 1}": stats.uniform() for k in range(n_inputs)}, random_state=seed
        )
    free = next(k for k in range(1, n_inputs + 1) if k not in inside) % n_inputs
    true = [
        {"prediction": {"max": 2 + slopes[1:].sum()}},
        *[{"input": f"x{free + 1}", "trend": "increasing"}] * bool(free),
    ]
    return _found(clone, np.quantile(f(x), 1 - VOLUME), f) | _false_failures(clone, true) | {"r2": clone.r2_}


def in_a_model(n_inputs: int, noise: float, seed: int) -> dict[str, object]:
    """The search alone: a box, to which no slope leads, is added to a fitted network. Before that, the fit is
    held to what is true of its function."""
    rng = np.random.default_rng([seed, n_inputs])
    shapes, sizes = (
        [_RISING[0], *rng.choice(_RISING, n_inputs - 1)],
        np.r_[1, rng.uniform(0.2, 1, n_inputs - 1)],
    )

    def f(x: np.ndarray) -> np.ndarray:
        parts = np.transpose([shape(values) for shape, values in zip(shapes, x.T, strict=True)])
        return parts @ sizes + parts[:, 1] * parts[:, 2] + parts[:, 0] * parts[:, 3] * parts[:, 4]

    y = f(x := rng.random((40 * n_inputs, n_inputs)))
    with warnings.catch_warnings(action="ignore"):
        fit = NeuralANOVA(random_state=seed).fit(x, y + noise * y.std() * rng.normal(size=len(y)))
    least, most = f(np.outer([0, 1], np.ones(n_inputs)))
    true = [
        {"prediction": {"min": least, "max": most}},
        *({"input": f"x{k + 1}", "trend": "increasing"} for k in range(5)),
    ]
    inside = np.r_[0, 1 + rng.choice(n_inputs - 1, rng.integers(1, n_inputs), replace=False)]
    widths = VOLUME ** rng.dirichlet(np.full(len(inside), 3.0))
    starts = rng.uniform(0, 1 - widths)
    boxes = {int(k): (start, start + width) for k, start, width in zip(inside, starts, widths, strict=True)}
    dipped, peaked = (
        with_a_box(fit, boxes, height, ramp=height < 0) for height in (-4 * y.std(), 2 * (most - least))
    )
    found = _found(dipped, None, dipped.predict) | _found(
        peaked, 1.5 * most - 0.5 * least, peaked.predict, trend=False
    )
    return found | _false_failures(fit, true) | {"r2": fit.r2_}


def _found(fit: NeuralANOVA, most: float | None, truth: Callable, *, trend: bool = True) -> dict[str, object]:
    """A violation is found if the check fails, and both `predict` and the truth confirm its rows."""
    entries = ({"trend": _TREND} if trend else {}) | (
        {} if most is None else {"bound": {"prediction": {"max": most}}}
    )
    result = dict[str, object]()
    for kind, entry in entries.items():
        started = time.perf_counter()
        table = fit.check([entry])
        result[f"{kind}_seconds"], result[f"{kind}_verdict"] = time.perf_counter() - started, table.verdict[0]
        x = np.array([list(row.values()) for row in table.attrs["counterexamples"].get(0, [])])
        with warnings.catch_warnings(action="ignore"):
            values = (function(x) for function in (fit.predict, truth))
            is_confirmed = len(x) and all(one[0] > (one[1] if kind == "trend" else most) for one in values)
        result[f"{kind}_found"] = float(bool(table.verdict[0] == "fail" and is_confirmed))
    return result


def _false_failures(fit: NeuralANOVA, true: list[dict]) -> dict[str, object]:
    table = fit.check(true)
    counts = {
        f"true_{verdict}": (table.verdict == verdict).sum() for verdict in ("pass", "undecided", "fail")
    }
    return counts | {"falsely": " ".join(table.detail[table.verdict == "fail"])}


def with_a_box(
    fit: NeuralANOVA, boxes: dict[int, tuple[float, float]], height: float, *, ramp: bool
) -> NeuralANOVA:
    """With `ramp`, the first input's factor climbs across its side of the box, and stays up."""
    model = fit._model
    axes, constant = [], []
    for k, old in enumerate(model.network.axes):
        start, end = boxes.get(k, (0, 1))
        corners = [start, start + _EDGE, end - _EDGE, end]
        knots = np.union1d(np.r_[np.linspace(0, 1, 129), old.basis.breaks], corners)
        shape = np.interp(knots, corners, [0, 0, 1, 1] if ramp and not k else [0, 1, 1, 0])[:, None]
        axes.append(Axis.from_distribution(QuadratureRule(*old.positive_rule), Polyline(knots), shape))
        constant += [axes[-1].mean(shape)] * (k in boxes)
    sizes = np.r_[height / model.transform.scale, np.ones(len(boxes) - 1)]
    weights = Weights(
        np.zeros(1),
        tuple(np.zeros((axis.basis.size, 1)) for axis in axes),
        (sizes[:, None] * constant)[..., None],
        tuple(np.full((1, 1, 1), size) for size in sizes),
    )
    box = ProductNetwork(tuple(axes), tuple(sorted(boxes)), len(boxes), weights)
    network = sum_networks(
        [model.network, box], [1, 1], [axis.basis.knots for axis in axes], [axis.rule for axis in axes]
    )
    return regressor_of(replace(model, network=network, input_mixture=None))
