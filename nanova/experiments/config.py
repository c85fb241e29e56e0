"""An experiment's settings, and every check that can be made before training."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import yaml
from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError
from pydantic_core import ErrorDetails

from nanova.data.simulators import Simulator
from nanova.data.uci import UciTable
from nanova.errors import InputError
from nanova.networks.activations import ActivationName
from nanova.networks.models import Mixed, Mlp, Model, Nam
from nanova.settings import Settings
from nanova.training import fitting
from nanova.training.adam import Adam
from nanova.training.bfgs import Bfgs
from nanova.training.lm import LevenbergMarquardt
from nanova.training.product.settings import Auto, Gibbs, Product

Text = Annotated[
    str, Field(min_length=1, strict=False, coerce_numbers_to_str=True)
]  # Hydra reads 7 as a number.


class Tracking(Settings):
    uri: str | None
    experiment: Text


class Experiment(Settings):
    dataset: Annotated[Simulator | UciTable, Field(discriminator="source")]
    model: Annotated[Mixed | Product | Mlp | Nam, Field(discriminator="name")]
    activation: ActivationName
    optimizer: Annotated[LevenbergMarquardt | Bfgs | Adam | Gibbs | Auto, Field(discriminator="name")]
    seed: NonNegativeInt
    n_seeds: PositiveInt
    max_order: PositiveInt | None
    decompose: bool
    test_curve: bool
    output_dir: Text
    tracking: Tracking

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(config)
        except ValidationError as error:
            raise InputError(" ".join(map(_explain, error.errors()))) from error

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.n_seeds)

    @property
    def folder(self) -> Path:
        return Path(self.output_dir).expanduser()

    @property
    def title(self) -> str:
        return f"{self.model.name} on {self.dataset.name}"

    def to_yaml(self) -> str:
        return without_password(yaml.safe_dump(self.model_dump(), sort_keys=False, allow_unicode=True))

    def check(self) -> None:
        """Refuse settings that are valid one by one and cannot work together. Fetches the data."""
        if isinstance(self.model, Model):
            self.model.check(self.dataset.n_inputs())
        splits = self.dataset.splits(np.random.default_rng(self.seed), self.model.measure)
        fitting.check(self.model, self.optimizer, splits.train)


def claim_folder(folder: Path) -> None:
    """Find out now, and not after training, that results cannot be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to output_dir={folder}: {error.strerror}.") from error


def without_password(text: str) -> str:
    """A tracking URI may hold one, and run folders get shared."""
    return re.sub(r"(://[^:/@\s]*):[^/\s]*@", r"\1:***@", text)


def _explain(error: ErrorDetails) -> str:
    path = list(map(str, error["loc"])) or ["the config"]
    if path[0] in ("dataset", "model", "optimizer"):
        del path[1:2]  # The tag of the union's member.
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        return f"There is no setting {key!r}. `nanova train --cfg job` lists the settings."
    if error["type"] == "missing":
        return f"{key} needs a value."
    if error["type"].startswith("union_tag"):
        return f"Choose the {key} as a whole, as in {key}=NAME, without changing its name."
    return f"{key}={error['input']!r} is not valid: {error['msg'].replace('Input should', 'it should')}."
