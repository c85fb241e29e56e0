"""A penalty that pins the network down where no row lies.

The paper's terms are integrals over the whole unit box, and a table's rows fill little of it. Elsewhere the
network is free, and what it does there enters every term. So the loss gains

    anchor · E[(f(u) − additive(u))²]

for u uniform in the box, where `additive` is the rows' least-squares sum of one cubic for each input. The
penalty is a squared error like any other, so it joins the loss as further rows.
"""

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import Points
from nanova.data.rows import Rows

_POINTS, _DEGREE = 500, 3


def add_anchor_rows(rows: Rows, anchor: float, rng: np.random.Generator) -> Rows:
    if not anchor:
        return rows
    root, points = np.sqrt(rows.weight), rng.random((_POINTS, rows.x.shape[1]))
    additive = np.linalg.lstsq(root[:, None] * _cubics(rows.x), root * rows.y)[0]
    weights = np.r_[rows.weight, np.full(_POINTS, anchor * rows.weight.sum() / _POINTS)]
    return Rows.from_arrays(
        np.r_[rows.x, points], np.r_[rows.y, _cubics(points) @ additive], weights
    ).sample()


def _cubics(x: Points) -> Float[np.ndarray, "rows features"]:
    return np.c_[np.ones(len(x)), legvander(2 * x - 1, _DEGREE)[..., 1:].reshape(len(x), -1)]
