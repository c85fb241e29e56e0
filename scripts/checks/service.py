"""New tables for a fitted model: like its training rows, with an input shifted, and with a sensor's gain
changed."""

import warnings

import numpy as np
import pandas as pd

from nanova import NeuralANOVA
from nanova.base.errors import DataError
from scripts.verdicts.clean import clean_table

SIZES, _TABLES = (20, 200, 3000), (20, 20, 5)
_FAULTY, _SHIFT, _GAIN = 5, 0.5, 1.3  # Tables of 200 rows; standard deviations; a factor.
_GROUP = 8


def watched(kind: str, n_rows: int, seed: int) -> dict[str, object]:
    rng = np.random.default_rng([seed, n_rows, *kind.encode()])
    sizes = np.repeat([n_rows, *SIZES, SIZES[1]], [1, *_TABLES, _FAULTY])
    x, y, groups = _table(kind, rng, sizes.sum())
    first, *others = np.split(np.arange(sizes.sum()), sizes.cumsum()[:-1])
    with warnings.catch_warnings(action="ignore"):
        link = {"counts": "log", "classes": "logit"}.get(kind, "identity")
        fit = NeuralANOVA(link=link).fit(
            x.iloc[first], y.iloc[first], groups=None if groups is None else groups[first]
        )

        def alarms(table: pd.DataFrame, rows: np.ndarray) -> set[str]:
            try:
                return set(fit.check(X=table.iloc[rows], y=y.iloc[rows]).query("verdict != 'pass'").check)
            except DataError:  # A question about a value is an alarm too.
                return {"stopped"}

        clean = [(len(rows), alarms(x, rows)) for rows in others[:-_FAULTY]]
        name = fit.sensitivity().total.loc[lambda total: total.index.isin(x.select_dtypes(float))].idxmax()
        shifted, scaled = (
            x.assign(**{name: values}) for values in (x[name] + _SHIFT * x[name].std(), x[name] * _GAIN)
        )
        drifts = [
            {one for one in alarms(shifted, rows) if one.startswith("drift")} for rows in others[-_FAULTY:]
        ]
        gains = [alarms(scaled, rows) for rows in others[-_FAULTY:]]
    blamed = [
        {one.removeprefix("errors along ") for one in found if one.startswith("errors along")}
        for found in gains
    ]
    return {f"alarms_{size}": np.mean([bool(found) for n, found in clean if n == size]) for size in SIZES} | {
        "shift_named": np.mean([f"drift of {name}" in found for found in drifts]),
        "gain_noticed": np.mean([bool(found) for found in gains]),
        "gain_hurts": np.mean(["error" in found for found in gains]),
        "hurts_and_named": np.mean(
            ["error" in found and own == {name} for found, own in zip(gains, blamed, strict=True)]
        ),
        "misnamed": np.mean([bool(own - {name}) for own in blamed]),
        "falsely": "; ".join(f"{n}: {', '.join(sorted(found))}" for n, found in clean if found),
    }


def _table(
    kind: str, rng: np.random.Generator, n_rows: int
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    x, y = clean_table(rng, n_rows, 0.9999 if kind == "close" else rng.choice([0.85, 0.99]))
    if x.select_dtypes(float).empty:  # It has no sensor that could fail.
        return _table(kind, rng, n_rows)
    z = (y - y.mean()) / y.std()
    if kind == "counts":
        return x, pd.Series(rng.poisson(np.exp(1 + z.fillna(0).clip(-4, 4) / 2))), None
    if kind == "classes":
        return x, 1.0 * (z.fillna(0) + rng.logistic(size=n_rows) / 3 > 0.5), None
    if kind == "groups":  # Each has an input of its own, and an offset that no input explains.
        groups = np.arange(n_rows) // _GROUP
        own, offset = rng.normal(size=(2, n_rows))[:, groups]
        return x.assign(own=own), z + own / 3 + offset / 4, groups
    return x, y, None
