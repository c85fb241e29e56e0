"""Which trainer suits the rows: least squares if the target is free of noise, and Gibbs sampling if not."""

from collections.abc import Callable, Sequence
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
from nanova.product.trainers.gibbs.chains import sample
from nanova.product.trainers.joint import learn_joint
from nanova.product.trainers.least_squares.growth import Growth
from nanova.product.trainers.task import Task
from nanova.training.assignment import Assignment, Training
from nanova.training.settings import Marquardt

# Validation errors, in standard deviations of the target.
_PROMISING = 0.12
_NOISE_FREE = 0.01
_MARGIN = 0.85  # Least squares must win by this ratio of errors. Sampling gives the better intervals.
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
        """The trainers see a standardised target, and only the inputs that vary."""
        encoding, train = assignment.encoding, assignment.seen["train"]
        used, transform = train.varying(), TargetTransform.standardising(train.y)
        narrow = {name: _narrowed(rows, used) for name, rows in assignment.seen.items()}
        seen = {name: replace(rows, y=transform.scaled(rows.y)) for name, rows in narrow.items()}
        marginals, columns = [encoding.marginals[k] for k in used], [encoding.inputs[k] for k in used]
        values = list(map(seen["train"].known, range(len(used))))
        task = Task(self, seen, transform, marginals, columns, values, assignment.label)
        with np.errstate(all="ignore"):  # An overflow shows as a rejected step.
            training = _by(assignment.optimizer, task, rng)
        training = _in_units(training, transform, narrow["validation"])
        return _changed(training, lambda network: network.among(used, len(encoding.inputs)))

    def retrain(
        self, first: Training[Any], assignment: Assignment, rng: np.random.Generator
    ) -> ProductTraining:
        """Fit anew, with the trainer, rank and tails that the first fit chose."""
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
    return exact if exact and exact.validation_rmse < _MARGIN * error else sampled


def _narrowed(rows: Rows, used: Subset) -> Rows:
    return rows if len(used) == rows.x.shape[1] else replace(rows, x=rows.x[:, used])


def _in_units(training: ProductTraining, transform: TargetTransform, validation: Rows) -> ProductTraining:
    """The training with its standardising undone, and with intervals that hold on the validation rows."""
    training, curve = _changed(training, lambda network: network.in_units(transform)), training.curve.copy()
    assert training.uncertainty
    uncertainty = replace(training.uncertainty, noise=training.uncertainty.noise * transform.scale**2)
    uncertainty = uncertainty.calibrated(validation.x, training.network.predict(validation.x) - validation.y)
    errors = curve.filter(like="rmse")
    curve[errors.columns] = transform.change_in_units(errors.to_numpy())
    return replace(training, uncertainty=uncertainty, curve=curve)


def _changed(
    training: ProductTraining, change: Callable[[ProductNetwork], ProductNetwork]
) -> ProductTraining:
    """Change the network and its draws alike. If they are one, they stay one, which a file holds once."""
    assert training.uncertainty
    draws = change(training.uncertainty.draws)
    network = draws if training.network is training.uncertainty.draws else change(training.network)
    return replace(training, network=network, uncertainty=replace(training.uncertainty, draws=draws))
