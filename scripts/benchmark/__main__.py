"""Run both networks beside their peers, on the same splits. The same command goes on after a stop.

Seed 0 is timed: it runs alone and in a new process, so that compilation counts. Imports do not. The other
seeds share the cores.
"""

import argparse
import json
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path

import joblib
import pandas as pd
from joblib.externals.loky import get_reusable_executor
from tabulate import tabulate
from tqdm import tqdm

from nanova.base.errors import InputError
from nanova.reporting.text.numbers import plus_minus, significant
from scripts.benchmark.suites import SUITES, Run, measure, measure_and_leave

_BATCH = 40


def run(name: str, arguments: argparse.Namespace) -> pd.DataFrame:
    suite, log = SUITES[name], arguments.out / f"{name}.jsonl"
    records = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    done = {Run(record["case"], record["method"], record["seed"]) for record in records}
    left = [
        run
        for run in suite.runs(arguments.seeds or range(suite.n_seeds))
        if run not in done
        and run.method in (arguments.methods or suite.methods)
        and run.case in (arguments.cases or suite.cases)
    ]
    results = chain(
        _alone(name, [run for run in left if suite.is_timed(run)]),
        _side_by_side(name, [run for run in left if not suite.is_timed(run)], arguments.jobs),
    )
    for record in tqdm(results, name, len(left), disable=None):
        records.append(record)
        with log.open("a") as file:
            print(json.dumps(record), file=file)
    return pd.DataFrame(records)


def _alone(name: str, runs: list[Run]) -> Iterator[dict]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for run in runs:
            yield pool.submit(measure_and_leave, name, run).result()


def _side_by_side(name: str, runs: list[Run], n_jobs: int) -> Iterator[dict]:
    """In batches with new processes, because each keeps all that JAX has compiled."""
    for first in range(0, len(runs), _BATCH):
        batch = (joblib.delayed(measure)(name, run) for run in runs[first : first + _BATCH])
        yield from joblib.Parallel(n_jobs, return_as="generator_unordered")(batch)
        get_reusable_executor().shutdown()


def summary(name: str, records: pd.DataFrame) -> str:
    """A table for each measure: the mean over seeds, with its standard error."""
    suite, tables = SUITES[name], []
    for column in (column for column in suite.measures if column in records):
        cells = records.dropna(subset=column).groupby(["case", "method"])[column].agg(["mean", "sem"])
        grid = cells.apply(lambda cell: plus_minus(*cell), axis=1).unstack()
        grid = grid.reindex(index=suite.cases, columns=suite.methods).dropna(axis=1, how="all").fillna("")
        tables.append(f"## {name}: {column}\n\n{tabulate(grid, 'keys', 'github', disable_numparse=True)}\n")
    if "seconds" in suite.measures and "seconds" in records:
        grid = _ratios(name, records).map(significant, na_action="ignore").fillna("")
        tables.append(
            f"## {name}: time ratios\n\n{tabulate(grid, 'keys', 'github', disable_numparse=True)}\n"
        )
    return "\n".join(tables)


def _ratios(name: str, records: pd.DataFrame) -> pd.DataFrame:
    """To the time of the first method. If there is only one, to that of the first case."""
    suite = SUITES[name]
    grid = records.pivot_table("seconds", "case", "method").reindex(index=suite.cases, columns=suite.methods)
    return grid.div(grid.iloc[:, 0], axis=0) if suite.methods[1:] else grid / grid.iloc[0]


def main() -> None:
    parser = argparse.ArgumentParser("make benchmark ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--methods", nargs="+", help="run only these")
    parser.add_argument("--cases", nargs="+", help="run only these")
    parser.add_argument("--seeds", nargs="+", type=int, help="in place of each suite's own")
    parser.add_argument("--jobs", type=int, default=-1, help="untimed runs at once; one per core by default")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites:
        try:
            records = run(name, arguments)
        except InputError as error:
            parser.exit(2, f"{error}\n")
        (arguments.out / f"{name}.md").write_text(text := summary(name, records), "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
