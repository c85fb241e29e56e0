"""Small Latin hypercubes of simulators, beside two peers. Each method is told the inputs' distributions."""

import pandas as pd

from nanova import NeuralANOVA
from scripts.benchmarks.measures import inside, regression_measures, timed_fit
from scripts.benchmarks.peers.surrogates import SURROGATES
from scripts.benchmarks.problems.simulators import HALVES, Simulator, reference_indices, relative_error
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import EXACT, beside_peers, honesty_table

_LEAST_INDEX = 0.005  # Whose interval is checked.


def measure(function: str, runs_per_input: int, method: str, seed: int) -> Measures:
    """Fit one design. Errors and widths are in standard deviations of the output on fresh points."""
    simulator = Simulator(function)
    x, y = simulator.run_design(runs_per_input, seed)
    x_test, y_test = simulator.run_test_points()
    if method != "nanova":
        predict = SURROGATES[method](x, y, simulator.marginals)
        return {"error": relative_error(y_test, predict(x_test))}
    model = NeuralANOVA(distributions=simulator.distributions)
    predicted, indices, seconds = timed_fit(model, x, y, x_test)
    measures = regression_measures(model, x_test, y_test, predicted) | seconds | {"n_rows": len(y)}
    for name in ("error", "reported", "width"):
        measures[name] /= y_test.std()
    for kind, reference, stderr in zip(("first", "total"), *reference_indices(function), strict=True):
        covered = inside(reference, indices[f"{kind}_low"], indices[f"{kind}_high"], slack=2 * stderr)
        measures[f"{kind}_covered"] = covered[reference > _LEAST_INDEX].mean()
    return measures


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the errors, with the better peer taken for each size, and nanova's verdicts."""
    floored = runs.assign(error=runs.error.clip(EXACT))
    return {
        "relative error": beside_peers(floored, "error", ["function", "runs_per_input"]),
        "nanova's verdicts": honesty_table(runs, "function", ["first_covered", "total_covered", "fit_cpu"]),
    }


SUITES = {
    f"designs-{half}": Suite(
        grid(function=functions, runs_per_input=[5, 10, 20], method=["nanova", *SURROGATES]),
        measure,
        summarise,
        n_seeds=5,
        cached_peers=list(SURROGATES),
    )
    for half, functions in HALVES.items()
}
