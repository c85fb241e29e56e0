"""Find the setting of the inputs at which the prediction is lowest, highest, or nearest to a given value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.anova.naming import quote_name
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Subset
from nanova.data.screening.failures import read_settings
from nanova.data.subject_to import LinearLimit
from nanova.inference.posterior import LEVEL
from nanova.model.model import Model
from nanova.questions.constrained_search import MAX_RISK, ConstrainedSearch
from nanova.questions.design_problem import DesignProblem, Goal, cost_of
from nanova.questions.feasible import FeasibleSearch
from nanova.questions.known_runs import best_run
from nanova.questions.limit_status import (
    InfeasibleError,
    LimitStatus,
    check_certainty,
    predict_sum,
    require_limits_met,
    status_of_run,
)
from nanova.questions.search import CoordinateSearch

_RESULT_NAMES = ("prediction", "low", "high")
_N_PROFILE_POINTS = 17
# These are multiples of the span of the predictions.
_NEGLIGIBLE = 0.02  # An input that can move the prediction no further hardly matters.
_NEAR = 0.003  # A point whose prediction is this near a goal is worth polishing.
_HIT = 0.0002  # One that is this near has met it.
_FAR = 1000  # A goal is moved in to this distance, so that round-off does not drown the differences.


@dataclass(frozen=True)
class Optimum:
    """The best setting of the inputs, and how much each of them matters there.

    Attributes
    ----------
    problem
        With one goal.
    point
        The setting of each input. A random one is at its median.
    interval
        The prediction there, and the lower and upper bounds of its prediction interval. With random inputs
        these are of the goal: the mean, made worse by the spread.
    swings
        How far each input alone can move that prediction from there, in the target's units.
    span
        The highest less the lowest prediction, over all the settings that were tried.
    statuses
        How the point stands to each constraint.
    constrained
        The inputs that clearly move some constraint which is reached there.
    run
        If the point is a run of a study, its inputs and outputs. They stand in for the predictions.
    rival
        The model's own optimum, if it predicts a clear gain over that run, and is not sure of it.
    """

    problem: DesignProblem
    point: Float[np.ndarray, " inputs"]
    interval: list[float]
    swings: Float[np.ndarray, " inputs"]
    span: float
    statuses: Sequence[LimitStatus] = ()
    constrained: Subset = ()
    run: pd.Series | None = None
    rival: Self | None = None

    @classmethod
    @threadpool_limits.wrap(1)
    def find(cls, problem: DesignProblem, runs: pd.DataFrame | None = None) -> Self:
        """Search the ranges of the training rows, or those of the conditions that the model is under.

        It keeps to how the inputs go together, and out of where runs probably crash. If a study's `runs` are
        exact, the best of them is the answer, unless the model is sure of a better one.

        Raises
        ------
        InfeasibleError
            If no setting keeps to the constraints.
        """
        run = None if runs is None else best_run(problem, runs)
        if run is None:
            return cls._find_by_model(problem)
        verified = cls._at_run(problem, run)
        try:
            predicted = cls._find_by_model(problem)
        except InfeasibleError:
            return verified
        gains = cost_of(np.array(verified.interval), verified.goal) - cost_of(
            np.array(predicted.interval), verified.goal
        )
        if gains.min() > _HIT * predicted.span and not predicted._prediction_warnings:
            return predicted
        return replace(verified, rival=predicted if gains[0] > _NEGLIGIBLE * predicted.span else None)

    @classmethod
    def _find_by_model(cls, problem: DesignProblem) -> Self:
        if problem.subject_to or problem.random:
            return cls._find_within_limits(problem)
        optimum = cls._find_freely(problem)
        may_crash = problem.crash_risk(optimum.point[None]) > MAX_RISK
        return cls._find_within_limits(problem) if may_crash else optimum

    @classmethod
    def _find_freely(cls, problem: DesignProblem) -> Self:
        """A single network can be searched along whole lines at once."""
        model = problem.goal_model
        (goal,) = problem.goals.values()
        search = FeasibleSearch(model)
        if isinstance(goal, str):
            loss = np.positive if goal == "min" else np.negative
            minima = search.nearest_settings(search.find_minima(loss))
            point = minima[loss(model.component.evaluate(minima)).argmin()]
        else:
            point = _hit_goal(search, goal)

        to_predictions = model.target.to_predictions
        profiles = [to_predictions(search.predict_along(point[None], k)[0]) for k in range(len(point))]
        swings = np.array([np.ptp(profile) for profile in profiles])
        span = np.ptp(np.concatenate([to_predictions(search.random_values), *profiles]))
        return cls(problem, point, model.interval(point[None], LEVEL).ravel().tolist(), swings, float(span))

    @classmethod
    def _find_within_limits(cls, problem: DesignProblem) -> Self:
        search, point = ConstrainedSearch(problem).find_reliable()
        limits = require_limits_met(search, point)
        ((name, goal),) = problem.goals.items()
        sign = -1 if goal == "max" else 1
        objective = LinearLimit(name, {name: sign}, 0)
        plain = problem if isinstance(goal, str) else replace(problem, spread=0)
        low, value, high = np.sort(sign * predict_sum(plain, objective, point)).tolist()
        return cls._explore(search, point, [value, low, high], limits)

    @classmethod
    def _at_run(cls, problem: DesignProblem, run: pd.Series) -> Self:
        search = ConstrainedSearch(problem)
        (point,) = read_settings(pd.DataFrame([run]), problem.model.columns)
        interval = [float(run[next(iter(problem.goals))])] * 3
        return replace(cls._explore(search, point, interval, status_of_run(search, run)), run=run)

    @classmethod
    def _explore(
        cls, search: ConstrainedSearch, point: np.ndarray, interval: list[float], limits: list[LimitStatus]
    ) -> Self:
        """Move each input alone from a point, to see what it does to the goal and to the limits."""
        problem = search.problem
        (name,) = problem.goals
        grids = CoordinateSearch(problem.goal_model, n_settings=_N_PROFILE_POINTS).grids
        is_reached = search.measure(point[None])[1][0, :-1] > -_NEGLIGIBLE
        swings, constrained = np.zeros(len(point)), []
        for k in problem.settable:
            x = np.tile(point, (len(grids[k]), 1))
            x[:, k] = grids[k]
            swings[k] = np.ptp(search.coarse.values(x)[name].mean(axis=1))
            margins = search.measure(x, coarse=True)[1][:, :-1]
            if (np.r_[np.ptp(margins, axis=0)[is_reached], margins.ravel()] > _NEGLIGIBLE).any():
                constrained.append(k)
        constrained += [k for equation in problem.feasible.equations for k in equation.inputs]
        span = max(np.ptp(search.random_outcome.costs), swings.max())
        return cls(problem, point, interval, swings, float(span), limits, tuple(constrained))

    @property
    def model(self) -> Model:
        """That of the goal's target."""
        return self.problem.goal_model

    @property
    def goal(self) -> Goal:
        """It is "min", "max", or the value that the prediction is to have."""
        return next(iter(self.problem.goals.values()))

    @property
    def crash_probability(self) -> float:
        """The probability that a run at the point gives no result."""
        return self.problem.crash_probability(self.point[None]).item() if self.run is None else 0.0

    @property
    def negligible_inputs(self) -> list[str]:
        """The names of the inputs that are free to vary, and hardly matter at the optimum."""
        return [
            self.model.names[k]
            for k in self.problem.settable
            if self.swings[k] <= _NEGLIGIBLE * self.span
            and not (self.model.inputs[k].distribution.is_fixed or k in self.constrained)
        ]

    @property
    def warnings(self) -> list[Diagnostic]:
        """The reasons to distrust the optimum."""
        prediction = self.interval[0]
        warnings = []
        if (
            not isinstance(self.goal, str)
            and abs(prediction - self.goal) > _HIT * self.span
            and not self.problem.spread
        ):
            message = f"No setting reaches {self.goal:.10g}. The nearest prediction is {prediction:.6g}."
            warnings.append(Diagnostic("goal_unreached", message))
        if self.rival:
            message = (
                f"The model predicts {self.rival.interval[0]:.6g} at another setting, but is not sure of "
                "that or of the constraints there. More runs would tell."
            )
            warnings.append(Diagnostic("optimum_uncertain", message))
        return warnings + (self._prediction_warnings if self.run is None else [])

    @property
    def _prediction_warnings(self) -> list[Diagnostic]:
        """The warnings about the predictions at the point."""
        model, prediction = self.model, self.interval[0]
        warnings = self.problem.check_design(self.point, self.negligible_inputs)
        warnings += check_certainty(self.statuses)
        evaluation = model.assessment.evaluation
        if evaluation and evaluation.scatter.observed.min() >= 0 and prediction < -_NEAR * self.span:
            message = f"The prediction is negative, and no row's {model.response.name!r} is."
            warnings.append(Diagnostic("negative_prediction", message))
        return warnings

    def to_series(self) -> pd.Series:
        """List the settings, then `prediction`, `low` and `high`, and then the targets that have limits.

        An input or a target with one of those three names is quoted.
        """
        table = self.problem.tabulate(self.point[None])
        if self.run is not None:
            table[list(self.problem.parts)] = self.run[list(self.problem.parts)].tolist()
        cells = {
            quote_name(name) if name in _RESULT_NAMES else name: column.tolist()[0]
            for name, column in table.items()
            if name not in self.problem.goals
        }
        names = list(cells)
        n_settings = len(self.problem.settable)
        cells |= dict(zip(_RESULT_NAMES, self.interval, strict=True))
        cells = {name: cells[name] for name in [*names[:n_settings], *_RESULT_NAMES, *names[n_settings:]]}
        target = self.model.response.name
        title = f"{self.goal} of {target}" if isinstance(self.goal, str) else f"{target} = {self.goal:.10g}"
        if self.negligible_inputs:
            title += f"; hardly matter here: {', '.join(self.negligible_inputs)}"
        series = pd.Series(cells, name=title)
        series.attrs["hardly_matter"] = self.negligible_inputs
        series.attrs["constraints"] = [limit._asdict() for limit in self.statuses]
        series.attrs["crash_probability"] = self.crash_probability
        series.attrs["run"] = None if self.run is None else self.run.name
        return series


def _hit_goal(search: CoordinateSearch, goal: float) -> np.ndarray:
    """Find the point with the narrowest interval among those that meet the goal, or else the nearest miss."""
    model = search.model
    predictions = model.target.to_predictions(search.random_values)
    span = np.ptp(predictions)
    goal = np.clip(goal, predictions.min() - _FAR * span, predictions.max() + _FAR * span)

    def squared_error(f: np.ndarray) -> np.ndarray:
        return (model.target.to_predictions(f) - goal) ** 2

    minima = search.nearest_settings(search.find_minima(squared_error))
    errors = squared_error(model.component.evaluate(minima))
    _, low, high = model.interval(minima, LEVEL)[..., 0]
    is_near = errors <= (_NEAR * span) ** 2
    for point in minima[is_near][np.argsort((high - low)[is_near])]:
        polished = search.nearest_settings(search.polish(point, squared_error)[None])
        if squared_error(model.component.evaluate(polished)) <= (_HIT * span) ** 2:
            return polished[0]
    return minima[errors.argmin()]
