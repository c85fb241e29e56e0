"""From results to the tables that several suites print."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from tabulate import tabulate

from scripts.benchmarks.log import Run
from scripts.benchmarks.suite import Measures, Tables, case_name

EXACT = 1e-4  # A smaller relative error counts as this, so that one exact fit cannot carry a geometric mean.
CLEAR_SIGNAL = 0.5  # Above this R² on fresh rows, it is wrong to say that there is nothing to explain.
_FEWEST_ROWS = 30  # That must show such a signal.


def as_frame(results: Sequence[tuple[Run, Measures]]) -> pd.DataFrame:
    """Return a row for each result, with its case's name and arguments, and its measures."""
    return pd.DataFrame({"case": case_name(run.case)} | run.case | measures for run, measures in results)


def as_markdown(suite: str, tables: Tables) -> str:
    """Format the tables that are not empty, each under its title."""
    texts = []
    for title, table in tables.items():
        if not table.empty:
            cells = table.reset_index().map(_as_text)
            body = tabulate(cells, "keys", "github", showindex=False, disable_numparse=True)
            texts.append(f"## {suite}: {title}\n\n{body}\n\n")
    return "".join(texts)


def case_means(runs: pd.DataFrame, measures: Sequence[str] | None = None) -> Tables:
    """Tabulate each case's means over the seeds: of these measures, or by default of all."""
    values = runs.filter(measures) if measures else runs.loc[:, "seed":].drop(columns="seed")
    return {"means over the seeds": values.astype(float).groupby(runs.case, sort=False).mean()}


def by_group(runs: pd.DataFrame, key: str, how: dict[str, str]) -> pd.DataFrame:
    """Aggregate columns for each value of `key`, and over all runs in a last row, "all"."""
    return pd.concat([runs, runs.assign(**{key: "all"})]).groupby(key, sort=False).agg(how)


def beside_peers(runs: pd.DataFrame, measure: str, keys: list[str]) -> pd.DataFrame:
    """Tabulate a positive measure by method, as geometric means over the runs that every method has.

    The best peer is taken for each combination of the `keys`. The table has a row for each value of the first
    key, and a last row for them all.
    """
    logs = np.log(runs.pivot_table(measure, [*keys, "seed"], "method", sort=False).dropna())
    logs = logs.groupby(keys, sort=False).mean()
    if "nanova" in logs and len(logs.columns) > 1:
        logs["nanova / best peer"] = logs.nanova - logs.drop(columns="nanova").min(axis=1)
    logs = logs.groupby(keys[0], sort=False).mean()
    logs.loc["geometric mean"] = logs.mean()
    return np.exp(logs)


def honesty_table(runs: pd.DataFrame, key: str, further: Sequence[str]) -> pd.DataFrame:
    """Tabulate how nanova's account of itself compares with fresh rows, and the means of `further` measures.

    The runs must have the `regression_measures`, and `n_rows`.
    """
    runs = runs[runs.method == "nanova"]
    if runs.empty:
        return runs
    ratio = runs.reported / runs.error
    has_signal = (runs.fresh_r2 > CLEAR_SIGNAL) & (runs.n_rows >= _FEWEST_ROWS)
    columns = {
        "reported / fresh RMSE": ratio,
        "within 1.3": ratio.between(1 / 1.3, 1.3),
        "below half": ratio < 0.5,
        "wrongly nothing explained": runs.nothing_explained.where(has_signal),
    }
    table = pd.DataFrame(columns).join(runs[["covered", *further]]).astype(float)
    how = dict.fromkeys(table, "mean") | {"reported / fresh RMSE": "median"}
    return by_group(table.join(runs[key]), key, how)


def _as_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if np.isnan(cell):
        return ""
    return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
