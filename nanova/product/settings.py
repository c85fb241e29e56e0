"""What can be asked of a product network. Whatever is left open is chosen from the rows."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from nanova.base.errors import InputError
from nanova.base.settings import Settings
from nanova.data.encoding import Measure
from nanova.mixed.lm import LevenbergMarquardt


class Gibbs(Settings):
    name: Literal["gibbs"] = "gibbs"
    max_steps: PositiveInt = 200


class Auto(Settings):
    name: Literal["auto"] = "auto"
    max_steps: PositiveInt | None = None


ProductTrainer = Auto | Gibbs | LevenbergMarquardt

LEAST_SQUARES = LevenbergMarquardt(max_steps=400, patience=50, tolerance=1e-7)


class Product(Settings):
    name: Literal["product"] = "product"
    fit_order: PositiveInt | None = None
    measure: Measure = "auto"
    rank: Annotated[int, Field(ge=1, le=64)] | None = None
    basis: Literal["auto", "polynomial", "cosine"] = "auto"
    tails: Literal["auto", "normal", "student"] = "auto"

    def check(self, optimizer: Settings) -> None:
        if not isinstance(optimizer, ProductTrainer):
            raise InputError("model=product is trained by optimizer=auto, lm or gibbs, and by no other.")
        if isinstance(optimizer, LevenbergMarquardt) and optimizer.l2:
            raise InputError("model=product learns its own penalty from the rows. Leave optimizer.l2 at 0.")
        if isinstance(optimizer, LevenbergMarquardt) and self.tails == "student":
            raise InputError("model.tails=student needs optimizer=gibbs: lm minimises squared errors.")
