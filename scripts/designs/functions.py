"""Simulators from uqtestfuns, with small Latin hypercubes. Settings may be chosen on the tuning half."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import uqtestfuns
from scipy.stats import qmc, sem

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
RUNS_PER_INPUT = (5, 10, 20)
_TOO_SLOW = ("SolarCell",)  # For reference indices: each run solves equations.
_DIMENSION = 6  # Of a function that takes any number of inputs.
_FRESH_POINTS, _SOBOL_POINTS, _SCRAMBLES = 2000, 2**15, 8


@dataclass(frozen=True)
class Function:
    name: str

    @cached_property
    def _function(self) -> uqtestfuns.UQTestFun:
        flexible = self.name in uqtestfuns.list_functions(input_dimension="M", tabulate=False)
        return uqtestfuns.create(self.name, _DIMENSION if flexible else None)

    @property
    def marginals(self) -> list[uqtestfuns.Marginal]:
        return list(self._function.prob_input.marginals)

    def design(self, runs_per_input: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        n_inputs = len(self.marginals)
        return self._runs(qmc.LatinHypercube(n_inputs, rng=seed).random(runs_per_input * n_inputs))

    def fresh(self) -> tuple[np.ndarray, np.ndarray]:
        return self._runs(np.random.default_rng(1000).random((_FRESH_POINTS, len(self.marginals))))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.ravel(self._function(x))

    def quantiles(self, shares: list[float]) -> np.ndarray:
        n_points = _SOBOL_POINTS * (1 if self.name in _TOO_SLOW else 16)
        return np.quantile(self._runs(qmc.Sobol(len(self.marginals), rng=0).random(n_points))[1], shares)

    def indices(self) -> tuple[np.ndarray, np.ndarray]:
        """First-order and total indices, and their standard errors over several scrambles. NaN if unknown."""
        if self.name in _TOO_SLOW:
            return (unknown := np.full((2, len(self.marginals)), np.nan)), unknown
        estimates = [self._estimate(seed) for seed in range(_SCRAMBLES)]
        return np.mean(estimates, axis=0), sem(estimates)

    def _estimate(self, seed: int) -> np.ndarray:
        """By the estimators of Saltelli et al. (2010), on Sobol' points."""
        n_inputs = len(self.marginals)
        a, b = np.hsplit(qmc.Sobol(2 * n_inputs, rng=seed).random(_SOBOL_POINTS), 2)
        of_a, of_b = self._runs(a)[1], self._runs(b)[1]
        changes = np.array([self._runs(np.where(own, b, a))[1] - of_a for own in np.eye(n_inputs)])
        return np.mean([changes * (of_b - of_b.mean()), changes**2 / 2], axis=-1) / of_a.var()

    def _runs(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = np.column_stack([m.icdf(p) for m, p in zip(self.marginals, probabilities.T, strict=True)])
        return x, self(x)
