"""From a fitted model to the estimator that stands for it."""

import os
from typing import Any

import numpy as np
from scipy import stats

from nanova.base.defaults import DIRECTION_NAMES
from nanova.data.distributions import freeze_family
from nanova.data.marginals import Atoms
from nanova.estimator.classifier import NeuralANOVAClassifier
from nanova.estimator.regressor import NeuralANOVA
from nanova.io.names import default_input_names
from nanova.io.paths import expand_home
from nanova.model.evaluation import ReportOptions
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.storage import archive


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator in a model file or a run folder. It predicts as the saved one did, to the bit.

    It is a `NeuralANOVAClassifier` if that or `nanova fit` has fitted two classes, and else a `NeuralANOVA`.
    """
    model = archive.read(archive.locate(expand_home(path)))
    if len(model.targets) > 1 or not model.target.classes:
        return as_regressor(model)
    classifier = NeuralANOVAClassifier(**_parameters(model))
    classifier._adopt(model, model.names, named=model.names != default_input_names(len(model.names)))
    return classifier


def as_regressor(model: Model) -> NeuralANOVA:
    name = model.settings["model"]["name"]
    regressor = NeuralANOVA(
        name, link=model.link.name, curve=bool(model.curve), **_parameters(model.parts[0])
    )
    regressor._adopt(model, model.names, named=model.names != default_input_names(len(model.names)))
    return regressor


def _parameters(model: Model) -> dict[str, Any]:
    """Those that would fit the model again. `keep_rows` is never among them: it must be asked for anew."""
    settings, evaluation = model.settings, model.assessment.evaluation
    left_out = ("name", "fit_order", "keep_rows")
    is_timed = evaluation and evaluation.split_kind == "time" and not evaluation.split_by
    declared = {entry.column.name: _declared(entry, model.options) for entry in model.inputs}
    return {
        "fit_order": settings["model"].get("fit_order"),
        "distributions": {name: one for name, one in declared.items() if one is not None} or None,
        "categorical": [column.name for column in model.columns if column.levels] or None,
        "options": {
            "model": {key: value for key, value in settings["model"].items() if key not in left_out},
            "activation": settings["activation"],
            "optimizer": dict(settings["optimizer"]),
        },
        "validation": "time" if is_timed else "auto",
        "monotone": {
            model.names[k]: DIRECTION_NAMES[sign] for k, sign in model.components[0].monotone.items()
        }
        or None,
    }


def _declared(entry: Input, request: ReportOptions) -> Any:
    """The distribution that was declared for an input, if any was.

    Without a family's name, as in a file of an earlier version, it is rebuilt from the saved quantiles.
    """
    if family := request.families.get(entry.column.name):
        return freeze_family(family)
    law = entry.distribution.table
    if entry.distribution.n_rows or entry.column.levels or entry.distribution.is_fixed:
        return None
    if isinstance(law, Atoms):
        return stats.rv_discrete(values=(law.values, law.masses))()
    if np.allclose(law.values, entry.low + law.probabilities * (entry.high - entry.low), rtol=1e-9, atol=0):
        return None  # The training range stood in for a distribution.
    edges = np.unique(law.values)
    return stats.rv_histogram((np.diff(law.cdf(edges)), edges), density=False)()
