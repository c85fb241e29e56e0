"""The report's section on the target's distribution: a histogram, and what limits or conditions add."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from nanova.base.diagnostics import Diagnostic
from nanova.model.input_distribution import latin_hypercube
from nanova.model.model import Model
from nanova.questions import distribution
from nanova.questions.distribution import LimitEvent, Probability, describe_noise, find_drivers
from nanova.questions.extrapolation import check_sampling
from nanova.questions.monte_carlo import MonteCarloSample
from nanova.reporting.text.numbers import resolved

_POINTS, _BARS, _TICKS = 6000, 48, 6
_TAIL = 0.001  # That the histogram leaves out at either end.


@dataclass(frozen=True)
class Distribution:
    y: np.ndarray
    noise: bool
    warnings: list[Diagnostic]
    limits: LimitEvent | None = None
    probability: Probability | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, limits: LimitEvent | None) -> Self:
        """Intervals take seconds, which every fit would have to wait. So only a question gets them."""
        warnings = list(check_sampling(model))
        if not (limits or model.space.conditions):
            outcomes = MonteCarloSample.at_quantiles(
                model, latin_hypercube(_POINTS, len(model.inputs) + 1), noise=True
            )
            return cls(outcomes.y, outcomes.noise, warnings)
        summary = distribution.estimate_summary(model, noise=True)
        tables = {
            "distribution": distribution.summary_table(summary)
            .reset_index()
            .assign(noise=summary.noise, sampling_error=summary.sampling_error)
        }
        if not limits:
            return cls(summary.sample.y, summary.noise, warnings, tables=tables)
        found = distribution.estimate_probability(model, limits, noise=True)
        result, outcomes = Probability.from_estimate(found), found.sample
        tables["probability"] = pd.DataFrame([vars(limits) | result._asdict() | vars(result)])
        tables["drivers"] = find_drivers(model, outcomes.x, limits.occurs(outcomes.y))
        return cls(
            outcomes.y,
            found.noise,
            [*warnings, *distribution.check_limits(found, limits)],
            limits,
            result,
            tables,
        )

    @property
    def answer(self) -> str | None:
        """To follow the target's name."""
        if not (self.limits and self.probability):
            return None
        value, low, high = self.probability
        if value in (0, 1):
            size = f"above {_rare(low)}" if value else f"below {_rare(high)}"
        else:
            size = f"of {_rare(value, high - low)}"
            if high > low:
                size += f" (90% interval: {_rare(low, high - low)} to {_rare(high, high - low)})"
        return f"is {self.limits.in_words()} with a probability {size}, {describe_noise(self.noise)}."

    def values(self) -> dict[str, Any]:
        """For the template. Places are percentages of the histogram's width."""
        first, low, median, high, last = np.quantile(self.y, [_TAIL, 0.05, 0.5, 0.95, 1 - _TAIL])
        limits, width = self.limits.thresholds if self.limits else [], (last - first) or abs(median) or 1.0
        near = [limit for limit in limits if first - width <= limit <= last + width]
        start, end = min([first, *near]) - width / 40, max([last, *near]) + width / 40
        edges = np.linspace(start, end, _BARS + 1)
        if not (self.y % 1).any():  # Each bar has as many whole numbers as the next.
            step = np.ceil((end - start) / _BARS)
            edges = np.arange(np.ceil(start) - 0.5, end + step, step)
        elif near:  # So that it cuts no bar.
            edges += near[0] - edges[np.abs(edges - near[0]).argmin()]
        start, end = edges[[0, -1]]
        counts = np.histogram(self.y, edges)[0]
        passed = np.histogram(self.y[self.limits.occurs(self.y)] if self.limits else [], edges)[0]

        def placed(values: Any) -> list[tuple[float, str]]:
            return [
                (round(100 * (v - start) / (end - start), 2), f"{v:z,.10g}")
                for v in values
                if start <= v <= end
            ]

        return vars(self) | {
            "answer": self.answer,
            "bars": (100 * np.c_[counts, passed] / counts.max()).round(1).tolist(),
            "ticks": placed(MaxNLocator(_TICKS, steps=[1, 2, 5, 10]).tick_values(start, end)),
            "marks": placed(limits),
            "quantiles": [resolved(value, width) for value in (low, median, high)],
            "in_units": lambda value: resolved(value, width / 10),
            "rare": _rare,
            "tables": {name: table.to_dict("records") for name, table in self.tables.items()},
        }


def _rare(probability: float, width: float = 1) -> str:
    """A percentage, with three digits of it or of the rest, and enough to show an interval of this width."""
    scale = np.fmin(min(probability, 1 - probability), 10 * width)
    return f"{probability:.{max(0, int(-np.floor(np.log10(scale)))) if scale else 0}%}"
