"""Whether the verdict can be trusted: on known traps, on pure noise, and on clean tables.

The same command goes on after a stop. Settings may be chosen on seeds from 1000 up.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from tabulate import tabulate

from nanova import NeuralANOVA
from scripts.designs.logs import measured
from scripts.verdicts.clean import alarms_in, clean_table
from scripts.verdicts.faults import FAULTS, says

_SIZES = {"noise": (30, 50, 100, 300), "clean": (30, 50, 100, 300, 1500)}
_SEEDS = {"faults": 3, "noise": 25, "clean": 20}
_FRESH = 2000


def of_fault(fault: str, seed: int) -> dict[str, object]:
    with warnings.catch_warnings(action="ignore"):
        checks = FAULTS[fault](NeuralANOVA(), np.random.default_rng(seed))
    return {
        "right": float(all(checks.values())),
        "wrong": "; ".join(name for name in checks if not checks[name]),
    }


def of_table(suite: str, n_rows: int, seed: int) -> dict[str, object]:
    rng = np.random.default_rng([seed, n_rows])
    x, y = clean_table(rng, n_rows + _FRESH, 0 if suite == "noise" else rng.choice([0.7, 0.85, 0.99]))
    with warnings.catch_warnings(action="ignore"):
        fit, fresh = NeuralANOVA().fit(x[:n_rows], y[:n_rows]), y[n_rows:].dropna()
        r2 = r2_score(fresh, fit.predict(x.loc[fresh.index]))
    alarms = alarms_in(fit.warnings_)
    found = {"nothing": float(says(fit, "nothing to explain")), "alarm": float(bool(alarms))}
    return found | {"r2": fit.r2_, "fresh_r2": r2, "alarms": "; ".join(alarms)}


def summary(suite: str, seeds: range, folder: Path) -> pd.DataFrame:
    if suite == "faults":
        runs = measured(of_fault, folder / "faults.csv", seed=seeds, fault=FAULTS)
        wrong = runs.groupby("fault", sort=False).wrong.agg(lambda names: "; ".join(set(names.dropna())))
        return runs.groupby("fault", sort=False).right.agg(fits="size", right="sum").join(wrong)
    runs = measured(of_table, folder / "tables.csv", seed=seeds, suite=[suite], n_rows=_SIZES[suite])
    runs["counted"] = (suite == "noise") | (runs.fresh_r2 > 0.5)
    runs["nothing"] *= runs.counted
    counts = runs.assign(fits=1).groupby("n_rows")[["fits", "alarm", "counted", "nothing"]].sum()
    counts.loc["all"] = counts.sum()
    which = "pure noise" if suite == "noise" else "fresh R² above 0.5"
    return counts.set_axis(["fits", "with a false alarm", which, 'of those, "nothing to explain"'], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser("make benchmark-verdicts ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=_SEEDS, default=list(_SEEDS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--n-seeds", type=int, help="by default, as in the docs")
    parser.add_argument("--out", type=Path, default=Path("outputs/verdicts"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in arguments.suites:
        seeds = range(arguments.first_seed, arguments.first_seed + (arguments.n_seeds or _SEEDS[suite]))
        text = f"## {suite}\n\n{tabulate(summary(suite, seeds, arguments.out), 'keys', 'github')}\n"
        (arguments.out / f"{suite}.md").write_text(text, "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
