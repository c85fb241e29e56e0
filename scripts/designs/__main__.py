"""nanova on small designs: simulators beside two peers, textbook experiments beside least squares, and the
questions that are put to a model.

The same command goes on after a stop. The peers' errors are kept in peers.csv, and are not measured anew.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

from nanova.reporting.text.numbers import significant
from scripts.designs.factorials import EXPERIMENTS
from scripts.designs.functions import HALVES, RUNS_PER_INPUT
from scripts.designs.logs import measured
from scripts.designs.measures import EXACT, of_experiment, of_function
from scripts.designs.peers import PEERS
from scripts.designs.questions import batches, branin, probabilities
from scripts.verdicts.honesty import honesty

_CACHE = Path(__file__).with_name("peers.csv")


def simulators(half: str, seeds: list[int], folder: Path) -> pd.DataFrame:
    """Geometric means over sizes and seeds. The better peer is taken for each function and size."""
    grid = {"seed": seeds, "function": HALVES[half], "runs_per_input": RUNS_PER_INPUT}
    ours = measured(of_function, folder / "simulators.csv", **grid, method=["nanova"])
    runs = pd.concat([ours, measured(of_function, _CACHE, **grid, method=PEERS)])
    logs = runs.assign(error=np.log(runs.error.clip(EXACT))).pivot_table(
        "error", ["function", "runs_per_input"], "method", sort=False
    )
    logs["nanova / better peer"] = logs.nanova - logs[list(PEERS)].min(axis=1)
    by_function = logs.groupby("function", sort=False).mean()
    ours = ours.join(honesty(ours.reported / ours.error, ours.nothing, 1 - ours.error**2, ours.n_rows))
    others = ours.loc[:, "function":].drop(
        columns=["runs_per_input", "method", "error", "reported", "nothing", "n_rows"]
    )
    others, overall = others.groupby("function", sort=False).mean(), others.mean(numeric_only=True)
    by_function.loc["all"], others.loc["all"] = by_function.mean(), overall
    return np.exp(by_function).join(others)


def experiments(seeds: list[int], folder: Path) -> pd.DataFrame:
    runs = measured(of_experiment, folder / "experiments.csv", seed=seeds, design=EXPERIMENTS)
    return runs.groupby("design", sort=False).agg({"gap": "max", "covered": "mean", "aliases_named": "mean"})


def main() -> None:
    suites = {half: partial(simulators, half) for half in HALVES} | {"experiments": experiments}
    suites |= {
        f"{half}-{ask.__name__}": partial(ask, half) for ask in (probabilities, batches) for half in HALVES
    }
    suites["branin"] = branin
    parser = argparse.ArgumentParser("make benchmark-designs ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--out", type=Path, default=Path("outputs/designs"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in arguments.suites:
        grid = suites[suite](arguments.seeds, arguments.out)
        text = f"## {suite}\n\n{tabulate(grid.map(significant), 'keys', 'github', disable_numparse=True)}\n"
        (arguments.out / f"{suite}.md").write_text(text, "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
