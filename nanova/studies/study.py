"""What a study is: its inputs, its aim and its budget. Everything is checked before the first run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy  # It loads its modules on first use.

from nanova.base.errors import InputError
from nanova.data.conditions import as_list, known_levels, names_levels
from nanova.data.dataset import Dataset
from nanova.data.distributions import ScipyDiscrete, ScipyDistribution
from nanova.data.ingest.from_frame import build_datasets
from nanova.data.subject_to import Limit, LinearLimit, parse_limits
from nanova.fitting.planning_model import fit_planning_model
from nanova.io import limits
from nanova.io.names import find_name
from nanova.model.model import Model
from nanova.questions.aim import Aim
from nanova.questions.first_runs import design_runs
from nanova.questions.known_runs import best_run
from nanova.studies.outputs import DEFAULT_OUTPUT

MAX_BUDGET = 2000  # The planning model's time grows with the cube of the runs.
MAX_INPUTS = 100
_WIDENING = 2.6  # Of a random input's normal scores in the first runs, if a rare event is sought.
_MAX_SCORE = 5


@dataclass(frozen=True)
class Study:
    """The question of a study, apart from the simulator that answers it.

    Attributes
    ----------
    distributions, correlation
        Of the inputs, as `design` takes them.
    aim
        What the runs are for.
    outputs
        Those to keep. If there are none, they are all that the simulator gives.
    budget
        The number of runs, with the failed ones.
    batch
        The number of runs that are planned at a time. By default it grows with the study.
    deterministic
        Whether the same inputs always give the same outputs.
    seed
        That of the first runs.
    """

    distributions: Mapping[str, Any]
    correlation: Mapping[tuple[str, str], float] = field(default_factory=dict)
    aim: Aim = field(default_factory=Aim)
    outputs: Sequence[str] = ()
    budget: int | None = None
    batch: int | None = None
    deterministic: bool = True
    seed: int = 0

    @property
    def names(self) -> list[str]:
        """Those of the inputs."""
        return list(self.distributions)

    @cached_property
    def limits(self) -> list[Limit]:
        """The constraints. A name that is neither an input nor a listed output is taken for an output."""
        known = [*self.names, *self.outputs]
        return parse_limits(self.aim.subject_to, known, lambda name: find_name(name, known) or name)

    @cached_property
    def input_limits(self) -> list[LinearLimit]:
        """The constraints that every run keeps to."""
        settable = set(self.names) - {find_name(str(name), self.names) for name in as_list(self.aim.random)}
        return [
            each for each in self.limits if isinstance(each, LinearLimit) and settable.issuperset(each.names)
        ]

    @property
    def declared(self) -> dict[str, Any]:
        """The distributions that the shares refer to. Inputs that a constraint ties have the runs' own."""
        tied = {name for limit in self.input_limits for name in limit.names}
        return {name: stated for name, stated in self.distributions.items() if name not in tied}

    @property
    def categorical(self) -> list[str]:
        """The inputs that have levels."""
        return [name for name, stated in self.distributions.items() if names_levels(stated)]

    @property
    def needed_outputs(self) -> list[str]:
        """Those that the goal or a constraint names."""
        named = [*self.aim.goals, self.aim.target, *(name for limit in self.limits for name in limit.names)]
        return [
            str(name) for name in dict.fromkeys(named) if name is not None and name not in self.distributions
        ]

    @property
    def n_first_runs(self) -> int:
        """The size of the first design. It does not depend on the budget, so that a study can be extended."""
        n_levels = [len(as_list(self.distributions[name])) for name in self.categorical]
        per_input = 4 if self.aim.goal == "indices" else 1.5
        return max(limits.MIN_ROWS, round(per_input * len(self.names)), 2 * max(n_levels, default=0))

    def conditions_on(self, model: Model, *, with_tied: bool) -> dict[str, Any]:
        """Return the distributions of a model's inputs, without the levels that it has not seen."""
        stated = {
            find_name(name, model.names): each
            for name, each in (self.distributions if with_tied else self.declared).items()
        }
        if stated and not any(stated):
            raise InputError(
                f"The model has none of the study's inputs. It has {', '.join(map(repr, model.names))}."
            )
        return {
            column.name: known_levels(column, stated[column.name]) if column.levels else stated[column.name]
            for column in model.columns
            if column.name in stated
        }

    def design(self, n_runs: int, rng: np.random.Generator) -> pd.DataFrame:
        """Fill the inputs' space, as far as the constraints allow."""
        subject_to = list(dict.fromkeys(limit.text for limit in self.input_limits))
        return design_runs(self.distributions, n_runs, rng, self.correlation or None, subject_to)

    def first_runs(self, n_runs: int, rng: np.random.Generator) -> pd.DataFrame:
        """Do the same, but if a rare event is sought, with the random inputs' tails drawn out."""
        has_chance = len(self.limits) > sum(isinstance(limit, LinearLimit) for limit in self.limits)
        random = self.names if self.aim.event else as_list(self.aim.random) if has_chance else []
        widened = {name: _widen(name, self.distributions[name]) for name in self.names if name in random}
        return Study({**self.distributions, **widened}, self.correlation, self.aim, self.outputs).design(
            n_runs, rng
        )

    def datasets(
        self, runs: pd.DataFrame, targets: Sequence[str], distributions: Mapping[str, Any]
    ) -> list[Dataset]:
        """Make a dataset for each target of some finished runs, with these inputs' distributions declared."""
        return build_datasets(
            runs[self.names],
            [runs[name].fillna(np.inf) for name in targets],  # NaN at the end would count as pending.
            categorical=self.categorical,
            distributions=distributions,
            required=self.names,
            correlation=self.correlation,
            deterministic=self.deterministic,
        )

    def best_run(self, runs: pd.DataFrame) -> pd.Series | None:
        """Return the best run that keeps to the limits, if there is one goal and nothing is random."""
        goals = {name or runs.columns[-1]: goal for name, goal in self.aim.goals.items()}
        is_comparable = self.deterministic and not self.aim.random and len(runs.columns) > len(self.names)
        return best_run(runs, goals, self.limits) if is_comparable else None

    def check(self) -> None:
        """Raise an `InputError` for what would stop the study later, by posing its aim to made-up runs."""
        if not (isinstance(self.budget, Integral) and limits.MIN_ROWS <= self.budget <= MAX_BUDGET):
            raise InputError(
                f"The budget is {self.budget!r}. It must be from {limits.MIN_ROWS} to {MAX_BUDGET:,} runs."
            )
        if not (self.batch is None or (isinstance(self.batch, Integral) and self.batch >= 1)):
            raise InputError(f"batch={self.batch!r} must be a whole number from 1 up.")
        if not (
            isinstance(self.distributions, Mapping)
            and all(isinstance(name, str) for name in self.distributions)
        ):
            raise InputError("The distributions must be a dict by name, such as {'load': norm(20, 3)}.")
        if len(self.names) > MAX_INPUTS:
            raise InputError(f"A study has {len(self.names)} inputs, and the limit is {MAX_INPUTS}.")
        if shared := set(self.names) & set(self.outputs):
            raise InputError(f"{shared.pop()!r} is both an input and an output. Rename one.")
        targets = self.outputs or self.needed_outputs or [DEFAULT_OUTPUT]
        rng = np.random.default_rng(0)
        runs = self.first_runs(self.n_first_runs, rng)
        runs = runs.assign(**{name: rng.random(len(runs)) for name in targets})
        self.aim.pose(fit_planning_model(self.datasets(runs, targets, self.distributions), tune=False))


@dataclass(frozen=True)
class _Widened:
    """A `distribution` whose normal scores are stretched."""

    distribution: ScipyDistribution

    def support(self) -> tuple[float, float]:
        low, high = self.distribution.icdf(scipy.special.ndtr([-_MAX_SCORE, _MAX_SCORE]))
        return low, high

    def cdf(self, values: np.ndarray) -> np.ndarray:
        return scipy.special.ndtr(scipy.special.ndtri(self.distribution.cdf(values)) / _WIDENING)

    def ppf(self, probabilities: np.ndarray) -> np.ndarray:
        scores = (_WIDENING * scipy.special.ndtri(probabilities)).clip(-_MAX_SCORE, _MAX_SCORE)
        return self.distribution.icdf(scipy.special.ndtr(scores))


def _widen(name: str, stated: Any) -> Any:
    if not hasattr(stated, "cdf"):
        return stated
    distribution = ScipyDistribution.from_frozen(name, stated)
    return stated if isinstance(distribution, ScipyDiscrete) else _Widened(distribution)
