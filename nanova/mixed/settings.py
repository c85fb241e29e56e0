"""The layered networks that can be asked for: each one's settings, and how it is trained.

Every recipe reads these settings, so JAX is imported only once such a network is made.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, cast

import numpy as np
import psutil
from pydantic import Field, NonNegativeFloat

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.settings import Settings
from nanova.data.rows import Rows
from nanova.inference.trainer import Assignment, SeenRows, TrainResult
from nanova.mixed.anchoring import add_anchor_rows
from nanova.mixed.options import Optimizer

if TYPE_CHECKING:
    from nanova.mixed.layers import LayeredNetwork

ActivationName = Literal["sigmoid", "relu", "swish", "rep"]

_MAX_INPUTS = 10
_SHARE_OF_STEPS = 0.25  # That a second fit takes, of those that the first one needed.


class Layered(Settings):
    name: str
    width: Annotated[int, Field(ge=1, le=4096)] = 32
    hidden_layers: Annotated[int, Field(ge=1, le=64)] = 2
    n_starts: Annotated[int, Field(ge=1, le=1000)] | None = None
    measure: ClassVar[None] = None  # These networks know only uniform inputs.

    def start(self, rows: Rows, activation: ActivationName, rng: np.random.Generator) -> "LayeredNetwork":
        from nanova.mixed.initialisation import INITIALISERS, Architecture

        return INITIALISERS[self.name](Architecture(self.width, self.hidden_layers, activation), rows, rng)

    def n_parameters(self, n_inputs: int) -> int:
        return (n_inputs + 2) * self.width + (self.hidden_layers - 1) * (self.width + 1) * self.width + 1

    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        """Refuse an optimizer, or a number of training rows and inputs, that this model cannot work with."""
        if not isinstance(optimizer, Optimizer):
            raise InputError(
                f"optimizer={optimizer.model_dump()['name']} trains only model=product. With "
                f"model={self.name}, use lm, bfgs or adam."
            )
        n_parameters = self.n_parameters(n_inputs)
        needed, available = optimizer.memory_needed(n_rows, n_parameters), psutil.virtual_memory().total
        if needed > available:
            raise InputError(
                f"optimizer={optimizer.name} needs {needed / 1e9:,.0f} GB for {n_parameters:,} parameters "
                f"and {n_rows:,} training rows, and this machine has {available / 1e9:,.0f} GB. Use a "
                "smaller model.width, fewer rows, or optimizer=adam."
            )

    def train(self, assignment: Assignment, rng: np.random.Generator) -> TrainResult["LayeredNetwork"]:
        """Train from each random start, and keep the one that is best on the validation rows.

        A network with one small hidden layer has poor local minima, and is cheap to try several times.
        """
        from nanova.mixed.loop import train

        n_starts = self.n_starts or (8 if self.hidden_layers == 1 and self.width <= 32 else 1)
        activation = cast(ActivationName, assignment.activation)
        networks = [self.start(assignment.seen["train"], activation, rng) for _ in range(n_starts)]
        seen = self._with_penalty(assignment.seen, rng)
        trainings = [
            train(
                network,
                assignment.optimizer,
                seen,
                rng,
                assignment.label,
                f"start {n}/{n_starts}" * (n_starts > 1),
            )
            for n, network in enumerate(networks, 1)
        ]
        best = min(trainings, key=lambda training: (training.diverged, training.validation_rmse))
        if best.diverged:
            advice = "Try a smaller optimizer.learning_rate for adam, or optimizer=lm."
            return replace(
                best, warnings=[Diagnostic("diverged", f"Training diverged, so there is no result. {advice}")]
            )
        if n_diverged := sum(training.diverged for training in trainings):
            return replace(
                best,
                warnings=[
                    Diagnostic("diverged_starts", f"{n_diverged} of {n_starts} random starts diverged.")
                ],
            )
        return best

    def retrain(
        self, first: TrainResult[Any], assignment: Assignment, rng: np.random.Generator
    ) -> TrainResult["LayeredNetwork"]:
        """Go on from the first fit's weights, for few steps: early stopping is all that smooths them."""
        from nanova.mixed.loop import train

        steps = max(1, int(_SHARE_OF_STEPS * first.best_step))
        optimizer = assignment.optimizer.model_copy(update={"max_steps": steps, "tolerance": 0.0})
        return train(
            first.network, optimizer, self._with_penalty(assignment.seen, rng), rng, assignment.label
        )

    def rehearse(
        self, first: Assignment, second: Assignment, rng: np.random.Generator
    ) -> TrainResult["LayeredNetwork"]:
        training = self.train(first, rng)
        return training if training.diverged else self.retrain(training, second, rng)

    def joint(self, *_: object) -> None:
        """These networks have no conditional means, so they learn nothing of how inputs go together."""

    def _with_penalty(self, seen: SeenRows, rng: np.random.Generator) -> SeenRows:
        return seen


class Mixed(Layered):
    name: Literal["mixed"] = "mixed"
    anchor: NonNegativeFloat = 0.0  # The weight of the penalty in `anchoring`.

    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        if n_inputs > _MAX_INPUTS:
            raise InputError(
                f"The dataset has {n_inputs} inputs, and the mixed-derivative network takes at most "
                f"{_MAX_INPUTS}: its cost triples with each one. Use model=product."
            )
        super().check(optimizer, n_rows, n_inputs)

    def _with_penalty(self, seen: SeenRows, rng: np.random.Generator) -> SeenRows:
        return {**seen, "train": add_anchor_rows(seen["train"], self.anchor, rng)}


class Mlp(Layered):
    name: Literal["mlp"] = "mlp"


class Nam(Layered):
    name: Literal["nam"] = "nam"

    def n_parameters(self, n_inputs: int) -> int:
        return n_inputs * super().n_parameters(1)
