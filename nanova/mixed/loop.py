"""The loop around every optimizer: validation, early stopping, the progress bar, and divergence."""

import multiprocessing
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import jax
import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, PositiveInt
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from nanova.base.protocols import Predictor
from nanova.base.settings import Settings
from nanova.data.splits import Rows
from nanova.mixed.layered import Network
from nanova.mixed.objective import Objective, Parameters, flatten, unflatten
from nanova.training.uncertainty import Uncertainty

_BLOW_UP = 10  # A run has diverged if it ends with this many times the error that it started with.

Stop = Literal["max_steps", "patience", "tolerance", "converged", "diverged"]


class Iterate(NamedTuple):
    step: int
    parameters: Parameters
    train_mse: float  # On the rows that the optimizer looked at.


class Optimizer(Settings, ABC):
    name: str
    max_steps: PositiveInt
    patience: PositiveInt  # Stop after this many steps without a better validation error.
    tolerance: NonNegativeFloat = 0.0  # Stop once the validation RMSE is below this.
    l2: NonNegativeFloat = 0.0

    @abstractmethod
    def iterates(
        self, objective: Objective, start: Parameters, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """The iterates that are worth validating, up to `max_steps` or until no step helps."""

    def memory(self, n_rows: int, n_parameters: int) -> int:
        """The bytes in the optimizer's matrices."""
        return 0


@dataclass(frozen=True)
class Training:
    network: Predictor  # With the weights of `best_step`.
    curve: pd.DataFrame  # step, seconds, train_rmse, validation_rmse
    best_step: int
    stopped: Stop
    uncertainty: Uncertainty | None = None
    choices: Mapping[str, object] = field(default_factory=dict)  # What was decided from the rows.
    warnings: Sequence[str] = ()

    @property
    def diverged(self) -> bool:
        return self.stopped == "diverged"

    @property
    def validation_rmse(self) -> float:
        return float(self.curve.set_index("step").validation_rmse[self.best_step])


def progress_bar(n_steps: int, label: str) -> tqdm:
    hidden = True if multiprocessing.parent_process() else None  # Workers would draw over one another.
    return tqdm(total=n_steps, desc=label, unit="step", leave=False, disable=hidden)


def train_from_starts(
    starts: Sequence[Network],
    optimizer: Optimizer,
    rows: Rows,
    validation: Rows,
    rng: np.random.Generator,
    label: str = "",
    watched: Rows | None = None,
) -> list[Training]:
    """One training per start, best first on the validation rows. The first has diverged only if all have."""
    trainings = []
    for number, start in enumerate(starts, 1):
        name = f"{label}, start {number}/{len(starts)}" if len(starts) > 1 else label
        trainings.append(train(start, optimizer, rows, validation, rng, name, watched))
    return sorted(trainings, key=lambda training: (training.diverged, training.validation_rmse))


def train(
    network: Network,
    optimizer: Optimizer,
    rows: Rows,
    validation: Rows,
    rng: np.random.Generator,
    label: str = "",
    watched: Rows | None = None,
) -> Training:
    """Minimise the error on `rows`, and keep the weights with the least error on `validation`.

    Afterwards, the curve gains the error on `watched` rows of the weights that were kept at each step.
    """
    objective, held_out = Objective(network, *rows, optimizer.l2), Objective(network, *validation)
    started, best = time.perf_counter(), flatten(network)
    best_step, best_rmse, first_rmse = 0, held_out.rmse(best), objective.rmse(best)
    curve = [(0, 0.0, first_rmse, best_rmse)]
    kept = {0: best}
    stopped: Stop = "converged"
    with (
        jax.enable_x64(True),
        threadpool_limits(1),  # See `networks.blocks`: rounding must not depend on the number of cores.
        np.errstate(all="ignore"),  # An overflow shows as a rejected step or a diverged run.
        progress_bar(optimizer.max_steps, label) as progress,
    ):
        for step, parameters, train_mse in optimizer.iterates(objective, best, rng):
            rmse = held_out.rmse(parameters)
            curve.append((step, time.perf_counter() - started, np.sqrt(train_mse), rmse))
            if not np.isfinite(train_mse + rmse):
                stopped = "diverged"
                break
            if rmse < best_rmse:
                best, best_step, best_rmse = parameters, step, rmse
                if watched:
                    kept[step] = best
            progress.set_postfix_str(f"validation RMSE {best_rmse:.2e}", refresh=False)
            progress.update(step - progress.n)
            if best_rmse < optimizer.tolerance:
                stopped = "tolerance"
                break
            if step == optimizer.max_steps or step - best_step >= optimizer.patience:
                stopped = "max_steps" if step == optimizer.max_steps else "patience"
                break
    history = pd.DataFrame(curve, columns=["step", "seconds", "train_rmse", "validation_rmse"])
    if watched:
        errors = {step: Objective(network, *watched).rmse(weights) for step, weights in kept.items()}
        history["test_rmse"] = history.step.map(errors).ffill()
    if history.train_rmse.iloc[-1] > _BLOW_UP * first_rmse:
        stopped = "diverged"
    return Training(unflatten(network, best), history, best_step, stopped)
