"""The paper's network on its three tables, by its protocol: at the defaults, and with a teacher.

The defaults choose their penalties on the validation rows. The teacher is the product network, fitted to the
same training rows.
"""

from tempfile import TemporaryDirectory

import pandas as pd

from scripts.benchmarks import internals
from scripts.benchmarks.suite import Measures, Suite, Tables, grid

_TABLES = ("airfoil", "ccpp", "concrete")


def measure(table: str, seed: int) -> Measures:
    """Return the test errors of a default run, whole and at low orders."""
    return internals.run_errors([f"dataset={table}", f"seed={seed}"])


def measure_taught(table: str, seed: int) -> Measures:
    """Return the same with a teacher, and the teacher's own error."""
    overrides = [f"dataset={table}", f"seed={seed}"]
    with TemporaryDirectory() as folder:
        teacher = internals.run_errors([*overrides, "model=product", "decompose=false"], folder)
        return internals.run_errors([*overrides, f"teacher='{folder}'"]) | {"teacher": teacher["all"]}


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the means and their standard errors."""
    errors = runs.loc[:, "seed":].drop(columns="seed").groupby(runs.case)
    return {"mean test RMSE": errors.mean(), "its standard error": errors.sem()}


SUITES = {
    "paper-tables": Suite(grid(table=_TABLES), measure, summarise, n_seeds=10),
    "teacher": Suite(grid(table=("airfoil", "concrete")), measure_taught, summarise, n_seeds=3),
}
