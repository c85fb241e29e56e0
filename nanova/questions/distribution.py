"""The target's distribution, and the probability that it passes a limit, each with an interval.

A statistic is taken at scrambled Sobol' points, more and more of them until its sampling error is small
beside the model's doubt. The posterior's draws cost far more, so they are asked at a weighted few.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy  # It loads `stats` on first use, which takes half a second.
from jaxtyping import Bool, Float
from threadpoolctl import threadpool_limits

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.questions.monte_carlo import MonteCarloSample
from nanova.questions.parse_conditions import format_value

QUANTILES = {"1%": 0.01, "5%": 0.05, "50%": 0.5, "95%": 0.95, "99%": 0.99}
_FIRST, _MOST = 2**14, 2**20  # Points.
_CELLS, _WORK = 2**23, 2**32  # The most points, times the inputs or times the network's weights.
_FOR_DRAWS, _BLOCKS = 3000, 8
_ERRORS_WIDE = 10  # An interval is at least this many sampling errors wide.
_UNREACHED = 3  # By the rule of three, an event that none of n points reached is rarer than 3 / n.


class _Statistic(NamedTuple):
    of: Callable[[PerRow, PerRow], Float[np.ndarray, " values"]]  # Outcomes, with weights that sum to 1.
    # Which outcomes decide it, as shares of them all from the lowest.
    ranks: Callable[[PerRow], Sequence[float]]
    is_share: bool = False

    def evenly(self, y: PerRow) -> np.ndarray:
        return self.of(y, np.full(len(y), 1 / len(y)))


@dataclass(frozen=True)
class LimitEvent:
    above: float | None
    below: float | None

    def __post_init__(self) -> None:
        given = {name: limit for name, limit in vars(self).items() if limit is not None}
        if not given:
            raise InputError("A probability needs a limit: above, below, or both.")
        for name, limit in given.items():
            if not (isinstance(limit, Real) and isfinite(limit)):
                raise InputError(f"The limit {name}={limit!r} must be a finite number.")

    @property
    def thresholds(self) -> list[float]:
        return sorted(float(limit) for limit in (self.above, self.below) if limit is not None)

    def occurs(self, y: np.ndarray) -> Bool[np.ndarray, "*shape"]:
        """Two limits mean the band between them if `above` is the lower one, and else either side of it."""
        sides = [
            side(y, limit)
            for side, limit in ((np.greater, self.above), (np.less, self.below))
            if limit is not None
        ]
        return np.all(sides, axis=0) if self._is_band else np.any(sides, axis=0)

    def in_words(self) -> str:
        sides = (f"{name} {limit:.10g}" for name, limit in vars(self).items() if limit is not None)
        return (" and " if self._is_band else " or ").join(sides)

    @property
    def _is_band(self) -> bool:
        return self.above is not None and self.below is not None and self.above < self.below


class MonteCarloEstimate(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sampling_error: np.ndarray  # A standard error.
    sample: MonteCarloSample

    @property
    def noise(self) -> bool:
        return self.sample.noise


class _Bounded(NamedTuple):
    value: float
    low: float
    high: float


class Probability(_Bounded):
    """(value, low, high). `noise` says whether that is included, and `sampling_error` is a standard error."""

    noise: bool
    sampling_error: float

    @classmethod
    def from_estimate(cls, found: MonteCarloEstimate) -> Self:
        self = cls(found.value.item(), found.low.item(), found.high.item())
        self.noise, self.sampling_error = found.noise, found.sampling_error.item()
        return self

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={number:.4g}" for name, number in self._asdict().items())
        return f"Probability({numbers}, noise={self.noise}, sampling_error={self.sampling_error:.1g})"


def describe_noise(noise: bool) -> str:
    return "noise included" if noise else "noise not included"


def estimate_summary(model: Model, *, noise: bool) -> MonteCarloEstimate:
    """The mean, the standard deviation and the quantiles."""

    def statistics(y: PerRow, weights: PerRow) -> np.ndarray:
        order, mean = np.argsort(y), weights @ y
        reached = weights[order].cumsum() - weights[order] / 2
        return np.r_[mean, np.sqrt(weights @ (y - mean) ** 2), np.interp(shares, reached, y[order])]

    shares = list(QUANTILES.values())
    found = _estimate(model, _Statistic(statistics, lambda _: shares), noise=noise)
    found.low[1] = found.low[1].clip(0)
    if found.noise and model.target.support.is_integer:  # Such quantiles move in steps.
        found.value[2:], found.low[2:], found.high[2:] = (
            found.value[2:].round(),
            np.floor(found.low[2:]),
            np.ceil(found.high[2:]),
        )
    return found


def summary_table(found: MonteCarloEstimate) -> pd.DataFrame:
    table = pd.DataFrame(np.transpose(found[:3]), ["mean", "sd", *QUANTILES], ["value", "low", "high"])
    errors = dict(zip(table.index, found.sampling_error.tolist(), strict=True))
    table.attrs = {"noise": found.noise, "sampling_error": errors}
    return table.rename_axis(index="statistic", columns=describe_noise(found.noise))


def estimate_probability(model: Model, limits: LimitEvent, *, noise: bool) -> MonteCarloEstimate:
    share = _Statistic(
        lambda y, weights: np.array([weights @ limits.occurs(y)]),
        lambda y: [float(np.mean(y < limit)) for limit in limits.thresholds],
        is_share=True,
    )
    found = _estimate(model, share, noise=noise)
    least = _UNREACHED / len(found.sample.y)
    low = np.where(found.value > 1 - least, np.fmin(found.low, found.value - least), found.low)
    high = np.where(found.value < least, np.fmax(found.high, found.value + least), found.high)
    return found._replace(
        value=found.value.clip(0, 1), low=np.where(found.value, low, 0).clip(0, 1), high=high.clip(0, 1)
    )


def check_limits(found: MonteCarloEstimate, limits: LimitEvent) -> Iterator[Diagnostic]:
    model, n_points, (value,), (low,), (high,) = found.sample.model, len(found.sample.y), *found[:3]
    if value in (0, 1):
        which, bound = ("Each", f"above {low:.7g}") if value else ("None", f"below {high:.2g}")
        yield (
            Diagnostic(
                "probability_only_bounded",
                f"{which} of {n_points:,} samples is past the limit. That gives only a bound: the "
                f"probability is {bound}.",
            )
        )
    whole, *piles = model.target.support
    error = (
        model.target.transform.difference_to_units(model.typical_error)
        if model.removed
        else model.assessment.rmse
    )
    for pile in piles:
        if (
            not whole
            and pile is not None
            and min(abs(limit - pile) for limit in limits.thresholds) < 2 * error
        ):
            yield (
                Diagnostic(
                    "limit_near_pile",
                    f"{model.response.name!r} stops at {pile:g}, and the model rounds that corner off. A "
                    "limit so near it gets a probability that may lie outside its interval. Fit the event "
                    "itself, with the logit link.",
                )
            )


@threadpool_limits.wrap(1)
def _estimate(model: Model, statistic: _Statistic, *, noise: bool) -> MonteCarloEstimate:
    """Each block of the points is itself evenly spread, so the blocks' scatter overstates the error."""
    sobol = scipy.stats.qmc.Sobol(len(model.inputs) + 1, rng=0)
    network = model.component.network
    size = network.n_parameters if isinstance(network, ProductNetwork) else _WORK / _FIRST / 4
    most = min(_MOST, _CELLS / len(model.inputs), _WORK / size)

    def more(n_points: int) -> MonteCarloSample:
        return MonteCarloSample.at_quantiles(
            model, sobol.random(n_points) + 2.0 ** -(sobol.bits + 1), noise=noise
        )

    outcomes = more(_FIRST)
    while True:
        value, blocks = statistic.evenly(y := outcomes.y), list(map(statistic.evenly, np.split(y, _BLOCKS)))
        (low, high), error = (
            _bounds(outcomes, statistic, value),
            np.std(blocks, axis=0, ddof=1) / _BLOCKS**0.5,
        )
        is_unreached = statistic.is_share and not error.any()
        if ((_ERRORS_WIDE * error <= high - low).all() and not is_unreached) or 2 * len(y) > most:
            reach = _ERRORS_WIDE / 2 * error
            return MonteCarloEstimate(
                value, np.minimum(low, value - reach), np.maximum(high, value + reach), error, outcomes
            )
        while len(outcomes.f) <= min(4 * len(y), most / 2):
            outcomes += more(len(outcomes.f))


def _bounds(outcomes: MonteCarloSample, statistic: _Statistic, value: np.ndarray) -> np.ndarray:
    """Each draw is compared with the model at the same points, so that the choice of those cancels."""
    if not (uncertainty := outcomes.model.component.posterior):
        return np.full((2, len(value)), np.nan)
    rows, weights = _weighted_few(outcomes.y, statistic.ranks(outcomes.y))
    of_draws = np.transpose([statistic.of(y, weights) for y in outcomes.alternatives(rows)])
    of_draws += (value - statistic.of(outcomes.y[rows], weights))[:, None]
    if not statistic.is_share:
        return uncertainty.credible_interval(value, of_draws)
    # The doubt about a share shrinks toward 0 and 1. That about its angle does not.
    angles = (np.arcsin(np.sqrt(shares.clip(0, 1))) for shares in (value, of_draws))
    return np.sin(uncertainty.credible_interval(*angles).clip(0, np.pi / 2)) ** 2


def _weighted_few(y: PerRow, ranks: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the share of all that each stands for. They thin out with their distance from these ranks."""
    distance = np.abs(np.arange(len(y)) - len(y) * np.array(ranks)[:, None]).min(axis=0)
    density = 1 / (distance + _FOR_DRAWS / 20)
    chances = (_FOR_DRAWS * density / density.sum()).clip(max=1)
    taken = np.diff(np.floor(chances.cumsum() + 0.5), prepend=0) > 0
    return np.argsort(y)[taken], 1 / chances[taken] / np.sum(1 / chances[taken])


# Which inputs decide whether the target passes a limit.

_BINS = 10
_CHANCE = 6  # In standard deviations of a χ².
_LEAST_RATIO = 1.2


def find_drivers(model: Model, x: Points, passed: Bool[np.ndarray, " rows"]) -> pd.DataFrame:
    """By input, strongest first: the first-order `index` of the event, over tenths of the input or over its
    levels. Then the part `where` the event is likeliest, how often the input is there (`mass`), the event's
    `probability` there, and the `share` of the events that lie there."""
    rate = passed.mean()

    def rows() -> Iterator[tuple[str, float, str, float, float, float]]:
        for entry, values in zip(model.inputs, x.T, strict=True):
            bins = _bins(entry, values)
            sizes, events = np.bincount(bins), np.bincount(bins, passed)
            statistic = np.sum((events - rate * sizes) ** 2 / sizes) / (rate * (1 - rate))
            worst = ((events + 1) / (sizes + 1 / rate)).argmax()
            there, degrees = events[worst] / sizes[worst], len(sizes) - 1
            differs = max(there / rate, (1 - rate) / max(1 - there, 1e-300)) >= _LEAST_RATIO
            if differs and statistic > degrees + _CHANCE * np.sqrt(2 * degrees):
                where = _in_words(entry, values[bins == worst], worst == 0, worst == degrees)
                yield (
                    entry.column.name,
                    statistic / len(x),
                    where,
                    sizes[worst] / len(x),
                    there,
                    events[worst] / passed.sum(),
                )

    table = pd.DataFrame(
        rows() if 0 < rate < 1 else [], columns=["input", "index", "where", "mass", "probability", "share"]
    )
    return table.sort_values("index", ascending=False, ignore_index=True)


def _bins(entry: Input, values: np.ndarray) -> np.ndarray:
    """A blank's value has a bin of its own."""
    edges = (
        np.unique(values)
        if entry.column.levels
        else np.quantile(values, np.arange(1, _BINS) / _BINS, method="lower")
    )
    bins = np.where(entry.is_blank(values), -1, edges.searchsorted(values))
    return np.unique(bins, return_inverse=True)[1]


def _in_words(entry: Input, values: np.ndarray, is_first: bool, is_last: bool) -> str:
    if entry.is_blank(values[:1]).item():
        return "blank"
    if (low := values.min()) == (high := values.max()):
        return format_value(entry.column, low)
    digits = 2 + max(0, int(np.ceil(np.log10(max(abs(low), abs(high)) / (high - low)))))
    low, high = (f"{float(f'{end:.{digits}g}'):.12g}" for end in (low, high))
    return f"up to {high}" if is_first else f"from {low} up" if is_last else f"{low} to {high}"
