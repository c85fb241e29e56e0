"""New rows, matched to a model's inputs by name, with a flag on whatever the model has not seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from nanova.base.diagnostics import Code, Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.data.column import Column
from nanova.data.dataset import fill_blanks
from nanova.data.parsing import cells
from nanova.data.parsing.headings import match_headings
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input

_ROUNDING = 1e-9  # Of an input's range.
MISSING, UNSEEN, OUTSIDE = "missing", "unseen category", "outside the training range"
BLANK, BETWEEN = "blank", "between the training levels"
_CODES: dict[str, Code] = {
    MISSING: "missing_inputs",
    BLANK: "blank_inputs",
    BETWEEN: "between_levels",
    UNSEEN: "unseen_category",
    OUTSIDE: "beyond_training_range",
}
_TREATMENTS = {
    MISSING: "is integrated out",
    BLANK: "means what an empty cell meant in the training rows",
    BETWEEN: "gets a guess, since the training rows have only a few values of it",
    UNSEEN: "is treated as missing",
    OUTSIDE: "gets a guess: its effect levels off, or may carry on for a while if it is straight",
}


@dataclass(frozen=True)
class MatchedRows:
    x: Points
    flags: dict[str, Bool[np.ndarray, "rows inputs"]]  # By kind.
    names: list[str]
    columns: Sequence[str | None]  # The table's own name for each input, if it has that input.

    @classmethod
    def from_table(cls, table: pd.DataFrame, model: FittedModel, others: Collection[str] = ()) -> Self:
        found = match_inputs(model, list(table), others)
        given = [table[name] if name else pd.Series(np.nan, table.index) for name in found]
        x = cells.to_matrix(given, model.columns)
        return cls.from_array(x, model, found)

    @classmethod
    def from_array(cls, x: Points, model: FittedModel, columns: Sequence[str | None]) -> Self:
        """A category is its place among the levels, or infinity if it is none of them."""
        categorical = np.array([bool(column.levels) for column in model.columns])
        low, high = np.array([(entry.low, entry.high) for entry in model.inputs]).T
        slack = _ROUNDING * (high - low) + 4 * np.spacing(np.maximum(abs(low), abs(high)))
        read = x
        if model.reads_blanks and any(
            entry.blank for entry in model.inputs
        ):  # An absent column has no cells.
            read = fill_blanks(
                x, [entry.blank if name else None for entry, name in zip(model.inputs, columns, strict=True)]
            )
        flags = {
            MISSING: np.isnan(read),
            BLANK: np.isnan(x) & ~np.isnan(read),
            UNSEEN: categorical & np.isinf(x),
            OUTSIDE: ~categorical & ((x < low - slack) | (x > high + slack)),
            BETWEEN: np.transpose(list(map(Input.is_between_steps, model.inputs, x.T))),
        }
        return cls(np.where(flags[UNSEEN], np.nan, read), flags, model.names, columns)

    @cached_property
    def is_empty(self) -> Bool[np.ndarray, "rows inputs"]:
        return self.flags[MISSING] | self.flags[BLANK]

    def describe_rows(self) -> list[str]:
        """Each row's flags in words, such as "missing: Age, Water; unseen category: Mix"."""
        names, notes = np.array(self.names, object), [list[str]() for _ in self.x]
        for kind, flagged in self.flags.items():
            for row in np.flatnonzero(flagged.any(axis=1)):
                notes[row].append(f"{kind}: {', '.join(names[flagged[row]])}")
        return list(map("; ".join, notes))

    def warnings(self, *kinds: str) -> list[Diagnostic]:
        return flag_warnings({kind: self.flags[kind].sum(axis=0) for kind in kinds}, self.names, len(self.x))


def match_inputs(
    model: FittedModel, headings: Sequence[str], others: Collection[str] = ()
) -> list[str | None]:
    """Each input's heading, if it is there. The `others` are known to be no inputs, as the target is."""
    found = match_headings(model.columns, headings, {*others, *_fitted_headings(model), model.target.name})
    if not any(found):
        raise InputError(f"No column is an input of the model, which takes {', '.join(model.names)}.")
    return found


def match_targets(
    targets: Sequence[Column], model: FittedModel, headings: Sequence[str], inputs: Sequence[str | None]
) -> dict[str, str]:
    """By name, the heading of each target that is there. `inputs` are the headings that are taken."""
    found = match_headings(targets, [one for one in headings if one not in inputs], _fitted_headings(model))
    return {target.name: heading for target, heading in zip(targets, found, strict=True) if heading}


def _fitted_headings(model: FittedModel) -> Sequence[str]:
    return model.options.layout.header if model.options.layout else ()


def absent_column_warnings(names: Sequence[str], headings: Sequence[str | None]) -> list[Diagnostic]:
    absent = [repr(name) for name, heading in zip(names, headings, strict=True) if not heading]
    inputs = "those inputs are" if len(absent) > 1 else "that input is"
    return (
        [
            Diagnostic(
                "absent_columns",
                f"There is no column {' or '.join(absent)}, so {inputs} missing in every row.",
            )
        ]
        if absent
        else []
    )


def flag_warnings(counts: Mapping[str, np.ndarray], names: Sequence[str], n_rows: int) -> list[Diagnostic]:
    """A sentence for each kind of flag, from each input's number of flagged rows."""
    listed = {
        kind: ", ".join(f"{name!r} in {n}" for name, n in zip(names, by_input, strict=True) if n)
        for kind, by_input in counts.items()
    }
    return [
        Diagnostic(_CODES[kind], f"{kind.capitalize()}: {text} of {n_rows} rows. Each {_TREATMENTS[kind]}.")
        for kind, text in listed.items()
        if text
    ]
