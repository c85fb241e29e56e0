"""What can be asked of a product network and its trainers. Whatever is left open is chosen from the rows."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from nanova.base.errors import InputError
from nanova.base.settings import Settings
from nanova.data.encoding import Measure
from nanova.inference.optimizer_settings import MarquardtSettings


class KernelSettings(Settings):
    """`optimizer=kernel`: the Gaussian processes alone, with `max_steps` steps to tune each."""

    name: Literal["kernel"] = "kernel"
    max_steps: PositiveInt = 100


class WaveSettings(Settings):
    """`optimizer=waves`: wave units alone. By default, the number of steps grows with the rows."""

    name: Literal["waves"] = "waves"
    max_steps: PositiveInt | None = None


class AutoSettings(Settings):
    """`optimizer=auto`: every trainer that may pay. A `max_steps` of None leaves each its default."""

    name: Literal["auto"] = "auto"
    max_steps: PositiveInt | None = None


ProductOptimizer = AutoSettings | KernelSettings | MarquardtSettings | WaveSettings
# The steps count over all ranks, and no more units are added once the tolerance is met.
LEAST_SQUARES = MarquardtSettings(max_steps=400, tolerance=1e-7)


class ProductSettings(Settings):
    """`model=product`.

    Attributes
    ----------
    fit_order
        The most inputs in an interaction. 1 is an additive model.
    measure
        The distribution of the inputs that terms refer to.
    rank
        The number of units.
    basis
        The features of a numeric input.
    tails
        The distribution of the noise.
    keep_rows
        Whether a Gaussian process takes training rows as its centres, which a model file then holds.
    """

    name: Literal["product"] = "product"
    fit_order: PositiveInt | None = None
    measure: Measure = "auto"
    rank: Annotated[int, Field(ge=1, le=64)] | None = None
    basis: Literal["auto", "polynomial", "cosine"] = "auto"
    tails: Literal["auto", "normal", "student"] = "auto"
    keep_rows: bool = False

    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        """Refuse an optimizer that this model cannot work with. It takes any number of rows and inputs."""
        if not isinstance(optimizer, ProductOptimizer):
            raise InputError("model=product is trained by optimizer=auto, kernel, lm or waves, and no other.")
        if isinstance(optimizer, MarquardtSettings) and optimizer.l2:
            raise InputError("model=product learns its own penalty from the rows. Leave optimizer.l2 at 0.")
