"""Limit states, which fail where they are below 0. Settings may be chosen on the tuning half.

Those with a name in camel case are uqtestfuns'. RP8, RP35, RP38 and RP111 are from TNO's reliability problem
repository, the last with a lower limit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import uqtestfuns
from scipy import special, stats

_REFERENCE_POINTS = 2**21
_WIDENING = 1.7  # Of the normal scores from which the reference is sampled.


@dataclass(frozen=True)
class LimitState:
    """A `function` of rows, whose columns have these SciPy `marginals`."""

    function: Callable[[np.ndarray], np.ndarray]
    marginals: list[Any]

    @property
    def distributions(self) -> dict[str, Any]:
        """The marginals, by the names that `simulate` takes."""
        return {f"x{k + 1}": marginal for k, marginal in enumerate(self.marginals)}

    def simulate(self, **inputs: float) -> float:
        """Make one run."""
        return float(self.function(np.array([list(inputs.values())]))[0])

    def at_scores(self, scores: np.ndarray) -> np.ndarray:
        """Evaluate it where the inputs have these normal scores."""
        quantiles = special.ndtr(scores.clip(-8, 8)).T
        return self.function(np.transpose([m.ppf(p) for m, p in zip(self.marginals, quantiles, strict=True)]))


def _normal(*pairs: tuple[float, float]) -> list[Any]:
    return [stats.norm(mean, sd) for mean, sd in pairs]


def _lognormal(*pairs: tuple[float, float]) -> list[Any]:
    """By the mean and the standard deviation of each."""
    spreads = [(mean, 1 + (sd / mean) ** 2) for mean, sd in pairs]
    return [stats.lognorm(np.log(spread) ** 0.5, scale=mean / spread**0.5) for mean, spread in spreads]


def _from_uqtestfuns(name: str, marginals: list[Any]) -> LimitState:
    function = uqtestfuns.create(name)
    low, high = np.transpose([(m.lower, m.upper) for m in function.prob_input.marginals])
    return LimitState(lambda x: np.ravel(function(x.clip(low, high))), marginals)


def _oscillator(x: np.ndarray) -> np.ndarray:
    """uqtestfuns' UndampedOscillator, which here has the smaller force of Echard et al. (2013)."""
    mass, c1, c2, r, force, time = x.T
    frequency = np.sqrt((c1 + c2) / mass)
    return 3 * r - np.abs(2 * force / (mass * frequency**2) * np.sin(frequency * time / 2))


def _rp35(x: np.ndarray) -> np.ndarray:
    a, b = x.T
    return np.minimum(2 - b + np.exp(-0.1 * a**2) + (0.2 * a) ** 4, 4.5 - a * b)


def _rp38(x: np.ndarray) -> np.ndarray:
    x1, x2, x3, x4, x5, x6, x7 = x.T
    ratio = (x4**2 - 4 * x5 * x6 * x7**2 + x4 * (x6 + 4 * x5 + 2 * x6 * x7)) / (
        x4 * x5 * (x4 + x6 + 2 * x6 * x7)
    )
    return 15.59e4 - x1 * x2**3 / (2 * x3**3) * ratio


_STANDARD = _normal((0, 1), (0, 1))
_SHAFT = [
    *_normal((39, 0.1), (400, 0.1)),
    stats.gumbel_r(1342.48, 272.89),
    stats.norm(250, 35),
    stats.uniform(70, 10),
]
_DAMPED = [
    (1.5, 0.15),
    (0.01, 0.001),
    (1, 0.2),
    (0.01, 0.002),
    (0.05, 0.02),
    (0.02, 0.01),
    (100, 10),
    (15, 1.5),
]
_RP38 = [(350, 35), (50.8, 5.08), (3.81, 0.381), (173, 17.3), (9.38, 0.938), (33.1, 3.31), (0.036, 0.0036)]
HALVES = {
    "tuning": {
        "ConvexFailDomain": _from_uqtestfuns("ConvexFailDomain", _STANDARD),
        "GaytonHat": _from_uqtestfuns("GaytonHat", _STANDARD),
        "RP35": LimitState(_rp35, _STANDARD),
        "RSSpeedReducerShaft": _from_uqtestfuns("RSSpeedReducerShaft", _SHAFT),
        "UndampedOscillator": LimitState(
            _oscillator, _normal((1, 0.05), (1, 0.1), (0.1, 0.01), (0.5, 0.05), (0.6, 0.1), (1, 0.2))
        ),
    },
    "reporting": {
        "FourBranch": _from_uqtestfuns("FourBranch", _STANDARD),
        "CantileverBeam2D": _from_uqtestfuns("CantileverBeam2D", _normal((1000, 200), (250, 37.5))),
        "RP111": LimitState(lambda x: 12 - np.abs(x.prod(axis=1)), _STANDARD),
        "RP8": LimitState(
            lambda x: x @ [1, 2, 2, 1, -5, -5], _lognormal(*[(120, 12)] * 4, (50, 10), (40, 8))
        ),
        "RP38": LimitState(_rp38, _normal(*_RP38)),
        "RSDampedOscillator": _from_uqtestfuns("RSDampedOscillator", _lognormal(*_DAMPED)),
    },
}
LIMIT_STATES = HALVES["tuning"] | HALVES["reporting"]


@cache
def true_probability(name: str) -> float:
    """Estimate the probability of a failure to about 1%, by importance sampling from a wider normal."""
    problem = LIMIT_STATES[name]
    n_inputs = len(problem.marginals)
    scores = _WIDENING * special.ndtri(stats.qmc.Sobol(n_inputs, rng=0).random(_REFERENCE_POINTS) + 2.0**-31)
    weights = _WIDENING**n_inputs * np.exp(np.sum(scores**2, axis=1) * (_WIDENING**-2 - 1) / 2)
    return float(np.mean(weights * (problem.at_scores(scores) < 0)))
