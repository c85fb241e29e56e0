"""Run both networks beside their peers, on the same splits. The same command goes on after a stop.

Where time is reported, each run has a new process, so that compilation counts. Imports do not.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from tabulate import tabulate
from tqdm import tqdm

from nanova.errors import InputError
from nanova.reporting.console import plus_minus
from scripts.benchmark.suites import SUITES, measure


def run(name: str, log: Path, methods: list[str] | None, n_seeds: float) -> pd.DataFrame:
    suite = SUITES[name]
    records = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    done = {(record["case"], record["method"], record["seed"]) for record in records}
    left = [
        (case, method, seed)
        for case, method, seed in suite.runs()
        if (case, method, seed) not in done and method in (methods or suite.methods) and seed < n_seeds
    ]
    fresh = 1 if "seconds" in suite.measures else 20
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=fresh) as pool:
        for case, method, seed in tqdm(left, name, disable=None):
            result = pool.submit(measure, name, case, method, seed).result()
            records.append({"case": case, "method": method, "seed": seed, **result})
            with log.open("a") as file:
                print(json.dumps(records[-1]), file=file)
    return pd.DataFrame(records)


def summary(name: str, records: pd.DataFrame) -> str:
    """A table for each measure: the mean over seeds, with its standard error."""
    suite, tables = SUITES[name], []
    for column in (column for column in suite.measures if column in records):
        cells = records.dropna(subset=column).groupby(["case", "method"])[column].agg(["mean", "sem"])
        grid = cells.apply(lambda cell: plus_minus(*cell), axis=1).unstack()
        grid = grid.reindex(index=suite.cases, columns=suite.methods).dropna(axis=1, how="all").fillna("")
        tables.append(f"## {name}: {column}\n\n{tabulate(grid, 'keys', 'github', disable_numparse=True)}\n")
    return "\n".join(tables)


def main() -> None:
    parser = argparse.ArgumentParser("make benchmark ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--methods", nargs="+", help="run only these")
    parser.add_argument("--seeds", type=int, default=float("inf"), help="run at most this many")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites:
        try:
            records = run(name, arguments.out / f"{name}.jsonl", arguments.methods, arguments.seeds)
        except InputError as error:
            parser.exit(2, f"{error}\n")
        (arguments.out / f"{name}.md").write_text(text := summary(name, records), "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
