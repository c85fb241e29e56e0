"""Which trainer suits the rows: least squares if the target is free of noise, and Gibbs sampling if not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nanova.base.errors import InputError
from nanova.base.protocols import Subset
from nanova.base.settings import Settings
from nanova.data.dataset import Column
from nanova.data.features import MAX_INDICATORS
from nanova.data.rows import Rows
from nanova.data.transform import TargetTransform
from nanova.product.joint import Joint
from nanova.product.network import ProductNetwork
from nanova.product.settings import Auto, Gibbs, ProductTrainer, Structure
from nanova.product.trainers.gibbs.sampling import sample
from nanova.product.trainers.joint import learn_joint
from nanova.product.trainers.least_squares.growth import Growth
from nanova.product.trainers.task import Task
from nanova.training.assignment import Assignment, Training
from nanova.training.settings import Marquardt

# Validation errors, in standard deviations of the target.
_PROMISING = 0.12
_LITTLE_NOISE, _NOISE_FREE = 0.05, 0.01
# Unless there is little noise, least squares must win by this ratio. Sampling gives the better intervals.
_MARGIN = 0.85
_MAX_PROBED_INPUTS = 200

ProductTraining = Training[ProductNetwork]


class Product(Structure):
    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        """Refuse an optimizer that this model cannot work with."""
        if not isinstance(optimizer, ProductTrainer):
            raise InputError("model=product is trained by optimizer=auto, lm or gibbs, and by no other.")
        if isinstance(optimizer, Marquardt) and optimizer.l2:
            raise InputError("model=product learns its own penalty from the rows. Leave optimizer.l2 at 0.")
        if isinstance(optimizer, Marquardt) and self.tails == "student":
            raise InputError("model.tails=student needs optimizer=gibbs: lm minimises squared errors.")

    def train(self, assignment: Assignment, rng: np.random.Generator) -> ProductTraining:
        """A fit, with intervals that hold on the validation rows."""
        task = Task.of(self, assignment, TargetTransform.standardising(assignment.seen["train"].y))
        with np.errstate(all="ignore"):  # An overflow shows as a rejected step.
            training = _as_assigned(_by(assignment.optimizer, task, rng), task, assignment)
        assert training.uncertainty
        rows = assignment.seen["validation"]
        uncertainty = training.uncertainty.calibrated(rows.x, training.network.predict(rows.x) - rows.y)
        return replace(training, uncertainty=uncertainty)

    def retrain(
        self, first: Training[Any], assignment: Assignment, rng: np.random.Generator
    ) -> ProductTraining:
        """Go on from the first fit. If the new rows do not allow that, fit anew with its choices."""
        task = Task.of(self, assignment, first.progress.task.transform)
        with np.errstate(all="ignore"):
            if resumed := first.progress.resume(task, rng):
                return _as_assigned(resumed, task, assignment)
        chosen, optimizer = first.choices, assignment.optimizer
        if isinstance(optimizer, Auto):
            optimizer = optimizer.as_trainer(chosen["trainer"])
        fixed = self.model_copy(
            update={"rank": chosen["rank"] or None, "tails": chosen.get("tails", "normal")}
        )
        return fixed.train(replace(assignment, optimizer=optimizer), rng)

    def joint(
        self, network: ProductNetwork, rows: Rows, columns: Sequence[Column], groups: Sequence[Subset]
    ) -> Joint | None:
        """What the network should expect of missing inputs, if there are groups of dependent ones."""
        return learn_joint(network, rows, columns, groups, np.random.default_rng(0)) if groups else None


def _by(optimizer: ProductTrainer, task: Task, rng: np.random.Generator) -> ProductTraining:
    match optimizer:
        case Marquardt():
            return Growth(task.complete() or task, optimizer, rng).finish()
        case Gibbs():
            return sample(task, optimizer.max_steps, rng)
    if _suits_least_squares(task):
        return _either(optimizer, task, rng)
    return _by(optimizer.as_trainer("gibbs"), task, rng)


def _suits_least_squares(task: Task) -> bool:
    most_levels = max(len(column.levels) for column in task.columns)
    small = len(task.columns) <= _MAX_PROBED_INPUTS and most_levels <= MAX_INDICATORS
    return small and task.structure.tails != "student" and task.complete() is not None


def _either(optimizer: Auto, task: Task, rng: np.random.Generator) -> ProductTraining:
    """A quick probe by least squares goes on only if it, or the sampler, leaves little unexplained.

    An empty cell is noise, so least squares takes the complete rows, and both are judged on those.
    """
    whole, least_squares = task.complete() or task, optimizer.as_trainer("lm")
    assert isinstance(least_squares, Marquardt)
    growth_rng, sampler_rng = rng.spawn(2)
    growth = Growth(whole, least_squares, growth_rng)
    exact = growth.finish() if growth.error < _PROMISING else None
    if exact and exact.validation_rmse < _NOISE_FREE:
        return exact
    sampled = _by(optimizer.as_trainer("gibbs"), task, sampler_rng)
    error = np.sqrt(np.mean(whole.errors(sampled.network)["validation"] ** 2))
    if not exact and error < _PROMISING:
        exact = growth.finish()
    margin = 1 if error < _LITTLE_NOISE else _MARGIN
    return exact if exact and exact.validation_rmse < margin * error else sampled


def _as_assigned(training: ProductTraining, task: Task, assignment: Assignment) -> ProductTraining:
    """The training with its standardising undone, and with all the inputs."""

    def changed(network: ProductNetwork) -> ProductNetwork:
        return network.in_units(task.transform).among(task.used, len(assignment.encoding.inputs))

    uncertainty = training.uncertainty
    assert uncertainty
    draws, curve = changed(uncertainty.draws), training.curve.copy()
    # If the network and its draws are one, they stay one, which a file holds once.
    network = draws if training.network is uncertainty.draws else changed(training.network)
    errors = curve.filter(like="rmse")
    curve[errors.columns] = task.transform.change_in_units(errors.to_numpy())
    uncertainty = replace(uncertainty, draws=draws, noise=uncertainty.noise * task.transform.scale**2)
    return replace(training, network=network, uncertainty=uncertainty, curve=curve)
