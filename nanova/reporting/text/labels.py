"""Describe a model in words: the scales of its results, what it assumes, and what it is made of."""

import pandas as pd

from nanova.base.defaults import DIRECTION_NAMES
from nanova.data.dataset import BLANK_LEVEL
from nanova.data.links import IDENTITY, LOGIT
from nanova.inference.results import StackingResult
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.reporting.text.numbers import significant

JOINT_HEADINGS = {"shapley": "fair share", "first": "tells alone", "total": "only it tells"}

_TRAINER_NAMES = {
    "lm": "least squares",
    "gibbs": "the sampler",  # This and the next are in files of earlier versions.
    "student": "the heavy-tailed sampler",
    "smooth": "the smooth kernel",
    "rough": "the rough kernel",
    "waves": "wave units with the usual prior",
    "tight waves": "wave units with a tight prior",
}
_HOLDS_ROWS = (
    "The model file holds inputs of training rows, as the centres of kernels. "
    "A fit without model.keep_rows=true leaves them out."
)


def prediction_label(model: Model) -> str:
    """Name what the model predicts, such as "Strength (MPa)" or "P(Failed = yes)"."""
    return f"P({_outcome(model)})" if model.link == LOGIT else _outcome(model)


def term_label(model: Model) -> str:
    """Name what the terms add up to. Under a link it is, for example, "the log-odds of Failed = yes"."""
    return f"the {model.link.scale_name} of {_outcome(model)}" if model.link.scale_name else _outcome(model)


def measure_label(model: Model, *, of_terms: bool = False) -> str:
    """Name the inputs' distribution and the link's scale, to follow "The shares are for".

    The shares of terms are always for independent inputs.
    """
    measure = model.space.joint_measure if model.reports_joint and not of_terms else model.space.measure
    return measure + (f", on the {model.link.scale_name} scale" if model.link.scale_name else "")


def _outcome(model: Model) -> str:
    column = model.response
    return f"{column.name} = {column.levels[1]}" if model.link == LOGIT else column.label


def value_label(entry: Input, value: float, digits: int) -> str:
    """Name a value of an input: its blank, a category's level, or a number with so many digits."""
    if value == entry.blank_value:
        return BLANK_LEVEL
    return entry.column.levels[int(value)] if entry.column.levels else f"{value:.{digits}g}"


def with_scale_column(table: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Add a column `scale` to a table of terms or shares, if the model has a link."""
    return table.assign(scale=model.link.scale_name) if model.link.scale_name else table


def describe_assumptions(model: Model) -> list[str]:
    """Return a paragraph for each of a link, weights, the lack of noise, monotone inputs and conditions."""
    paragraphs = []
    if model.link != IDENTITY:
        predictions, doubled = ("probabilities", "odds") if model.link == LOGIT else ("means", "mean")
        paragraphs.append(
            f"Predictions are {predictions}. Effects and shares are of {term_label(model)}, where an effect "
            f"of 0.7 doubles the {doubled}."
        )
    if name := model.options.weighted_by:
        paragraphs.append(
            f"The weights in {name!r} count in the fit and its errors, and not in the inputs' distribution."
        )
    if model.targets[0].is_deterministic:
        paragraphs.append(
            "The target is taken to have no noise, so every error counts as the model's uncertainty."
        )
    if model.components[0].monotone:
        paragraphs.append(_describe_monotone(model))
    if model.space.conditions:
        paragraphs.append(f"Conditions: {model.space.conditions}. The errors are those of all the rows.")
    return paragraphs


def _describe_monotone(model: Model) -> str:
    monotone = model.components[0].monotone
    trends = " and ".join(f"{DIRECTION_NAMES[sign]} in {model.names[k]!r}" for k, sign in monotone.items())
    text = f"The model is guaranteed to be monotone: {trends}."
    scores = model.assessment.evaluation.scores if model.assessment.evaluation else {}
    name, key = ("log loss", "log_loss") if model.link == LOGIT else ("RMSE", "rmse")
    unconstrained = scores.get(f"unconstrained_{key}")
    if unconstrained is None:  # It is not measured again for a part of a model.
        return text
    constrained = scores.get(key, model.held_out_rmse)
    cost = f"{significant(constrained)} with it, and {significant(unconstrained)} without"
    return f"{text} The cost of that constraint: the held-out {name} is {cost}."


def describe_ensemble(model: Model) -> list[str]:
    """Return paragraphs on a curve's components, the trainers' weights, and any rows in the model's file."""
    paragraphs = []
    if n := model.components[0].choices.get("components"):
        paragraphs.append(f"The curve is a weighted sum of {n} components, each with a network of its own.")
    stacking = model.components[0].stacking
    if stacking and len(stacking.scores) > 1:
        paragraphs.append(_describe_stacking(stacking, model))
    return paragraphs + describe_stored_rows(model)


def describe_stored_rows(model: Model) -> list[str]:
    """Return a notice if inputs of training rows can be read from the model's file, and otherwise none."""
    return [_HOLDS_ROWS] if any(component.holds_rows for component in model.components) else []


def _describe_stacking(stacking: StackingResult, model: Model) -> str:
    used = []
    dropped = []
    best_rmse = min(score.rmse for score in stacking.scores.values()) or 1
    for name, score in stacking.scores.items():
        if model.link.scale_name:  # A deviance has no unit that a reader knows.
            error = f"relative error {score.rmse / best_rmse:.2f}"
        else:
            error = f"RMSE {significant(model.target.transform.difference_to_units(score.rmse))}"
        if score.weight:
            used.append(f"{score.weight:.0%} {_trainer_name(name)} ({error})")
        else:
            dropped.append(f"{_trainer_name(name)} ({error})")
    held_out = f"in {stacking.n_folds} folds" if stacking.n_folds > 1 else "that were held out"
    evaluation = model.assessment.evaluation
    rows = "of the rows" if evaluation and stacking.n_rows < evaluation.n_held_out else "rows"
    text = f"By their errors on {stacking.n_rows:,} {rows} {held_out}, the model is {', '.join(used)}."
    return text + (f" Left out, as adding too little: {', '.join(dropped)}." if dropped else "")


def _trainer_name(name: str) -> str:
    plain = name.removeprefix("robust ")
    return _TRAINER_NAMES.get(plain, plain) + ("" if plain == name else " under Student's t")
