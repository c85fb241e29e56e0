"""A model with the way that it is trained: all that a fit needs besides the rows."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from nanova.base.errors import InputError, unknown
from nanova.base.settings import Settings
from nanova.mixed.activations import ActivationName
from nanova.mixed.adam import Adam
from nanova.mixed.bfgs import Bfgs
from nanova.mixed.lm import LevenbergMarquardt
from nanova.mixed.settings import Mixed, Mlp, Nam
from nanova.product.settings import LEAST_SQUARES, Auto, Gibbs, Product

# The library's defaults: by model, and then by optimizer from the default one. A test holds them to conf/.
_DEFAULTS: dict[str, tuple[Settings, list[Settings]]] = {
    "product": (Product(), [Auto(), LEAST_SQUARES, Gibbs()]),
    "mixed": (
        Mixed(width=32, hidden_layers=2),
        [
            LevenbergMarquardt(max_steps=100, patience=50, tolerance=5e-5),
            Bfgs(max_steps=4000, patience=1000, tolerance=5e-5),
            Adam(max_steps=20_000, patience=10_000, tolerance=5e-5, learning_rate=0.01, batch_size=250),
        ],
    ),
}


class Recipe(Settings):
    model: Annotated[Mixed | Product | Mlp | Nam, Field(discriminator="name")]
    activation: ActivationName
    optimizer: Annotated[LevenbergMarquardt | Bfgs | Adam | Gibbs | Auto, Field(discriminator="name")]

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(config)
        except ValidationError as error:
            raise InputError(" ".join(map(_explain, error.errors()))) from error

    @classmethod
    def with_options(cls, model: str, options: Mapping[str, Any]) -> Self:
        """Options are named as on the command line, such as optimizer.max_steps, or are nested."""
        if model not in _DEFAULTS:
            raise unknown("model", str(model), _DEFAULTS)
        flat = pd.json_normalize(dict(options)).to_dict("records")[0] if options else {}
        optimizers = {own["name"]: own for own in map(Settings.model_dump, _DEFAULTS[model][1])}
        name = flat.pop("optimizer", None) or flat.pop("optimizer.name", next(iter(optimizers)))
        if name not in optimizers:
            raise unknown(f"optimizer of model={model}", str(name), optimizers)
        groups = {"model": _DEFAULTS[model][0].model_dump(), "optimizer": optimizers[name]}
        activation = flat.pop("activation", None)
        known = [f"{group}.{setting}" for group in groups for setting in groups[group] if setting != "name"]
        for key, value in flat.items():
            if key not in known:
                raise unknown("option", str(key), ["activation", "optimizer", *known])
            group, setting = key.split(".")
            groups[group][setting] = value
        recipe = cls.parse(groups | {"activation": activation or "sigmoid"})
        return recipe if activation else recipe.with_activation_for_tables()

    def with_activation_for_tables(self) -> Self:
        """The paper's choice for one hidden layer. With sigmoids, that fits a noisy table far worse."""
        shallow = isinstance(self.model, Mixed) and self.model.hidden_layers == 1
        return self.model_copy(update={"activation": "rep"}) if shallow else self


def _explain(error: ErrorDetails) -> str:
    path = list(map(str, error["loc"])) or ["the config"]
    if path[0] in ("dataset", "model", "optimizer"):
        del path[1:2]  # The tag of the union's member.
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        return f"There is no setting {key!r}. `nanova train --cfg job` lists the settings."
    if error["type"] == "missing":
        return f"{key} needs a value."
    if error["type"].startswith("union_tag"):
        return f"Choose the {key} as a whole, as in {key}=NAME, without changing its name."
    return f"{key}={error['input']!r} is not valid: {error['msg'].replace('Input should', 'it should')}."
