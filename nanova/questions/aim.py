"""What further runs are for: sharper indices, an optimum, a Pareto front, or the probability of a failure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nanova.base.defaults import GOALS
from nanova.base.errors import InputError, unknown_choice_error
from nanova.model.model import Model
from nanova.questions.design_problem import DesignProblem
from nanova.questions.distribution import LimitEvent


@dataclass(frozen=True)
class Aim:
    """The arguments of `suggest` other than the runs, as the user gave them.

    Attributes
    ----------
    goal
        "indices", "probability", "min", "max", a value to hit, or a dict of the last three by target.
    target
        Which of several is meant.
    subject_to, random, spread
        As for `DesignProblem.parse`.
    above, below
        The limits of a failure.
    """

    goal: Any = "indices"
    target: str | None = None
    subject_to: Any = ()
    random: Any = ()
    spread: float = 0
    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.goal, str) and self.goal not in GOALS:
            raise unknown_choice_error("goal", self.goal, GOALS)
        if self.goal == "probability":
            LimitEvent(self.above, self.below)  # It checks the limits.
            if self.subject_to:
                raise InputError(
                    "A probability is over the inputs' distribution, so it takes no constraints."
                )
        elif self.above is not None or self.below is not None:
            raise InputError(
                "above and below are the limits of goal='probability'. Any other goal takes subject_to."
            )
        if not self.goals and (self.random or self.spread):
            raise InputError(
                f"For the goal {self.goal!r} every input varies, so it takes no random or spread."
            )

    @property
    def goals(self) -> Mapping[str | None, Any]:
        """What is to be optimised, by target. It is empty for the indices and for a probability."""
        if isinstance(self.goal, Mapping) and self.goal:
            return self.goal
        return {} if self.goal in ("indices", "probability") else {self.target: self.goal}

    @property
    def names_target(self) -> bool:
        """Whether it says which targets it is about. If not, it is about all, or the only one."""
        return self.target is not None or isinstance(self.goal, Mapping)

    @property
    def event(self) -> LimitEvent | None:
        """The failure whose probability is sought, if that is the goal."""
        return LimitEvent(self.above, self.below) if self.goal == "probability" else None

    def pose(self, model: Model) -> DesignProblem:
        """Check the names against a model. A probability's target is the only goal of the result."""
        problem = DesignProblem.parse(
            model,
            {self.target: "max"} if self.event else self.goals,
            self.subject_to,
            self.random,
            self.spread,
        )
        if not problem.goals and problem.parts:
            raise InputError("Runs for the indices can keep only to constraints among the inputs.")
        return problem
