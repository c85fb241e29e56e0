"""A table of inputs and one target, in its own names and units."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Float


class Distribution(Protocol):
    def cdf(self, values: np.ndarray, /) -> np.ndarray: ...

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Column:
    name: str
    unit: str | None = None
    distribution: Distribution | None = None  # As declared by a simulator. A table has none.

    @property
    def label(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


@dataclass(frozen=True)
class Dataset:
    inputs: tuple[Column, ...]
    target: Column
    x: Float[np.ndarray, "rows inputs"]
    y: Float[np.ndarray, " rows"]
