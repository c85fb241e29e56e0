"""The measurements as Markdown tables."""

import numpy as np
import pandas as pd
from tabulate import tabulate

from nanova.reporting.text.numbers import significant
from scripts.public.runs import COSTS, METHODS, PEERS, THIRDS
from scripts.public.tables import SUITES
from scripts.verdicts.clean import alarms_in
from scripts.verdicts.honesty import honesty


def of_suite(suite: str, timed: pd.DataFrame, ours: pd.DataFrame, peers: pd.DataFrame) -> str:
    """Errors are taken over the splits that every method has. The release counts only if it has them all."""
    runs = pd.concat([ours, peers])
    if (runs.method == "release").sum() < len(ours):
        runs = runs[runs.method != "release"]
    rmse = runs.pivot(index=["table", "seed"], columns="method", values="rmse").dropna()
    seeds = ", ".join(map(str, rmse.index.unique("seed")))
    grids = {f"RMSE, over splits {seeds}": rmse.groupby("table").agg(_geometric_mean)}
    covered = runs.pivot(index=["table", "seed"], columns="method", values="covered").loc[rmse.index]
    grids["targets in the 90% intervals"] = covered.dropna(axis=1).groupby("table").mean()
    grids |= {cost: timed.pivot(index="table", columns="method", values=cost) for cost in COSTS}
    texts = [_text(f"{suite}: {title}", _ordered(grid, suite)) for title, grid in grids.items() if grid.size]
    return "\n".join(
        texts + ([_text(f"{suite}: nanova's verdicts", _verdicts(ours, suite))] if len(ours) else [])
    )


def _verdicts(ours: pd.DataFrame, suite: str) -> pd.DataFrame:
    """Means over the splits."""
    warnings, ratio = ours.warnings.fillna(""), ours.reported / ours.rmse
    grid = ours[THIRDS].assign(**{"reported / fresh": ratio})
    grid = grid.join(honesty(ratio, warnings.str.contains("nothing to explain"), ours.r2, ours.n_rows))
    grid["alarms"] = [float(bool(alarms_in([text]))) for text in warnings]
    by_table = grid.groupby(ours.table).mean().reindex(SUITES[suite])
    by_table.loc["all"] = grid.mean()
    return by_table


def of_command(times: pd.DataFrame) -> str:
    medians = times.groupby("method", sort=False).median()
    return _text("the README's command: median seconds", _with_ratio(medians.T))


def _ordered(grid: pd.DataFrame, suite: str) -> pd.DataFrame:
    grid = _with_ratio(grid.reindex(index=SUITES[suite], columns=METHODS).dropna(axis=1, how="all"))
    grid.loc["geometric mean"] = grid.agg(_geometric_mean)
    return grid


def _with_ratio(grid: pd.DataFrame) -> pd.DataFrame:
    """The best peer is taken for each table."""
    marks = {"release": ["release"], "best peer": list(PEERS)}
    known = {name: methods for name, methods in marks.items() if {"nanova", *methods} <= set(grid)}
    return grid.assign(**{f"nanova / {name}": grid.nanova / grid[known[name]].min(axis=1) for name in known})


def _geometric_mean(values: pd.Series) -> float:
    return np.exp(np.log(values.astype(float)).mean())


def _text(title: str, grid: pd.DataFrame) -> str:
    return f"## {title}\n\n{tabulate(grid.map(significant), 'keys', 'github', disable_numparse=True)}\n"
