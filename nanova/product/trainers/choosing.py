"""Which trainer suits the rows: least squares if the target is free of noise, and Gibbs sampling if not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from nanova.data.dataset import Column, bulk
from nanova.data.features import MAX_INDICATORS
from nanova.data.marginals import Categories, Marginal
from nanova.data.splits import Rows
from nanova.mixed.lm import LevenbergMarquardt
from nanova.mixed.loop import Training
from nanova.product.network import ProductNetwork
from nanova.product.settings import LEAST_SQUARES, Gibbs, Product, ProductTrainer
from nanova.product.trainers.gibbs.chains import sample
from nanova.product.trainers.least_squares.growth import Growth
from nanova.product.trainers.task import Task

# Validation errors, in standard deviations of the target.
_PROMISING = 0.12
_NOISE_FREE = 0.01
_MARGIN = 0.85  # Least squares must win by this ratio of errors. Sampling gives the better intervals.
_MAX_PROBED_INPUTS = 200


def train_product(
    model: Product,
    optimizer: ProductTrainer,
    splits: Mapping[str, Rows],
    marginals: Sequence[Marginal],
    columns: Sequence[Column],
    rng: np.random.Generator,
    label: str = "",
) -> Training:
    centre, scale = _centre_and_scale(splits["train"].y)
    standardised = {name: Rows(x, (y - centre) / scale) for name, (x, y) in splits.items()}
    task = Task(
        model, standardised, marginals, columns, [v[~np.isnan(v)] for v in splits["train"].x.T], label
    )
    with threadpool_limits(1), np.errstate(all="ignore"):  # As in `loop.train`.
        if isinstance(optimizer, LevenbergMarquardt):
            training = Growth(task.complete() or task, _with_scaled_tolerance(optimizer, scale), rng).finish()
        elif isinstance(optimizer, Gibbs) or not _suits_least_squares(task):
            training = sample(task, optimizer.max_steps or Gibbs().max_steps, rng)
        else:
            training = _either(task, optimizer.max_steps, scale, rng)
    return _in_target_units(training, centre, scale, splits["validation"])


def _suits_least_squares(task: Task) -> bool:
    most_levels = max((m.n_levels for m in task.marginals if isinstance(m, Categories)), default=0)
    small = len(task.marginals) <= _MAX_PROBED_INPUTS and most_levels <= MAX_INDICATORS
    return small and task.model.tails != "student" and task.complete() is not None


def _either(task: Task, max_steps: int | None, scale: float, rng: np.random.Generator) -> Training:
    """A quick probe by least squares goes on only if it, or the sampler, leaves little unexplained.

    An empty cell is noise, so least squares takes the complete rows, and both are judged on those.
    """
    whole = task.complete() or task
    optimizer = LEAST_SQUARES.model_copy(update={"max_steps": max_steps or LEAST_SQUARES.max_steps})
    growth_rng, sampler_rng = rng.spawn(2)
    growth = Growth(whole, _with_scaled_tolerance(optimizer, scale), growth_rng)
    exact = growth.finish() if growth.error < _PROMISING else None
    if exact and exact.validation_rmse < _NOISE_FREE:
        return exact
    sampled = sample(task, max_steps or Gibbs().max_steps, sampler_rng)
    error = np.sqrt(np.mean(whole.errors(sampled.network)["validation"] ** 2))
    if not exact and error < _PROMISING:
        exact = growth.finish()
    return exact if exact and exact.validation_rmse < _MARGIN * error else sampled


def _with_scaled_tolerance(optimizer: LevenbergMarquardt, scale: float) -> LevenbergMarquardt:
    return optimizer.model_copy(update={"tolerance": optimizer.tolerance / scale})


def _centre_and_scale(y: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation, with wild values moved in to a fence."""
    low, high = bulk(y, 0.01)
    fenced = np.clip(y, 2 * low - high, 2 * high - low) if high > low else y
    return fenced.mean(), fenced.std() or 1.0


def _in_target_units(training: Training, centre: float, scale: float, validation: Rows) -> Training:
    network, uncertainty, curve = training.network, training.uncertainty, training.curve.copy()
    assert uncertainty
    assert isinstance(network, ProductNetwork)
    assert isinstance(uncertainty.draws, ProductNetwork)
    draws = uncertainty.draws.rescaled(centre, scale)
    network = draws if network is uncertainty.draws else network.rescaled(centre, scale)
    uncertainty = replace(uncertainty, draws=draws, noise=uncertainty.noise * scale**2)
    uncertainty = uncertainty.calibrated(validation.x, network.predict(validation.x) - validation.y)
    curve[curve.filter(like="rmse").columns] *= scale
    return replace(training, network=network, uncertainty=uncertainty, curve=curve)
