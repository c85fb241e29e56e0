"""An experiment's settings, and every check that can be made before training."""

import re
from pathlib import Path
from typing import Annotated

import numpy as np
import yaml
from pydantic import Field, NonNegativeInt, PositiveInt

from nanova.base.settings import Settings, Text
from nanova.data.dataset import Dataset
from nanova.data.file import FileTable
from nanova.data.splits import Splits, split
from nanova.experiments.simulators import Simulator
from nanova.experiments.uci import UciTable
from nanova.fitting import stages as fitting
from nanova.fitting.recipe import Recipe
from nanova.mixed.settings import Model


class Tracking(Settings):
    uri: str | None
    experiment: Text


class RunSettings(Recipe):
    dataset: Annotated[Simulator | UciTable | FileTable, Field(discriminator="source")]
    seed: NonNegativeInt
    n_seeds: PositiveInt
    max_order: PositiveInt | None
    decompose: bool
    test_curve: bool
    refit: bool = False
    output_dir: Text
    tracking: Tracking

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.n_seeds)

    @property
    def folder(self) -> Path:
        return Path(self.output_dir).expanduser()

    @property
    def title(self) -> str:
        return f"{self.model.name} on {self.dataset.title}"

    def to_yaml(self) -> str:
        return without_password(yaml.safe_dump(self.model_dump(), sort_keys=False, allow_unicode=True))

    def splits(self, dataset: Dataset, rng: np.random.Generator) -> Splits:
        source = self.dataset
        return split(dataset, rng, source.n_samples, source.noise, self.model.measure, for_refit=self.refit)

    def check(self) -> None:
        """Refuse settings that are valid one by one and cannot work together. Fetches the data."""
        if isinstance(self.model, Model):
            self.model.check(self.dataset.n_inputs())
        rng = np.random.default_rng(self.seed)
        splits = self.splits(self.dataset.load(rng), rng)
        fitting.check(self.model, self.optimizer, splits.train)


def without_password(text: str) -> str:
    """A tracking URI may hold one, and run folders get shared."""
    return re.sub(r"(://[^:/@\s]*):[^/\s]*@", r"\1:***@", text)
