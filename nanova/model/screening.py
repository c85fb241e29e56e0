"""Signs that new rows would be misread. Each stops a prediction or a check with a question."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nanova.base.errors import DataError
from nanova.base.protocols import PerRow
from nanova.data.suspects import check_percentages, refuse_new_codes
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input
from nanova.model.matching import OUTSIDE, Matched

# Blanks are far more than in training from this many, at these odds beside the training rows', by this
# chance.
_MANY_BLANKS, _ODDS, _CHANCE = 20, 4, 1e-4


@dataclass(frozen=True)
class Answers:
    """What the user has settled, by the model's names of the columns."""

    real_values: Mapping[str, Collection[float]] = field(default_factory=dict)  # These are no codes.
    scaled: Collection[str] = ()  # The columns whose factor was given.
    in_workbook: bool = False

    def screen_inputs(
        self, model: FittedModel, matched: Matched, table: pd.DataFrame | None = None
    ) -> list[str]:
        """Returns warnings about what is too weak a sign to stop for. `table` has the cells, if there are
        any."""
        warnings = list[str]()
        n_outside = matched.flags[OUTSIDE].sum(axis=0)
        for k, (entry, heading) in enumerate(zip(model.inputs, matched.columns, strict=True)):
            column = entry.column
            if not (n_outside[k] or column.stated_unit == "%") or column.levels or not heading:
                continue
            values = matched.x[~matched.is_empty[:, k], k]
            refuse_new_codes(
                column.name, values, entry.low, entry.high, self.real_values.get(column.name, ())
            )
            has_signs = table is not None and table[heading].astype("str").str.contains("%").any()
            # Percentages that say so are in doubt only if the training rows were fractions.
            if column.name not in self.scaled and not (has_signs and (column.unit or entry.high > 1)):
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
            refuse_new_codes(name, unseen, low, high, self.real_values.get(name, ()))


def refuse_many_blanks(models: Sequence[FittedModel], matched: Matched) -> None:
    """A sensor that has failed leaves far more blanks than training had, and they do not mean what those
    did."""
    for model in models:
        for k, entry in enumerate(model.inputs):
            if not (entry.blank and entry.blank.telling and matched.columns[k] and model.baseline):
                continue
            n_blank, n_rows = matched.is_empty[:, k].sum(), len(matched.x)
            if n_blank < _MANY_BLANKS:
                continue
            counts = model.baseline.value.counts[k]
            before = (counts[int(entry.blank.value) if entry.column.levels else -1] + 0.5) / (
                counts.sum() + 1
            )
            if _is_far_more((n_blank + 0.5) / (n_rows + 1), before, n_rows):
                raise DataError(
                    f"{entry.column.name!r} is empty in {n_blank:,} of {n_rows:,} rows, and was in "
                    f"{before:.0%} of the training rows, where a blank meant something. Has a sensor failed? "
                    "If so, add --missing conditional. If the blanks mean what they did, add --missing "
                    "blank. In Python and MLflow, that is missing='conditional' or missing='blank'."
                )


def _is_far_more(now: float, before: float, n_rows: int) -> bool:
    """The chance of so large a share is at most exp(−rows · divergence), by Chernoff's bound."""
    divergence = now * np.log(now / before) + (1 - now) * np.log((1 - now) / (1 - before))
    return bool(now / (1 - now) > _ODDS * before / (1 - before) and np.exp(-n_rows * divergence) < _CHANCE)


def _typical(entry: Input) -> PerRow:
    values = entry.spread.fine.values
    return np.r_[entry.low, values[(entry.low <= values) & (values <= entry.high)], entry.high]
