"""The members of a product model, and the order in which they are tried."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol, Self

import numpy as np

from nanova.base.errors import InputError
from nanova.base.threads import map_threads
from nanova.data.basis_functions import MAX_INDICATORS
from nanova.data.screening.aliases import is_designed_experiment
from nanova.data.screening.outliers import find_extremes, find_outliers
from nanova.inference.optimizer_settings import MarquardtSettings
from nanova.inference.trainer import TrainResult
from nanova.product.network import ProductNetwork
from nanova.trainers.gibbs.tails import has_heavy_tails
from nanova.trainers.gibbs.trainer import GibbsTrainer
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS, ROUGH_KERNEL, SMOOTH_KERNEL
from nanova.trainers.least_squares.trainer import LeastSquaresTrainer
from nanova.trainers.problem import Problem
from nanova.trainers.settings import (
    LEAST_SQUARES,
    AutoSettings,
    GibbsSettings,
    KernelSettings,
    ProductTrainer,
)


class Member(Protocol):
    """A fit that has got far enough to be judged."""

    @property
    def trials(self) -> Sequence[ProductNetwork]:
        """A network for each of the task's folds, which has not seen it."""

    def finish(self, weight: float) -> TrainResult[ProductNetwork]:
        """The fit to all the training rows, with this share of the draws."""

    def resume(self, task: Problem, rng: np.random.Generator) -> Self:
        """The same kind of fit to more rows, from as much of this one as serves. It need only `finish`."""


def tried(optimizer: ProductTrainer, task: Problem, rng: np.random.Generator) -> Mapping[str, Member]:
    if task.structure.tails == "student" and not task.likelihood.robust_version.heavy_tails:
        raise InputError("model.tails=student does not go with a link, which has a likelihood of its own.")
    match optimizer:
        case MarquardtSettings():
            return {"lm": LeastSquaresTrainer.probe(task, optimizer, rng).grown()}
        case GibbsSettings():
            return {"gibbs": GibbsTrainer.of(task, optimizer.max_steps, rng)}
        case KernelSettings():
            return _kernels(optimizer, task, rng)
    if task.structure.tails == "student":
        return tried(optimizer.limited(GibbsSettings()), task, rng)
    if len(task.rows) <= ENSEMBLE.few_rows and is_designed_experiment(task.rows, task.columns):
        # Every run of a design is needed, so folds misjudge the members that cannot do without one.
        return _kernels(optimizer.limited(KernelSettings()), task, rng)
    return _all_that_pay(optimizer, task, rng)


def _kernels(optimizer: KernelSettings, task: Problem, rng: np.random.Generator) -> dict[str, GPTrainer]:
    textures = {"smooth": SMOOTH_KERNEL, "rough": ROUGH_KERNEL}
    chosen = {name: one for name, one in textures.items() if task.structure.basis in ("auto", one.basis)}
    jobs = [
        partial(GPTrainer.of, task, texture, optimizer.max_steps, own)
        for texture, own in zip(chosen.values(), rng.spawn(len(chosen)), strict=True)
    ]
    _ = task.first_look
    return dict(zip(chosen, map_threads(operator.call, jobs), strict=True))


def _all_that_pay(optimizer: AutoSettings, task: Problem, rng: np.random.Generator) -> dict[str, Member]:
    """The kernels are quick, and set the mark. Least squares starts with a probe, and the sampler runs if
    there is noise."""
    growth_rng, sampler_rng, kernel_rng = rng.spawn(3)
    members: dict[str, Member] = dict(
        kernels := _kernels(optimizer.limited(KernelSettings()), task, kernel_rng)
    )
    best = min(task.error(member.trials) for member in members.values())
    if best < task.enough:
        return members
    if best > ENSEMBLE.promising_rmse and any(kernel.is_clustered for kernel in kernels.values()):
        return members  # The others would take each row of a group for fresh proof, and learn it by heart.
    if _suits_least_squares(task):
        members["lm"] = growth = LeastSquaresTrainer.probe(task, optimizer.limited(LEAST_SQUARES), growth_rng)
        if growth.error < best or min(best, growth.error) < ENSEMBLE.promising_rmse:
            growth.grown()
        best = min(best, growth.error)
    if best > max(ENSEMBLE.noise_free_rmse, task.enough) and not _can_spare_the_sampler(task, members):
        members["gibbs"] = run = GibbsTrainer.of(
            task,
            optimizer.limited(GibbsSettings()).max_steps,
            sampler_rng,
            ENSEMBLE.abandon_rmse_ratio * best,
        )
        if run.tails == "student" and find_outliers(task.rows.y, task.rows.x, task.columns).any():
            # The others have fitted a wrong entry, by a spike too narrow for the held-out rows to see.
            return {"gibbs": run}
    return members


def _can_spare_the_sampler(task: Problem, members: Mapping[str, Member]) -> bool:
    """On few rows it adds little, unless some errors are far larger than most. A hasty fit does without."""
    if not task.hasty or len(task.rows) > ENSEMBLE.few_rows or find_extremes(task.rows.y).any():
        return False
    return not has_heavy_tails(min((task.judged_errors(one.trials) for one in members.values()), key=np.std))


def _suits_least_squares(task: Problem) -> bool:
    n_inputs, levels = len(task.columns), [len(column.levels) for column in task.columns]
    small = (
        n_inputs <= LIMITS.lsq_inputs and max(levels) <= MAX_INDICATORS and sum(levels) <= LIMITS.lsq_levels
    )
    return small and len(task.rows) >= 3 * n_inputs and task.complete() is not None
