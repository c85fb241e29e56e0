"""Made-up rows that tell a network what to do where the real ones do not: an anchor's, and a teacher's.

The paper's terms are integrals over the whole unit box, and a table's rows fill little of it. Elsewhere the
network is free, and what it does there enters every term. A squared error at made-up points pins it down.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.rows import Rows

# The anchor's fit.
_DEGREE = 3
_PAIR_RIDGE = 500  # In rows.
_MAX_PAIRED_INPUTS = 15
_MAX_ROWS = 10_000

_JITTER = 0.03  # Of a teacher's points, in the unit box.


def anchor_rows(rows: Rows, points: Points, order: int) -> Rows:
    """Return the points, with the values of a simple least-squares fit to the rows.

    That has a cubic for each input. At `order` 2 it also has their products in pairs, which a ridge keeps
    small unless the rows insist.
    """
    n_inputs = rows.x.shape[1]
    pairs = list(combinations(range(n_inputs), 2)) if order > 1 and n_inputs <= _MAX_PAIRED_INPUTS else []
    rows = rows.sample(_MAX_ROWS)
    root_weight = np.sqrt(rows.weight)
    design = root_weight[:, None] * _polynomials(rows.x, pairs)
    ridge = np.sqrt(_PAIR_RIDGE) * np.eye(design.shape[1])[1 + _DEGREE * n_inputs :]
    coefficients = np.linalg.lstsq(np.r_[design, ridge], np.r_[root_weight * rows.y, np.zeros(len(ridge))])[0]
    return Rows.from_arrays(points, _polynomials(points, pairs) @ coefficients)


def _polynomials(x: Points, pairs: Sequence[Subset]) -> Float[np.ndarray, "rows features"]:
    """Return an intercept, each input's Legendre polynomials, and their products in pairs."""
    degrees = np.arange(1, _DEGREE + 1)
    by_input = legvander(2 * x - 1, _DEGREE)[..., 1:] * np.sqrt(2 * degrees + 1) / degrees
    products = [by_input[:, j, :, None] * by_input[:, k, None, :] for j, k in pairs]
    return np.hstack([np.ones((len(x), 1)), *(block.reshape(len(x), -1) for block in (by_input, *products))])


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
    extra = replace(extra, weight=np.full(len(extra), weight * rows.weight.sum() / len(extra)))
    joined = Rows.concatenate(rows, extra)
    # A loss is a mean over all the rows, in which the real ones must keep their weight against the penalties.
    return Rows.from_arrays(joined.x, joined.y, joined.weight * len(joined) / len(rows)).sample()
