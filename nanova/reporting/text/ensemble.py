"""What a product model was made of, and why, in words."""

from nanova.model.model import Model
from nanova.reporting.text.numbers import significant

_MEMBERS = {
    "lm": "least squares",
    "gibbs": "the sampler",
    "student": "the heavy-tailed sampler",
    "smooth": "the smooth kernel",
    "rough": "the rough kernel",
}
_ROWS = (
    "The model file holds inputs of training rows, as the centres of kernels. "
    "A fit without model.keep_rows=true leaves them out."
)


def about_choice(model: Model) -> list[str]:
    """The members' weights and errors if there was a choice, and a notice if the file holds rows."""
    count = model.components[0].choices.get("components")
    curve = (
        [f"The curve is a weighted sum of {count} components, each with a network of its own."]
        if count
        else []
    )
    return curve + _about_members(model) + about_rows(model)


def about_rows(model: Model) -> list[str]:
    return [_ROWS] if any(component.holds_rows for component in model.components) else []


def _about_members(model: Model) -> list[str]:
    if not (weighing := model.components[0].stacking) or len(weighing.scores) < 2:
        return []
    chosen, dropped = list[str](), list[str]()
    least = min(standing.rmse for standing in weighing.scores.values()) or 1
    for name, standing in weighing.scores.items():
        if model.link.scale_name:  # A deviance has no unit that a reader knows.
            error = f"(relative error {standing.rmse / least:.2f})"
        else:
            error = f"(RMSE {significant(model.target.transform.difference_to_units(standing.rmse))})"
        if standing.weight:
            chosen.append(f"{standing.weight:.0%} {_MEMBERS[name]} {error}")
        else:
            dropped.append(f"{_MEMBERS[name]} {error}")
    judges = f"in {weighing.n_folds} folds" if weighing.n_folds > 1 else "that were held out"
    text = f"By their errors on {weighing.n_rows:,} rows {judges}, the model is {', '.join(chosen)}."
    return [text + (f" Left out, as adding too little: {', '.join(dropped)}." if dropped else "")]
