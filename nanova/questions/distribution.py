"""The target's distribution as the inputs vary, how often it passes a limit, and which inputs decide that."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from threadpoolctl import threadpool_limits

from nanova.anova.indices import TINY
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, RowMask
from nanova.data.conditions import format_value
from nanova.data.links import LOGIT
from nanova.data.marginals import Quantiles
from nanova.inference.tempering import effective_size
from nanova.joint.scores import normal_scores
from nanova.model.input_distribution import latin_hypercube
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.questions.extrapolation import NOTABLE_RISK
from nanova.questions.importance import Scores, adapt_proposal, find_design_point
from nanova.questions.monte_carlo import (
    MonteCarloEstimate,
    MonteCarloSample,
    RandomInputs,
    Statistic,
    estimate_statistic,
    estimate_weighted,
)

_LEVELS = (0.01, 0.05, 0.5, 0.95, 0.99)  # Of the quantiles in a summary.
_N_PILOT = 4096
_RARE = 0.004
_N_RARE_POINTS = 2**15
_RESOLUTION = 1e-9  # No rarer event is told from an impossible one.
_N_BINS = 10  # Of a numeric input, in the search for drivers.
_MIN_SIGNIFICANCE = 6  # Of a driver's χ², in standard deviations above its mean under independence.
_MIN_RISK_RATIO = 1.2  # In a driver's worst bin.


def estimate_summary(model: Model, *, noise: bool) -> MonteCarloEstimate:
    """Estimate the target's mean, standard deviation and quantiles, in this order, with or without noise."""
    estimate = estimate_statistic(model, Statistic(_weighted_summary, lambda _: _LEVELS), noise=noise)
    estimate.low[1] = estimate.low[1].clip(0)
    if model.link == LOGIT:
        estimate = estimate._replace(low=estimate.low.clip(0), high=estimate.high.clip(max=1))
    if estimate.noise and model.target.support.is_integer:  # Then the quantiles are whole numbers too.
        estimate.value[2:] = estimate.value[2:].round()
        estimate.low[2:] = np.floor(estimate.low[2:])
        estimate.high[2:] = np.ceil(estimate.high[2:])
    return estimate


def _weighted_summary(y: PerRow, weights: PerRow) -> np.ndarray:
    mean = weights @ y
    order = np.argsort(y)
    cdf = weights[order].cumsum() - weights[order] / 2
    return np.r_[mean, np.sqrt(weights @ (y - mean) ** 2), np.interp(_LEVELS, cdf, y[order])]


def summary_table(estimate: MonteCarloEstimate) -> pd.DataFrame:
    """Tabulate the result of `estimate_summary`. The table's `attrs` hold `noise` and `sampling_error`."""
    names = ["mean", "sd", *(f"{level:.0%}" for level in _LEVELS)]
    table = pd.DataFrame({"value": estimate.value, "low": estimate.low, "high": estimate.high}, names)
    errors = dict(zip(names, estimate.sampling_error.tolist(), strict=True))
    table.attrs = {"noise": estimate.noise, "sampling_error": errors}
    return table.rename_axis(index="statistic", columns=describe_noise(estimate.noise))


def describe_noise(noise: bool) -> str:
    """Say whether an answer is about new measurements, or about predictions."""
    return "noise included" if noise else "noise not included"


@dataclass(frozen=True)
class LimitEvent:
    """The event that the target is `above` one limit, or `below` another. Either may be None.

    Examples
    --------
    Two limits mean the band between them if `above` is the lower one, and otherwise either side of it.

    >>> LimitEvent(above=1, below=5).in_words()
    'above 1 and below 5'
    >>> LimitEvent(above=5, below=1).in_words()
    'above 5 or below 1'
    """

    above: float | None
    below: float | None

    def __post_init__(self) -> None:
        if not self._limits:
            raise InputError("A probability needs a limit: above, below, or both.")
        for side, limit in self._limits.items():
            if not (isinstance(limit, Real) and isfinite(limit)):
                raise InputError(f"The limit {side}={limit!r} must be a finite number.")

    @property
    def thresholds(self) -> list[float]:
        """The one or two limits, in ascending order."""
        return sorted(map(float, self._limits.values()))

    def occurs(self, y: np.ndarray) -> Bool[np.ndarray, "*shape"]:
        """Tell at which of these values of the target the event occurs."""
        is_above = self.above is not None and y > self.above
        is_below = self.below is not None and y < self.below
        return np.logical_and(is_above, is_below) if self._is_band else np.logical_or(is_above, is_below)

    def margin(self, y: np.ndarray) -> np.ndarray:
        """Compute how far into the event each value lies. It is negative outside."""
        above = -np.inf if self.above is None else y - self.above
        below = -np.inf if self.below is None else self.below - y
        return np.minimum(above, below) if self._is_band else np.maximum(above, below)

    def in_words(self) -> str:
        """Describe the event, to follow "the target is"."""
        sides = [f"{side} {limit:.10g}" for side, limit in self._limits.items()]
        return (" and " if self._is_band else " or ").join(sides)

    @property
    def _limits(self) -> dict[str, float]:
        return {side: limit for side, limit in vars(self).items() if limit is not None}

    @property
    def _is_band(self) -> bool:
        return self.above is not None and self.below is not None and self.above < self.below


class _ValueWithBounds(NamedTuple):
    value: float
    low: float
    high: float


class Probability(_ValueWithBounds):
    """A probability with its 90% bounds. It unpacks as `(value, low, high)`.

    Attributes
    ----------
    noise
        Whether it is the probability for a new measurement. If not, it is that for the prediction.
    sampling_error
        The Monte Carlo standard error of `value`.
    failure_point
        The likeliest inputs at which the event occurs, by name. It is None if no sample reached the event, or
        if the inputs' dependence was learned from rows.
    """

    noise: bool
    sampling_error: float
    failure_point: pd.Series | None

    @classmethod
    def from_estimate(cls, estimate: MonteCarloEstimate) -> Self:
        """Convert the result of `estimate_probability` to plain numbers."""
        probability = cls(estimate.value.item(), estimate.low.item(), estimate.high.item())
        probability.noise = estimate.noise
        probability.sampling_error = estimate.sampling_error.item()
        probability.failure_point = None
        if estimate.likeliest is not None:
            table = estimate.sample.model.space.as_table(estimate.likeliest[None])
            probability.failure_point = pd.Series({name: table[name].tolist()[0] for name in table})
        return probability

    def to_frame(self, event: LimitEvent) -> pd.DataFrame:
        """Return one row with the event's limits, and all the numbers."""
        return pd.DataFrame(
            [vars(event) | self._asdict() | {"noise": self.noise, "sampling_error": self.sampling_error}]
        )

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={number:.4g}" for name, number in self._asdict().items())
        return f"Probability({numbers}, noise={self.noise}, sampling_error={self.sampling_error:.1g})"


@threadpool_limits.wrap(1)
def estimate_probability(model: Model, event: LimitEvent, *, noise: bool) -> MonteCarloEstimate:
    """Estimate the probability of the event, for new measurements (with `noise`) or for predictions.

    If it or its opposite is rare, that is by importance sampling. A dependence that was learned from rows
    says too little of its tails for that.
    """
    varied = RandomInputs.of_all(model, noise=noise)
    pilot = MonteCarloSample.at_quantiles(
        model, latin_hypercube(_N_PILOT, len(model.inputs) + 1), noise=noise
    )
    occurred = event.occurs(pilot.y)
    is_learned = model.space.is_dependent and any(entry.distribution.n_rows for entry in model.inputs)
    if not (_RARE < occurred.mean() < 1 - _RARE or is_learned or model.space.joint.n_rows):
        return estimate_rare_probability(varied, event, is_common=occurred.mean() > 0.5)
    estimate = estimate_statistic(model, _probability_of(event), noise=noise)
    # The rule of three: an event that none of n points reached is rarer than 3 / n.
    estimate = _with_resolution(estimate, 3 / len(estimate.sample.y))
    scores = normal_scores(pilot.probabilities[occurred][:, [*varied.random, -1]])
    return estimate if model.space.joint.n_rows else _with_likeliest(estimate, varied, event, scores)


def estimate_rare_probability(
    varied: RandomInputs, event: LimitEvent, *, is_common: bool = False
) -> MonteCarloEstimate:
    """Estimate a probability by importance sampling of the event, or if that `is_common`, of its opposite."""
    sign = -1 if is_common else 1
    proposal = adapt_proposal(lambda z: sign * event.margin(varied.sample(z).y), varied.n_dims)
    z, weights = proposal.sample(_N_RARE_POINTS)
    sample = varied.sample(z, weights)
    occurred = event.occurs(sample.y)
    estimate = estimate_weighted(sample, _probability_of(event))
    if occurred.all():  # The weights sum to 1 only up to round-off.
        estimate = estimate._replace(value=np.ones(1))
    # A file of an earlier version has its distributions only to about 1e-6.
    tables = [varied.model.inputs[k].distribution.table for k in varied.random]
    unknown = [
        each.probabilities[1]
        for each in tables
        if isinstance(each, Quantiles) and each.values[0] == each.values[1]
    ]
    return _with_likeliest(
        _with_resolution(estimate, max([_RESOLUTION, *unknown])), varied, event, z[occurred]
    )


def _probability_of(event: LimitEvent) -> Statistic:
    return Statistic(
        compute=lambda y, weights: np.array([weights @ event.occurs(y)]),
        critical_levels=lambda y: [float(np.mean(y < limit)) for limit in event.thresholds],
        is_probability=True,
    )


def _with_resolution(estimate: MonteCarloEstimate, resolution: float) -> MonteCarloEstimate:
    """Widen the interval of a probability that is too near to 0 or 1 to be told from it."""
    value, low, high = estimate[:3]
    low = np.where(value > 1 - resolution, np.fmin(low, value - resolution), low)
    high = np.where(value < resolution, np.fmax(high, value + resolution), high)
    low[value == 0] = 0
    return estimate._replace(value=value.clip(0, 1), low=low.clip(0, 1), high=high.clip(0, 1))


def _with_likeliest(
    estimate: MonteCarloEstimate, varied: RandomInputs, event: LimitEvent, failures: Scores
) -> MonteCarloEstimate:
    if not len(failures):
        return estimate
    point = find_design_point(lambda z: event.margin(varied.sample(z).y), failures, varied.is_continuous)
    return estimate._replace(likeliest=varied.rows(point[None])[0])


def check_limits(estimate: MonteCarloEstimate, event: LimitEvent) -> Iterator[Diagnostic]:
    """Warn if an event's probability is only bounded, or if a limit is near a point mass of the target."""
    value, low, high = Probability.from_estimate(estimate)
    if value in (0, 1):
        bound = f"above {low:.10g}" if value else f"below {high:.2g}"
        yield Diagnostic(
            "probability_only_bounded",
            f"The model is {'always' if value else 'never'} past the limit, as far as the inputs were "
            f"sampled. That gives only a bound: the probability is {bound}.",
        )
    model = estimate.sample.model
    if estimate.likeliest is not None and model.space.crash_risk(estimate.likeliest[None]) >= NOTABLE_RISK:
        yield Diagnostic.severe(
            "event_where_runs_failed",
            "The most likely failure lies where runs crashed. The model only guesses there, whatever the "
            "interval says. If a crash is itself a failure, let the simulator give a value past the limit.",
        )
    support = model.target.support
    if support.is_integer:
        return
    rmse = model.assessment.rmse
    if model.removed:  # Then no RMSE is measured.
        rmse = model.target.transform.difference_to_units(model.typical_error)
    for end in (support.lower, support.upper):
        if end is not None and any(abs(limit - end) < 2 * rmse for limit in event.thresholds):
            yield Diagnostic(
                "limit_near_pile",
                f"{model.response.name!r} stops at {end:g}, and the model rounds that corner off. A limit so "
                "near it gets a probability that may lie outside its interval. Fit the event itself, with "
                "the logit link.",
            )


def find_drivers(model: Model, x: Points, occurred: RowMask, weights: PerRow | None = None) -> pd.DataFrame:
    """Find the inputs on which an event clearly depends.

    Each input is binned by its deciles or its levels, and tested against the event with Pearson's χ².

    Parameters
    ----------
    model
        The model that was sampled.
    x, occurred, weights
        The points of the sample, whether the event occurred at each, and their weights if they have any.

    Returns
    -------
    A row for each such `input`, strongest first. `index` is its first-order Sobol index for the event, which
    is χ² / n. `where` describes the bin in which the event is likeliest, `mass` is how often the input is in
    that bin, `probability` is that of the event there, and `share` is the bin's part of all the events.
    """
    if weights is None or not occurred.any():
        weights = np.ones(len(x))
    else:  # The events then count as many as they are worth.
        weights = weights * effective_size(weights[occurred]) / weights[occurred].sum()
    n_points, n_events = weights.sum(), weights @ occurred
    rate = n_events / n_points
    rows = []
    for entry, values in zip(model.inputs, x.T, strict=True):
        bins = _bin_indices(entry, values, weights)
        sizes = np.bincount(bins, weights)
        events = np.bincount(bins, weights * occurred)
        chi_square = np.sum((events - rate * sizes) ** 2 / sizes) / max(rate * (1 - rate), TINY)
        dof = len(sizes) - 1
        if chi_square <= dof + _MIN_SIGNIFICANCE * np.sqrt(2 * dof):
            continue
        # Each bin's rate is shrunk toward the overall one, so that a tiny bin does not win by chance.
        worst = ((events + 1) / (sizes + 1 / rate)).argmax()
        risk = events[worst] / sizes[worst]
        if max(risk / rate, (1 - rate) / max(1 - risk, TINY)) >= _MIN_RISK_RATIO:
            where = _describe_bin(entry, values[bins == worst], is_first=worst == 0, is_last=worst == dof)
            mass, share = sizes[worst] / n_points, events[worst] / n_events
            rows.append((entry.column.name, chi_square / n_points, where, mass, risk, share))
    table = pd.DataFrame(rows, columns=["input", "index", "where", "mass", "probability", "share"])
    return table.sort_values("index", ascending=False, ignore_index=True)


def _bin_indices(entry: Input, values: PerRow, weights: PerRow) -> Int[np.ndarray, " rows"]:
    """Number the bins from 0, with none empty. A blank's value has a bin to itself."""
    bins = values
    if not entry.column.levels:
        deciles = np.quantile(values, np.arange(1, _N_BINS) / _N_BINS, method="inverted_cdf", weights=weights)
        bins = deciles.searchsorted(values)
    return np.unique(np.where(entry.is_blank(values), -1, bins), return_inverse=True)[1]


def _describe_bin(entry: Input, values: np.ndarray, *, is_first: bool, is_last: bool) -> str:
    if entry.is_blank(values[:1]).item():
        return "blank"
    width = np.ptp(values)
    if not width:
        return format_value(entry.column, values[0])
    # Enough digits to tell the two ends apart.
    digits = 2 + max(0, int(np.ceil(np.log10(np.abs(values).max() / width))))
    low, high = (float(f"{end:.{digits}g}") for end in (values.min(), values.max()))
    if is_first:
        return f"up to {high:.12g}"
    return f"from {low:.12g} up" if is_last else f"{low:.12g} to {high:.12g}"
