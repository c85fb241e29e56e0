"""The first runs of a simulator: a Latin hypercube that is spread evenly over pairs of inputs too."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

from nanova.base.defaults import GOALS
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column, DiscreteDistribution
from nanova.data.regions import Region, in_any_region
from nanova.io import limits
from nanova.io.csv_layout import CsvLayout
from nanova.model.input_distribution import round_settings
from nanova.model.model import Model
from nanova.questions.extrapolation import check_planning
from nanova.questions.parse_conditions import Condition, listed_values
from nanova.questions.search import CoordinateSearch, scattered, settable

_MOST_CELLS = 10_000_000
_MOST_TO_SPREAD = 20_000  # Cells. A larger hypercube is even enough as it is.


def design_runs(distributions: Mapping[str, Any], n_runs: int, rng: np.random.Generator) -> pd.DataFrame:
    if not (isinstance(distributions, Mapping) and distributions):
        raise InputError(
            f"The distributions are {distributions!r}. They must be a dict, such as {{'load': norm(20, 3)}}."
        )
    limits.check_input_count(len(names := list(map(str, distributions))))
    limits.check_run_count(n_runs, _MOST_CELLS // len(names))
    spread = "random-cd" if n_runs * len(names) <= _MOST_TO_SPREAD else None
    probabilities = qmc.LatinHypercube(len(names), optimization=spread, rng=rng).random(n_runs)
    columns = map(_column, names, distributions.values(), probabilities.T)
    return pd.DataFrame(dict(zip(distributions, columns, strict=True)))


def _column(name: str, given: Any, probabilities: np.ndarray) -> np.ndarray:
    """Words are a category's levels. So are more than two numbers, which no range has."""
    weighted = isinstance(given, Mapping)
    items = [] if hasattr(given, "cdf") else listed_values(given.keys() if weighted else given)
    if any(isinstance(item, str | bool | np.bool_) for item in items) or len(items) > 2:
        places = dict(enumerate(map(given.get, items))) if weighted else dict.fromkeys(range(len(items)), 1)
        return pd.Series(items).to_numpy()[
            Condition.of(Column(name), places).distribution.icdf(probabilities).astype(int)
        ]
    distribution = Condition.of(Column(name), given).distribution
    values = distribution.icdf(probabilities)
    if isinstance(distribution, DiscreteDistribution):
        return values if (values % 1).any() else values.astype(int)
    (low, high), bulk = distribution.icdf(np.array([[0, 1], [0.25, 0.75]]))
    return round_settings(values, np.ptp(bulk) / max(1, len(values) / 100), low).clip(low, high)


# The next runs: those that would teach a model most, or lead it to the optimum.

_MOST_RUNS = 1000
_CANDIDATES, _REFERENCE = 3000, 2048
_PASSES, _MOST_EXCHANGES = 3, 300
_UNRESOLVED = 0.03  # The share of the doubt at a point that a run there is taken to leave.
_ROOM = 0.3  # That runs keep between them if they can, in steps of a grid of all the rows.
_MINIMA, _NEIGHBOURS, _RADII = 6, 50, (0.1, 0.03, 0.01)  # Candidates near minima, in shares of the ranges.
_APART = 0.003  # Of a range. Runs that are nearer in every input count as the same.
_BOLDNESS = (1, 1, 2, 4)  # On the draws' deviations, by turns: few runs make a model too sure.
_ELSEWHERE = 1e-6  # The weight of the rest of the function, which decides if all draws agree on the optimum.
_WELL_KNOWN = 0.05  # The share of points that have less doubt than one which has been run.


def suggest_runs(model: Model, n_runs: int, goal: str) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """The runs' inputs, and warnings. An optimum is that of a model of one target."""
    if goal not in GOALS:
        raise unknown_choice_error("goal", str(goal), GOALS)
    limits.check_run_count(n_runs, _MOST_RUNS)
    if not model.components[0].posterior:
        raise InputError("Only model=product knows where it is in doubt, and so can suggest runs.")
    with threadpool_limits(1):
        planner = _Planner(model, n_runs, np.random.default_rng(model.space.n_rows))
        x = planner.informative() if goal == "indices" else planner.promising(1 if goal == "min" else -1)
    few = (
        [Diagnostic("fewer_runs", f"Only {len(x)} distinct runs were found, and not {n_runs}.")]
        if len(x) < n_runs
        else []
    )
    return model.space.as_table(x), [*few, *check_planning(model)]


def runs_to_csv(runs: pd.DataFrame, model: Model) -> bytes:
    """The runs as the fitted table has its own, with the results empty."""
    return (model.options.layout or CsvLayout([*runs, *model.target_names])).format_runs(runs)


@dataclass(frozen=True)
class _PosteriorCovariance:
    """The posterior's covariance, as the draws' deviations. A run shrinks them whatever its result."""

    deviations: Float[np.ndarray, "candidates draws"]
    of_interest: Float[np.ndarray, "quantities draws"]  # The deviations of what is to be learned.

    def variance_reductions(self, planned: Sequence[int]) -> PerRow:
        """What one more run takes off their mean variance: cov(run, quantity)² / var(run) (Cohn 1996)."""
        d = self.deviations[planned]
        left = self.deviations @ np.linalg.inv(np.eye(d.shape[1]) + d.T / self.nugget[planned] @ d)
        return (left @ self._gram * left).sum(axis=1) / ((left * self.deviations).sum(axis=1) + self.nugget)

    @cached_property
    def _gram(self) -> Float[np.ndarray, "draws draws"]:
        return self.of_interest.T @ self.of_interest / self.of_interest.size

    @cached_property
    def nugget(self) -> PerRow:
        """In place of the noise, which is mostly misfit if runs are few, and would crowd them together."""
        return _UNRESOLVED * (self.deviations**2).sum(axis=1) + 1e-200


@dataclass(frozen=True)
class _Planner:
    model: Model
    n_runs: int
    rng: np.random.Generator

    def informative(self) -> Points:
        """The runs that say most of the function, over the inputs' distribution."""
        space = self.model.space
        drawn = space.at_quantiles(self.rng.random((self._n_candidates, len(space.inputs))))
        x = self._allowed(np.unique(settable(self.model, drawn), axis=0))
        reference = self._allowed(space.sample(_REFERENCE))
        doubts = [
            _PosteriorCovariance(one.posterior_deviations(x), size * one.posterior_deviations(reference))
            for one, size in zip(self.model.components, self._sizes(reference), strict=True)
        ]
        return x[self._chosen(x, doubts, _ROOM * (space.n_rows + self.n_runs) ** (-1 / x.shape[1]), [])]

    def promising(self, sign: int) -> Points:
        """The model's optimum, and the runs that say most of how it compares with the draws' own optima
        (after Nguyen et al. 2017, predictive variance reduction search)."""
        model = self.model
        search, anywhere = CoordinateSearch(model), scattered(model, self._n_candidates, self.rng)
        near = self._around(search.find_minima(np.positive if sign > 0 else np.negative))
        x = self._allowed(np.unique(settable(model, np.vstack([near, anywhere])), axis=0))
        f = sign * model.component.evaluate(x)
        d = model.component.posterior_deviations(x)
        usual = model.component.posterior_deviations(anywhere)
        best, rivals = int(f.argmin()), (f[:, None] + np.resize(_BOLDNESS, d.shape[1]) * d).argmin(axis=0)
        doubt = _PosteriorCovariance(d, np.vstack([d[rivals] - d[best], _ELSEWHERE * usual]))
        # An optimum in a corner stays where it is, and so does any other if runs come singly. With little
        # doubt left there, it has been run.
        is_corner = all(
            value in (one.distribution.low, one.distribution.high, *one.distribution.choices)
            for one, value in zip(model.inputs, x[best], strict=True)
        )
        share = 0.5 if is_corner else _WELL_KNOWN * (self.n_runs == 1)
        if (
            share
            and d[best].std() < np.quantile(usual.std(axis=1), share)
            and (others := self._differ(x, x[best], _APART)).any()
        ):
            return x[others][self._chosen(x[others], [replace(doubt, deviations=d[others])], _APART, [])]
        return x[self._chosen(x, [doubt], _APART, [best])]

    def _chosen(
        self, x: Points, doubts: Sequence[_PosteriorCovariance], room: float, settled: list[int]
    ) -> list[int]:
        """One run after another, each the best given the others. Then each in turn is chosen anew.

        A run keeps this share of the ranges between it and the others, as long as any can.
        """
        planned, n_free = list[int](), min(self.n_runs, len(x)) - len(settled)
        neighbours = sum((~self._differ(x, x[run], room) for run in settled), np.zeros(len(x), int))
        for _ in range(n_free + min(_PASSES * n_free, _MOST_EXCHANGES)):
            if len(planned) == n_free:
                neighbours -= ~self._differ(x, x[planned.pop(0)], room)
            gains = np.sum([doubt.variance_reductions(settled + planned) for doubt in doubts], axis=0)
            planned.append(
                int(np.lexsort([-gains, neighbours, np.isin(range(len(x)), settled + planned)])[0])
            )
            neighbours += ~self._differ(x, x[planned[-1]], room)
        return settled + planned

    def _around(self, minima: Points) -> Points:
        """These, and clouds of points about the best few that lie apart."""
        centres = [one for n, one in enumerate(minima) if self._differ(minima[:n], one, _RADII[0]).all()]
        steps = self.rng.normal(size=(len(_RADII), _NEIGHBOURS, len(self._widths))) * self._widths
        cloud = np.vstack(list(map(np.multiply, _RADII, steps)))
        return np.vstack([minima, *(centre + cloud for centre in centres[:_MINIMA])])

    def _differ(self, x: Points, point: np.ndarray, share: float) -> Bool[np.ndarray, " rows"]:
        """In a category, or by more than this share of a number's range."""
        return (np.abs(x - point) > share * self._widths).any(axis=1)

    def _sizes(self, x: Points) -> Iterable[float]:
        """A factor on each component. Several targets count alike, and a curve's components by size."""
        if self.model.curve:
            return np.linalg.norm(self.model.weights, axis=1)
        return [
            (part.component.evaluate(x).var() + part.typical_error**2 + 1e-200) ** -0.5
            for part in self.model.parts
        ]

    def _allowed(self, x: Points) -> Points:
        if (failed := in_any_region(self._failures, x)).all():
            raise InputError(
                "Under these conditions, every run would lie where runs have failed. Widen them."
            )
        return x[~failed]

    @cached_property
    def _failures(self) -> set[Region]:
        return {region for space in self.model.spaces for region in space.failures}

    @cached_property
    def _widths(self) -> np.ndarray:
        return np.array(
            [
                0 if one.column.levels else one.distribution.high - one.distribution.low
                for one in self.model.inputs
            ]
        )

    @property
    def _n_candidates(self) -> int:
        return _CANDIDATES + 2 * self.n_runs
