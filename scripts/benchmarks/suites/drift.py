"""What `check` says of new tables: like the training rows, with a shifted input, or with a faulty sensor.

Settings may be chosen on seeds from 1000 up.
"""

import numpy as np
import pandas as pd

from nanova import NeuralANOVA
from scripts.benchmarks.problems.clean_tables import clean_table
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import by_group

_CLEAN_SIZES = [20] * 20 + [200] * 20 + [3000] * 5  # The rows of each table.
_FAULTY_SIZES = [200] * 5
_SHIFT = 0.5  # In standard deviations.
_GAIN = 1.3
_GROUP_SIZE = 8


def measure(target: str, n_rows: int, seed: int) -> Measures:
    """Fit `n_rows` rows, and give the shares of new tables that raise each kind of alarm.

    The faulty tables have their strongest numeric input shifted, or multiplied by a gain.
    """
    rng = np.random.default_rng([seed, n_rows, *target.encode()])
    sizes = [n_rows, *_CLEAN_SIZES, *_FAULTY_SIZES]
    x, y, groups = _draw_table(target, rng, sum(sizes))
    train, *tables = np.split(np.arange(len(x)), np.cumsum(sizes)[:-1])
    clean = tables[: len(_CLEAN_SIZES)]
    faulty = tables[len(_CLEAN_SIZES) :]
    fit = NeuralANOVA(link={"counts": "log", "classes": "logit"}.get(target, "identity"))
    fit.fit(x.iloc[train], y.iloc[train], groups=None if groups is None else groups[train])

    def alarms(inputs: pd.DataFrame, rows: np.ndarray) -> set[str]:
        try:
            table = fit.check(X=inputs.iloc[rows], y=y.iloc[rows])
        except ValueError:  # To stop with a question about a value is an alarm too.
            return {"stopped"}
        return set(table.check[table.verdict != "pass"])

    false_alarms = pd.Series([sorted(alarms(x, rows)) for rows in clean], _CLEAN_SIZES)
    total = fit.sensitivity().total
    sensor = total[total.index.isin(x.select_dtypes(float))].idxmax()
    shifted = [alarms(x.assign(**{sensor: x[sensor] + _SHIFT * x[sensor].std()}), rows) for rows in faulty]
    scaled = [alarms(x.assign(**{sensor: x[sensor] * _GAIN}), rows) for rows in faulty]
    traces = [{name for name in names if name.startswith("errors along")} for names in scaled]
    hurts = np.array(["error" in names for names in scaled])
    right_trace = {f"errors along {sensor}"}
    return {
        **false_alarms.map(bool).groupby(level=0).mean().add_prefix("alarms_").to_dict(),
        "shift_named": np.mean([f"drift of {sensor}" in names for names in shifted]),
        "gain_noticed": np.mean([bool(names) for names in scaled]),
        "gain_hurts": hurts.mean(),
        "hurts_and_named": np.mean(hurts & [trace == right_trace for trace in traces]),
        "misnamed": np.mean([bool(trace - right_trace) for trace in traces]),
        "false_alarms": [(size, names) for size, names in false_alarms.items() if names],
    }


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the mean shares."""
    how = dict.fromkeys(runs.select_dtypes(float), "mean")
    return {f"alarms, by {key}": by_group(runs, key, how) for key in ("target", "n_rows")}


def _draw_table(
    target: str, rng: np.random.Generator, n_rows: int
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    x, y = clean_table(rng, n_rows, 0.9999 if target == "close" else rng.choice([0.85, 0.99]))
    if x.select_dtypes(float).empty:  # It has no sensor that could fail.
        return _draw_table(target, rng, n_rows)
    z = (y - y.mean()) / y.std()
    if target == "counts":
        return x, pd.Series(rng.poisson(np.exp(1 + z.fillna(0).clip(-4, 4) / 2))), None
    if target == "classes":
        return x, 1.0 * (z.fillna(0) + rng.logistic(size=n_rows) / 3 > 0.5), None
    if target == "groups":  # Each has its value of one more input, and an offset that no input explains.
        groups = np.arange(n_rows) // _GROUP_SIZE
        trait, offset = rng.normal(size=(2, n_rows))[:, groups]
        return x.assign(trait=trait), z + trait / 3 + offset / 4, groups
    return x, y, None


_CASES = grid(target=["noisy", "close", "counts", "classes", "groups"], n_rows=[60, 300, 2000])
SUITES = {"checks-drift": Suite(_CASES, measure, summarise, n_seeds=4)}
