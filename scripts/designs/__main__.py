"""nanova on small designs: simulators beside two peers, and textbook experiments beside least squares.

The same command goes on after a stop. The peers' errors are kept in peers.csv, and are not measured anew.
"""

import argparse
from collections.abc import Callable
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from tabulate import tabulate
from tqdm import tqdm

from nanova.reporting.numbers import significant
from scripts.designs.factorials import EXPERIMENTS
from scripts.designs.functions import HALVES, RUNS_PER_INPUT
from scripts.designs.measures import of_experiment, of_function
from scripts.designs.peers import PEERS

_CACHE = Path(__file__).with_name("peers.csv")
_EXACT = 1e-4  # A smaller error counts as this, so that one exact fit cannot carry a geometric mean.


def measured(measure: Callable[..., dict[str, float]], log: Path, **grid: object) -> pd.DataFrame:
    """A row for every combination of the arguments. Each new one is added to the log as it ends."""
    wanted = pd.DataFrame(product(*grid.values()), columns=list(grid))
    known = pd.read_csv(log)[list(grid)].to_dict("records") if log.exists() else []
    left = [run for run in wanted.to_dict("records") if run not in known]
    results = joblib.Parallel(-1, return_as="generator")(joblib.delayed(measure)(**run) for run in left)
    for run, result in zip(left, tqdm(results, log.stem, len(left), disable=None), strict=True):
        pd.DataFrame([run | result]).to_csv(
            log, mode="a", header=not log.exists(), index=False, float_format="%.6g"
        )
    return wanted.merge(pd.read_csv(log))


def simulators(half: str, seeds: list[int], folder: Path) -> pd.DataFrame:
    """Geometric means over sizes and seeds. The better peer is taken for each function and size."""
    grid = {"seed": seeds, "function": HALVES[half], "runs_per_input": RUNS_PER_INPUT}
    ours = measured(of_function, folder / "simulators.csv", **grid, method=["nanova"])
    runs = pd.concat([ours, measured(of_function, _CACHE, **grid, method=PEERS)])
    logs = runs.assign(error=np.log(runs.error.clip(_EXACT))).pivot_table(
        "error", ["function", "runs_per_input"], "method", sort=False
    )
    logs["nanova / better peer"] = logs.nanova - logs[list(PEERS)].min(axis=1)
    by_function = logs.groupby("function", sort=False).mean()
    others = ours.groupby("function", sort=False)[["first_covered", "total_covered", "cpu_seconds"]].mean()
    by_function.loc["all"], others.loc["all"] = by_function.mean(), others.mean()
    return np.exp(by_function).join(others)


def experiments(seeds: list[int], folder: Path) -> pd.DataFrame:
    runs = measured(of_experiment, folder / "experiments.csv", seed=seeds, design=EXPERIMENTS)
    return runs.groupby("design", sort=False).agg({"gap": "max", "covered": "mean", "aliases_named": "mean"})


def main() -> None:
    suites = [*HALVES, "experiments"]
    parser = argparse.ArgumentParser("make benchmark-designs ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--out", type=Path, default=Path("outputs/designs"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in arguments.suites:
        common = arguments.seeds, arguments.out
        grid = simulators(suite, *common) if suite in HALVES else experiments(*common)
        text = f"## {suite}\n\n{tabulate(grid.map(significant), 'keys', 'github', disable_numparse=True)}\n"
        (arguments.out / f"{suite}.md").write_text(text, "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
