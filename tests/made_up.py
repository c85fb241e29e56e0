"""Made-up tables and models whose truth is known, and the options of a short fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.data.rows import Rows
from nanova.estimator.loading import as_regressor
from nanova.product.bases import Axis, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork, Weights
from nanova.product.weighted_sum import sum_networks

SHORT = {"optimizer": "kernel", "optimizer.max_steps": 20, "model.basis": "polynomial", "model.rank": 40}
SLOPES = {"a": -1.0, "b": 1.0, "c": 0.0}


def rows(n_rows, seed=0):
    """Var = 4/3 from u, 2/9 from kind:v, and nothing from the others."""
    rng = np.random.default_rng(seed)
    u, v, idle = rng.uniform(-1, 1, (3, n_rows))
    kind = rng.permutation(np.resize(list(SLOPES), n_rows))
    table = pd.DataFrame({"u": u, "fixed": 7.0, "kind": kind, "v": v, "idle": idle})
    return table, 100 + 2 * table.u + table.kind.map(SLOPES) * table.v


def smooth(x):
    return np.sin(3 * x[:, 0]) + 4 * (x[:, 1] - 0.5) * x[:, 2] ** 2 + 2 * x[:, 0] * x[:, 1] * x[:, 2]


def noisy_and_fresh(function, n_inputs=4, noise=0.0, seed=0):
    """300 rows of a function on the unit box with this noise, and 1,000 more without."""
    rng = np.random.default_rng(seed)
    x, fresh = np.split(rng.random((1300, n_inputs)), [300])
    return Rows.from_arrays(x, function(x) + rng.normal(0, noise, 300)), Rows.from_arrays(
        fresh, function(fresh)
    )


def table(x):
    """Name the columns a, b, …."""
    return pd.DataFrame(x, columns=list("abcdef")[: x.shape[1]])


def animals(rng, n_animals, n_visits=8):
    """Inputs, targets and groups. Each animal has an offset, and its weight and age identify it."""
    animal = np.repeat(range(n_animals), n_visits)
    weight, age, level = rng.normal(size=(3, n_animals))[:, animal]
    x = pd.DataFrame({"weight": 30 + 4 * weight, "age": 5 + age, "dose": rng.random(len(animal))})
    return x, 20 * x.dose + 3 * weight + 7 * level + rng.normal(size=len(x)), animal


def saltelli(rng, n_blocks, n_inputs):
    """A Saltelli design, whose blocks have rows that differ in one input."""
    a, b = rng.random((2, n_blocks, 1, n_inputs))
    swapped = np.eye(n_inputs, dtype=bool)
    blocks = np.concatenate([a, np.where(swapped, b, a), np.where(swapped, a, b), b], axis=1)
    return blocks.reshape(-1, n_inputs)


def morris(rng, n_paths, n_inputs):
    """A Morris design on four levels, with jumps of two."""
    moved = rng.permuted(np.tile(range(n_inputs), (n_paths, 1, 1)), axis=2) < np.arange(n_inputs + 1)[:, None]
    return ((rng.integers(4, size=(n_paths, 1, n_inputs)) + 2 * moved) % 4).reshape(-1, n_inputs) / 3


def with_a_box(fit, box, height, *, ramp):
    """A fitted estimator whose predictions are higher by `height` within a box.

    `box` has an interval of the scaled input for some inputs' indices. With `ramp`, the first input's factor
    climbs across its interval, and stays up.
    """
    edge = 1e-4  # The width over which the box rises.
    model = fit._model
    axes = []
    means = []
    for k, old in enumerate(model.component.network.axes):
        start, end = box.get(k, (0, 1))
        corners = [start, start + edge, end - edge, end]
        knots = np.union1d(np.r_[np.linspace(0, 1, 129), old.basis.breaks], corners)
        factor = np.interp(knots, corners, [0, 0, 1, 1] if ramp and k == 0 else [0, 1, 1, 0])[:, None]
        axes.append(Axis.from_distribution(QuadratureRule(*old.positive_rule), Polyline(knots), factor))
        if k in box:
            means.append(axes[-1].mean(factor))
    sizes = np.r_[height / model.target.transform.scale, np.ones(len(box) - 1)]
    weights = Weights(
        np.zeros(1),
        tuple(np.zeros((axis.basis.size, 1)) for axis in axes),
        (sizes[:, None] * means)[..., None],
        tuple(np.full((1, 1, 1), size) for size in sizes),
    )
    networks = [model.component.network, ProductNetwork(tuple(axes), tuple(sorted(box)), len(box), weights)]
    total = sum_networks(networks, [1, 1], [axis.basis.knots for axis in axes], [axis.rule for axis in axes])
    component = replace(model.component, network=total, input_mixture=None)
    return as_regressor(replace(model, components=(component,)))
