"""The members of a product model, and the order in which they are tried."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol, Self

import numpy as np

from nanova.base.errors import InputError
from nanova.base.threads import map_threads
from nanova.data.features import MAX_INDICATORS
from nanova.data.screening.aliases import is_design
from nanova.data.screening.outliers import outliers, wild
from nanova.inference.optimizer_settings import Marquardt
from nanova.inference.trainer import Training
from nanova.product.network import ProductNetwork
from nanova.trainers.gibbs.tails import has_heavy_tails
from nanova.trainers.gibbs.trainer import Run
from nanova.trainers.gp.trainer import Process
from nanova.trainers.hyperparameters import CHOOSING, LIMITS, ROUGH, SMOOTH
from nanova.trainers.least_squares.trainer import Growth
from nanova.trainers.problem import Task
from nanova.trainers.settings import LEAST_SQUARES, Auto, Gibbs, Kernel, ProductTrainer


class Member(Protocol):
    """A fit that has got far enough to be judged."""

    @property
    def trials(self) -> Sequence[ProductNetwork]:
        """A network for each of the task's folds, which has not seen it."""

    def finish(self, weight: float) -> Training[ProductNetwork]:
        """The fit to all the training rows, with this share of the draws."""

    def resume(self, task: Task, rng: np.random.Generator) -> Self:
        """The same kind of fit to more rows, from as much of this one as serves. It need only `finish`."""


def tried(optimizer: ProductTrainer, task: Task, rng: np.random.Generator) -> Mapping[str, Member]:
    if task.structure.tails == "student" and not task.likelihood.guarded.heavy_tails:
        raise InputError("model.tails=student does not go with a link, which has a likelihood of its own.")
    match optimizer:
        case Marquardt():
            return {"lm": Growth.probe(task, optimizer, rng).grown()}
        case Gibbs():
            return {"gibbs": Run.of(task, optimizer.max_steps, rng)}
        case Kernel():
            return _kernels(optimizer, task, rng)
    if task.structure.tails == "student":
        return tried(optimizer.limited(Gibbs()), task, rng)
    if len(task.rows) <= CHOOSING.few_rows and is_design(task.rows, task.columns):
        # Every run of a design is needed, so folds misjudge the members that cannot do without one.
        return _kernels(optimizer.limited(Kernel()), task, rng)
    return _all_that_pay(optimizer, task, rng)


def _kernels(optimizer: Kernel, task: Task, rng: np.random.Generator) -> dict[str, Process]:
    textures = {"smooth": SMOOTH, "rough": ROUGH}
    chosen = {name: one for name, one in textures.items() if task.structure.basis in ("auto", one.basis)}
    jobs = [
        partial(Process.of, task, texture, optimizer.max_steps, own)
        for texture, own in zip(chosen.values(), rng.spawn(len(chosen)), strict=True)
    ]
    _ = task.first_look
    return dict(zip(chosen, map_threads(operator.call, jobs), strict=True))


def _all_that_pay(optimizer: Auto, task: Task, rng: np.random.Generator) -> dict[str, Member]:
    """The kernels are quick, and set the mark. Least squares starts with a probe, and the sampler runs if
    there is noise."""
    growth_rng, sampler_rng, kernel_rng = rng.spawn(3)
    members: dict[str, Member] = dict(kernels := _kernels(optimizer.limited(Kernel()), task, kernel_rng))
    best = min(task.error(member.trials) for member in members.values())
    if best < task.enough:
        return members
    if best > CHOOSING.promising and any(kernel.is_clustered for kernel in kernels.values()):
        return members  # The others would take each row of a group for fresh proof, and learn it by heart.
    if _suits_least_squares(task):
        members["lm"] = growth = Growth.probe(task, optimizer.limited(LEAST_SQUARES), growth_rng)
        if growth.error < best or min(best, growth.error) < CHOOSING.promising:
            growth.grown()
        best = min(best, growth.error)
    if best > max(CHOOSING.noise_free, task.enough) and not _can_spare_the_sampler(task, members):
        members["gibbs"] = run = Run.of(
            task, optimizer.limited(Gibbs()).max_steps, sampler_rng, CHOOSING.behind * best
        )
        if run.tails == "student" and outliers(task.rows.y, task.rows.x, task.columns).any():
            # The others have fitted a wrong entry, by a spike too narrow for the held-out rows to see.
            return {"gibbs": run}
    return members


def _can_spare_the_sampler(task: Task, members: Mapping[str, Member]) -> bool:
    """On few rows it adds little, unless some errors are far larger than most. A hasty fit does without."""
    if not task.hasty or len(task.rows) > CHOOSING.few_rows or wild(task.rows.y).any():
        return False
    return not has_heavy_tails(min((task.judged_errors(one.trials) for one in members.values()), key=np.std))


def _suits_least_squares(task: Task) -> bool:
    n_inputs, levels = len(task.columns), [len(column.levels) for column in task.columns]
    small = (
        n_inputs <= LIMITS.probed_inputs
        and max(levels) <= MAX_INDICATORS
        and sum(levels) <= LIMITS.probed_levels
    )
    return small and len(task.rows) >= 3 * n_inputs and task.complete() is not None
