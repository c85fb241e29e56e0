"""A made-up simulator of a batch reactor, in which A turns into the product B, and B decays.

    python examples/reactor.py PLAN.csv RUNS.csv

makes the runs of the plan, and adds them with their yields to RUNS.csv.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

ACTIVITY = {"Ni": 0.5, "Pd": 1.4, "Pt": 1.0}


def simulate(runs: pd.DataFrame) -> pd.Series:
    """The yield in %, from the temperature in °C, the time in minutes, and the feed in mol/l. A hot, rich
    batch runs away, and gives no result."""
    warmth = 1 / 353 - 1 / (runs.temperature + 273)
    forming = 0.06 * runs.catalyst.map(ACTIVITY) * np.exp(4000 * warmth) * runs.feed**0.1
    decaying = 0.01 * np.exp(7000 * warmth)
    product = forming / (forming - decaying) * (np.exp(-decaying * runs.time) - np.exp(-forming * runs.time))
    return (100 * product).round(2).mask((runs.temperature > 100) & (runs.feed > 1.6))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    plan, results = pd.read_csv(sys.argv[1]), Path(sys.argv[2])
    plan["yield"] = simulate(plan)
    plan.to_csv(results, mode="a", header=not results.exists(), index=False)
