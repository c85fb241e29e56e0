"""A run's settings, as config.yaml and MLflow record them, and the checks that come before training."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import Field, NonNegativeInt, PositiveInt

from nanova.base.defaults import DEFAULT_SEED
from nanova.base.settings import NonEmptyText
from nanova.data.dataset import Dataset
from nanova.data.ingest.from_file import FileTable
from nanova.data.ingest.simulators import Simulator
from nanova.data.ingest.uci import UciTable
from nanova.fitting.config import FitConfig
from nanova.fitting.splits import Splitter
from nanova.io.paths import expand_home
from nanova.model.evaluation import ReportOptions
from nanova.runs.tracking_config import Tracking, public_uri


class RunSettings(FitConfig):
    dataset: Annotated[Simulator | UciTable | FileTable, Field(discriminator="source")]
    seed: NonNegativeInt = DEFAULT_SEED
    n_seeds: PositiveInt = 1
    max_order: PositiveInt | None = ReportOptions.max_order  # Of the terms that are reported, not of the fit.
    decompose: bool = ReportOptions.decompose
    test_curve: bool = False  # Add the test error to the learning curve. Training never reads it.
    refit: bool = Splitter.refit
    output_dir: NonEmptyText = Field(default_factory=lambda: f"outputs/{datetime.now():%Y-%m-%d/%H-%M-%S.%f}")
    tracking: Tracking = Field(default_factory=Tracking)

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.n_seeds)

    @property
    def folder(self) -> Path:
        return expand_home(self.output_dir)

    @property
    def title(self) -> str:
        return f"{self.model.name} on {self.dataset.title}"

    @property
    def splitter(self) -> Splitter:
        return Splitter(self.dataset.n_samples, self.dataset.noise, self.refit)

    @property
    def report_options(self) -> ReportOptions:
        return ReportOptions(self.dataset.title, max_order=self.max_order, decompose=self.decompose)

    def recorded(self) -> dict[str, Any]:
        """The settings as files and MLflow record them: without the credentials of the tracking URI."""
        settings = self.model_dump()
        if self.tracking.uri:
            settings["tracking"]["uri"] = public_uri(self.tracking.uri)
        return settings

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.recorded(), sort_keys=False, allow_unicode=True)

    def check(self, datasets: Sequence[Dataset] = ()) -> None:
        """Refuse settings that are valid one by one and cannot work together. This fetches the data."""
        rng = np.random.default_rng(self.seed)
        for dataset in datasets or [self.dataset.load(rng)]:
            splits = self.splitter.split(dataset, rng, self.model.measure)
            self.model.check(self.optimizer, *splits.folds[0].train.x.shape)


def run_defaults() -> dict[str, Any]:
    """The defaults of the settings that belong to neither the recipe nor the dataset."""
    return RunSettings.model_construct().model_dump()
