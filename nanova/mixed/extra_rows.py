"""Made-up rows that tell a network what to do where the real ones do not: an anchor's, and a teacher's.

The paper's terms are integrals over the whole unit box, and a table's rows fill little of it. Elsewhere the
network is free, and what it does there enters every term. A squared error at made-up points pins it down.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import PerRow, Points
from nanova.data.rows import Rows

_DEGREE = 3  # Of the anchor's additive fit.
_JITTER = 0.03  # Of a teacher's points, in the unit box.


def anchor_rows(rows: Rows, points: Points) -> Rows:
    """Return the points, with the values of a least-squares fit to the rows by one cubic for each input."""
    root_weight = np.sqrt(rows.weight)
    coefficients = np.linalg.lstsq(root_weight[:, None] * _additive_design(rows.x), root_weight * rows.y)[0]
    return Rows.from_arrays(points, _additive_design(points) @ coefficients)


def _additive_design(x: Points) -> Float[np.ndarray, "rows features"]:
    """Return an intercept, and each input's Legendre polynomials."""
    return np.c_[np.ones(len(x)), legvander(2 * x - 1, _DEGREE)[..., 1:].reshape(len(x), -1)]


def teacher_rows(
    rows: Rows, points: Points, teacher: Callable[[Points], PerRow], rng: np.random.Generator
) -> Rows:
    """Return the teacher's predictions on the way from random rows to the points, mostly near the rows."""
    near = rng.choice(rows.x, len(points))
    near = (near + rng.normal(scale=_JITTER, size=near.shape)).clip(0, 1)
    is_replaced = rng.random(points.shape) < rng.random((len(points), 1)) ** 2
    x = np.where(is_replaced, points, near)
    return Rows.from_arrays(x, teacher(x))


def with_extra_rows(rows: Rows, extra: Rows, weight: float) -> Rows:
    """Return both kinds of rows, shuffled together. The extra ones weigh `weight` times as much in all."""
    if not weight:
        return rows
    extra = replace(extra, weight=np.full(len(extra), weight * rows.weight.sum() / len(extra)))
    joined = Rows.concatenate(rows, extra)
    return Rows.from_arrays(joined.x, joined.y, joined.weight).sample()
