"""The report's section on the target's distribution: a histogram, and the probability of passing a limit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from nanova.base.diagnostics import Diagnostic
from nanova.model.input_distribution import latin_hypercube
from nanova.model.model import Model
from nanova.questions import distribution
from nanova.questions.distribution import LimitEvent, Probability
from nanova.questions.extrapolation import check_sampling
from nanova.questions.monte_carlo import MonteCarloSample
from nanova.reporting.text.answers import describe_failure_point, describe_probability
from nanova.reporting.text.numbers import format_probability

_QUICK_POINTS = 6000
_BARS = 48
_TICKS = 6
_TAIL = 0.001  # The share that the histogram leaves out at either end.
_MARGIN = 0.025  # At either end, as a share of the values' range.


@dataclass(frozen=True)
class TargetDistribution:
    """The distribution of the target as the inputs vary, for `distribution.html`.

    Attributes
    ----------
    sample
        The simulated values of the target.
    warnings
        What limits the meaning of the results.
    tables
        By file name: the `distribution`'s statistics, the event's `probability`, and its `drivers`. Each is
        there only if it was estimated.
    limits, probability
        The event that the user asked about, if any, and its probability.
    """

    sample: MonteCarloSample
    warnings: list[Diagnostic]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    limits: LimitEvent | None = None
    probability: Probability | None = None

    @classmethod
    def estimate(cls, model: Model, limits: LimitEvent | None) -> Self:
        """Simulate the target, with noise.

        Intervals take seconds, which every fit would have to wait for. So they are estimated only if the
        user has given limits or conditions.
        """
        warnings = list(check_sampling(model))
        if not (limits or model.space.conditions):
            quantiles = latin_hypercube(_QUICK_POINTS, len(model.inputs) + 1)
            return cls(MonteCarloSample.at_quantiles(model, quantiles, noise=True), warnings)
        summary = distribution.estimate_summary(model, noise=True)
        table = distribution.summary_table(summary).reset_index()
        tables = {"distribution": table.assign(noise=summary.noise, sampling_error=summary.sampling_error)}
        if not limits:
            return cls(summary.sample, warnings, tables)
        estimate = distribution.estimate_probability(model, limits, noise=True)
        sample = estimate.sample
        probability = Probability.from_estimate(estimate)
        tables["probability"] = probability.to_frame(limits)
        tables["drivers"] = distribution.find_drivers(
            model, sample.x, limits.occurs(sample.y), sample.weights
        )
        warnings += distribution.check_limits(estimate, limits)
        shown = sample if sample.weights is None else summary.sample
        return cls(shown, warnings, tables, limits, probability)

    @property
    def answer(self) -> str | None:
        """The event's probability in words, to follow the target's name."""
        return (
            describe_probability(self.limits, self.probability) if self.limits and self.probability else None
        )

    @property
    def failure_point(self) -> str:
        """Where the event is likeliest, in a sentence, if it is rare."""
        return describe_failure_point(self.probability) if self.probability else ""

    format_probability = staticmethod(format_probability)

    def build_histogram(self) -> dict[str, Any]:
        """Bin the sample.

        Returns
        -------
        bars
            For each bin, the heights of all its values and of those past the limits, in percent.
        ticks, limits
            Marks on the axis, each as its position in percent of the width, and its text.
        quantiles
            Those at 5%, 50% and 95%.
        span
            The range of the values, without the tails.
        """
        y = self.sample.y
        first, *quantiles, last = np.quantile(y, [_TAIL, 0.05, 0.5, 0.95, 1 - _TAIL])
        span = (last - first) or abs(quantiles[1]) or 1.0
        limits = self.limits.thresholds if self.limits else []
        near = [limit for limit in limits if first - span <= limit <= last + span]
        start = min([first, *near]) - _MARGIN * span
        end = max([last, *near]) + _MARGIN * span
        edges = np.linspace(start, end, _BARS + 1)
        if not (y % 1).any():  # Each bar gets as many whole numbers as the next.
            step = np.ceil((end - start) / _BARS)
            edges = np.arange(np.ceil(start) - 0.5, end + step, step)
        elif near:  # The first limit falls between two bars.
            edges += near[0] - edges[np.abs(edges - near[0]).argmin()]
        counts, _ = np.histogram(y, edges)
        past_limits, _ = np.histogram(y[self.limits.occurs(y)] if self.limits else [], edges)
        start, end = edges[[0, -1]]
        ticks = MaxNLocator(_TICKS, steps=[1, 2, 5, 10]).tick_values(start, end)
        return {
            "bars": (100 * np.c_[counts, past_limits] / counts.max()).round(1).tolist(),
            "ticks": _axis_marks(ticks, start, end),
            "limits": _axis_marks(limits, start, end),
            "quantiles": quantiles,
            "span": span,
        }


def _axis_marks(values: Iterable[float], start: float, end: float) -> list[tuple[float, str]]:
    return [(round(100 * (v - start) / (end - start), 2), f"{v:z,.10g}") for v in values if start <= v <= end]
