"""Signs that new rows would be misread. A clear one stops a prediction or a check, with a question."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nanova.base.defaults import DEFAULT_MISSING_RULE
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError
from nanova.base.protocols import PerRow
from nanova.data.parsing.suspect_values import MAX_FRACTION, check_new_missing_codes, check_percentages
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import OUTSIDE, MatchedRows

# It takes all three for a table to have far more blanks than training had.
_MIN_BLANKS = 20
_MIN_ODDS_RATIO = 4
_MAX_P_VALUE = 1e-4
_SCATTER_CELLS = 50  # The held-out targets are known to one part in this many of their range.


@dataclass(frozen=True)
class NewRowScreen:
    """The screening of new rows, given what the user has already settled. Columns go by the model's names.

    Attributes
    ----------
    real_values
        By column, numbers that look like a code for a missing value and are none.
    scaled
        The inputs that were given a scale factor. They were screened before it was applied.
    in_workbook
        Whether the rows come from a spreadsheet, which stores a percentage as a fraction.
    """

    real_values: Mapping[str, Collection[float]] = field(default_factory=dict)
    scaled: Collection[str] = ()
    in_workbook: bool = False

    def screen_inputs(
        self, model: Model, matched: MatchedRows, table: pd.DataFrame | None, missing: str | None = None
    ) -> list[Diagnostic]:
        """Look for a failed sensor, codes for missing values, and fractions in place of percentages.

        Parameters
        ----------
        model, matched
            The model, and the new rows as it reads them.
        table
            The cells behind `matched`, unless they came as an array.
        missing
            The rule for missing inputs, if the user could have chosen another.

        Returns
        -------
        Warnings about the signs that are too weak for an error.

        Raises
        ------
        DataError
            At a clear sign.
        """
        if missing == DEFAULT_MISSING_RULE:
            for part in model.parts:
                _refuse_many_blanks(part, matched)
        warnings = []
        n_outside = matched.flags[OUTSIDE].sum(axis=0).tolist()
        for k, (entry, heading) in enumerate(zip(model.inputs, matched.headings, strict=True)):
            column = entry.column
            may_be_fractions = column.stated_unit == "%" or self.in_workbook
            is_suspect = n_outside[k] or may_be_fractions
            if not is_suspect or not heading or column.levels or column.name in self.scaled:
                continue
            values = matched.x[~matched.is_empty[:, k], k]
            real_values = self.real_values.get(column.name, ())
            check_new_missing_codes(column.name, values, entry.low, entry.high, real_values)
            if may_be_fractions and (table is None or not _both_are_percentages(entry, table[heading])):
                warnings += check_percentages(
                    column, values, _typical_values(entry), in_workbook=self.in_workbook
                )
        return warnings

    def screen_target(self, model: Model, name: str, values: PerRow) -> None:
        """Raise a `DataError` if new values of a target hold a code for a missing value.

        `model` is the part that has this target. Its held-out rows show the target's range.
        """
        evaluation = model.assessment.evaluation
        if not evaluation or model.response.levels:
            return
        low = evaluation.scatter.observed.min()
        high = evaluation.scatter.observed.max()
        margin = (high - low) / _SCATTER_CELLS
        is_near = (low - margin <= values) & (values <= high + margin)
        values = np.where(is_near, values.clip(low, high), values)
        check_new_missing_codes(name, values, low, high, self.real_values.get(name, ()))


def _both_are_percentages(entry: Input, cells: pd.Series) -> bool:
    """Whether the new cells have a percent sign, and the training rows were percentages too."""
    has_signs = cells.dtype.kind not in "fiu" and cells.astype("str").str.contains("%").any()
    return bool(has_signs and (entry.column.unit or entry.high > MAX_FRACTION))


def _refuse_many_blanks(model: Model, matched: MatchedRows) -> None:
    """A failed sensor leaves far more blanks than training had, and they do not mean what those did.

    A surrogate is exempt: it is to do with a blank what its original does.
    """
    reference = model.assessment.drift_reference
    n_rows = len(matched.x)
    if model.surrogate or not reference or n_rows < _MIN_BLANKS:
        return
    for k, entry in enumerate(model.inputs):
        if not (entry.blank and entry.blank.informative and matched.headings[k]):
            continue
        n_blank = matched.is_empty[:, k].sum()
        if n_blank < _MIN_BLANKS:
            continue
        counts = reference.value.counts[k]
        blank_bin = int(entry.blank.value) if entry.column.levels else -1
        before = (counts[blank_bin] + 0.5) / (counts.sum() + 1)
        if _is_far_more((n_blank + 0.5) / (n_rows + 1), before, n_rows):
            raise DataError(
                f"{entry.column.name!r} is empty in {n_blank:,} of {n_rows:,} rows, and was in {before:.0%} "
                "of the training rows, where a blank meant something. Has a sensor failed? If so, add "
                "--missing conditional. If the blanks mean what they did, add --missing blank. In Python "
                "and MLflow, that is missing='conditional' or missing='blank'."
            )


def _is_far_more(share: float, before: float, n_rows: int) -> bool:
    """By Chernoff's bound, so large a share has a chance of at most exp(−rows · KL(share ‖ before))."""
    divergence = share * np.log(share / before) + (1 - share) * np.log((1 - share) / (1 - before))
    is_large = share / (1 - share) > _MIN_ODDS_RATIO * before / (1 - before)
    return bool(is_large and np.exp(-n_rows * divergence) < _MAX_P_VALUE)


def _typical_values(entry: Input) -> PerRow:
    values = entry.marginal.fine.values
    return np.r_[entry.low, values[(entry.low <= values) & (values <= entry.high)], entry.high]
