"""Estimate a statistic of the target's distribution by quasi-Monte Carlo, with a credible interval.

The statistic is computed at scrambled Sobol' points. Their number grows until the sampling error is small
beside the model's uncertainty. Evaluating every posterior draw costs far more than evaluating the model, so
the interval comes from a weighted subsample of the points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy  # It loads `stats` on first use, which takes half a second.
from jaxtyping import Bool, Float, Int
from threadpoolctl import threadpool_limits

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.marginals import Quantiles, midpoint_probabilities
from nanova.model.input_distribution import InputDistribution
from nanova.model.model import Model
from nanova.model.noise import add_noise, has_noise, mean_keeping_shift, misfit_std, posterior_deviations
from nanova.product.network import ProductNetwork
from nanova.questions.importance import Scores

_MIN_POINTS = 2**14
_MAX_POINTS = 2**20
_MAX_SLOW_POINTS = 2**16  # For any network but a product.
_MAX_CELLS = 2**23  # Points times inputs.
_MAX_WORK = 2**32  # Points times the weights of a product network.
_N_BLOCKS = 8  # For the sampling error.
_MIN_WIDTH = 10  # Of an interval, in sampling errors.
_MIN_RARE_WIDTH = 5  # The same under importance sampling, whose number of points is fixed.
_N_SUBSAMPLED = 3000  # Points at which the posterior draws are evaluated.
_N_BOOTSTRAPS = 50  # Of the observed input distributions. Each costs an evaluation of the model.
_NOISE_STDERR = 1.5  # Divided by √rows, it is the relative standard error of the noise's 99% quantile.

Probabilities = Float[np.ndarray, "rows inputs+1"]
Values = Float[np.ndarray, " values"]


@dataclass(frozen=True)
class MonteCarloSample:
    """Values of the target, at points that follow the inputs' joint distribution.

    Attributes
    ----------
    model
        A model of one target.
    probabilities
        The quantile at which each point has each input. The last column is that of the noise.
    x, f
        The points in the inputs' units, and the network's values there.
    noise
        Whether the target's values include noise, as new measurements would. If not, they are predictions.
    weights
        Those of importance sampling, which sum to 1. By default all points count alike.
    varied
        The inputs that were drawn, if the others were held.
    """

    model: Model
    probabilities: Probabilities
    x: Points
    f: PerRow
    noise: bool
    weights: PerRow | None = None
    varied: Subset | None = None

    @classmethod
    def at_quantiles(cls, model: Model, probabilities: Probabilities, *, noise: bool) -> Self:
        """Evaluate the model at these quantiles. Only a target that has noise gets any."""
        x = model.space.at_quantiles(probabilities[:, :-1])
        return cls(model, probabilities, x, model.component.evaluate_matched(x), noise and has_noise(model))

    def __add__(self, other: Self) -> Self:
        probabilities = np.vstack([self.probabilities, other.probabilities])
        return replace(
            self, probabilities=probabilities, x=np.vstack([self.x, other.x]), f=np.r_[self.f, other.f]
        )

    @cached_property
    def y(self) -> PerRow:
        """The target's values, in its units."""
        if not self.noise:
            return self.model.target.to_predictions(self.f)
        return self._add_noise(self.f, slice(None))

    def posterior_draws(self, rows: Int[np.ndarray, " chosen"]) -> Float[np.ndarray, "draws chosen"]:
        """Compute `y[rows]` under each draw from the posterior.

        A draw varies all that the training rows leave uncertain: the network and its misfit, the inputs'
        distribution as far as it was only observed, the function beyond the rows' range, and the size of the
        noise.
        """
        model, x = self.model, self.x[rows]
        rng = np.random.default_rng(0)
        f = posterior_deviations(model, x).T
        # The misfit may scatter the function about the network by anything up to its whole size.
        f += rng.random((len(f), 1)) * rng.normal(size=f.shape) * misfit_std(model, x)
        for first, (points, values) in enumerate(bootstraps := self._bootstrap_inputs(rows, rng)):
            draws = f[first :: len(bootstraps)]  # A view of the draws that share this bootstrap.
            draws += values + rng.normal(size=(len(draws), x.shape[1])) @ np.sqrt(
                model.extrapolation_variances(points)
            )
        if not self.noise:
            return model.target.to_predictions(f)

        evaluation = model.assessment.evaluation
        n_rows = evaluation.n_independent if evaluation else model.space.n_rows
        sizes = rng.lognormal(0, _NOISE_STDERR / np.sqrt(max(n_rows, 4)), (len(f), 1))
        return self._add_noise(f, rows, sizes)

    def _bootstrap_inputs(self, rows: np.ndarray, rng: np.random.Generator) -> list[tuple[Points, PerRow]]:
        """Return the points and the network's values, under other distributions that the rows allow.

        Independent inputs each get another. For dependent ones the network's values do, since theirs is a
        distribution of whole rows.
        """
        model, x, f = self.model, self.x[rows], self.f[rows]
        if model.space.is_dependent:
            n_rows = model.space.joint.effective_rows(x)
            n_rows = n_rows or max(entry.distribution.n_rows for entry in model.inputs)
            if not n_rows or self.weights is not None:
                return [(x, f)]
            return [(x, values) for values in _bootstrap_values(self.f, rows, n_rows, rng)]

        varied = range(len(model.inputs)) if self.varied is None else self.varied
        observed = [k for k in varied if model.inputs[k].distribution.n_rows]
        if not observed:
            return [(x, f)]
        bootstraps = []
        for _ in range(_N_BOOTSTRAPS):
            x = x.copy()
            for k in varied:
                x[:, k] = model.inputs[k].distribution.bootstrap_quantiles(self.probabilities[rows, k], rng)
            bootstraps.append((x, model.component.evaluate(model.space.hold_inapplicable(x))))
        return bootstraps

    def _add_noise(self, f: np.ndarray, rows: np.ndarray | slice, size: np.ndarray | float = 1) -> np.ndarray:
        """The target's `outcome_map` holds only for the model as it was fitted."""
        model, probabilities = self.model, self.probabilities[rows, -1]
        outcome_map = None if model.space.conditions or model.removed else model.target.outcome_map
        return add_noise(model, self.x[rows], f, probabilities, size, self._noise_shift, outcome_map)

    @cached_property
    def _noise_shift(self) -> float:
        """It takes a plain sample. In any other, the noise keeps the mean of the held-out errors."""
        if self.weights is not None:
            return 0.0
        return mean_keeping_shift(self.model, self.x, self.f, self.probabilities[:, -1])


@dataclass(frozen=True)
class RandomInputs:
    """A target as a function of standard normal scores: one for each random input, and one for the noise.

    Attributes
    ----------
    model, noise
        As in `MonteCarloSample`.
    random
        The inputs that follow their joint distribution.
    designs
        The values of the others: one row, or one for each row of scores.
    """

    model: Model
    noise: bool
    random: Subset
    designs: Points

    @classmethod
    def of_all(cls, model: Model, *, noise: bool) -> Self:
        """Take every input as random, unless it is fixed."""
        random = tuple(k for k, entry in enumerate(model.inputs) if not entry.distribution.is_fixed)
        return cls(model, noise, random, model.space.sample(1))

    @property
    def n_dims(self) -> int:
        """The number of scores."""
        return len(self.random) + 1

    @property
    def is_continuous(self) -> Bool[np.ndarray, " scores"]:
        """Which scores move their value smoothly."""
        tables = [self.model.inputs[k].distribution.table for k in self.random]
        return np.array([*(isinstance(table, Quantiles) for table in tables), True])

    def rows(self, z: Scores) -> Points:
        """Return the inputs at these scores."""
        x = np.broadcast_to(self.designs, (len(z), len(self.model.inputs))).copy()
        x[:, self.random] = self.model.space.some_at_quantiles(self.random, scipy.special.ndtr(z[:, :-1]))
        return x

    def sample(self, z: Scores, weights: PerRow | None = None) -> MonteCarloSample:
        """Evaluate the model at these scores."""
        x = self.rows(z)
        weights = np.full(len(z), 1 / len(z)) if weights is None else weights
        noise = self.noise and has_noise(self.model)
        f = self.model.component.evaluate(x)
        probabilities = np.full((len(z), len(self.model.inputs) + 1), 0.5)
        probabilities[:, [*self.random, -1]] = scipy.special.ndtr(z)
        return MonteCarloSample(self.model, probabilities, x, f, noise, weights, self.random)


def _bootstrap_values(f: PerRow, rows: np.ndarray, n_rows: int, rng: np.random.Generator) -> list[PerRow]:
    """Move `f[rows]` as the quantiles of all of f would move, if they came from other rows as many."""
    probabilities = midpoint_probabilities(len(f))
    table = Quantiles(probabilities, np.sort(f))
    distribution = InputDistribution(table, table.values[0], table.values[-1], n_rows=n_rows)
    ranks = probabilities[np.argsort(np.argsort(f))[rows]]
    return [distribution.bootstrap_quantiles(ranks, rng) for _ in range(_N_BOOTSTRAPS)]


class Statistic(NamedTuple):
    """One or more numbers that describe the target's distribution.

    Attributes
    ----------
    compute
        Takes values of the target, and weights that sum to 1.
    critical_levels
        Takes values of the target, and gives the levels of the quantiles near which they matter most.
    is_probability
        Whether it is the probability of an event.
    """

    compute: Callable[[PerRow, PerRow], Values]
    critical_levels: Callable[[PerRow], Sequence[float]]
    is_probability: bool = False

    def unweighted(self, y: PerRow) -> Values:
        """Compute the statistic with equal weights."""
        return self.compute(y, np.full(len(y), 1 / len(y)))


class MonteCarloEstimate(NamedTuple):
    """The estimate of a `Statistic`.

    Attributes
    ----------
    value
        Under the fitted model.
    low, high
        Its credible interval, widened if the sampling error is large. NaN for a model without a posterior.
    sampling_error
        The standard error that comes from the finite number of points.
    sample
        Those points.
    likeliest
        The likeliest inputs at which an event occurs, if they were sought and found.
    """

    value: Values
    low: Values
    high: Values
    sampling_error: Values
    sample: MonteCarloSample
    likeliest: Float[np.ndarray, " inputs"] | None = None

    @property
    def noise(self) -> bool:
        """Whether the target's values include noise."""
        return self.sample.noise


@threadpool_limits.wrap(1)
def estimate_statistic(model: Model, statistic: Statistic, *, noise: bool) -> MonteCarloEstimate:
    """Estimate a statistic of the only target, with or without `noise`, as the inputs vary."""
    network = model.component.network
    affordable = _MAX_WORK / network.n_parameters if isinstance(network, ProductNetwork) else _MAX_SLOW_POINTS
    max_points = min(_MAX_POINTS, _MAX_CELLS / len(model.inputs), affordable)
    sobol = scipy.stats.qmc.Sobol(len(model.inputs) + 1, rng=0)
    half_cell = 2.0 ** -(sobol.bits + 1)  # So that no probability is 0.

    def next_points(n_points: int) -> MonteCarloSample:
        return MonteCarloSample.at_quantiles(model, sobol.random(n_points) + half_cell, noise=noise)

    sample = next_points(_MIN_POINTS)
    while True:
        n_points = len(sample.f)
        value = statistic.unweighted(sample.y)
        low, high = _credible_interval(sample, statistic, value)
        # Each block is itself evenly spread, and the whole more so. The blocks' scatter overstates the error.
        blocks = [statistic.unweighted(block) for block in np.split(sample.y, _N_BLOCKS)]
        error = np.std(blocks, axis=0, ddof=1) / _N_BLOCKS**0.5
        is_unreached = statistic.is_probability and not error.any()
        is_precise = (_MIN_WIDTH * error <= high - low).all() and not is_unreached
        if is_precise or 2 * n_points > max_points:
            break
        # Grow up to eightfold. Sobol' points stay balanced if their number is doubled.
        while len(sample.f) <= min(4 * n_points, max_points / 2):
            sample += next_points(len(sample.f))
    margin = _MIN_WIDTH / 2 * error
    low = np.minimum(low, value - margin)
    high = np.maximum(high, value + margin)
    return MonteCarloEstimate(value, low, high, error, sample)


def estimate_weighted(sample: MonteCarloSample, statistic: Statistic) -> MonteCarloEstimate:
    """Estimate a statistic from an importance sample."""
    assert sample.weights is not None
    value = statistic.compute(sample.y, sample.weights)
    blocks = zip(np.split(sample.y, _N_BLOCKS), np.split(sample.weights, _N_BLOCKS), strict=True)
    error = np.std([statistic.compute(y, w / w.sum()) for y, w in blocks], axis=0, ddof=1) / _N_BLOCKS**0.5
    low, high = _credible_interval(sample, statistic, value)
    margin = _MIN_RARE_WIDTH / 2 * error
    return MonteCarloEstimate(
        value, np.minimum(low, value - margin), np.maximum(high, value + margin), error, sample
    )


def _credible_interval(sample: MonteCarloSample, statistic: Statistic, value: Values) -> np.ndarray:
    """Compute the lower and upper bounds around `value`, which is the statistic of the whole sample."""
    posterior = sample.model.component.posterior
    if not posterior:
        return np.full((2, len(value)), np.nan)
    rows, weights = _subsample(sample.y, statistic.critical_levels(sample.y))
    if sample.weights is not None:
        weights = weights * len(sample.y) * sample.weights[rows]
    draws = np.transpose([statistic.compute(y, weights) for y in sample.posterior_draws(rows)])
    # The model at the same rows is a control variate, which cancels the error of subsampling.
    draws += (value - statistic.compute(sample.y[rows], weights))[:, None]
    if not statistic.is_probability:
        return posterior.credible_interval(value, draws)
    # The uncertainty of a probability p shrinks toward 0 and 1. That of arcsin √p does not.
    angles = [np.arcsin(np.sqrt(p.clip(0, 1))) for p in (value, draws)]
    return np.sin(posterior.credible_interval(*angles).clip(0, np.pi / 2)) ** 2


def _subsample(y: PerRow, levels: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Take a systematic sample of the rows, which thins out with the distance in rank from these quantiles.

    Returns the rows' indices and their inverse-probability weights, which sum to 1.
    """
    distances = np.abs(np.arange(len(y)) - len(y) * np.array(levels)[:, None]).min(axis=0)
    density = 1 / (distances + _N_SUBSAMPLED / 20)
    inclusion = (_N_SUBSAMPLED * density / density.sum()).clip(max=1)
    is_taken = np.diff(np.floor(inclusion.cumsum() + 0.5), prepend=0) > 0
    weights = 1 / inclusion[is_taken]
    return np.argsort(y)[is_taken], weights / weights.sum()
