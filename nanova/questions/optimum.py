"""Find the setting of the inputs at which the prediction is lowest, highest, or nearest to a given value."""

from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.anova.naming import quote_name
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.inference.posterior import LEVEL
from nanova.model.model import Model
from nanova.questions.extrapolation import check_point
from nanova.questions.feasible import FeasibleSearch
from nanova.questions.search import CoordinateSearch

_RESULT_NAMES = ("prediction", "low", "high")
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
    model
        A model of one target.
    goal
        "min", "max", or the value that the prediction is to have.
    point
        The setting of each input.
    interval
        The prediction there, and the lower and upper bounds of its prediction interval.
    swings
        How far each input alone can move the prediction from there, in the target's units.
    span
        The highest less the lowest prediction, over all the settings that were tried.
    """

    model: Model
    goal: str | float
    point: Float[np.ndarray, " inputs"]
    interval: list[float]
    swings: Float[np.ndarray, " inputs"]
    span: float

    @classmethod
    @threadpool_limits.wrap(1)
    def find(cls, model: Model, goal: str | float) -> Self:
        """Search the ranges of the training rows, or those of the conditions that the model is under.

        It keeps to how the inputs go together.
        """
        search = FeasibleSearch(model)
        if goal in ("min", "max"):
            loss = np.positive if goal == "min" else np.negative
            minima = search.nearest_settings(search.find_minima(loss))
            point = minima[loss(model.component.evaluate(minima)).argmin()]
        elif isinstance(goal, Real) and isfinite(goal):
            point = _hit_goal(search, float(goal))
        else:
            raise InputError(f"The goal is {goal!r}. It must be 'min', 'max', or a number to hit.")

        to_predictions = model.target.to_predictions
        profiles = [to_predictions(search.predict_along(point[None], k)[0]) for k in range(len(point))]
        swings = np.array([np.ptp(profile) for profile in profiles])
        span = np.ptp(np.concatenate([to_predictions(search.random_values), *profiles]))
        interval = model.interval(point[None], LEVEL).ravel().tolist()
        return cls(model, goal, point, interval, swings, float(span))

    @property
    def negligible_inputs(self) -> list[str]:
        """The names of the inputs that are free to vary, and hardly matter at the optimum."""
        return [
            entry.column.name
            for entry, swing in zip(self.model.inputs, self.swings, strict=True)
            if swing <= _NEGLIGIBLE * self.span and not entry.distribution.is_fixed
        ]

    @property
    def warnings(self) -> list[Diagnostic]:
        """The reasons to distrust the optimum."""
        model = self.model
        prediction = self.interval[0]
        warnings = []
        if not isinstance(self.goal, str) and abs(prediction - self.goal) > _HIT * self.span:
            message = f"No setting reaches {self.goal:.10g}. The nearest prediction is {prediction:.6g}."
            warnings.append(Diagnostic("goal_unreached", message))
        warnings += check_point(model, self.point, self.negligible_inputs)
        evaluation = model.assessment.evaluation
        if evaluation and evaluation.scatter.observed.min() >= 0 and prediction < -_NEAR * self.span:
            message = f"The prediction is negative, and no row's {model.response.name!r} is."
            warnings.append(Diagnostic("negative_prediction", message))
        return warnings

    def to_series(self) -> pd.Series:
        """List the settings, and then `prediction`, `low` and `high`. An input so named is quoted."""
        settings = {
            quote_name(name) if name in _RESULT_NAMES else name: column.tolist()[0]
            for name, column in self.model.space.as_table(self.point[None]).items()
        }
        target = self.model.response.name
        title = f"{self.goal} of {target}" if isinstance(self.goal, str) else f"{target} = {self.goal:.10g}"
        if self.negligible_inputs:
            title += f"; hardly matter here: {', '.join(self.negligible_inputs)}"
        series = pd.Series(settings | dict(zip(_RESULT_NAMES, self.interval, strict=True)), name=title)
        series.attrs["hardly_matter"] = self.negligible_inputs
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
