"""A penalty that pins the network down where no row lies.

The paper's terms are integrals over the whole unit box, and a table's rows fill little of it. Elsewhere the
network is free, and what it does there enters every term. So the loss gains

    anchor · E[(f(u) − linear(u))²]

for u uniform in the box, where `linear` is the rows' least-squares plane. That takes only further rows.
"""

import numpy as np

from nanova.data.rows import Rows

_POINTS = 500


def anchored(rows: Rows, anchor: float, rng: np.random.Generator) -> Rows:
    if not anchor:
        return rows
    root, points = np.sqrt(rows.weight), rng.random((_POINTS, rows.x.shape[1]))
    plane = np.linalg.lstsq(np.c_[root, root[:, None] * rows.x], root * rows.y)[0]
    weights = np.r_[rows.weight, np.full(_POINTS, anchor * rows.weight.sum() / _POINTS)]
    return Rows.of(np.r_[rows.x, points], np.r_[rows.y, plane[0] + points @ plane[1:]], weights).sample()
