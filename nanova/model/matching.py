"""New rows, matched to a model's inputs by name, with a flag on whatever the model has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.data import cells
from nanova.data.blanks import filled
from nanova.data.dataset import Column
from nanova.io.names import find, without_unit
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input

_ROUNDING = 1e-9  # Of an input's range.
MISSING, UNSEEN, OUTSIDE = "missing", "unseen category", "outside the training range"
BLANK, BETWEEN = "blank", "between the training levels"
_TREATMENTS = {
    MISSING: "is integrated out",
    BLANK: "means what an empty cell meant in the training rows",
    BETWEEN: "gets a guess, since the training rows have only a few values of it",
    UNSEEN: "is treated as missing",
    OUTSIDE: "gets a guess: its effect levels off, or may carry on for a while if it is straight",
}


@dataclass(frozen=True)
class Matched:
    x: Points
    flags: dict[str, Bool[np.ndarray, "rows inputs"]]  # By kind.
    names: list[str]
    columns: Sequence[str | None]  # The table's own name for each input, if it has that input.

    @classmethod
    def of(cls, table: pd.DataFrame, model: FittedModel) -> Self:
        found = columns_for(model, list(table))
        given = [table[name] if name else pd.Series(np.nan, table.index) for name in found]
        x = cells.matrix(given, model.columns)
        return cls.of_numbers(x, model, found)

    @classmethod
    def of_numbers(cls, x: Points, model: FittedModel, columns: Sequence[str | None]) -> Self:
        """A category is its place among the levels, or infinity if it is none of them."""
        categorical = np.array([bool(column.levels) for column in model.columns])
        low, high = np.array([(entry.low, entry.high) for entry in model.inputs]).T
        slack = _ROUNDING * (high - low) + 4 * np.spacing(np.maximum(abs(low), abs(high)))
        read = x
        if model.reads_blanks and any(
            entry.blank for entry in model.inputs
        ):  # An absent column has no cells.
            read = filled(
                x, [entry.blank if name else None for entry, name in zip(model.inputs, columns, strict=True)]
            )
        flags = {
            MISSING: np.isnan(read),
            BLANK: np.isnan(x) & ~np.isnan(read),
            UNSEEN: categorical & np.isinf(x),
            OUTSIDE: ~categorical & ((x < low - slack) | (x > high + slack)),
            BETWEEN: np.transpose(list(map(Input.is_between, model.inputs, x.T))),
        }
        return cls(np.where(flags[UNSEEN], np.nan, read), flags, model.names, columns)

    def by_row(self) -> list[str]:
        """Each row's flags in words, such as "missing: Age, Water; unseen category: Mix"."""
        names, notes = np.array(self.names, object), [list[str]() for _ in self.x]
        for kind, flagged in self.flags.items():
            for row in np.flatnonzero(flagged.any(axis=1)):
                notes[row].append(f"{kind}: {', '.join(names[flagged[row]])}")
        return list(map("; ".join, notes))

    def about_absent(self) -> list[str]:
        absent = [repr(name) for name, column in zip(self.names, self.columns, strict=True) if not column]
        inputs = "those inputs are" if len(absent) > 1 else "that input is"
        return (
            [f"There is no column {' or '.join(absent)}, so {inputs} missing in every row."] if absent else []
        )

    def about_fractions(self, model: FittedModel) -> list[str]:
        """A workbook shows 5% and holds 0.05."""
        return [
            f"{entry.column.name!r} was fitted in %, up to {entry.high:g}, and here none of its values is "
            "over 1. If they are fractions, as in a workbook, multiply them by 100."
            for entry, values in zip(model.inputs, self.x.T, strict=True)
            if entry.column.unit == "%" and 0 < np.fmax.reduce(abs(values)) <= 1 < entry.high / 2
        ]

    def about(self, *kinds: str) -> list[str]:
        return about_flags({kind: self.flags[kind].sum(axis=0) for kind in kinds}, self.names, len(self.x))


def columns_for(model: FittedModel, columns: list[str]) -> list[str | None]:
    """Each input's name among the columns, if it is there."""
    names = model.names
    others = [column for column in columns if column not in names]  # One column must not serve as x and X.
    if not any(found := [find(name, columns if name in columns else others) for name in names]):
        raise InputError(f"No column is an input of the model, which takes {', '.join(names)}.")
    return found


def columns_for_targets(
    targets: Sequence[Column], columns: list[str], inputs: Sequence[str | None]
) -> dict[str, str]:
    """Each target's name among the columns that are not `inputs`, if it is there.

    A table may lack a target. But a heading that differs from the target's only in its unit is an error,
    since the table would otherwise pass without a look at its errors.
    """
    others = [column for column in columns if column not in inputs]
    found = {target.name: name for target in targets if (name := find(target.name, others))}
    unused = {without_unit(str(column)): column for column in others if column not in found.values()}
    for target in targets:
        if target.name not in found and (near := unused.get(without_unit(target.name))):
            raise InputError(
                f"There is a column {near!r}, but the target is {target.name!r}. If it is the target, in "
                "that unit, rename it. If not, remove it."
            )
    return found


def about_flags(counts: Mapping[str, np.ndarray], names: Sequence[str], n_rows: int) -> list[str]:
    """A sentence for each kind of flag, from each input's number of flagged rows."""
    listed = {
        kind: ", ".join(f"{name!r} in {n}" for name, n in zip(names, by_input, strict=True) if n)
        for kind, by_input in counts.items()
    }
    return [
        f"{kind.capitalize()}: {text} of {n_rows} rows. Each {_TREATMENTS[kind]}."
        for kind, text in listed.items()
        if text
    ]
