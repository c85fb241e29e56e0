"""What the questions to a model print: an optimum, a front, a probability, or calibrated parameters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nanova.inference.posterior import LEVEL
from nanova.model.per_target import merge_remarks
from nanova.questions.design_problem import DesignProblem
from nanova.questions.distribution import LimitEvent, Probability, describe_noise
from nanova.questions.limit_status import LimitStatus
from nanova.questions.optimum import Optimum
from nanova.questions.parameters import Posterior
from nanova.reporting.text import labels
from nanova.reporting.text.console import format_table, wrap
from nanova.reporting.text.numbers import at_resolution, format_probability, significant
from nanova.reporting.text.verdict import Verdict

_COMMON = 0.25  # A probability.
_FINEST = 0.01  # An exact prediction is given to about six digits.


def summarise_optimum(optimum: Optimum) -> str:
    """List the best setting of each input, and the prediction there with its interval."""
    model = optimum.model
    goal = {"min": "lowest", "max": "highest"}.get(str(optimum.goal)) or f"nearest to {optimum.goal:.10g}"
    settings = model.space.as_table(optimum.point[None]).astype(object).fillna("(blank)").iloc[0]
    columns = {
        "input": [column.label for column in model.columns],
        "setting": list(map(_format_setting, settings)),
        "can move it by": [at_resolution(swing, optimum.span) for swing in optimum.swings],
        "": [_remark_on_setting(optimum, k) for k in range(len(model.inputs))],
    }
    table = pd.DataFrame(columns).iloc[optimum.problem.settable]
    prediction, low, high = optimum.interval
    resolution = max(min(optimum.span, 10 * (high - low)), _FINEST * min(optimum.span, abs(prediction))) / 10
    value, lower, upper = (
        at_resolution(number, resolution or abs(prediction)) for number in optimum.interval
    )
    label = labels.prediction_label(model)
    if optimum.run is None:
        lines = [
            f"The prediction of {label} is {goal} at\n{format_table(table)}\n",
            f"Prediction: {value}, with a {LEVEL:.0%} interval from {lower} to {upper}.",
            *_describe_assumptions(optimum.problem),
        ]
        if optimum.crash_probability:
            lines.append(f"A run there fails with a probability of {optimum.crash_probability:.0%}.")
    else:
        lines = [
            f"{label} is {goal} in run {optimum.run.name}, at\n{format_table(table)}\n",
            f"The simulator gave {prediction:.6g} there.",
        ]
    if optimum.statuses:
        lines += ["", _format_limits(optimum.statuses)]
    return "\n".join(lines)


def summarise_front(problem: DesignProblem, front: pd.DataFrame) -> str:
    """List the designs of a front, with their predictions."""
    cells = front.map(_format_setting)
    for name in problem.parts:
        resolution = np.ptp(front[name]) / 10 or abs(front[name].iloc[0])
        cells[name] = [at_resolution(value, resolution) for value in front[name]]
        if name in problem.goals:
            cells[name] += [f" ± {at_resolution(error, resolution)}" for error in front.attrs["errors"][name]]
    if any(front.attrs["crash_probability"]):
        risks = [f"{risk:.0%}" for risk in front.attrs["crash_probability"]]
        cells.insert(len(cells.columns), "a run fails", risks, allow_duplicates=True)
    cells.insert(0, "", range(1, len(front) + 1), allow_duplicates=True)
    goals = " and ".join(f"{name} ({goal})" for name, goal in problem.goals.items())
    heading = f"The best trade-offs of {goals}, as predicted with {LEVEL:.0%} intervals"
    return "\n".join([heading, format_table(cells), *_describe_assumptions(problem)])


def describe_probability(event: LimitEvent, probability: Probability) -> str:
    """Put an event's probability in words, to follow the target's name."""
    value, low, high = probability
    if value in (0, 1):
        size = f"above {format_probability(low)}" if value else f"below {format_probability(high)}"
    else:
        value_text, low_text, high_text = (format_probability(p, high - low, like=value) for p in probability)
        size = f"of {value_text}" + (f" (90% interval: {low_text} to {high_text})" if high > low else "")
    return f"is {event.in_words()} with a probability {size}, {describe_noise(probability.noise)}."


def describe_failure_point(probability: Probability) -> str:
    """Say at which inputs an event is likeliest. That is of interest only if it is rare."""
    if probability.failure_point is None or probability.value > _COMMON:
        return ""
    settings = [f"{name} = {_format_setting(value, 5)}" for name, value in probability.failure_point.items()]
    return wrap(f"The most likely failure is at {', '.join(settings)}.")


def summarise_calibration(posterior: Posterior) -> str:
    """List each parameter's value and interval, and the noise."""
    table = posterior.table
    rows = [[at_resolution(x, (row.high - row.low) or abs(x)) for x in row] for _, row in table.iterrows()]
    columns = {
        "parameter": table.index,
        "value": [value for value, _, _ in rows],
        f"{LEVEL:.0%} interval": [f"{low} to {high}" for _, low, high in rows],
    }
    noise = ", ".join(f"{significant(sd)} for {name}" for name, sd in posterior.noise_sd.items())
    return f"{format_table(pd.DataFrame(columns))}\n\nThe noise's standard deviation is {noise}."


def _describe_assumptions(problem: DesignProblem) -> list[str]:
    """Say what the random inputs mean for the numbers, and if a fit is not good."""
    lines = []
    if problem.random:
        names = " and ".join(problem.model.names[k] for k in problem.random)
        worse = (
            f", with {problem.spread:g} standard deviations against each goal and limit"
            if problem.spread
            else ""
        )
        lines.append(wrap(f"Predictions are means over the distribution of {names}{worse}."))
    verdicts = {name: Verdict.from_model(part) for name, part in problem.parts.items()}
    return lines + merge_remarks(
        {name: [verdict.headline] * (verdict.grade != "good") for name, verdict in verdicts.items()}
    )


def _format_limits(limits: Sequence[LimitStatus]) -> str:
    rows = []
    for limit in limits:
        width, size = limit.high - limit.low, abs(limit.value)
        resolution = np.clip(10 * width, _FINEST / 10 * size, max(size, width))
        value, low, high = (at_resolution(number, resolution) for number in limit[1:4])
        interval = f"{low} to {high}" if limit.high > limit.low else ""
        rows.append((limit.constraint, value, interval, "reached" if limit.is_reached else ""))
    return format_table(pd.DataFrame(rows, columns=["constraint", "left side", f"{LEVEL:.0%} interval", ""]))


def _format_setting(value: object, digits: int = 10) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _remark_on_setting(optimum: Optimum, k: int) -> str:
    entry = optimum.model.inputs[k]
    if entry.distribution.is_fixed:
        return "fixed"
    if entry.column.name in optimum.negligible_inputs:
        return "hardly matters here"
    is_at_end = optimum.point[k] in (entry.distribution.low, entry.distribution.high)
    return "at the end of its range" if is_at_end and not entry.column.levels else ""
