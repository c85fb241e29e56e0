"""What a fit was asked to report and what it measured, kept in summary so that a saved model has it too."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from nanova.base.deferred import Deferred
from nanova.base.protocols import Subset
from nanova.data.column import ScipyFamily
from nanova.io.csv_layout import CsvLayout

GOOD_R2 = 0.95  # The least R² of a good fit,
FAIR_R2 = 0.6  # and of a fair one.


@dataclass(frozen=True)
class ReportOptions:
    """What a fit was asked to report, and what the reports need to know of its table.

    Attributes
    ----------
    source
        The name of the table or dataset.
    input_groups
        Named sets of inputs, each of which is also reported as one input.
    max_order
        The most inputs in a listed term.
    decompose
        Whether terms and indices are reported, or only errors.
    weighted_by
        The name of the rows' weights.
    layout
        The format of the table's file, in which further runs are written.
    families
        The families of the declared distributions, by input name.
    correlation
        The declared correlations, by pair of inputs.
    dependent
        Whether the inputs' indices are reported under their joint distribution, or as the paper has them.
    """

    source: str | None = None
    input_groups: Mapping[str, Subset] = field(default_factory=dict)
    max_order: int | None = None
    decompose: bool = True
    weighted_by: str | None = None
    layout: CsvLayout | None = None
    families: Mapping[str, ScipyFamily] = field(default_factory=dict)
    correlation: Mapping[Subset, float] | None = None
    dependent: bool = True


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The errors on held-out rows, each predicted by a fit that had not seen it.

    Attributes
    ----------
    n_rows
        The first fold's `train` and `validation` rows, and the `test` rows of all the folds.
    refit
        Whether the final fit has all the rows, and not the paper's training rows alone.
    fell_back
        Whether that came out worse, so that the model is the first fold's.
    split_kind
        How rows were held out: a `SplitKind`.
    split_by
        The column or table that decided it.
    n_all
        The number of rows, without those of a test table.
    n_folds
        The number of folds. It is 1 for a single hold-out.
    n_held_out
        The number of rows behind the errors.
    n_independent
        Their effective sample size.
    linear_r2
        The R² of a linear model in the same folds.
    scores
        Under a link, `explained`, and for classes `log_loss`, `constant_log_loss` and `auc`. With a monotone
        input, `unconstrained_rmse`, and for classes `unconstrained_log_loss`.
    beats_constant
        Whether the fit is clearly better than a constant.
    interval_coverage, interval_width
        Of the 90% prediction intervals, on the test rows.
    errors
        The columns `split`, `max_order` and `rmse`.
    missing
        The errors with inputs missing, as in missing.csv.
    by_group
        The columns `group`, `rows`, `rmse_in_units` and `bias_in_units`.
    over_time
        The same, with `start` and `end` in place of `group`.
    scatter
        The held-out rows, counted on a grid or for classes in bins: `observed`, `predicted` and `rows`.
    history
        The learning curve: `step`, `train_rmse`, `validation_rmse`, and perhaps `test_rmse`.
    best_step
        The step whose network was kept.
    """

    n_rows: Mapping[str, int]
    refit: bool
    fell_back: bool
    split_kind: str
    split_by: str | None
    n_all: int
    n_folds: int
    n_held_out: int
    n_independent: int
    linear_r2: float | None
    scores: Mapping[str, float]
    beats_constant: bool
    interval_coverage: float | None
    interval_width: float | None
    errors: pd.DataFrame
    missing: Deferred[pd.DataFrame] | None
    by_group: pd.DataFrame | None
    over_time: pd.DataFrame | None
    scatter: pd.DataFrame
    history: pd.DataFrame
    best_step: int


@dataclass(frozen=True)
class SurrogateInfo:
    """What it took to imitate a function.

    Attributes
    ----------
    n_evaluations
        The number of rows that the function was given.
    n_failed
        The number for which it gave no finite value.
    n_test_points
        The number that measured the surrogate's error, held-out rows of X among them.
    """

    n_evaluations: int
    n_failed: int
    n_test_points: int
