"""Signs that new rows would be misread. Each stops a prediction or a check with a question."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nanova.base.defaults import DEFAULT_MISSING_RULE
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError
from nanova.base.protocols import PerRow
from nanova.data.parsing.suspect_values import MAX_FRACTION, check_new_missing_codes, check_percentages
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input
from nanova.model.new_rows.match_columns import OUTSIDE, MatchedRows
from nanova.model.outputs import Model, first_of, fits_of

# It takes all three for a table to have far more blanks than training had.
_MANY_BLANKS = 20
_ODDS_RATIO = 4
_CHANCE = 1e-4  # Of so many blanks, if nothing has changed.


@dataclass(frozen=True)
class NewRowScreen:
    """It knows what the user has already settled. Columns go by the model's names."""

    real_values: Mapping[str, Collection[float]] = field(default_factory=dict)  # These are no codes.
    scaled: Collection[str] = ()  # The inputs whose factor was given. They were screened before that.
    in_workbook: bool = False

    def screen_inputs(
        self, whole: Model, matched: MatchedRows, table: pd.DataFrame | None, missing: str | None = None
    ) -> list[Diagnostic]:
        """Raise at a sign of misreading, and return warnings about those that are too weak for that.

        `table` has the cells behind `matched`, unless they came as an array. `missing` is the rule for
        missing inputs, if the user could have chosen another.
        """
        if missing == DEFAULT_MISSING_RULE:
            for model in fits_of(whole):
                _refuse_many_blanks(model, matched)
        warnings, n_outside = list[Diagnostic](), matched.flags[OUTSIDE].sum(axis=0)
        for k, (entry, heading) in enumerate(zip(first_of(whole).inputs, matched.columns, strict=True)):
            column = entry.column
            may_be_fractions = column.stated_unit == "%" or self.in_workbook
            if (
                column.levels
                or not heading
                or column.name in self.scaled
                or not (n_outside[k] or may_be_fractions)
            ):
                continue
            values = matched.x[~matched.is_empty[:, k], k]
            check_new_missing_codes(
                column.name, values, entry.low, entry.high, self.real_values.get(column.name, ())
            )
            if may_be_fractions and not (table is not None and _are_surely_alike(entry, table[heading])):
                warnings += check_percentages(column, values, _typical(entry), in_workbook=self.in_workbook)
        return warnings

    def screen_target(self, model: FittedModel, name: str, values: PerRow) -> None:
        """`model` is the one whose held-out rows show the target's range."""
        if model.evaluation and not model.target.levels:
            observed = model.evaluation.scatter.observed
            margin = np.ptp(observed) / 50  # They lie on a grid.
            low, high = observed.min(), observed.max()
            unseen = np.where(
                (low - margin <= values) & (values <= high + margin), values.clip(low, high), values
            )
            check_new_missing_codes(name, unseen, low, high, self.real_values.get(name, ()))


def _are_surely_alike(entry: Input, cells: pd.Series) -> bool:
    """Whether the new cells have a percent sign, and the training rows were percentages too."""
    has_signs = cells.dtype.kind not in "fiu" and cells.astype("str").str.contains("%").any()
    return bool(has_signs and (entry.column.unit or entry.high > MAX_FRACTION))


def _refuse_many_blanks(model: FittedModel, matched: MatchedRows) -> None:
    """A failed sensor leaves far more blanks than training had, and they do not mean what those did.

    A clone is exempt: it is to do with a blank what its original does.
    """
    if model.surrogate or not model.drift_reference:
        return
    for k, entry in enumerate(model.inputs):
        if not (entry.blank and entry.blank.informative and matched.columns[k]):
            continue
        n_blank, n_rows = matched.is_empty[:, k].sum(), len(matched.x)
        if n_blank < _MANY_BLANKS:
            continue
        counts = model.drift_reference.value.counts[k]
        before = (counts[int(entry.blank.value) if entry.column.levels else -1] + 0.5) / (counts.sum() + 1)
        if _is_far_more((n_blank + 0.5) / (n_rows + 1), before, n_rows):
            raise DataError(
                f"{entry.column.name!r} is empty in {n_blank:,} of {n_rows:,} rows, and was in {before:.0%} "
                "of the training rows, where a blank meant something. Has a sensor failed? If so, add "
                "--missing conditional. If the blanks mean what they did, add --missing blank. In Python "
                "and MLflow, that is missing='conditional' or missing='blank'."
            )


def _is_far_more(now: float, before: float, n_rows: int) -> bool:
    """The chance of so large a share is at most exp(−rows · divergence), by Chernoff's bound."""
    divergence = now * np.log(now / before) + (1 - now) * np.log((1 - now) / (1 - before))
    return bool(
        now / (1 - now) > _ODDS_RATIO * before / (1 - before) and np.exp(-n_rows * divergence) < _CHANCE
    )


def _typical(entry: Input) -> PerRow:
    values = entry.marginal.fine.values
    return np.r_[entry.low, values[(entry.low <= values) & (values <= entry.high)], entry.high]
