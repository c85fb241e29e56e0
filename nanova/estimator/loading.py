"""From a fitted model to the estimator that stands for it."""

import os
from typing import Any

from nanova.base.defaults import DIRECTION_OF
from nanova.estimator.classifier import NeuralANOVAClassifier
from nanova.estimator.regressor import NeuralANOVA
from nanova.io.names import numbered
from nanova.io.paths import expanded
from nanova.model import storage
from nanova.model.curve import Curve
from nanova.model.fitted import FittedModel
from nanova.model.outputs import Model, first_of


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator in a model file or a run folder. It predicts as the saved one did, to the bit.

    It is a `NeuralANOVAClassifier` if that or `nanova fit` has fitted two classes, and else a `NeuralANOVA`.
    """
    model = storage.read(storage.located(expanded(path)))
    if not (isinstance(model, FittedModel) and model.request.classes):
        return regressor_of(model)
    classifier = NeuralANOVAClassifier(**_parameters(model))
    classifier._adopt(model, model.names, named=model.names != numbered(len(model.names)))
    return classifier


def regressor_of(model: Model) -> NeuralANOVA:
    first = first_of(model)
    name, curve = first.settings["model"]["name"], isinstance(model, Curve)
    regressor = NeuralANOVA(name, link=first.link.name, curve=curve, **_parameters(first))
    regressor._adopt(model, model.names, named=model.names != numbered(len(model.names)))
    return regressor


def _parameters(model: FittedModel) -> dict[str, Any]:
    settings = model.settings
    structure = {key: value for key, value in settings["model"].items() if key not in ("name", "fit_order")}
    return {
        "fit_order": settings["model"].get("fit_order"),
        "categorical": [column.name for column in model.columns if column.levels] or None,
        "options": {
            "model": structure,
            "activation": settings["activation"],
            "optimizer": dict(settings["optimizer"]),
        },
        "monotone": {model.names[k]: DIRECTION_OF[sign] for k, sign in model.monotone.items()} or None,
    }
