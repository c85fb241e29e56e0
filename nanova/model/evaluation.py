"""What a fit has found out from its rows, kept in summary so that a saved model can still report it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from nanova.base.deferred import Deferred
from nanova.base.protocols import Subset
from nanova.data.column import ScipyFamily
from nanova.io.csv_layout import CsvLayout

GOOD_R2, FAIR_R2 = 0.95, 0.6  # The least R² of each grade.


@dataclass(frozen=True)
class ReportOptions:
    """What the fit was asked to report."""

    source: str | None = None  # The table's name, or the dataset's.
    checksum: str | None = None  # The SHA-256 of a user's table: of its file, or else of its numbers.
    input_groups: Mapping[str, Subset] = field(default_factory=dict)  # Each is reported as one input.
    max_order: int | None = None  # Of the terms that are listed.
    decompose: bool = True  # If not, only errors are reported.
    weighted_by: str | None = None  # The name of the rows' weights.
    classes: Sequence[Any] = ()  # A classifier's two labels, as it was given them.
    layout: CsvLayout | None = None  # Of the table's file.
    families: Mapping[str, ScipyFamily] = field(default_factory=dict)  # Of declared distributions, by input.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The errors of fits that had not seen the rows which judge them."""

    n_rows: Mapping[str, int]  # By split, in the first fold.
    refit: bool  # Whether a second fit was made.
    fell_back: bool  # Whether that came out worse, so that the first fit is delivered.
    split_kind: str  # What made a row new: a `novelty.Kind`.
    split_by: str | None  # The column or table that said so.
    n_all: int  # The rows, without those of a test table.
    n_folds: int
    n_held_out: int  # Rows,
    n_independent: int  # and as how many independent ones they count.
    linear_r2: float | None  # Of a linear model, in the same folds.
    # Under a link: explained, and for classes log_loss, constant_log_loss and auc. If an input is monotone:
    # unconstrained_rmse, and for classes unconstrained_log_loss.
    scores: Mapping[str, float]
    beats_constant: bool  # Whether the fit clearly beats a constant.
    interval_coverage: float | None  # Of the 90% prediction intervals, on the test rows.
    interval_width: float | None
    errors: pd.DataFrame  # split, max_order, rmse
    missing: Deferred[pd.DataFrame] | None  # As missing.csv.
    by_group: pd.DataFrame | None  # group, rows, rmse_in_units, bias_in_units
    over_time: pd.DataFrame | None  # The same, with start and end in place of the group.
    scatter: (
        pd.DataFrame
    )  # The judged rows, counted on a grid or for classes in bins: observed, predicted, rows
    history: pd.DataFrame  # step, train_rmse, validation_rmse, and perhaps test_rmse
    best_step: int


@dataclass(frozen=True)
class SurrogateInfo:
    """What it took to imitate somebody else's model."""

    n_evaluations: int
    n_failed: int
    n_test_points: int  # The points that measured the clone, held-out rows of X among them.
