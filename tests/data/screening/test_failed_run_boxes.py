"""The boxes around scattered runs that failed."""

import numpy as np
import pandas as pd

from nanova.data.column import Column
from nanova.data.screening.failures import FailedRuns


def test_a_box_holds_each_failed_run_and_no_other():
    rng = np.random.default_rng(0)
    x = np.c_[rng.random((80, 2)), rng.integers(2, size=80)]
    x[::9, 1] = np.nan
    failed = np.isin(range(80), [3, 9, 40])
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": np.array(["p", "q"])[x[:, 2].astype(int)]})
    boxes = FailedRuns(
        failed, table, [Column("a"), Column("b"), Column("c", levels=("p", "q"))]
    ).find_regions()
    assert (np.any([box.contains(x) for box in boxes], axis=0) == failed).all()
