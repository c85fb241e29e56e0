"""A run's settings, as config.yaml and MLflow record them, and the checks that come before training."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import yaml
from pydantic import Field, NonNegativeInt, PositiveInt

from nanova.base.defaults import DEFAULT_SEED, DEFAULT_TABLE_MODEL
from nanova.base.device import use_device
from nanova.base.errors import InputError
from nanova.base.settings import NonEmptyText
from nanova.base.user_code import names_in, source_files
from nanova.data.dataset import Dataset
from nanova.data.ingest.from_file import FileTable
from nanova.data.ingest.simulators import OwnFunction, SampledSource, Simulator
from nanova.data.ingest.uci import UciTable
from nanova.fitting.config import FitConfig, with_defaults
from nanova.fitting.splits import Splitter
from nanova.io.paths import expand_home
from nanova.model.evaluation import ReportOptions
from nanova.runs.tracking_config import Tracking, folder_id, public_uri
from nanova.storage import archive

_ONLY_FOR_EXPERIMENTS = {"n_seeds", "decompose", "dependent", "refit", "teacher", "resume"}
_NOT_IN_RESULTS = {"output_dir", "tracking", "resume", "device"}
# The settings that are text, even if they look like numbers: 1.10 may be a column, and 2024_01 a folder.
TEXT_SETTINGS = {"output_dir", "teacher", "tracking.experiment"} | {
    f"dataset.{name}"
    for name, field in FileTable.model_fields.items()
    if field.annotation not in (bool, float) and name != "n_samples"
}


class RunSettings(FitConfig):
    """All the settings of a run: those of the fit, and the following.

    Attributes
    ----------
    dataset
        Where the rows come from.
    seed, n_seeds
        The first seed, and how many consecutive ones are run.
    max_order
        The highest order of the terms that are reported, or None for all. It does not change the fit.
    decompose
        Whether to report terms and indices, or only errors.
    dependent
        Whether to report the inputs' indices under their joint distribution, and not as the paper does.
    test_curve
        Whether to add the test error to the learning curve. Training never reads it.
    refit
        Whether the model is fitted to all the rows, with its errors from cross-validation. Otherwise the rows
        are split once into training, validation and test rows.
    teacher
        A model file or run folder, whose predictions the network learns beside the rows.
    resume
        Whether to keep what a run with the same settings has left in the folder. By default a sweep does.
    output_dir
        The run folder.
    tracking
        Where MLflow logs the run.
    """

    dataset: Annotated[Simulator | OwnFunction | UciTable | FileTable, Field(discriminator="source")]
    seed: NonNegativeInt = DEFAULT_SEED
    n_seeds: PositiveInt = 1
    max_order: PositiveInt | None = ReportOptions.max_order
    decompose: bool = ReportOptions.decompose
    dependent: bool = False
    test_curve: bool = False
    refit: bool = Splitter.refit
    teacher: NonEmptyText | None = None
    resume: bool | None = None
    output_dir: NonEmptyText = Field(default_factory=lambda: f"outputs/{datetime.now():%Y-%m-%d/%H-%M-%S.%f}")
    tracking: Tracking = Field(default_factory=Tracking)

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        """Check nested settings. A function's rows are known to be a design, which settles the network."""
        settings = super().parse(config)
        return settings.settled(is_design=True) if isinstance(settings.dataset, SampledSource) else settings

    @classmethod
    def for_table(cls, table: FileTable, overrides: Sequence[str], folder: Path | None) -> Self:
        """Make the settings of `nanova fit`, which always refits to all the rows, with one seed.

        Parameters
        ----------
        table
            The user's table.
        overrides
            Changes to the defaults. Each is KEY=VALUE, such as model.fit_order=2.
        folder
            The run folder, in place of `output_dir`.
        """
        options = dict(map(_parse_override, overrides))
        if folder:
            options["output_dir"] = str(folder)
        model = options.pop("model", DEFAULT_TABLE_MODEL)
        defaults = cls.model_construct().model_dump(exclude=_ONLY_FOR_EXPERIMENTS)
        return cls.parse(
            with_defaults(model, options, **defaults) | {"dataset": table, "refit": True, "dependent": True}
        )

    @property
    def seeds(self) -> range:
        """The seeds that are run."""
        return range(self.seed, self.seed + self.n_seeds)

    @property
    def folder(self) -> Path:
        """The run folder, with any ~ expanded."""
        return expand_home(self.output_dir)

    @property
    def title(self) -> str:
        """The run's name, such as "mixed on Ishigami"."""
        return f"{self.model.name} on {self.dataset.title}"

    @property
    def tags(self) -> dict[str, str]:
        """What MLflow's runs can be told apart and grouped by."""
        tags = {"dataset": self.dataset.title, "model": self.model.name, "optimizer": self.optimizer.name}
        if self.model.name != "product":
            tags["activation"] = ", ".join(names_in(self.activation or "auto"))
        seeds = str(self.seed) if self.n_seeds == 1 else f"{self.seeds[0]} to {self.seeds[-1]}"
        return tags | {"seed": seeds, "folder_id": folder_id(self.folder)}

    @property
    def source_files(self) -> list[Path]:
        """The files that the results depend on: the tables, the modules of the user's code, and a teacher."""
        code = [*self.user_code, getattr(self.dataset, "function", "")]
        teacher = [self.for_seed(seed).teacher_file for seed in self.seeds if self.teacher]
        return [*self.dataset.files, *(path for each in code for path in source_files(each)), *teacher]

    @property
    def teacher_file(self) -> Path:
        """The teacher's model file. From a run of several seeds, it is that of this seed if there is one."""
        path = expand_home(self.teacher or "")
        of_seed = path / "seeds" / str(self.seed)
        return archive.locate(of_seed if of_seed.is_dir() else path)

    def identity(self) -> str:
        """Return the settings that the results depend on, as text."""
        return yaml.safe_dump(self.model_dump(exclude=_NOT_IN_RESULTS))

    @property
    def splitter(self) -> Splitter:
        """How the rows are divided."""
        return Splitter(self.dataset.n_samples, self.dataset.noise, self.refit)

    @property
    def report_options(self) -> ReportOptions:
        """What is to be reported."""
        return ReportOptions(
            self.dataset.title, max_order=self.max_order, decompose=self.decompose, dependent=self.dependent
        )

    def for_seed(self, seed: int, **changes: Any) -> Self:
        """Return the settings of this one seed, with any further changes."""
        return self.model_copy(update={"seed": seed, "n_seeds": 1, **changes})

    def recorded(self) -> dict[str, Any]:
        """Return the settings as files and MLflow record them: without the tracking URI's credentials."""
        settings = self.model_dump()
        if self.tracking.uri:
            settings["tracking"]["uri"] = public_uri(self.tracking.uri)
        return settings

    def to_yaml(self) -> str:
        """Return the text of config.yaml."""
        return yaml.safe_dump(self.recorded(), sort_keys=False, allow_unicode=True)

    def check(self, datasets: Sequence[Dataset] = ()) -> None:
        """Raise an `InputError` if settings that are valid one by one cannot work together, or on this data.

        Without `datasets`, this fetches or samples the data.
        """
        rng = np.random.default_rng(self.seed)
        for dataset in datasets or [self.dataset.load(rng)]:
            splits = self.splitter.split(dataset, rng, self.scaling)
            config = self.for_rows(splits.encoding, splits.folds[0].train)
        if config.model.name != "product" or self.activation != "sigmoid" or self.device == "gpu":
            from nanova.trainers.layered import check_parts  # It imports JAX.

            with use_device(self.device):
                check_parts(config.activation, config.optimizer, config.penalty)


def _parse_override(override: str) -> tuple[str, Any]:
    """Split KEY=VALUE. The value is a number, true, false or null, or else text, which may be in quotes."""
    key, sign, value = override.partition("=")
    if not sign or "${" in value:
        raise InputError(f"Cannot read {public_uri(override)!r}. Write KEY=VALUE, with a plain value.")
    if key not in TEXT_SETTINGS:
        for number in (int, float):
            with suppress(ValueError):
                return key, number(value)
    constants = {"true": True, "false": False, "null": None}
    return key, constants.get(value.lower(), re.sub(r"""^(['"])(.*)\1$""", r"\2", value))
