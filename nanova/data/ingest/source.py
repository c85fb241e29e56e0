"""Where an experiment's rows come from."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from nanova.base.settings import Settings
from nanova.data.dataset import Dataset

RowCount = Annotated[int, Field(ge=10, le=10_000_000)]


class DataSource(Settings, ABC):
    name: str
    n_samples: RowCount | None = None
    noise: NonNegativeFloat = 0.0

    @property
    def title(self) -> str:
        return self.name

    @property
    def files(self) -> list[Path]:
        """The files that the rows are read from."""
        return []

    @abstractmethod
    def load(self, rng: np.random.Generator) -> Dataset: ...
