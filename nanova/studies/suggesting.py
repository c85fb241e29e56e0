"""The next runs: those that would teach a model most, or lead it to the optimum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.defaults import GOALS
from nanova.base.errors import InputError, unknown
from nanova.base.protocols import PerRow, Points
from nanova.data.regions import Region
from nanova.io import limits
from nanova.model.curve import Curve
from nanova.model.fitted import FittedModel
from nanova.model.outputs import Model, Outputs, Several, first_of
from nanova.studies.search import Search, scattered, settable
from nanova.studies.support import about_planning

_MOST_RUNS = 1000
_CANDIDATES, _REFERENCE = 1500, 1024
_UNRESOLVED = 0.1  # The share of the doubt at a point that a run there is taken to leave.
_MINIMA, _NEIGHBOURS, _RADII = 6, 50, (0.1, 0.03, 0.01)  # Candidates near minima, in shares of the ranges.
_APART = 0.003  # Of a range. Runs that are nearer in every input count as the same.
_BOLDNESS = (1, 1, 2, 4)  # On the draws' deviations, by turns: few runs make a model too sure.
_WELL_KNOWN = 0.05  # A point with less doubt than all but this share has likely been run.


def suggest(model: Model, n_runs: int, goal: str) -> tuple[pd.DataFrame, list[str]]:
    """The runs' inputs, and warnings. An optimum is that of a model of one target."""
    if goal not in GOALS:
        raise unknown("goal", str(goal), GOALS)
    limits.check_runs(n_runs, _MOST_RUNS)
    if not (first := first_of(model)).uncertainty:
        raise InputError("Only model=product knows where it is in doubt, and so can suggest runs.")
    with threadpool_limits(1):
        planner = _Planner(model, np.random.default_rng(first.n_rows), _CANDIDATES + 2 * n_runs)
        runs = planner.informative() if goal == "indices" else planner.promising(1 if goal == "min" else -1)
        x = np.array(list(islice(runs, n_runs)))
    few = [f"Only {len(x)} distinct runs were found, of the {n_runs} that were asked for."] * (
        len(x) < n_runs
    )
    return first.as_table(x), [*few, *about_planning(first)]


def in_the_table(runs: pd.DataFrame, model: Model) -> pd.DataFrame:
    """The runs in the columns of the fitted table. Those that are no inputs are empty."""
    targets = model.targets if isinstance(model, Outputs) else [model.target]
    header = first_of(model).request.header or [*runs, *(column.name for column in targets)]
    return runs.reindex(columns=list(header))


@dataclass
class _Doubt:
    """The posterior's covariance, as the draws' deviations. A run shrinks them whatever its result."""

    at_candidates: Float[np.ndarray, "candidates draws"]
    gram: Float[np.ndarray, "draws draws"]  # Of the deviations over the inputs' distribution.
    # In place of the noise, which is mostly misfit if runs are few, and would make them crowd together.
    unresolved: PerRow

    @classmethod
    def of(cls, model: FittedModel, candidates: Points, reference: Points) -> Self:
        own, others = model.deviations(candidates), model.deviations(reference)
        return cls(own, others.T @ others / others.size, _UNRESOLVED * (own**2).sum(axis=1) + 1e-300)

    def gains(self) -> PerRow:
        """How much each run would take off the mean variance: Σ cov(run, x)² / var(run) (Cohn 1996)."""
        d = self.at_candidates
        return (d @ self.gram * d).sum(axis=1) / ((d**2).sum(axis=1) + self.unresolved)

    def learn(self, run: int | np.integer) -> None:
        """Potter's square-root form of the Kalman update."""
        d, noise = self.at_candidates[run], self.unresolved[run]
        variance = d @ d + noise
        shrinking = np.eye(len(d)) - np.outer(d, d) / (variance + np.sqrt(variance * noise))
        self.at_candidates, self.gram = self.at_candidates @ shrinking, shrinking @ self.gram @ shrinking


@dataclass(frozen=True)
class _Planner:
    model: Model
    rng: np.random.Generator
    n_candidates: int

    def informative(self) -> Iterator[np.ndarray]:
        """One run after another, each the best given those before it."""
        first, model = first_of(self.model), self.model
        drawn = first.drawn(self.rng.random((self.n_candidates + _REFERENCE, len(first.inputs))))
        x = self._allowed(np.unique(settable(first, drawn[_REFERENCE:]), axis=0))
        reference = self._allowed(drawn[:_REFERENCE])
        if isinstance(model, Curve):
            parts, weights = model.parts, (model.loadings**2).sum(axis=1)
        else:
            parts = list(model.each()) if isinstance(model, Outputs) else [model]
            weights = 1 / np.array(
                [one.scaled.predict(one.to_scaled(reference)).var() + one.error**2 + 1e-300 for one in parts]
            )
        doubts, free = [_Doubt.of(one, x, reference) for one in parts], np.ones(len(x), bool)
        while free.any():
            yield x[run := np.where(free, weights @ [doubt.gains() for doubt in doubts], -1).argmax()]
            free[run] = False
            for doubt in doubts:
                doubt.learn(run)

    def promising(self, sign: int) -> Iterator[np.ndarray]:
        """The model's optimum, and then that of one draw after another (Thompson sampling)."""
        model, rng = self.model, self.rng
        assert isinstance(model, FittedModel)
        minima = (search := Search(model)).minima(np.positive if sign > 0 else np.negative)
        anywhere, widths = (
            scattered(model, self.n_candidates, rng),
            np.array([e.law.high - e.law.low for e in model.inputs]),
        )
        ordered = np.array([not column.levels for column in model.columns])
        centres = _distinct(minima, _RADII[0] * widths * ordered)[:_MINIMA]
        near = [
            c + r * widths * ordered * rng.normal(size=(_NEIGHBOURS, len(c))) for c in centres for r in _RADII
        ]
        x = self._allowed(settable(model, np.vstack([minima, *near, anywhere])))
        f, doubt, free = sign * search.values(x), _Doubt.of(model, x, x[:1]), np.ones(len(x), bool)
        usual, n_draws = model.deviations(anywhere).std(axis=1), doubt.at_candidates.shape[1]
        run, is_new = f.argmin(), doubt.at_candidates[f.argmin()].std() >= np.quantile(usual, _WELL_KNOWN)
        for turn in count(model.n_rows):
            same = (np.abs(x - x[run]) <= _APART * widths * ordered).all(axis=1)
            if is_new or not (free & ~same).any():
                yield x[run]
                doubt.learn(run)
            if not (free := free & ~same).any():
                return
            drawn = f + _BOLDNESS[turn % len(_BOLDNESS)] * doubt.at_candidates[:, rng.integers(n_draws)]
            run, is_new = np.where(free, drawn, np.inf).argmin(), True

    def _allowed(self, x: Points) -> Points:
        failed = np.any([np.zeros(len(x), bool), *(region.holds(x) for region in self._failures)], axis=0)
        if failed.all():
            raise InputError(
                "Under these conditions, every run would lie where runs have failed. Widen them."
            )
        return x[~failed]

    @cached_property
    def _failures(self) -> set[Region]:
        models = self.model.models if isinstance(self.model, Several) else [first_of(self.model)]
        return {region for one in models for region in one.failures}


def _distinct(x: Points, apart: np.ndarray) -> Sequence[np.ndarray]:
    """Each point that differs from all the earlier ones by more than this, in some input."""
    return [point for n, point in enumerate(x) if (np.abs(x[:n] - point) > apart).any(axis=1).all()]
