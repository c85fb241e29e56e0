"""A table of inputs and one target, in its own names and units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Subset
from nanova.data.layout import Layout
from nanova.data.links import IDENTITY, Link
from nanova.data.novelty import Novelty
from nanova.data.rows import Places, Rows
from nanova.io.names import UNIT_IN_NAME

if TYPE_CHECKING:
    from nanova.data.blanks import Blank
    from nanova.data.regions import Region


class Distribution(Protocol):
    def cdf(self, values: np.ndarray, /) -> np.ndarray: ...

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray: ...


@runtime_checkable
class DiscreteDistribution(Distribution, Protocol):
    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """The values that it can take, and their masses."""


class Family(NamedTuple):
    """One of SciPy's classic distributions, by its name and its parameters, so that it can be saved."""

    name: str
    positional: Sequence[float]
    named: Mapping[str, float]


@dataclass(frozen=True)
class Column:
    name: str
    unit: str | None = None
    distribution: Distribution | None = None  # As declared by a simulator, or by the user.
    levels: tuple[str, ...] = ()  # Of a category, or two classes. The values are places among them.
    codes: tuple[str, ...] = ()  # Cells that stand for a missing value, such as -999.

    @property
    def label(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit and self.unit != self._unit_in_name else self.name

    @property
    def stated_unit(self) -> str | None:
        """The one that new values may carry."""
        return self.unit or self._unit_in_name

    @property
    def _unit_in_name(self) -> str | None:
        return found[1] if (found := re.search(UNIT_IN_NAME, self.name)) else None


class Samples(NamedTuple):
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
    novelty: Novelty = field(default_factory=Novelty)
    blanks: Mapping[int, "Blank"] = field(default_factory=dict)  # The inputs whose empty cells are filled in.
    # Of a user's table: where each row is in it, the columns that are not used, and its SHA-256.
    origin: Places | None = None
    unused: pd.DataFrame = field(default_factory=pd.DataFrame)
    checksum: str | None = None
    link: Link = IDENTITY
    monotone: Mapping[int, int] = field(default_factory=dict)  # By input: 1 for increasing, or −1.
    samples: Samples | None = None  # Of a curve. The target is then its strongest component.
    classes: Sequence[Any] = ()  # The labels that a classifier of this target gives out.
    weighted_by: str | None = None  # What the user calls the rows' weights.
    failures: tuple["Region", ...] = ()  # Where the table's runs gave no result.
    layout: Layout | None = None  # Of its file.
