"""A penalty that pins the network down in regions without data.

The paper's terms are integrals over the whole unit box, and a table's rows fill little of it. Elsewhere the
network is free, and what it does there enters every term. So the loss gains

    anchor · E[(f(u) − additive(u))²]

for u uniform in the box, where `additive` is a least-squares fit to the rows with one cubic for each input.
The penalty is a squared error like any other, so it is added to the loss as extra rows.
"""

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import Points
from nanova.data.rows import Rows

_N_POINTS = 500
_DEGREE = 3


def add_anchor_rows(rows: Rows, anchor: float, rng: np.random.Generator) -> Rows:
    """Return the rows, shuffled together with random points of the unit box that carry the penalty.

    Parameters
    ----------
    rows
        The training rows.
    anchor
        The points' total weight, relative to that of the rows. At 0, the rows are returned as they are.
    rng
        Source of the points.
    """
    if not anchor:
        return rows
    root_weight = np.sqrt(rows.weight)
    coefficients = np.linalg.lstsq(root_weight[:, None] * _additive_design(rows.x), root_weight * rows.y)[0]
    points = rng.random((_N_POINTS, rows.x.shape[1]))
    y = np.r_[rows.y, _additive_design(points) @ coefficients]
    weight = np.r_[rows.weight, np.full(_N_POINTS, anchor * rows.weight.sum() / _N_POINTS)]
    return Rows.from_arrays(np.r_[rows.x, points], y, weight).sample()


def _additive_design(x: Points) -> Float[np.ndarray, "rows features"]:
    """Return an intercept, and each input's Legendre polynomials."""
    return np.c_[np.ones(len(x)), legvander(2 * x - 1, _DEGREE)[..., 1:].reshape(len(x), -1)]
