"""A dataset: the rows of a table in their original units, with everything that is known about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Points, Subset
from nanova.data.column import Column
from nanova.data.crashes import CrashModel
from nanova.data.links import IDENTITY, Link
from nanova.data.regions import Region
from nanova.data.rows import RowPositions, Rows
from nanova.io.csv_layout import CsvLayout

BLANK_LEVEL = "(blank)"  # The extra category of an input whose blanks are informative.

SplitKind = Literal["rows", "repeats", "blocks", "groups", "time", "table", "splitter"]


@dataclass(frozen=True)
class Blank:
    """How to fill in an input's empty cells when they have a meaning, and so are not missing values.

    There are two cases.

    - The input does not apply in some region of the other inputs. A blank there is filled with a typical
      value, so that the effect goes to the inputs that define the region.
    - Being blank predicts the target (informative missingness). A blank then gets a value of its own: beyond
      the range of a number, or as one more category.

    Attributes
    ----------
    value
        What the empty cells are filled with.
    region
        Where they are filled. For an informative blank, that is everywhere.
    """

    value: float
    region: Region = field(default_factory=Region)

    @property
    def informative(self) -> bool:
        """Whether being blank predicts the target, as opposed to marking an input that does not apply."""
        return not self.region.cuts


def fill_blanks(x: Points, blanks: list[Blank | None]) -> Points:
    """Return a copy of `x` with its meaningful empty cells filled in. `blanks` has one entry per input."""
    filled = x.copy()
    for k, blank in enumerate(blanks):
        if blank:
            filled[np.isnan(x[:, k]) & blank.region.contains(x), k] = blank.value
    return filled


@dataclass(frozen=True, eq=False)
class SplitRule:
    """How rows are held out for validation, and so which kind of new row the reported errors describe.

    Attributes
    ----------
    kind
        What is held out together, as recorded in `Rows.group`:

        - "rows": single rows.
        - "repeats": rows with the same, or nearly the same, inputs.
        - "blocks": the blocks of a Morris or Saltelli design.
        - "groups": the rows that share a label.
        - "time": periods, whose group numbers increase with time.
        - "table": a separate test table.
        - "splitter": whatever the user's own splits hold out.
    name
        The name of the column with the groups or times, or of the test table.
    labels
        Each row's group or time as the user wrote it, indexed by `Rows.index`. Times are sorted.
    splits
        For "splitter", the training rows and the test rows of each split.
    test
        For "table", the test rows.
    ignore_clusters
        Whether to hold out single rows even if the residuals turn out to be clustered.
    """

    kind: SplitKind = "rows"
    name: str | None = None
    labels: pd.Series | None = None
    splits: Sequence[tuple[RowPositions, RowPositions]] = ()
    test: Rows | None = None
    ignore_clusters: bool = False


class CurveTargets(NamedTuple):
    """A functional target: one quantity sampled at ordered points, such as times.

    Attributes
    ----------
    columns
        One for each sample point.
    values
        The curves, indexed by `Rows.index`, including those of a test table. NaN is an empty cell.
    """

    columns: Sequence[Column]
    values: Float[np.ndarray, "rows samples"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs and one target, in their original names and units.

    Attributes
    ----------
    inputs, target
        The descriptions of the columns.
    rows
        Their values.
    diagnostics
        What was left out while reading, or looks wrong.
    input_groups
        Named sets of inputs, each to be reported as one.
    split_rule
        How rows are held out for validation.
    blanks
        By input, how its empty cells were filled in, if they have a meaning.
    table_positions
        Each row's position in the user's table. None if the data did not come from one.
    unused_columns
        That table's other columns, at these rows.
    checksum
        That table's SHA-256.
    link
        The link function of the target.
    monotone
        By input, 1 if its effect must be increasing, or −1 if decreasing.
    curve
        The samples of a functional target. `target` is then their first principal component.
    classes
        The labels that a classifier of this target returns.
    weight_name
        What the user calls the rows' weights.
    failure_regions
        Where the target's results are missing.
    crashes
        The probability that a run gives no result at all, if some gave none.
    pending
        The inputs of the runs that are still to be made, if the table lists any.
    layout
        The layout of the file that the table came from.
    correlation
        The declared correlations of a Gaussian copula, by pair of inputs. None leaves them to the rows.
    is_deterministic
        Whether the target was declared to have no noise.
    n_merged
        The number of rows that were exact copies of others, and have become their weight.
    """

    inputs: tuple[Column, ...]
    target: Column
    rows: Rows
    diagnostics: tuple[Diagnostic, ...] = ()
    input_groups: Mapping[str, Subset] = field(default_factory=dict)
    split_rule: SplitRule = field(default_factory=SplitRule)
    blanks: Mapping[int, Blank] = field(default_factory=dict)
    table_positions: RowPositions | None = None
    unused_columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    checksum: str | None = None
    link: Link = IDENTITY
    monotone: Mapping[int, int] = field(default_factory=dict)
    curve: CurveTargets | None = None
    classes: Sequence[Any] = ()
    weight_name: str | None = None
    failure_regions: tuple[Region, ...] = ()
    crashes: CrashModel | None = None
    pending: Points | None = None
    layout: CsvLayout | None = None
    correlation: Mapping[Subset, float] | None = None
    is_deterministic: bool = False
    n_merged: int = 0
