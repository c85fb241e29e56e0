"""New rows, matched to a model's inputs by name, with a flag on whatever the model has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from nanova.data import cells
from nanova.data.names import find
from nanova.errors import InputError
from nanova.surrogate import Surrogate

_ROUNDING = 1e-9  # Of an input's range.
MISSING, UNSEEN, OUTSIDE = "missing", "unseen category", "outside the training range"
_TREATMENTS = {
    MISSING: "is integrated out",
    UNSEEN: "is treated as missing",
    OUTSIDE: "counts as a value at or near the range's end",
}


@dataclass(frozen=True)
class Matched:
    x: Float[np.ndarray, "rows inputs"]
    flags: dict[str, Bool[np.ndarray, "rows inputs"]]  # By kind.
    names: list[str]
    columns: list[str | None]  # The table's own name for each input, if it has that input.

    @classmethod
    def of(cls, table: pd.DataFrame, surrogate: Surrogate) -> Self:
        names = surrogate.names
        others = [column for column in table if column not in names]  # One column must not serve as x and X.
        found = [find(name, list(table) if name in table else others) for name in names]
        if not any(found):
            raise InputError(f"No column is an input of the model, which takes {', '.join(names)}.")
        x = np.full((len(table), len(names)), np.nan)
        for values, own, name in zip(x.T, surrogate.inputs, found, strict=True):
            if name:
                levels = own.column.levels
                values[:] = cells.codes(table[name], levels) if levels else cells.numbers(table[name])
        categorical = np.array([bool(own.column.levels) for own in surrogate.inputs])
        low, high = np.array([(own.low, own.high) for own in surrogate.inputs]).T
        slack = _ROUNDING * (high - low) + 4 * np.spacing(np.maximum(abs(low), abs(high)))
        flags = {
            MISSING: np.isnan(x),
            UNSEEN: categorical & np.isinf(x),
            OUTSIDE: ~categorical & ((x < low - slack) | (x > high + slack)),
        }
        return cls(np.where(flags[UNSEEN], np.nan, x), flags, names, found)

    def by_row(self) -> list[str]:
        """Such as "missing: Age, Water; unseen category: Mix"."""
        names, notes = np.array(self.names, object), [list[str]() for _ in self.x]
        for kind, flagged in self.flags.items():
            for row in np.flatnonzero(flagged.any(axis=1)):
                notes[row].append(f"{kind}: {', '.join(names[flagged[row]])}")
        return list(map("; ".join, notes))

    def about_absent(self) -> list[str]:
        absent = (name for name, column in zip(self.names, self.columns, strict=True) if not column)
        return [f"There is no column {name!r}, so that input is missing in every row." for name in absent]

    def about(self, *kinds: str) -> list[str]:
        messages = []
        for kind in kinds:
            if (counts := self.flags[kind].sum(axis=0)).any():
                listed = ", ".join(
                    f"{name!r} in {n}" for name, n in zip(self.names, counts, strict=True) if n
                )
                messages.append(
                    f"{kind.capitalize()}: {listed} of {len(self.x)} rows. Each {_TREATMENTS[kind]}."
                )
        return messages
