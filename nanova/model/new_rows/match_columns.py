"""New rows matched to a model's inputs by name, with a flag on every cell that needs care."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.data.column import Column
from nanova.data.dataset import fill_blanks
from nanova.data.parsing import cells
from nanova.data.parsing.headings import match_headings
from nanova.model.model import Model

_UNLIKE_BY_CHANCE = 0.03  # So many rows of a table like the training rows may be flagged as unlike them.
_FEW_ROWS = 50  # Up to here, cells are quicker to read one by one.

# The kinds of flag, as `nanova predict` writes them.
MISSING = "missing"
BLANK = "blank"
BETWEEN = "between the training levels"
UNSEEN = "unseen category"
OUTSIDE = "outside the training range"
UNLIKE = "unlike the training rows"
# For each kind, the code of its warning and what is done with such a cell.
_WARNINGS: dict[str, tuple[str, str]] = {
    MISSING: ("missing_inputs", "is integrated out"),
    BLANK: ("blank_inputs", "means what an empty cell meant in the training rows"),
    BETWEEN: ("between_levels", "gets a guess, since the training rows have only a few values of it"),
    UNSEEN: ("unseen_category", "is treated as missing"),
    OUTSIDE: (
        "beyond_training_range",
        "gets a guess: its effect levels off, or may carry on for a while if it is straight",
    ),
    UNLIKE: (
        "unlike_training_rows",
        "does not go with the other inputs there, so its row gets a guess and a wider interval",
    ),
}


@dataclass(frozen=True)
class MatchedRows:
    """New rows as one part of a model reads them. Of a model with several parts, that is the first.

    Attributes
    ----------
    x
        The rows for `Model.predict`. Blanks that mean something are filled in, and unseen categories are NaN.
    flags
        For each kind of flag, the cells that have it.
    names
        The inputs' names.
    headings
        The table's own name for each input, or None if it lacks that input.
    """

    x: Points
    flags: dict[str, Bool[np.ndarray, "rows inputs"]]
    names: list[str]
    headings: Sequence[str | None]

    @classmethod
    def from_table(cls, table: pd.DataFrame, model: Model, others: Collection[str] = ()) -> Self:
        """Find the inputs among a table's columns and parse them. The `others` are known to be no inputs."""
        names = table.columns.tolist()
        headings = match_inputs(model, names, others)
        if len(table) <= _FEW_ROWS and all(headings):
            position = {name: n for n, name in enumerate(names)}
            rows = table.to_numpy(object)[:, [position[heading] for heading in headings]]
            x = cells.plain_rows_to_matrix(rows.tolist(), model.columns)
            if x is not None:
                return cls.from_array(x, model, headings)
        columns = [table[heading] if heading else pd.Series(np.nan, table.index) for heading in headings]
        return cls.from_array(cells.to_matrix(columns, model.columns), model, headings)

    @classmethod
    def from_array(cls, x: Points, model: Model, headings: Sequence[str | None]) -> Self:
        """Flag parsed rows, in which a category is the index of its level, or infinity if it has none."""
        inputs = model.inputs
        filled = x
        if model.reads_blanks and model.space.has_blanks:
            # An absent column has no cells, so none of them is a blank.
            filled = fill_blanks(x, [entry.blank if headings[k] else None for k, entry in enumerate(inputs)])
        space = model.space
        is_missing = np.isnan(filled)
        flags = {
            MISSING: is_missing,
            BLANK: np.isnan(x) & ~is_missing,
            UNSEEN: space.is_category & np.isinf(x),
            OUTSIDE: space.is_outside(x),
            BETWEEN: space.is_between_steps(x),
        }
        read = np.where(flags[UNSEEN], np.nan, filled)
        flags[UNLIKE] = space.joint.unlike_cells(read)
        return cls(read, flags, model.names, headings)

    @cached_property
    def is_empty(self) -> Bool[np.ndarray, "rows inputs"]:
        """The cells that were empty, whether or not that means something."""
        return self.flags[MISSING] | self.flags[BLANK]

    def describe_rows(self) -> list[str]:
        """Put each row's flags in words, such as "missing: Age, Water; unseen category: Mix"."""
        names = np.array(self.names, object)
        notes: list[list[str]] = [[] for _ in self.x]
        for kind, flagged in self.flags.items():
            for row in np.flatnonzero(flagged.any(axis=1)):
                notes[row].append(f"{kind}: {', '.join(names[flagged[row]])}")
        return ["; ".join(parts) for parts in notes]

    def warnings(self, *kinds: str) -> list[Diagnostic]:
        """Warn of each of these kinds of flag that any cell has."""
        counts = {kind: self.flags[kind].sum(axis=0) for kind in kinds if self.flags[kind].any()}
        return flag_warnings(counts, self.names, len(self.x))


def match_inputs(model: Model, headings: Sequence[str], others: Collection[str] = ()) -> list[str | None]:
    """Find each input's heading, or None. The `others` are known to be no inputs, as the target is.

    Raises
    ------
    InputError
        If no heading is that of an input.
    """
    if headings == model.names:
        return list(headings)
    no_inputs = {*others, *_training_headings(model), model.parts[0].response.name}
    matched = match_headings(model.columns, headings, no_inputs)
    if not any(matched):
        raise InputError(f"No column is an input of the model, which takes {', '.join(model.names)}.")
    return matched


def match_targets(
    targets: Sequence[Column], model: Model, headings: Sequence[str], taken: Sequence[str | None]
) -> dict[str, str]:
    """Find the heading of each target that is there, by name. The inputs have `taken` some headings."""
    free = [heading for heading in headings if heading not in taken]
    matched = match_headings(targets, free, _training_headings(model))
    return {target.name: heading for target, heading in zip(targets, matched, strict=True) if heading}


def absent_column_warnings(names: Sequence[str], headings: Sequence[str | None]) -> list[Diagnostic]:
    """Warn of the inputs with these names that have no heading."""
    absent = [repr(name) for name, heading in zip(names, headings, strict=True) if not heading]
    if not absent:
        return []
    inputs = "those inputs are" if len(absent) > 1 else "that input is"
    message = f"There is no column {' or '.join(absent)}, so {inputs} missing in every row."
    return [Diagnostic("absent_columns", message)]


def flag_warnings(counts: Mapping[str, np.ndarray], names: Sequence[str], n_rows: int) -> list[Diagnostic]:
    """Warn of each kind of flag that occurs. `counts` has each input's number of flagged rows, by kind."""
    warnings = []
    for kind, by_input in counts.items():
        listed = ", ".join(f"{name!r} in {n}" for name, n in zip(names, by_input, strict=True) if n)
        is_chance = kind == UNLIKE and by_input.max() <= _UNLIKE_BY_CHANCE * n_rows
        if listed and not is_chance:
            code, treatment = _WARNINGS[kind]
            message = f"{kind.capitalize()}: {listed} of {n_rows} rows. Each {treatment}."
            warnings.append(Diagnostic(code, message))
    return warnings


def _training_headings(model: Model) -> Sequence[str]:
    return model.options.layout.header if model.options.layout else ()
