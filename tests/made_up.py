"""A table whose function is known, and a short fit of it."""

import numpy as np
import pandas as pd

SHORT = {"optimizer": "gibbs", "optimizer.max_steps": 40, "model.rank": 4}
SLOPES = {"a": -1.0, "b": 1.0, "c": 0.0}


def rows(n_rows, seed=0):
    """Var = 4/3 from u, 2/9 from kind:v, and nothing from the others."""
    rng = np.random.default_rng(seed)
    u, v, idle = rng.uniform(-1, 1, (3, n_rows))
    kind = rng.permutation(np.resize(list(SLOPES), n_rows))
    table = pd.DataFrame({"u": u, "fixed": 7.0, "kind": kind, "v": v, "idle": idle})
    return table, 100 + 2 * table.u + table.kind.map(SLOPES) * table.v
