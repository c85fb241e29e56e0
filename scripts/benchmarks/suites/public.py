"""nanova's accuracy on public tables beside three peers, and the honesty of what it reports there."""

import pandas as pd

from nanova import NeuralANOVA
from scripts.benchmarks.measures import THIRDS, regression_measures, rmse, timed_fit
from scripts.benchmarks.peers.tabular import REGRESSORS, make_peer
from scripts.benchmarks.problems.public_tables import REGRESSION, split_checksum, split_table
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import beside_peers, honesty_table


def measure(table: str, method: str, seed: int) -> Measures:
    """Fit one split. The error is the RMSE on its test rows, in the target's units."""
    x, y, x_test, y_test = split_table(table, seed)
    if method != "nanova":
        return {"error": rmse(y_test, make_peer(method, "regression", x).fit(x, y).predict(x_test))}
    model = NeuralANOVA()
    predicted, _, seconds = timed_fit(model, x, y, x_test)
    return regression_measures(model, x_test, y_test, predicted) | seconds | {"n_rows": len(y)}


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the errors beside the peers', and nanova's verdicts."""
    return {
        "RMSE": beside_peers(runs, "error", ["table"]),
        "nanova's verdicts": honesty_table(runs, "table", [*THIRDS, "alarm", "fit_cpu"]),
    }


SUITES = {
    f"public-{half}": Suite(
        grid(table=tables, method=["nanova", *REGRESSORS]),
        measure,
        summarise,
        n_seeds=3,
        cached_peers=REGRESSORS,
        checksum=split_checksum,
    )
    for half, tables in REGRESSION.items()
}
