"""Empty cells that say something. Such a cell is given a value, and so is no missing input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Points, Subset
from nanova.data.column import Column
from nanova.data.links import IDENTITY, Link
from nanova.data.regions import Region
from nanova.data.rows import RowPositions, Rows
from nanova.io.csv_layout import CsvLayout

BLANK_LEVEL = "(blank)"


@dataclass(frozen=True)
class Blank:
    """If the input does not apply in a region, a blank there stands for a typical value: the effect then
    goes to the inputs that mark the region out. If the blank itself predicts the target, it has a value of
    its own, beyond the input's range or as one more category."""

    value: float
    region: Region = field(default_factory=Region)

    @property
    def informative(self) -> bool:
        return not self.region.cuts


def fill_blanks(x: Points, blanks: list[Blank | None]) -> Points:
    """The rows, with a value in each empty cell that means something."""
    result = x.copy()
    for k, blank in enumerate(blanks):
        if blank:
            result[np.isnan(x[:, k]) & blank.region.contains(x), k] = blank.value
    return result


# What makes a row new to a fit. The folds follow it, and so the errors are those on such rows.

SplitKind = Literal["rows", "repeats", "blocks", "groups", "time", "table", "splitter"]


@dataclass(frozen=True, eq=False)
class SplitRule:
    """Rows of one `Rows.group` are never new to each other. For "time", those groups count up in time."""

    kind: SplitKind = "rows"
    name: str | None = None  # Of the column with the groups or times, or of the test table.
    # Each row's group or time as the user wrote it. The index is `Rows.place`, and times are in order.
    labels: pd.Series | None = None
    splits: Sequence[
        tuple[RowPositions, RowPositions]
    ] = ()  # For "splitter": the rows to fit, and those to test.
    test: Rows | None = None  # For "table".
    ignore_clusters: bool = False  # Whether to hold out single rows, even if they come in clusters.


# A table of inputs and one target, in its own names and units.


class CurveTargets(NamedTuple):
    """The targets of a curve."""

    columns: Sequence[Column]
    values: Float[np.ndarray, "rows samples"]  # By `Rows.place`, a test table's too. NaN where blank.


@dataclass(frozen=True, eq=False)
class Dataset:
    inputs: tuple[Column, ...]
    target: Column
    rows: Rows
    diagnostics: tuple[Diagnostic, ...] = ()  # What was left out, or looks wrong.
    input_groups: Mapping[str, Subset] = field(default_factory=dict)  # Each is to be reported as one.
    split_rule: SplitRule = field(default_factory=SplitRule)
    blanks: Mapping[int, Blank] = field(default_factory=dict)  # The inputs whose empty cells are filled in.
    # Of a user's table: where each row is in it, the columns that are not used, and its SHA-256.
    table_positions: RowPositions | None = None
    unused_columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    checksum: str | None = None
    link: Link = IDENTITY
    monotone: Mapping[int, int] = field(default_factory=dict)  # By input: 1 for increasing, or −1.
    curve: CurveTargets | None = None  # Of a curve. The target is then its strongest component.
    classes: Sequence[Any] = ()  # The labels that a classifier of this target gives out.
    weight_name: str | None = None  # What the user calls the rows' weights.
    failure_regions: tuple[Region, ...] = ()  # Where the table's runs gave no result.
    layout: CsvLayout | None = None  # Of its file.
