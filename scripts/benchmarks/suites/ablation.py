"""What each member of the default stack gains: the error without it, over the error with all of them.

The cases come from the other suites' tuning halves.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from scripts.benchmarks.internals import predictions_without_each_member
from scripts.benchmarks.measures import rmse
from scripts.benchmarks.problems.public_tables import CLASSIFICATION, LARGE, REGRESSION, Split, split_table
from scripts.benchmarks.problems.simulators import HALVES, Simulator
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.suites.holdout import AWKWARD
from scripts.benchmarks.suites.quick import checksum
from scripts.benchmarks.summaries import EXACT

_RUNS_PER_INPUT = 10
_FIRST_TUNING_SEED = 100  # Of the awkward tables.
# Whether a trainer's name belongs to a member.
MEMBERS = {
    "smooth kernel": lambda name: name.endswith("smooth"),
    "rough kernel": lambda name: name.endswith("rough"),
    "least squares": lambda name: name == "lm",
    "wave units": lambda name: name.endswith("waves"),
    "tight waves alone": lambda name: name.endswith("tight waves"),
    "Student's t": lambda name: name.startswith("robust"),
}


def measure(suite: str, seed: int, table: str | None = None, problem: str = "") -> Measures:
    """Fit one case. The error is the log loss of classes, and otherwise the RMSE."""
    options: dict[str, Any] = {}
    if table:
        x, y, x_test, y_test = split_table(table, seed)
    elif suite == "designs":
        simulator = Simulator(problem)
        x, y, x_test, y_test = _as_split(
            *simulator.run_design(_RUNS_PER_INPUT, seed), *simulator.run_test_points()
        )
        options["distributions"] = simulator.distributions
    else:
        x, y, x_test, y_test = _as_split(
            *AWKWARD[problem].draw(np.random.default_rng(_FIRST_TUNING_SEED + seed))
        )
    if suite == "classes":
        y, y_test = (1.0 * (labels == y.iloc[0]) for labels in (y, y_test))
        options["link"] = "logit"

    def error(predicted: np.ndarray) -> float:
        return (
            log_loss(y_test, predicted)
            if suite == "classes"
            else max(rmse(y_test, predicted), EXACT * y.std())
        )

    predictions = predictions_without_each_member(MEMBERS, x, y, x_test, **options)
    return {member: error(predictions[member]) / error(predictions["all"]) for member in MEMBERS}


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the geometric means by suite, and by case."""
    logs = np.log(runs[list(MEMBERS)])
    return {
        f"error without / with, by {key}": np.exp(logs.groupby(runs[key], sort=False).mean())
        for key in ("suite", "case")
    }


def _as_split(x: Any, y: np.ndarray, x_test: Any, y_test: np.ndarray) -> Split:
    if isinstance(x, np.ndarray):
        x, x_test = (pd.DataFrame(rows).rename(columns=lambda k: f"x{k + 1}") for rows in (x, x_test))
    return Split(x, pd.Series(y, name="y"), x_test, pd.Series(y_test))


CASES = [
    *grid(suite=["public"], table=REGRESSION["tuning"]),
    *grid(suite=["large"], table=LARGE["tuning"]),
    *grid(suite=["classes"], table=CLASSIFICATION["tuning"] | CLASSIFICATION["further"]),
    *grid(suite=["designs"], problem=HALVES["tuning"]),
    *grid(suite=["awkward"], problem=AWKWARD),
]
SUITES = {"ablation": Suite(CASES, measure, summarise, checksum=checksum)}
