"""Whether a fit's verdict can be trusted: on known traps, on pure noise, and on clean tables.

Settings may be chosen on seeds from 1000 up.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from nanova import NeuralANOVA
from scripts.benchmarks.measures import warning_measures
from scripts.benchmarks.problems.clean_tables import clean_table
from scripts.benchmarks.problems.traps import TRAPS
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import CLEAR_SIGNAL, by_group

_FRESH_ROWS = 2000


def measure_trap(trap: str, seed: int) -> Measures:
    """Fit a trap, and name the checks that came out wrong."""
    checks = TRAPS[trap](NeuralANOVA(), np.random.default_rng(seed))
    return {"right": all(checks.values()), "wrong": [name for name, right in checks.items() if not right]}


def summarise_traps(runs: pd.DataFrame) -> Tables:
    """Count the fits that are right."""
    counts = by_group(runs.assign(fits=1), "trap", {"fits": "sum", "right": "sum", "wrong": "sum"})
    return {"fits that are right": counts.assign(wrong=["; ".join(sorted(set(w))) for w in counts.wrong])}


def measure_table(kind: str, n_rows: int, seed: int) -> Measures:
    """Fit a "clean" table or pure "noise", and see what the fit warns of."""
    rng = np.random.default_rng([seed, n_rows])
    x, y = clean_table(rng, n_rows + _FRESH_ROWS, rng.choice([0.7, 0.85, 0.99]) if kind == "clean" else 0)
    fit = NeuralANOVA().fit(x[:n_rows], y[:n_rows])
    y_test = y[n_rows:].dropna()
    fresh_r2 = r2_score(y_test, fit.predict(x.loc[y_test.index]))
    return warning_measures(fit) | {"r2": fit.r2_, "fresh_r2": fresh_r2}


def summarise_tables(runs: pd.DataFrame) -> Tables:
    """Count the false alarms, and the fits that say "nothing to explain" where the truth is clear."""
    counts = pd.DataFrame({"fits": 1, "with a false alarm": runs.alarm})
    if (runs.kind == "clean").all():
        is_clear = runs.fresh_r2 > CLEAR_SIGNAL
        counts[f"fresh R² above {CLEAR_SIGNAL}"] = is_clear
        counts["of those, nothing to explain"] = runs.nothing_explained & is_clear
    else:
        counts["nothing to explain"] = runs.nothing_explained
    return {"warnings": by_group(counts.join(runs.n_rows), "n_rows", dict.fromkeys(counts, "sum"))}


_NOISE = grid(kind=["noise"], n_rows=[30, 50, 100, 300])
_CLEAN = grid(kind=["clean"], n_rows=[30, 50, 100, 300, 1500])
SUITES = {
    "verdicts-traps": Suite(grid(trap=TRAPS), measure_trap, summarise_traps, n_seeds=3),
    "verdicts-noise": Suite(_NOISE, measure_table, summarise_tables, n_seeds=25),
    "verdicts-clean": Suite(_CLEAN, measure_table, summarise_tables, n_seeds=20),
}
