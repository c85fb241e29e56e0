"""What a study is: its inputs, its aim and its budget. Everything is checked before the first run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from nanova.data.subject_to import ChanceLimit, Limit, LinearLimit, linear_among, parse_limits
from nanova.fitting.planning_model import fit_planning_model
from nanova.io import limits
from nanova.io.names import find_name, resolve_input_index
from nanova.model.model import Model
from nanova.questions.aim import Aim
from nanova.questions.design_problem import DesignProblem
from nanova.questions.first_runs import design_runs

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
    def constraints(self) -> list[Limit]:
        """Those of the aim. A name that is neither an input nor a listed output is taken for an output."""
        known = [*self.names, *self.outputs]
        return parse_limits(self.aim.subject_to, known, lambda name: find_name(name, known) or name)

    @cached_property
    def input_limits(self) -> list[LinearLimit]:
        """The constraints that every run keeps to."""
        return linear_among(self.constraints, set(self.names) - set(self.random))

    @property
    def random(self) -> list[str]:
        """The inputs that cannot be chosen."""
        return [self.names[resolve_input_index(name, self.names)] for name in as_list(self.aim.random)]

    @property
    def lone_output(self) -> str:
        """The name of a simulator's output, if it gives one without a name."""
        if len(self.outputs) == 1:
            return self.outputs[0]
        return "output" if "y" in self.names else "y"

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
        named = [
            *self.aim.goals,
            self.aim.target,
            *(name for limit in self.constraints for name in limit.names),
        ]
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

    def first_runs(self, n_runs: int, rng: np.random.Generator) -> pd.DataFrame:
        """Design the first runs. If a rare event is sought, the random inputs' tails are drawn out."""
        random = []
        if self.aim.event:
            random = self.names
        elif any(isinstance(limit, ChanceLimit) for limit in self.constraints):
            random = self.random
        widened = {name: _widen(name, self.distributions[name]) for name in random}
        subject_to = list(dict.fromkeys(limit.text for limit in self.input_limits))
        return design_runs(
            {**self.distributions, **widened}, n_runs, rng, self.correlation or None, subject_to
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

    def aim_given(self, constants: Mapping[str, float]) -> Aim:
        """Return the aim without the constraints that hold because these outputs never vary."""

        def holds(limit: Limit) -> bool:
            event = limit.event if isinstance(limit, ChanceLimit) else limit
            return set(limit.names).issubset(constants) and event.excess(constants) <= 0

        kept = dict.fromkeys(limit.text for limit in self.constraints if not holds(limit))
        return replace(self.aim, subject_to=list(kept))

    @cached_property
    def problem(self) -> DesignProblem:
        """The aim, posed to a model of made-up runs. It has the names, the ranges and the constraints."""
        targets = self.outputs or self.needed_outputs or [self.lone_output]
        rng = np.random.default_rng(0)
        runs = self.first_runs(self.n_first_runs, rng)
        runs = runs.assign(**{name: rng.random(len(runs)) for name in targets})
        return self.aim.pose(fit_planning_model(self.datasets(runs, targets, self.distributions), tune=False))

    def check(self) -> None:
        """Raise an `InputError` for what would stop the study later."""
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
        _ = self.problem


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
