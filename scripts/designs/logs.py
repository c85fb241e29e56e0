"""Measurements on every core, written down as they end, so that a benchmark can go on after a stop."""

from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path

import joblib
import pandas as pd
from tqdm import tqdm


def measured(measure: Callable[..., Mapping[str, object]], log: Path, **grid: object) -> pd.DataFrame:
    """A row for every combination of the arguments. Each new one is added to the log as it ends."""
    wanted = pd.DataFrame(product(*grid.values()), columns=list(grid))
    known = pd.read_csv(log)[list(grid)].to_dict("records") if log.exists() else []
    left = [run for run in wanted.to_dict("records") if run not in known]
    results = joblib.Parallel(-1, return_as="generator")(joblib.delayed(measure)(**run) for run in left)
    for run, result in zip(left, tqdm(results, log.stem, len(left), disable=None), strict=True):
        pd.DataFrame([{**run, **result}]).to_csv(
            log, mode="a", header=not log.exists(), index=False, float_format="%.6g"
        )
    return wanted.merge(pd.read_csv(log))
