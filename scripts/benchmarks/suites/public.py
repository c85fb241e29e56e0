"""nanova's accuracy on public tables beside its peers, and the honesty of what it reports there."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from nanova import NeuralANOVA
from scripts.benchmarks.measures import THIRDS, regression_measures, rmse, timed_fit
from scripts.benchmarks.peers.tabular import REGRESSORS, make_peer
from scripts.benchmarks.problems.public_tables import ARENA, LARGE, REGRESSION, split_checksum, split_table
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import beside_peers, honesty_table

_BOX_POINTS = 5000


def overshoot(model: Any, x: pd.DataFrame, y: pd.Series) -> float:
    """Return how far beyond the targets a model predicts within the inputs' ranges, in ranges of the targets.

    It tries random points, of whose inputs many are at an end, and then nanova's own search for an optimum.
    """
    rng = np.random.default_rng(0)

    def draw(column: pd.Series) -> np.ndarray:
        if column.dtype.kind not in "fiu":
            return rng.choice(column.dropna().unique(), _BOX_POINTS)
        return np.interp(rng.uniform(-0.3, 1.3, _BOX_POINTS), [0, 1], [column.min(), column.max()])

    values = model.predict(pd.DataFrame({name: draw(x[name]) for name in x}))
    if isinstance(model, NeuralANOVA):
        values = np.r_[values, model.predict(pd.DataFrame([model.optimum(goal) for goal in ("min", "max")]))]
    return max(y.min() - values.min(), values.max() - y.max()) / np.ptp(y)


def measure(table: str, method: str, seed: int) -> Measures:
    """Fit one split. The error is the RMSE on its test rows, in the target's units."""
    x, y, x_test, y_test = split_table(table, seed)
    if method != "nanova":
        return {"error": rmse(y_test, make_peer(method, "regression", x).fit(x, y).predict(x_test))}
    model = NeuralANOVA()
    predicted, _, seconds = timed_fit(model, x, y, x_test)
    measures = regression_measures(model, x_test, y_test, predicted) | seconds | {"n_rows": len(y)}
    of_ridge = overshoot(make_peer("ridge", "regression", x).fit(x, y), x, y)
    return measures | {"overshoot": overshoot(model, x, y), "ridge's overshoot": of_ridge}


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the errors beside the peers', and nanova's verdicts."""
    return {
        "RMSE": beside_peers(runs, "error", ["table"]),
        "nanova's verdicts": honesty_table(runs, "table", [*THIRDS, "alarm", "fit_cpu"]),
        "the largest overshoot": runs.filter(regex="table|overshoot").groupby("table", sort=False).max(),
    }


def _suite(tables: Iterable[str], peers: tuple[str, ...]) -> Suite:
    cases = grid(table=tables, method=["nanova", *peers])
    return Suite(cases, measure, summarise, n_seeds=3, cached_peers=peers, checksum=split_checksum)


SUITES = {
    **{f"public-{half}": _suite(tables, REGRESSORS) for half, tables in REGRESSION.items()},
    "large-arena": _suite(ARENA, ("CatBoost",)),
    **{
        f"large-{half}": _suite([name for name in tables if name not in ARENA], ("CatBoost",))
        for half, tables in LARGE.items()
    },
}
