"""Where an experiment's rows come from."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from nanova.base.settings import Settings
from nanova.data.dataset import Dataset
from nanova.data.encoding import Measure
from nanova.data.splits import Splits, split

RowCount = Annotated[int, Field(ge=10, le=10_000_000)]


class Source(Settings, ABC):
    name: str
    n_samples: RowCount | None = None
    noise: NonNegativeFloat = 0.0

    @property
    def title(self) -> str:
        return self.name

    @property
    def file(self) -> Path | None:
        """The file that the rows are read from, if there is one."""
        return None

    @abstractmethod
    def n_inputs(self) -> int: ...

    @abstractmethod
    def load(self, rng: np.random.Generator) -> Dataset: ...

    def splits(self, rng: np.random.Generator, measure: Measure | None = None) -> Splits:
        return split(self.load(rng), rng, self.n_samples, self.noise, measure)
