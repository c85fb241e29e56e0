"""What a fit has found out from its rows, kept in summary so that a saved model can still report it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from nanova.base.deferred import Deferred
from nanova.base.protocols import Subset


@dataclass(frozen=True)
class Request:
    """What the fit was asked to report."""

    source: str | None = None  # The table's name, or the dataset's.
    input_groups: Mapping[str, Subset] = field(default_factory=dict)  # Each is reported as one input.
    max_order: int | None = None  # Of the terms that are listed.
    decompose: bool = True  # If not, only errors are reported.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The errors of the first fit, which has not seen the rows that judge it."""

    n_rows: Mapping[str, int]  # By split.
    refit: bool  # Whether a second fit was made. The validation rows then judge along with the test rows.
    fell_back: bool  # Whether that came out worse, so that the first fit is delivered.
    rmse: float  # On the judging rows, in the target's units.
    r2: float
    interval_coverage: float | None  # Of the 90% prediction intervals, on the test rows.
    interval_width: float | None
    errors: pd.DataFrame  # split, max_order, rmse
    missing: Deferred[pd.DataFrame] | None  # missing, n_missing, rmse, rmse_in_units, perhaps rmse_dropped
    scatter: pd.DataFrame  # The judging rows, counted on a grid: observed, predicted, rows
    curve: pd.DataFrame  # step, train_rmse, validation_rmse, and perhaps test_rmse
    best_step: int

    @property
    def n_judging(self) -> int:
        return self.n_rows["test"] + self.n_rows["validation"] * self.refit


@dataclass(frozen=True)
class Cloning:
    """What it took to imitate somebody else's model."""

    n_evaluations: int
    n_failed: int
    n_fresh: int  # The points that measured the clone.
