"""Search for the best design within limits: by differential evolution over all settings, and then by SLSQP.

Several goals are traded off by minimising the largest of their costs, each less its share of a target point
(Pascoletti & Serafini 1984). With one goal, that is just its cost.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.optimize import Bounds, minimize

from nanova.base.protocols import PerRow, Points
from nanova.questions.design_problem import DesignProblem, Outcome
from nanova.questions.search import random_settings

Costs = Float[np.ndarray, "designs goals"]
Margins = Float[np.ndarray, "designs limits"]
Tradeoff = Callable[[Costs], Costs]  # Rescales the costs, whose largest is then minimised.

MAX_RISK = 0.5  # Of a crash, at a design that may be proposed.
_N_RANDOM = 2048  # Designs. With random inputs each costs more, and there are a quarter as many.
_COARSE_SAMPLES = 16  # Of the random inputs, while the search is global.
_GENERATIONS = 80
_POPULATION = 64
_N_POLISHED = 3
_SLSQP = {"maxiter": 40, "ftol": 1e-8}
_STEP = 1e-5  # Of a finite difference, as a fraction of the range.
_INFEASIBLE = 1e6  # It is added to the loss of a design that breaks a limit.
_ROUND_OFF = 1e-11
_JITTERS = np.geomspace(3e-6, 1e-3, 6).repeat(12)  # Around a polished design, to round it to the right side.
_MAX_RENEWALS = 8  # Of the scenarios.
_SETTLED = 1e-3  # The margin by which their renewal may be off, in its own spread.


@dataclass(frozen=True)
class ConstrainedSearch:
    """The search for one `problem`. It also keeps out of where runs probably crash, if anything is left."""

    problem: DesignProblem

    @cached_property
    def random_designs(self) -> Points:
        """Settings that keep to the constraints among the inputs. They are the same in every search."""
        x = random_settings(
            self.problem.goal_model, _N_RANDOM // (4 if self.problem.random else 1), np.random.default_rng(0)
        )
        return self.problem.feasible.among(x)

    @cached_property
    def coarse(self) -> DesignProblem:
        """The problem with few samples of the random inputs."""
        return replace(self.problem, n_samples=min(_COARSE_SAMPLES, self.problem.n_samples))

    @cached_property
    def random_outcome(self) -> Outcome:
        """That of the `random_designs`."""
        return self.coarse.evaluate(self.random_designs)

    @cached_property
    def scales(self) -> Outcome:
        """How widely each cost and each margin varies over the designs."""
        spreads = (np.subtract(*np.quantile(each, [0.9, 0.1], axis=0)) for each in self.random_outcome)
        return Outcome(*(np.where(each > 0, each, 1.0) for each in spreads))

    def measure(self, x: Points, *, coarse: bool = False) -> tuple[Costs, Margins]:
        """Compute the costs and the margins in their `scales`. The last margin is that of a crash."""
        return self._scaled(x, (self.coarse if coarse else self.problem).evaluate(x))

    def losses(self, x: Points, tradeoff: Tradeoff = np.positive, *, coarse: bool = False) -> PerRow:
        """Rank designs in one number: any that keeps to the limits comes before any that does not."""
        return rank(*self.measure(x, coarse=coarse), tradeoff)

    def find(
        self,
        tradeoff: Tradeoff = np.positive,
        starts: Points | None = None,
        effort: float = 1,
        n_polished: int = _N_POLISHED,
    ) -> Points:
        """Find good designs, the best first.

        Parameters
        ----------
        tradeoff
            Among the goals.
        starts
            Designs to try beside the random ones.
        effort
            The share of the generations of differential evolution that are run. It may be 0.
        n_polished
            The most designs that are polished and returned. They start apart from each other.
        """
        x, losses = self.random_designs, rank(*self._random_measures, tradeoff)
        if starts is not None and len(starts):
            x, losses = np.vstack([starts, x]), np.r_[self.losses(starts, tradeoff, coarse=True), losses]
        population = x[np.argsort(losses, kind="stable")[:_POPULATION]]
        if effort:
            population = self.problem.feasible.evolve(
                lambda x: self.losses(x, tradeoff, coarse=True),
                population,
                round(effort * _GENERATIONS),
                1e-6,
            )
        found = np.array([self.polish(design, tradeoff) for design in self._apart(population)[:n_polished]])
        return found[np.argsort(self.losses(found, tradeoff), kind="stable")]

    def find_reliable(
        self,
        tradeoff: Tradeoff = np.positive,
        starts: Points | None = None,
        effort: float = 1,
        n_polished: int = _N_POLISHED,
    ) -> tuple[Self, np.ndarray]:
        """Find the best design, renewing the scenarios until they fit it. Return the last search too."""
        search, best = self, self.find(tradeoff, starts, effort, n_polished)[0]
        n_limits, n_chances = len(self.problem.inequalities), len(self.problem.chances)
        of_chances = np.s_[0, n_limits : n_limits + n_chances]
        for _ in range(_MAX_RENEWALS if n_chances else 0):
            earlier, search = search, type(self)(search.problem.with_scenarios_at(best))
            margins = search.measure(best[None])[1][of_chances]
            if earlier.problem.scenarios and np.allclose(
                margins, earlier.measure(best[None])[1][of_chances], 0, _SETTLED
            ):
                return search, search.polish(best, tradeoff)
            best = search.find(tradeoff, best[None], effort / 2, n_polished)[0]
        return search, best

    def polish(self, design: np.ndarray, tradeoff: Tradeoff = np.positive) -> np.ndarray:
        """Improve the continuous inputs of a design, and round them. If that gains nothing, it stays."""
        feasible = self.problem.feasible
        low, high = feasible.bounds
        x = self._slsqp(design, tradeoff)
        steps = _JITTERS[:, None] * np.random.default_rng(0).normal(size=(len(_JITTERS), len(x)))
        around = feasible.nearest(np.vstack([x, x + steps * (high - low) * feasible.is_continuous]))
        x = np.unique(np.vstack([design, around[feasible.contains(around)]]), axis=0)
        return x[self.losses(x, tradeoff).argmin()]

    def _slsqp(self, design: np.ndarray, tradeoff: Tradeoff) -> np.ndarray:
        """Minimise t over (t, the free inputs as fractions of their ranges), with every cost at most t."""
        feasible = self.problem.feasible
        free = np.flatnonzero(feasible.is_continuous)
        low, high = feasible.bounds[:, free]
        if not free.size:
            return design

        def functions(fractions: np.ndarray) -> Float[np.ndarray, "designs functions"]:
            """The costs, the margins, and the equations' misses."""
            x = np.tile(design, (len(fractions), 1))
            x[:, free] = low + fractions * (high - low)
            costs, margins = self.measure(x)
            return np.hstack([tradeoff(costs), margins, feasible.misses(x)])

        # SciPy asks for the inequalities and the equations apart.
        @lru_cache(maxsize=1)
        def values(*fractions: float) -> np.ndarray:
            return functions(np.array([fractions]))[0]

        @lru_cache(maxsize=1)
        def slopes(*fractions: float) -> np.ndarray:
            steps = np.where(np.array(fractions) > 0.5, -_STEP, _STEP)  # Inwards, to stay within the range.
            return (functions(fractions + np.diag(steps)) - values(*fractions)).T / steps

        start = (design[free] - low) / (high - low)
        positions = np.arange(len(values(*start)))
        is_cost = positions < tradeoff(np.zeros((1, len(self.problem.goals)))).size
        is_equation = positions >= len(positions) - len(feasible.equations)

        def constraint(kind: str, rows: np.ndarray) -> dict[str, object]:
            return {
                "type": kind,
                "fun": lambda v: (is_cost * v[0] - values(*v[1:]))[rows],
                "jac": lambda v: np.c_[is_cost, -slopes(*v[1:])][rows],
            }

        result = minimize(
            lambda v: (v[0], np.eye(len(v))[0]),
            np.r_[values(*start)[is_cost].max(), start],
            jac=True,
            method="SLSQP",
            bounds=Bounds(np.r_[-np.inf, 0 * start], np.r_[np.inf, 1 + 0 * start]),
            constraints=[
                constraint("ineq", ~is_equation),
                constraint("eq", is_equation & slopes(*start).any(axis=1)),
            ],
            options=_SLSQP,
        )
        polished = design.copy()
        polished[free] = low + np.nan_to_num(result.x[1:]).clip(0, 1).round(7) * (high - low)
        return polished

    def _apart(self, x: Points) -> Points:
        """The designs that are not near an earlier one."""
        radius = np.ptp(self.problem.feasible.bounds, axis=0) * self.problem.feasible.is_continuous / 5
        is_near = (np.abs(x[:, None] - x) <= radius).all(axis=2)
        return x[~np.tril(is_near, -1).any(axis=1)]

    def _scaled(self, x: Points, outcome: Outcome) -> tuple[Costs, Margins]:
        costs, margins = ((each / scale)[..., 0] for each, scale in zip(outcome, self.scales, strict=True))
        risks = self.problem.crash_risk(x) if self._avoids_crashes else np.zeros(len(x))
        return costs, np.c_[margins, risks - MAX_RISK]

    @cached_property
    def _random_measures(self) -> tuple[Costs, Margins]:
        return self._scaled(self.random_designs, self.random_outcome)

    @cached_property
    def _avoids_crashes(self) -> bool:
        risks = self.problem.crash_risk(self.random_designs)
        return bool(risks.min() < MAX_RISK < risks.max())


def rank(costs: Costs, margins: Margins, tradeoff: Tradeoff = np.positive) -> PerRow:
    """Return the largest cost, or for a design that breaks a limit, a larger number that says by how much."""
    violations = (margins - _ROUND_OFF).clip(0).sum(axis=1)
    return np.where(violations > 0, _INFEASIBLE * (1 + violations), tradeoff(costs).max(axis=1))
