"""Whether a change has hurt accuracy, coverage, honesty or speed, in a few minutes.

The cases come from the other suites' tuning halves. `baseline.py` compares them with earlier results.
"""

import time
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from scripts.benchmarks.measures import warm_up
from scripts.benchmarks.problems.public_tables import split_checksum
from scripts.benchmarks.problems.simulators import HALVES
from scripts.benchmarks.suite import Measures, Suite, grid
from scripts.benchmarks.suites import curves, designs, links, public, verdicts
from scripts.benchmarks.summaries import case_means

_FIRST_TUNING_SEED = 1000  # Of the traps.
_MEASURES = {
    "public": lambda **case: public.measure(method="nanova", **case),
    "links": lambda **case: links.measure_loss(method="nanova", **case),
    "designs": lambda **case: designs.measure(method="nanova", **case),
    "curves": curves.measure,
    "traps": lambda trap, seed: verdicts.measure_trap(trap, _FIRST_TUNING_SEED + seed),
}
_SMALL = ["airquality", "Journals", "meats", "Ornstein"]  # Under 200 training rows.
_MIDDLE = ["biomass", "HousePrices", "Sacramento", "quakes", "concrete", "airfoil"]
_LARGE = ["ames", "NMES1988", "deliveries", "diamonds", "Bikeshare", "ccpp"]  # Over 2,000.
_TRAPS = ["curved_factorial", "copied_noise", "saltelli_design", "blank_is_low", "failed_region", "mixture"]
CASES = [
    *grid(source=["public"], table=_SMALL + _MIDDLE + _LARGE),
    *grid(source=["links"], table=["Pima", "SwissLabor", "credit_data", "NMES1988"]),
    *grid(source=["designs"], function=HALVES["tuning"], runs_per_input=[5, 10]),
    *grid(source=["curves"], function=["oscillator"], n_rows=[500], noise=[0.05]),
    *grid(source=["traps"], trap=_TRAPS),
]


def time_reference_workload() -> float:
    """Return the CPU seconds of fixed work that is like a fit's: dense algebra, and many small NumPy calls.

    It uses nothing of nanova. Times in units of it are comparable between machines, and under changing load.
    """
    x = np.random.default_rng(0).random((400, 8))
    seconds = []
    for _ in range(9):
        start = time.process_time()
        for _ in range(3):
            kernel = np.exp(x @ x.T / 8) + np.eye(len(x))
            cho_solve(cho_factor(kernel), kernel)
        for row in np.tile(x, (4, 1)):
            np.tanh(x[:50] * row).sum(axis=0)
        seconds.append(time.process_time() - start)
    return np.median(seconds)


def measure(source: str, **case: Any) -> Measures:
    """Measure a case as its own suite does, with the reference workload just before and after it."""
    warm_up()
    before = time_reference_workload()
    measures = _MEASURES[source](**case)
    return measures | {"reference_cpu": (before + time_reference_workload()) / 2}


def checksum(seed: int, table: str | None = None, **_: Any) -> str:
    """Identify the rows of a public table."""
    return split_checksum(table, seed) if table else ""


_SHOWN = [
    "error",
    "reported",
    "covered",
    "right",
    "fit_cpu",
    "predict_cpu",
    "sensitivity_cpu",
    "reference_cpu",
]
SUITES = {"quick": Suite(CASES, measure, partial(case_means, measures=_SHOWN), checksum=checksum)}
