"""What can be asked of a product network. Whatever is left open is chosen from the rows."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from nanova.base.settings import Settings
from nanova.data.encoding import Measure
from nanova.training.settings import Marquardt


class Structure(Settings):
    name: Literal["product"] = "product"
    fit_order: PositiveInt | None = None  # The most inputs in an interaction. 1 is an additive model.
    measure: Measure = "auto"
    rank: Annotated[int, Field(ge=1, le=64)] | None = None
    basis: Literal["auto", "polynomial", "cosine"] = "auto"
    tails: Literal["auto", "normal", "student"] = "auto"


class Gibbs(Settings):
    name: Literal["gibbs"] = "gibbs"
    max_steps: PositiveInt = 200  # The sweeps of each chain.


class Auto(Settings):
    """Least squares or the sampler, whichever suits the rows."""

    name: Literal["auto"] = "auto"
    max_steps: PositiveInt | None = None  # None leaves each trainer its default.

    def as_trainer(self, name: str) -> Gibbs | Marquardt:
        default = Gibbs() if name == "gibbs" else LEAST_SQUARES
        return default.model_copy(update={"max_steps": self.max_steps or default.max_steps})


ProductTrainer = Auto | Gibbs | Marquardt

# The steps count over all ranks, and no more units are added once the tolerance is met.
LEAST_SQUARES = Marquardt(max_steps=400, tolerance=1e-7)
