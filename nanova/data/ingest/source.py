"""The base class of the settings that say where a run's data come from."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from nanova.base.settings import Settings
from nanova.data.dataset import Dataset

RowCount = Annotated[int, Field(ge=10, le=10_000_000)]


class DataSource(Settings, ABC):
    """The `dataset` section of a run's configuration.

    Attributes
    ----------
    name
        The dataset's name.
    n_samples
        How many rows the experiment uses, or None for all.
    noise
        The standard deviation of Gaussian noise to add to the training targets, in target ranges.
    """

    name: str
    n_samples: RowCount | None = None
    noise: NonNegativeFloat = 0.0

    @property
    def title(self) -> str:
        """What reports call the dataset."""
        return self.name

    @property
    def files(self) -> list[Path]:
        """The files that the rows are read from."""
        return []

    @abstractmethod
    def load(self, rng: np.random.Generator) -> Dataset:
        """Read the rows, or sample them with `rng`. Subsampling a table and adding noise come later."""
