"""What a model's predictions and terms are measured in, and what it was held to, in words."""

import pandas as pd

from nanova.base.defaults import DIRECTION_NAMES
from nanova.data.links import IDENTITY, LOGIT
from nanova.model.model import Model
from nanova.reporting.text.numbers import significant


def prediction_label(model: Model) -> str:
    return f"P({_event(model)})" if model.link == LOGIT else model.response.label


def term_label(model: Model) -> str:
    if model.link == IDENTITY:
        return model.response.label
    return f"the {model.link.scale_name} of {_event(model) if model.link == LOGIT else model.response.label}"


def measure_label(model: Model) -> str:
    """To follow "for"."""
    return model.space.measure + (f", on the {model.link.scale_name} scale" if model.link.scale_name else "")


def marked(table: pd.DataFrame, model: Model) -> pd.DataFrame:
    """A table of terms or shares, for a file. Under a link it has one more column, which names the scale."""
    return table.assign(scale=model.link.scale_name) if model.link.scale_name else table


def describe_assumptions(model: Model) -> list[str]:
    """A sentence or two for each of the link, the weights, the monotone inputs and the conditions."""
    return list(
        filter(
            None,
            (about(model) for about in (_about_link, _about_weights, _about_monotone, _about_conditions)),
        )
    )


def _about_conditions(model: Model) -> str | None:
    stated = model.space.conditions
    return f"Conditions: {stated}. The errors are those of all the rows." if stated else None


def _event(model: Model) -> str:
    return f"{model.response.name} = {model.response.levels[1]}"


def _about_link(model: Model) -> str | None:
    if model.link == IDENTITY:
        return None
    predictions, factor = ("probabilities", "odds") if model.link == LOGIT else ("means", "mean")
    return (
        f"Predictions are {predictions}. Effects and shares are of {term_label(model)}, where an effect of 0.7 "
        f"doubles the {factor}."
    )


def _about_weights(model: Model) -> str | None:
    if not (name := model.options.weighted_by):
        return None
    return f"The weights in {name!r} count in the fit and its errors, and not in the inputs' distribution."


def _about_monotone(model: Model) -> str | None:
    if not model.components[0].monotone:
        return None
    scores = model.assessment.evaluation.scores if model.assessment.evaluation else {}
    held = " and ".join(
        f"{DIRECTION_NAMES[sign]} in {model.names[k]!r}" for k, sign in model.components[0].monotone.items()
    )
    text = f"The model is guaranteed to be monotone: {held}."
    name, key = ("log loss", "log_loss") if model.link == LOGIT else ("RMSE", "rmse")
    if (free := scores.get(f"unconstrained_{key}")) is None:  # It is not measured anew for a part of a model.
        return text
    return (
        f"{text} The cost of that constraint: the held-out {name} is "
        f"{significant(scores.get(key, model.assessment.rmse))} with it, and {significant(free)} without."
    )
