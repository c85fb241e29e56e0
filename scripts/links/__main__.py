"""Two classes and counts, beside three peers each. The same command goes on after a stop.

The peers' losses are kept in peers.csv, so only nanova's are measured anew. Each fit takes one core.
The suite `known` has made-up tables, and counts how often the intervals hold the truth.
"""

import argparse
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from tabulate import tabulate
from tqdm import tqdm

from scripts.links.known import coverage
from scripts.links.methods import CLASSIFIERS, COUNTERS, measure
from scripts.links.tables import SUITES
from scripts.public.runs import Log, Run
from scripts.public.tables import Split

_PEERS = Log(Path(__file__).with_name("peers.csv"), ["loss"])


def _measured(run: Run, split: Split, *, counts: bool) -> tuple[Run, dict[str, float]]:
    return run, measure(run.method, split, counts=counts)


def losses(suite: str, seeds: list[int], ours: Log | None) -> pd.DataFrame:
    """By table and method, as geometric means over the splits."""
    peers = COUNTERS if (counts := suite == "counts") else CLASSIFIERS
    logs = dict.fromkeys(peers, _PEERS) | ({"nanova": ours} if ours else {})
    splits = {(name, seed): table.split(seed) for seed in seeds for name, table in SUITES[suite].items()}
    runs = {Run(*key, split.checksum, method): split for key, split in splits.items() for method in logs}
    left = [
        joblib.delayed(_measured)(run, split, counts=counts)
        for run, split in runs.items()
        if run not in logs[run.method]
    ]
    for run, result in tqdm(
        joblib.Parallel(-1, return_as="generator_unordered")(left), suite, len(left), disable=None
    ):
        logs[run.method].add(run, result)
    found = pd.concat(log.of(runs) for log in (_PEERS, ours) if log).astype({"loss": float})
    grid = np.exp(found.assign(loss=np.log(found.loss)).pivot_table("loss", "table", "method"))
    grid = grid.loc[list(SUITES[suite]), list(logs)]
    if ours:
        grid["nanova / best peer"] = grid.nanova / grid[list(peers)].min(axis=1)
    grid.loc["geometric mean"] = np.exp(np.log(grid).mean())
    return grid


def main() -> None:
    parser = argparse.ArgumentParser("make benchmark-links ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=[*SUITES, "known"], default=[*SUITES, "known"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the splits")
    parser.add_argument("--peers", action="store_true", help="measure the peers alone")
    parser.add_argument("--out", type=Path, default=Path("outputs/links"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    ours = None if arguments.peers else Log(arguments.out / "losses.csv", ["loss", "cpu_seconds"])
    for suite in arguments.suites:
        grid = coverage(arguments.seeds) if suite == "known" else losses(suite, arguments.seeds, ours)
        print(f"## {suite}\n\n{tabulate(grid, 'keys', 'github', floatfmt='.4f')}\n", flush=True)


if __name__ == "__main__":
    main()
