"""What can be asked of a product network. Whatever is left open is chosen from the rows."""

from typing import Annotated, Literal, TypeVar

from pydantic import Field, PositiveInt

from nanova.base.settings import Settings
from nanova.data.encoding import Measure
from nanova.inference.optimizer_settings import MarquardtSettings

Trainer = TypeVar("Trainer", "GibbsSettings", "KernelSettings", MarquardtSettings)


class Structure(Settings):
    name: Literal["product"] = "product"
    fit_order: PositiveInt | None = None  # The most inputs in an interaction. 1 is an additive model.
    measure: Measure = "auto"
    rank: Annotated[int, Field(ge=1, le=64)] | None = None
    basis: Literal["auto", "polynomial", "cosine"] = "auto"
    tails: Literal["auto", "normal", "student"] = "auto"
    keep_rows: bool = False  # Whether a kernel takes training rows as its centres, which a file then holds.


class GibbsSettings(Settings):
    name: Literal["gibbs"] = "gibbs"
    max_steps: PositiveInt = 200  # The sweeps of each chain.


class KernelSettings(Settings):
    name: Literal["kernel"] = "kernel"
    max_steps: PositiveInt = 100  # Of each search for a kernel's variances.


class AutoSettings(Settings):
    """Least squares, the sampler and the kernels, weighed by their held-out errors."""

    name: Literal["auto"] = "auto"
    max_steps: PositiveInt | None = None  # None leaves each trainer its default.

    def limited(self, trainer: Trainer) -> Trainer:
        return trainer.model_copy(update={"max_steps": self.max_steps or trainer.max_steps})


ProductTrainer = AutoSettings | GibbsSettings | KernelSettings | MarquardtSettings

# The steps count over all ranks, and no more units are added once the tolerance is met.
LEAST_SQUARES = MarquardtSettings(max_steps=400, tolerance=1e-7)
