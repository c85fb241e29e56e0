"""`nanova check`: whether it finds planted violations, and how often it raises a false alarm in service.

The same command goes on after a stop. Settings may be chosen on seeds from 1000 up.
"""

import argparse
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from scripts.checks.planted import in_a_function, in_a_model
from scripts.checks.service import watched
from scripts.designs.logs import measured

_INPUTS = (5, 10, 20)
_SEEDS = {"models": 5, "functions": 4, "service": 4}
_KINDS = ("noisy", "close", "counts", "classes", "groups")


def summary(suite: str, seeds: range, folder: Path) -> pd.DataFrame:
    path = folder / f"{suite}.csv"
    if suite == "service":
        runs = measured(watched, path, seed=seeds, kind=_KINDS, n_rows=(60, 300, 2000))
        runs = runs.drop(columns=["seed", "falsely"]).astype({"n_rows": str})
        by = [runs.groupby(key, sort=False).mean(numeric_only=True) for key in ("kind", "n_rows")]
        return pd.concat([*by, runs.mean(numeric_only=True).to_frame("all").T])
    if suite == "models":
        runs = measured(in_a_model, path, seed=seeds, n_inputs=_INPUTS, noise=(0.0, 0.05, 0.3))
    else:
        runs = measured(in_a_function, path, seed=seeds, n_inputs=_INPUTS, shape=("corner", "pocket"))
    sums = dict.fromkeys(["fits", *runs.filter(regex="_found|true_")], "sum")
    slowest = dict.fromkeys(runs.filter(like="_seconds"), "max")
    return (
        pd.concat([runs, runs.assign(n_inputs="all")])
        .assign(fits=1)
        .groupby("n_inputs", sort=False)
        .agg(sums | slowest)
    )


def main() -> None:
    parser = argparse.ArgumentParser("make benchmark-checks ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=_SEEDS, default=list(_SEEDS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--n-seeds", type=int, help="by default, as in the docs")
    parser.add_argument("--out", type=Path, default=Path("outputs/checks"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in arguments.suites:
        seeds = range(arguments.first_seed, arguments.first_seed + (arguments.n_seeds or _SEEDS[suite]))
        table = tabulate(summary(suite, seeds, arguments.out), "keys", "github", floatfmt=".3g")
        text = f"## {suite}\n\n{table}\n"
        (arguments.out / f"{suite}.md").write_text(text, "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
