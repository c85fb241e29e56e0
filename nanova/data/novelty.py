"""What makes a row new to a fit. The folds follow it, and so the errors are those on such rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from nanova.data.rows import Places, Rows

Kind = Literal["rows", "repeats", "blocks", "groups", "time", "table", "splitter"]


@dataclass(frozen=True, eq=False)
class Novelty:
    """Rows of one `Rows.group` are never new to each other. For "time", those groups count up in time."""

    kind: Kind = "rows"
    name: str | None = None  # Of the column with the groups or times, or of the test table.
    # Each row's group or time as the user wrote it. The index is `Rows.place`, and times are in order.
    labels: pd.Series | None = None
    splits: Sequence[tuple[Places, Places]] = ()  # For "splitter": the rows to fit, and those to test.
    test: Rows | None = None  # For "table".
    despite_clusters: bool = False  # Whether to hold out single rows, even if they come in clusters.
