"""What `nanova optimize` prints."""

import pandas as pd

from nanova.inference.posterior import LEVEL
from nanova.model.inputs import Input
from nanova.questions.optimum import Optimum
from nanova.reporting.text import labels
from nanova.reporting.text.console import text_table
from nanova.reporting.text.numbers import resolved
from nanova.reporting.text.verdict import Verdict


def of_optimum(found: Optimum) -> str:
    model, (prediction, low, high) = found.model, found.results
    wanted = {"min": "lowest", "max": "highest"}.get(str(found.goal)) or f"nearest to {found.goal:.10g}"
    settings = model.space.as_table(found.point[None]).astype(object).fillna("(blank)").iloc[0]

    def note(entry: Input, value: float) -> str:
        law = entry.distribution
        if law.is_fixed or entry.column.name in found.idle:
            return "fixed" if law.is_fixed else "hardly matters here"
        return "at the end of its range" * (not entry.column.levels and value in (law.low, law.high))

    span, verdict = min(found.span, 10 * (high - low)) or abs(prediction), Verdict.of(model)
    table = {
        "input": [column.label for column in model.columns],
        "setting": [f"{value:.10g}" if isinstance(value, float) else str(value) for value in settings],
        "can move it by": [resolved(swing, found.span) for swing in found.swings],
        "": list(map(note, model.inputs, found.point)),
    }
    value, lower, upper = (resolved(number, span / 10) for number in found.results)
    lines = [
        f"The prediction of {labels.of_predictions(model)} is {wanted} at",
        text_table(pd.DataFrame(table)),
        f"\nPrediction: {value}, with a {LEVEL:.0%} interval from {lower} to {upper}.",
    ]
    return "\n".join(lines if verdict.grade == "good" else [*lines, verdict.headline])
