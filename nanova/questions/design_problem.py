"""What a design is to achieve: goals for some targets, within limits, while some inputs stay random.

With random inputs, a target has a distribution at each design. A goal or a limit then concerns its mean, made
worse by `spread` standard deviations. A limit on a probability is replaced by a limit in a scenario: the
likeliest values of the random inputs at which the target has its critical quantile. The scenarios are renewed
as the design moves (Du & Chen 2004, sequential optimisation and reliability assessment).
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy  # It loads `stats` on first use.
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.conditions import as_list
from nanova.data.subject_to import ChanceLimit, Limit, LinearLimit, linear_among, parse_limits
from nanova.inference.posterior import thin_draws
from nanova.io.names import resolve_ignoring_unit, resolve_input_index
from nanova.model.model import Model
from nanova.model.noise import has_noise, posterior_deviations
from nanova.model.per_target import merge_remarks
from nanova.questions.extrapolation import check_point
from nanova.questions.feasible import FeasibleSet
from nanova.questions.importance import Scores, adapt_proposal, find_design_point, upper_quantile
from nanova.questions.monte_carlo import RandomInputs

Goal = str | float  # "min", "max", or a value to hit.
Values = Mapping[str, Float[np.ndarray, "designs samples draws"]]

N_DRAWS = 96
_N_SAMPLES = 512  # Of the random inputs.
_N_TAIL_POINTS = 2**14
_SAFETY = 0.96  # The share of a probability's limit that is aimed at, to leave room for the sampling error.
_SAME_MODE = 0.7  # The cosine between two scenarios, above which the newer one replaces the older.


class Outcome(NamedTuple):
    """How some designs do. The last axis has the posterior's draws, or only the fitted model.

    Attributes
    ----------
    costs
        For each goal. Lower is better.
    margins
        For each limit and each scenario. A design keeps to it where this is at most 0.
    """

    costs: Float[np.ndarray, "designs goals draws"]
    margins: Float[np.ndarray, "designs limits draws"]


class Scenario(NamedTuple):
    """The normal `scores` of the random inputs and the noise, at which a `limit` is imposed."""

    limit: ChanceLimit
    scores: Float[np.ndarray, " random+1"]


@dataclass(frozen=True)
class DesignProblem:
    """An optimisation problem about a model. A design is a whole row, whose random inputs are ignored.

    Attributes
    ----------
    model
        With all its targets.
    goals
        By target.
    subject_to
        All the constraints.
    random
        The inputs that keep their distribution.
    spread
        The number of standard deviations that are added to a mean.
    scenarios
        They stand for the limits on a probability.
    n_samples
        Of the random inputs.
    """

    model: Model
    goals: Mapping[str, Goal]
    subject_to: Sequence[Limit] = ()
    random: Subset = ()
    spread: float = 0.0
    scenarios: Sequence[Scenario] = ()
    n_samples: int = _N_SAMPLES

    @classmethod
    def parse(
        cls, model: Model, goals: Mapping[Any, Any], subject_to: Any = (), random: Any = (), spread: Any = 0
    ) -> Self:
        """Check what a user has stated. The key None among the `goals` is the only target."""
        goals = {_resolve_target(model, name): _check_goal(goal) for name, goal in goals.items()}
        indices = sorted({resolve_input_index(name, model.names) for name in as_list(random or ())})
        if not (isinstance(spread, Real) and 0 <= float(spread) < np.inf):
            raise InputError(f"spread={spread!r} must be a number from 0 up.")
        if spread and not indices:
            raise InputError("spread counts the scatter that random inputs cause. Name those as random.")
        if len(indices) == len(model.inputs):
            raise InputError("Every input is random, so none is left to choose.")
        names = [*model.names, *_distinct_targets(model)]
        limits = parse_limits(
            subject_to, names, lambda name: resolve_ignoring_unit(name, names, "input or target")
        )
        problem = cls(model, goals, limits, tuple(indices), float(spread))
        for limit in limits:
            problem._check_limit(limit)
        return problem

    def _check_limit(self, limit: Limit) -> None:
        if categories := [
            each.name for each in self.model.columns if each.levels and each.name in limit.names
        ]:
            fault = f"{categories[0]!r} is categorical. Fix it, or list its levels, as a condition"
        elif isinstance(limit, ChanceLimit) and limit.names[0] not in self.parts:
            fault = "A probability is that of a target"
        elif isinstance(limit, ChanceLimit) and not (self.random or has_noise(self.parts[limit.names[0]])):
            fault = "Nothing is random. Name the inputs that keep their distribution as random"
        elif isinstance(limit, LinearLimit) and limit.is_equation and limit not in self.input_limits:
            fault = "An equation may only tie inputs that can be set. For anything else, give a band"
        else:
            return
        raise InputError(f"Cannot use the constraint {limit.text!r}. {fault}.")

    @cached_property
    def parts(self) -> dict[str, Model]:
        """The model of each target that a goal or a limit names."""
        named = [*self.goals, *(name for limit in self.subject_to for name in limit.names)]
        targets = _distinct_targets(self.model)
        return {name: self.model.select(targets[name]) for name in dict.fromkeys(named) if name in targets}

    @cached_property
    def goal_model(self) -> Model:
        """The model whose ranges are searched: that of the first goal."""
        return next(iter(self.parts.values()), self.model)

    @cached_property
    def settable(self) -> list[int]:
        """The inputs that make up a design."""
        return [k for k in range(len(self.model.inputs)) if k not in self.random]

    @cached_property
    def input_limits(self) -> list[LinearLimit]:
        """The constraints that concern the design alone."""
        return linear_among(self.subject_to, {self.model.names[k] for k in self.settable})

    @cached_property
    def inequalities(self) -> list[LinearLimit]:
        """The linear ones, in the order of an outcome's margins."""
        return [each for each in self.subject_to if isinstance(each, LinearLimit) and not each.is_equation]

    @cached_property
    def chances(self) -> list[ChanceLimit]:
        """The limits on a probability."""
        return [each for each in self.subject_to if isinstance(each, ChanceLimit)]

    @cached_property
    def feasible(self) -> FeasibleSet:
        """The settings that keep to the `input_limits`, with each random input at its median."""
        medians = {k: self.goal_model.inputs[k].distribution.table.icdf(np.array(0.5)) for k in self.random}
        return FeasibleSet(self.goal_model, self.input_limits, medians)

    @property
    def is_smooth(self) -> bool:
        """Whether no input that can vary in a design is discrete."""
        return bool((self.feasible.is_continuous | np.equal(*self.feasible.bounds)).all())

    def evaluate(self, x: Points, *, draws: bool = False) -> Outcome:
        """Compute the costs and the margins of some designs."""
        costs, margins = self.outcome_of(self.values(x, draws=draws))
        for scenario in self.scenarios:
            (name,) = scenario.limit.names
            at_scenario = self.varied(name, x).sample(np.tile(scenario.scores, (len(x), 1))).y
            deviations = self.predict(name, self.in_scenario(x, scenario), draws=draws)
            deviations = deviations - deviations.mean(axis=1, keepdims=True)
            excess = scenario.limit.event.excess({name: at_scenario[:, None] + deviations})
            margins = np.concatenate([margins, excess[:, None]], axis=1)
        return Outcome(costs, margins)

    def outcome_of(self, values: Values) -> Outcome:
        """Compute the costs and the margins of the `inequalities`, from the targets and the inputs."""
        costs = np.stack([self._cost(values[name], goal) for name, goal in self.goals.items()], axis=1)
        margins = np.zeros((len(costs), len(self.inequalities), costs.shape[2]))
        for n, limit in enumerate(self.inequalities):
            margins[:, n] = self.mean_plus_spread(limit.excess(values))
        return Outcome(costs, margins)

    def values(self, x: Points, *, draws: bool = False) -> Values:
        """Compute the targets and the inputs by name, at each design and each sample of the random inputs."""
        rows = self.expand(x)
        shape = len(x), len(rows) // len(x), -1
        values = {name: self.predict(name, rows, draws=draws).reshape(shape) for name in self.parts}
        return values | dict(zip(self.model.names, rows.T.reshape(-1, *shape[:2], 1), strict=True))

    def tabulate(self, x: Points) -> pd.DataFrame:
        """List the settings of some designs, and the mean prediction of each target in `parts`."""
        values = self.values(x)
        means = pd.DataFrame({name: values[name].mean(axis=(1, 2)) for name in self.parts})
        return pd.concat([self.goal_model.space.as_table(x).iloc[:, self.settable], means], axis=1)

    def crash_risk(self, x: Points) -> PerRow:
        """Compute how likely a run at each row is to lack a needed target because of its setting."""
        spaces = {id(part.space.crashes): part.space for part in reversed(self.parts.values())}
        return np.max([space.crash_risk(x) for space in spaces.values()], axis=0)

    def crash_probability(self, x: Points) -> PerRow:
        """Compute how likely a run of each design is to lack a needed target, for any reason."""
        by_target = [part.space.crash_probability(self.expand(x)) for part in self.parts.values()]
        return np.max(by_target, axis=0).reshape(len(x), -1).mean(axis=1)

    def check_design(self, design: np.ndarray, negligible: Collection[str] = ()) -> list[Diagnostic]:
        """Warn where any target's rows do not stand behind a design. `negligible` inputs may be anywhere."""
        exempt = [*negligible, *(self.model.names[k] for k in self.random)]
        return merge_remarks(
            {name: list(check_point(part, design, exempt)) for name, part in self.parts.items()}
        )

    def expand(self, x: Points) -> Points:
        """Repeat each design for all the samples of the random inputs."""
        if not self.random:
            return x
        rows = x.repeat(self.n_samples, axis=0)
        rows[:, self.random] = np.tile(self._samples, (len(x), 1))
        return rows

    def mean_plus_spread(
        self, values: Float[np.ndarray, "designs samples draws"]
    ) -> Float[np.ndarray, "designs draws"]:
        """Add `spread` standard deviations to the mean over the random inputs."""
        return values.mean(axis=1) + (self.spread * values.std(axis=1) if self.spread else 0)

    def varied(self, name: str, x: Points) -> RandomInputs:
        """Return a target with its random inputs and its noise, at one design or at one for each sample."""
        return RandomInputs(self.parts[name], True, self.random, x)

    def in_scenario(self, x: Points, scenario: Scenario) -> Points:
        """Return the designs with their random inputs as a scenario has them."""
        return self.varied(scenario.limit.names[0], x).rows(np.tile(scenario.scores, (len(x), 1)))

    def with_scenarios_at(self, design: np.ndarray) -> Self:
        """Return the problem whose scenarios are exact at this design. Those of other failure modes stay."""
        newest = [Scenario(limit, self._critical_scores(limit, design)) for limit in self.chances]

        def is_replaced(old: Scenario, new: Scenario) -> bool:
            sizes = np.linalg.norm(old.scores) * np.linalg.norm(new.scores)
            return old.limit == new.limit and old.scores @ new.scores >= _SAME_MODE * sizes

        kept = [old for old in self.scenarios if not any(is_replaced(old, new) for new in newest)]
        return replace(self, scenarios=[*newest, *kept])

    def _critical_scores(self, limit: ChanceLimit, design: np.ndarray) -> np.ndarray:
        (name,) = limit.names
        varied = self.varied(name, design[None])

        def excess(z: Scores) -> np.ndarray:
            return limit.event.excess({name: varied.sample(z).y})

        z, weights = adapt_proposal(excess, varied.n_dims, limit.probability).sample(_N_TAIL_POINTS)
        values = excess(z)
        critical = upper_quantile(values, weights, _SAFETY * limit.probability)
        sign = 1 if limit.probability < 0.5 else -1  # The origin must lie outside the event.
        beyond = z[sign * (values - critical) >= 0]
        return find_design_point(lambda z: sign * (excess(z) - critical), beyond, varied.is_continuous)

    def _cost(self, values: np.ndarray, goal: Goal) -> np.ndarray:
        if isinstance(goal, str):
            return self.mean_plus_spread(cost_of(values, goal))
        mean = values.mean(axis=1)
        return self.mean_plus_spread(values) - mean + np.abs(mean - goal)

    def predict(self, name: str, rows: Points, *, draws: bool) -> Float[np.ndarray, "rows draws"]:
        """Compute a target at whole rows. The draws are centred on the fitted model."""
        part = self.parts[name]
        f = part.component.evaluate(rows)[:, None]
        if draws:
            deviations = thin_draws(posterior_deviations(part, rows), N_DRAWS)
            f = f + deviations - deviations.mean(axis=1, keepdims=True)
        return part.target.to_predictions(f)

    @cached_property
    def _samples(self) -> Float[np.ndarray, "samples random"]:
        """Sobol' points, each moved to the middle of its cell."""
        cells = scipy.stats.qmc.Sobol(len(self.random), rng=0).random(self.n_samples) * self.n_samples
        return self.goal_model.space.some_at_quantiles(self.random, (np.floor(cells) + 0.5) / self.n_samples)


def cost_of(values: np.ndarray, goal: Goal) -> np.ndarray:
    """Compute how badly some values of a target meet its goal."""
    return values if goal == "min" else -values if isinstance(goal, str) else np.abs(values - goal)


def _distinct_targets(model: Model) -> dict[str, str]:
    """The targets' names, by names that no input has. In Python, a target may be called as an input is."""
    return {f"predicted {name}" if name in model.names else name: name for name in model.target_names}


def _resolve_target(model: Model, name: Any) -> str:
    if name is None and len(model.targets) > 1:
        raise InputError(
            f"This model has {len(model.targets)} targets. Choose one with target={model.target_names[0]!r}, "
            "with --target on the command line, or in a study file's goal."
        )
    names = model.target_names
    position = 0 if name is None else names.index(resolve_ignoring_unit(name, names, "target"))
    return list(_distinct_targets(model))[position]


def _check_goal(goal: Any) -> Goal:
    if isinstance(goal, str) and goal in ("min", "max"):
        return goal
    if isinstance(goal, Real) and isfinite(goal):
        return float(goal)
    raise InputError(f"The goal is {goal!r}. It must be 'min', 'max', or a number to hit.")
