"""Simulators from uqtestfuns, with small designs. Settings may be chosen on the tuning half."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import uqtestfuns
from scipy.stats import qmc, sem

from scripts.benchmarks.measures import rmse

HALVES = {
    "tuning": (
        *("Borehole", "WingWeight", "Sulfur", "OTLCircuit", "DampedOscillator"),
        *("Piston", "Ishigami", "RobotArm", "SobolGStar"),
    ),
    "reporting": (
        *("Flood", "Friedman6D", "Dette8D", "UndampedOscillator", "SolarCell"),
        *("RSSpeedReducerShaft", "DetteExp", "SobolG", "Welch20D"),
    ),
}
_TOO_SLOW = ("SolarCell",)  # For reference indices: each run solves equations.
_DIMENSION = 6  # Of a function that takes any number of inputs.
_FRESH_POINTS = 2000
_SOBOL_POINTS = 2**15
_SCRAMBLES = 8


@dataclass(frozen=True)
class Distribution:
    """A marginal of uqtestfuns, with the methods of a SciPy distribution that nanova calls."""

    marginal: uqtestfuns.Marginal

    def cdf(self, values: np.ndarray) -> np.ndarray:
        """Return the probability below each value."""
        return self.marginal.cdf(np.ravel(values)).reshape(np.shape(values))

    def icdf(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the quantiles."""
        return self.marginal.icdf(np.ravel(probabilities)).reshape(np.shape(probabilities))

    def support(self) -> tuple[float, float]:
        """Return the least and the greatest value."""
        return self.marginal.lower, self.marginal.upper


class Simulator:
    """A function of uqtestfuns, with its inputs' `marginals`, which nanova takes as `distributions`."""

    def __init__(self, name: str) -> None:
        has_any_dimension = name in uqtestfuns.list_functions(input_dimension="M", tabulate=False)
        self._function = uqtestfuns.create(name, _DIMENSION if has_any_dimension else None)
        self.marginals = list(self._function.prob_input.marginals)
        self.n_inputs = len(self.marginals)
        self.distributions = {f"x{k + 1}": Distribution(m) for k, m in enumerate(self.marginals)}

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Run the simulator."""
        return np.ravel(self._function(x))

    def run_at_quantiles(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map points of the unit cube to inputs, and return those with their outputs."""
        x = np.column_stack([m.icdf(p) for m, p in zip(self.marginals, probabilities.T, strict=True)])
        return x, self(x)

    def on_unit_cube(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the outputs alone of `run_at_quantiles`."""
        return self.run_at_quantiles(probabilities)[1]

    def run_design(self, runs_per_input: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs and outputs of a Latin hypercube."""
        hypercube = qmc.LatinHypercube(self.n_inputs, rng=seed)
        return self.run_at_quantiles(hypercube.random(runs_per_input * self.n_inputs))

    def run_test_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return fresh random inputs and their outputs, which are the same for every design."""
        return self.run_at_quantiles(np.random.default_rng(1000).random((_FRESH_POINTS, self.n_inputs)))


def relative_error(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Return the RMSE over the standard deviation of the truth."""
    return rmse(truth, predicted) / truth.std()


@cache
def output_quantiles(name: str, *probabilities: float) -> np.ndarray:
    """Estimate quantiles of a simulator's output, on Sobol' points."""
    simulator = Simulator(name)
    points = qmc.Sobol(simulator.n_inputs, rng=0).random(_SOBOL_POINTS * (1 if name in _TOO_SLOW else 16))
    return np.quantile(simulator.on_unit_cube(points), probabilities)


@cache
def reference_indices(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Estimate a simulator's first-order and total indices, as Saltelli et al. (2010) do.

    Returns the means and the standard errors over several scrambles of Sobol' points. Each has the shape
    (2, inputs), and is NaN if the simulator is too slow.
    """
    simulator = Simulator(name)
    if name in _TOO_SLOW:
        unknown = np.full((2, simulator.n_inputs), np.nan)
        return unknown, unknown
    estimates = []
    for seed in range(_SCRAMBLES):
        points = qmc.Sobol(2 * simulator.n_inputs, rng=seed).random(_SOBOL_POINTS)
        (a, y_a), (b, y_b) = (simulator.run_at_quantiles(half) for half in np.hsplit(points, 2))
        changes = np.array(
            [simulator(np.where(swapped, b, a)) - y_a for swapped in np.eye(simulator.n_inputs)]
        )
        estimates.append(np.mean([changes * (y_b - y_b.mean()), changes**2 / 2], axis=-1) / y_a.var())
    return np.mean(estimates, axis=0), sem(estimates)
