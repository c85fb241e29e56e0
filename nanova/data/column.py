"""A column of a table: its name, unit, categories and declared distribution."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from nanova.io.names import UNIT_IN_NAME


class UnivariateDistribution(Protocol):
    """The distribution of one variable. Its CDF also serves to scale that variable to [0, 1]."""

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        """Return the probability of being at or below each value."""

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        """Return the quantile at each probability."""


@runtime_checkable
class DiscreteDistribution(UnivariateDistribution, Protocol):
    """A distribution whose values can be listed."""

    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values that it can take, and their probabilities."""


class ScipyFamily(NamedTuple):
    """One of SciPy's classic distributions, in a form that can be saved.

    Attributes
    ----------
    name
        Its name in `scipy.stats`, such as "norm".
    positional, named
        The arguments that it was frozen with.
    """

    name: str
    positional: Sequence[float]
    named: Mapping[str, float]


@dataclass(frozen=True)
class Column:
    """The description of an input or a target, without its values.

    Attributes
    ----------
    name
        Its heading in the table.
    unit
        Its unit, if the table or the user gave one apart from the name.
    distribution
        The distribution that a simulator or the user declared for it.
    levels
        The names of its categories, or of a target's two classes. Its values are then indices into these.
    codes
        The cell contents that stand for a missing value, such as "-999".
    """

    name: str
    unit: str | None = None
    distribution: UnivariateDistribution | None = None
    levels: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The name for display, followed by the unit unless the name already ends with it."""
        return f"{self.name} [{self.unit}]" if self.unit and self.unit != self._unit_in_name else self.name

    @property
    def stated_unit(self) -> str | None:
        """The unit that new values may be written with: `unit`, or else the one in brackets in the name."""
        return self.unit or self._unit_in_name

    @cached_property
    def _unit_in_name(self) -> str | None:
        match = re.search(UNIT_IN_NAME, self.name)
        return match[1] if match else None
