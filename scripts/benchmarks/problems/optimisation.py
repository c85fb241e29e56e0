"""Design problems from the literature on constrained and on two-goal optimisation.

Each simulator returns a dict. The outputs f, or f1 and f2, are minimised, and every other must be at most 0.
Settings may be chosen on the tuning half.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import NonlinearConstraint, minimize
from scipy.stats import qmc

Outputs = dict[str, float]

_N_SPREAD = 2**12
_N_STARTS = 10


@dataclass(frozen=True)
class DesignProblem:
    """A `function` of inputs within `bounds`, the `budget` of runs, and for two goals a `reference` point."""

    function: Callable[..., Outputs]
    bounds: Sequence[tuple[float, float]]
    budget: int
    reference: tuple[float, float] | None = None

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The bounds, by the names that `simulate` takes."""
        return {f"x{k + 1}": (float(low), float(high)) for k, (low, high) in enumerate(self.bounds)}

    @property
    def constraints(self) -> list[str]:
        """The names of the outputs that must be at most 0."""
        return [name for name in self.function(*np.mean(self.bounds, axis=1)) if name.startswith("g")]

    @property
    def limits(self) -> list[str]:
        """The constraints, as `subject_to` takes them."""
        return [f"{name} <= 0" for name in self.constraints]

    def simulate(self, **inputs: float) -> Outputs:
        """Make one run."""
        return {name: float(value) for name, value in self.function(*inputs.values()).items()}

    def feasible(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Keep the runs that meet the constraints."""
        return runs[(runs[self.constraints] <= 0).all(axis=1)]

    def spread(self) -> pd.DataFrame:
        """Return the inputs and outputs at many points that fill the bounds."""
        x = qmc.scale(qmc.Sobol(len(self.bounds), rng=0).random(_N_SPREAD), *np.transpose(self.bounds))
        return pd.DataFrame(x, columns=list(self.ranges)).join(pd.DataFrame([self.function(*p) for p in x]))


def _gramacy(a: float, b: float) -> Outputs:
    wave = 1.5 - a - 2 * b - np.sin(2 * np.pi * (a**2 - 2 * b)) / 2
    return {"f": a + b, "g1": wave, "g2": a**2 + b**2 - 1.5}


def _spring(wire: float, coil: float, turns: float) -> Outputs:
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4)) + 1 / (5108 * wire**2)
    return {
        "f": (turns + 2) * coil * wire**2,
        "g1": 1 - coil**3 * turns / (71785 * wire**4),
        "g2": shear - 1,
        "g3": 1 - 140.45 * wire / (coil**2 * turns),
    }


def _pressure_vessel(shell: float, head: float, radius: float, length: float) -> Outputs:
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return {
        "f": cost + shell**2 * (3.1661 * length + 19.84 * radius),
        "g1": 0.0193 * radius - shell,
        "g2": 0.00954 * radius - head,
        "g3": 1_296_000 - np.pi * radius**2 * (length + 4 / 3 * radius),
    }


def _welded_beam(weld: float, length: float, height: float, width: float) -> Outputs:
    radius = np.hypot(length, weld + height) / 2
    direct = 6000 / (2**0.5 * weld * length)
    inertia = 2**1.5 * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    twisting = 6000 * (14 + length / 2) * radius / inertia
    return {
        "f": 1.10471 * weld**2 * length + 0.04811 * height * width * (14 + length),
        "g1": np.sqrt(direct**2 + direct * twisting * length / radius + twisting**2) - 13600,
        "g2": 504_000 / (width * height**2) - 30000,
        "g3": weld - width,
        "g4": 6000 - 102_372.4 * (1 - 0.0282346 * height) * height * width**3,
    }


def _himmelblau(x1: float, x2: float, x3: float, x4: float, x5: float) -> Outputs:
    """G04, with the three limits that come near at its optimum."""
    return {
        "f": 5.3578547 * x3**2 + 0.8356891 * x1 * x5 + 37.293239 * x1 - 40792.141,
        "g1": 85.334407 + 0.0056858 * x2 * x5 + 0.0006262 * x1 * x4 - 0.0022053 * x3 * x5 - 92,
        "g2": 80.51249 + 0.0071317 * x2 * x5 + 0.0029955 * x1 * x2 + 0.0021813 * x3**2 - 110,
        "g3": 20 - 9.300961 - 0.0047026 * x3 * x5 - 0.0012547 * x1 * x3 - 0.0019085 * x3 * x4,
    }


def _townsend(a: float, b: float) -> Outputs:
    t = np.arctan2(a, b)
    heart = 2 * np.cos(t) - np.cos(2 * t) / 2 - np.cos(3 * t) / 4 - np.cos(4 * t) / 8
    f = -(np.cos((a - 0.1) * b) ** 2) - a * np.sin(3 * a + b)
    return {"f": f, "g1": a**2 + b**2 - heart**2 - 4 * np.sin(t) ** 2}


def _hartmann(*x: float) -> Outputs:
    """In three inputs, within a ball that cuts its minimum off."""
    steepness = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]) / 1e4
    bumps = np.exp(-np.sum(steepness * (np.array(x) - centres) ** 2, axis=1))
    return {"f": -bumps @ [1, 1.2, 3, 3.2], "g1": np.linalg.norm(x) - 0.95}


def _three_bar_truss(outer: float, middle: float) -> Outputs:
    stiffness = 2**0.5 * outer**2 + 2 * outer * middle
    return {
        "f": 100 * (2**1.5 * outer + middle),
        "g1": 2 * (2**0.5 * outer + middle) / stiffness - 2,
        "g2": 2 * middle / stiffness - 2,
    }


def _branin_currin(a: float, b: float) -> Outputs:
    u, v = 15 * a - 5, 15 * b
    branin = (v - 5.1 / (4 * np.pi**2) * u**2 + 5 / np.pi * u - 6) ** 2 + (10 - 10 / (8 * np.pi)) * np.cos(u)
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return {"f1": branin + 10, "f2": (1 - np.exp(-0.5 / max(b, 1e-9))) * ratio}


def _four_bar_truss(a: float, b: float, c: float, d: float) -> Outputs:
    volume = 200 * (2 * a + 2**0.5 * b + c**0.5 + d)
    return {"f1": volume, "f2": 0.01 * (2 / a + 2**1.5 / b - 2**1.5 / c + 2 / d)}


def _zdt1(a: float, *others: float) -> Outputs:
    g = 1 + 9 * np.mean(others)
    return {"f1": a, "f2": g - np.sqrt(a * g)}


def _disc_brake(inner: float, outer: float, force: float, surfaces: float) -> Outputs:
    area, moment = outer**2 - inner**2, outer**3 - inner**3
    return {
        "f1": 4.9e-5 * area * (surfaces - 1),
        "f2": 9.82e6 * area / (force * surfaces * moment),
        "g1": 20 - (outer - inner),
        "g2": force / (3.14 * area) - 0.4,
    }


CONSTRAINED = {
    "tuning": {
        "Gramacy": DesignProblem(_gramacy, [(0, 1)] * 2, 30),
        "Spring": DesignProblem(_spring, [(0.05, 0.2), (0.25, 1.3), (2, 15)], 40),
        "Hartmann3": DesignProblem(_hartmann, [(0, 1)] * 3, 40),
        "PressureVessel": DesignProblem(_pressure_vessel, [(0.5, 3), (0.3, 3), (10, 100), (10, 200)], 40),
    },
    "reporting": {
        "Townsend": DesignProblem(_townsend, [(-2.25, 2.25), (-2.5, 1.75)], 40),
        "ThreeBarTruss": DesignProblem(_three_bar_truss, [(0.1, 1)] * 2, 30),
        "WeldedBeam": DesignProblem(_welded_beam, [(0.125, 2), (1, 10), (1, 10), (0.125, 2)], 40),
        "Himmelblau": DesignProblem(_himmelblau, [(78, 102), (33, 45), *[(27, 45)] * 3], 40),
    },
}
TWO_GOALS = {
    "tuning": {
        "BraninCurrin": DesignProblem(_branin_currin, [(0, 1)] * 2, 30, (18, 6)),
        "FourBarTruss": DesignProblem(
            _four_bar_truss, [(1, 3), (2**0.5, 3), (2**0.5, 3), (1, 3)], 30, (3000, 0.05)
        ),
    },
    "reporting": {
        "ZDT1": DesignProblem(_zdt1, [(0, 1)] * 4, 30, (1.1, 1.1)),
        "DiscBrake": DesignProblem(_disc_brake, [(55, 80), (85, 110), (1000, 3000), (11, 20)], 30, (5.7, 4)),
    },
}
PROBLEMS = {
    name: each for kind in (CONSTRAINED, TWO_GOALS) for half in kind.values() for name, each in half.items()
}


@cache
def true_minimum(name: str) -> float:
    """Find the constrained minimum of the function itself, by SLSQP from the best of many points."""
    problem = PROBLEMS[name]
    spread = problem.spread()
    sizes = spread.abs().median()

    def scaled(x: np.ndarray, outputs: list[str]) -> np.ndarray:
        values = problem.function(*x)
        return np.array([values[output] / sizes[output] for output in outputs])

    limits = NonlinearConstraint(lambda x: scaled(x, problem.constraints), -np.inf, 0)
    settings = {"bounds": problem.bounds, "constraints": limits, "method": "SLSQP", "tol": 1e-12}
    starts = problem.feasible(spread).nsmallest(_N_STARTS, "f")[list(problem.ranges)].to_numpy()
    minima = [minimize(lambda x: scaled(x, ["f"])[0], start, **settings) for start in starts]
    return float(min(each.fun for each in minima if each.success) * sizes["f"])
