"""The setting at which the prediction is lowest, highest, or nearest to a goal."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.anova.naming import quote_name
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.inference.posterior import LEVEL
from nanova.model.model import Model
from nanova.questions.extrapolation import about_point
from nanova.questions.search import CoordinateSearch, settable

_RESULTS = ("prediction", "low", "high")
_HARDLY = 0.02  # Of the span of the predictions.
_FAR = 1000  # Spans. A goal is moved in to there, so that its distance does not drown the differences.
_NEAR, _HIT = 0.003, 0.0002  # Of the same. A point so near a goal is polished, and then has met it.


@dataclass(frozen=True)
class Optimum:
    model: Model
    point: np.ndarray
    swings: np.ndarray  # How far each input alone can move the prediction from there, in the target's units.
    span: float  # Of the predictions, over all the settings.
    goal: str | float

    @classmethod
    @threadpool_limits.wrap(1)
    def find(cls, model: Model, goal: str | float) -> Self:
        search = CoordinateSearch(model)
        if goal in ("min", "max"):
            x = settable(model, search.find_minima(np.positive if goal == "min" else np.negative))
            values = model.component.evaluate(x)
            point = x[values.argmin() if goal == "min" else values.argmax()]
        elif isinstance(goal, Real) and isfinite(goal):
            point = _surest_hit(search, float(goal))
        else:
            raise InputError(f"The goal is {goal!r}. It must be 'min', 'max', or a number to hit.")

        lines = [
            model.target.to_predictions(search.predict_along(point[None], k)[0]) for k in range(len(point))
        ]
        span = np.ptp(np.concatenate([model.target.to_predictions(search.random_values), *lines]))
        return cls(model, point, np.array(list(map(np.ptp, lines))), float(span), goal)

    @cached_property
    def negligible_inputs(self) -> list[str]:
        """The inputs that are free, and hardly matter there."""
        both = zip(self.model.inputs, self._matters, strict=True)
        return [entry.column.name for entry, matters in both if not (matters or entry.distribution.is_fixed)]

    @cached_property
    def interval(self) -> list[float]:
        return self.model.interval(self.point[None], LEVEL).ravel().tolist()

    @property
    def warnings(self) -> list[Diagnostic]:
        fixed = [entry.distribution.is_fixed for entry in self.model.inputs]
        found = list(about_point(self.model, self.point, np.flatnonzero(self._matters | fixed).tolist()))
        if (
            not isinstance(self.goal, str)
            and abs((reached := self.interval[0]) - self.goal) > _HIT * self.span
        ):
            found.insert(
                0,
                Diagnostic(
                    "goal_unreached",
                    f"No setting reaches {self.goal:.10g}. The nearest prediction is {reached:.6g}.",
                ),
            )
        evaluation = self.model.assessment.evaluation
        if evaluation and evaluation.scatter.observed.min() >= 0 and self.interval[0] < -_NEAR * self.span:
            found.append(
                Diagnostic(
                    "negative_prediction",
                    f"The prediction is negative, and no row's {self.model.response.name!r} is.",
                )
            )
        return found

    def to_series(self) -> pd.Series:
        """An input that has the name of a result is quoted."""
        settings = {
            quote_name(name) if name in _RESULTS else name: column.tolist()[0]
            for name, column in self.model.space.as_table(self.point[None]).items()
        }
        name = (
            f"{self.goal} of {self.model.response.name}"
            if isinstance(self.goal, str)
            else f"{self.model.response.name} = {self.goal:.10g}"
        )
        series = pd.Series(settings | dict(zip(_RESULTS, self.interval, strict=True)))
        series.attrs["hardly_matter"] = self.negligible_inputs
        return series.rename(
            name + f"; hardly matter here: {', '.join(self.negligible_inputs)}" * bool(self.negligible_inputs)
        )

    @property
    def _matters(self) -> np.ndarray:
        return self.swings > _HARDLY * self.span


def _surest_hit(search: CoordinateSearch, goal: float) -> np.ndarray:
    """Many settings meet a goal. This is the one with the narrowest interval, among those that were found."""
    model = search.model
    reach = np.ptp(seen := model.target.to_predictions(search.random_values))
    wanted = np.clip(goal, seen.min() - _FAR * reach, seen.max() + _FAR * reach)

    def miss(f: np.ndarray) -> np.ndarray:
        return (model.target.to_predictions(f) - wanted) ** 2

    x = settable(model, search.find_minima(miss))
    _, low, high = model.interval(x, LEVEL)[..., 0]
    near = np.flatnonzero(miss(model.component.evaluate(x)) <= (_NEAR * reach) ** 2)
    for point in x[near[np.argsort((high - low)[near])]]:
        polished = settable(model, search.polished(point, miss)[None])
        if miss(model.component.evaluate(polished)) <= (_HIT * reach) ** 2:
            return polished[0]
    return x[miss(model.component.evaluate(x)).argmin()]
