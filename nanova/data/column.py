"""A column of a table: its name, unit, categories and declared distribution."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from nanova.io.names import UNIT_IN_NAME


class UnivariateDistribution(Protocol):
    def cdf(self, values: np.ndarray, /) -> np.ndarray: ...

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray: ...


@runtime_checkable
class DiscreteDistribution(UnivariateDistribution, Protocol):
    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """The values that it can take, and their masses."""


class ScipyFamily(NamedTuple):
    """One of SciPy's classic distributions, by its name and its parameters, so that it can be saved."""

    name: str
    positional: Sequence[float]
    named: Mapping[str, float]


@dataclass(frozen=True)
class Column:
    name: str
    unit: str | None = None
    distribution: UnivariateDistribution | None = None  # As declared by a simulator, or by the user.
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
