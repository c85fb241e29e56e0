"""Open a saved model, and wrap a model in the estimator that could have fitted it."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from nanova.base.defaults import DIRECTION_NAMES
from nanova.base.user_code import names_in
from nanova.data.distributions import freeze_family
from nanova.data.marginals import Atoms
from nanova.estimator.classifier import NeuralANOVAClassifier
from nanova.estimator.regressor import NeuralANOVA
from nanova.io.names import default_input_names
from nanova.io.paths import expand_home
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.storage import archive


def load(path: str | os.PathLike[str], *, trusted: Sequence[Any] = ()) -> Any:
    """Open a saved model of any release. It predicts as the saved one did, to the bit.

    Parameters
    ----------
    path : str or path-like
        A model file, or a run folder that holds one.
    trusted : list of str, optional
        The names that the file may import, such as "my_module.bump" for an activation of your own. No
        other name in a file is ever imported.

    Returns
    -------
    NeuralANOVA or NeuralANOVAClassifier
        The fitted estimator. It is a classifier if that or `nanova fit` has fitted two classes. Its
        parameters are those of the fit, but for the seed, `real_values`, the option `model.keep_rows`, and a
        `validation` other than "time". A penalty or an optax optimizer must be passed anew to fit again.

    Raises
    ------
    ValueError
        If the file is no model file, is damaged, comes from a later release, or needs a name that is not
        trusted.

    Examples
    --------
    >>> fit.save("model.nanova")
    >>> load("model.nanova").predict(X)
    """
    model = archive.read(
        archive.locate(expand_home(path)), [trusted] if isinstance(trusted, str) else trusted
    )
    if len(model.targets) > 1 or not model.target.classes:
        return as_regressor(model)
    classifier = NeuralANOVAClassifier(**_recover_params(model))
    return classifier._set_model(model, model.names, is_named=_has_names(model))


def as_regressor(model: Model) -> NeuralANOVA:
    """Wrap a model in a fitted `NeuralANOVA`. For two classes, it predicts the second one's probability."""
    name = model.settings["model"]["name"]
    params = _recover_params(model.parts[0])
    is_deterministic = all(target.is_deterministic for target in model.targets)
    regressor = NeuralANOVA(
        name, link=model.link.name, curve=bool(model.curve), deterministic=is_deterministic, **params
    )
    return regressor._set_model(model, model.names, is_named=_has_names(model))


def _has_names(model: Model) -> bool:
    return model.names != default_input_names(len(model.names))


def _recover_params(model: Model) -> dict[str, Any]:
    """The parameters that would refit the model. `keep_rows` must be asked for anew, as it reveals rows.

    A model of an earlier version may name the sampler, which is gone.
    """
    settings = model.settings
    is_sampled = settings["optimizer"]["name"] == "gibbs"
    omitted = ["name", "fit_order", "keep_rows", *(["rank"] if is_sampled else [])]
    evaluation = model.assessment.evaluation
    is_timed = evaluation and evaluation.split_kind == "time" and not evaluation.split_by
    declared = {entry.column.name: _declared_distribution(entry, model) for entry in model.inputs}
    monotone = {model.names[k]: DIRECTION_NAMES[sign] for k, sign in model.components[0].monotone.items()}
    correlation = model.options.correlation
    function = model.own_activation
    optimizer = {key: _withheld(value) for key, value in settings["optimizer"].items() if key != "_target_"}
    return {
        "fit_order": settings["model"].get("fit_order"),
        "distributions": {name: frozen for name, frozen in declared.items() if frozen is not None} or None,
        "correlation": correlation
        and {(model.names[j], model.names[k]): r for (j, k), r in correlation.items()},
        "categorical": [column.name for column in model.columns if column.levels] or None,
        "options": {
            "model": {key: value for key, value in settings["model"].items() if key not in omitted},
            "activation": function.as_setting if function else _withheld(settings["activation"]),
            "optimizer": "auto" if is_sampled else optimizer,
            **({"penalty": _withheld(settings["penalty"])} if settings.get("penalty") else {}),
        },
        "validation": "time" if is_timed else "auto",
        "monotone": monotone or None,
    }


def _withheld(setting: Any) -> Any:
    """Put a note in place of a file's code, which `fit` would import. A plain name imports nothing."""
    if isinstance(setting, int | float | None) or (isinstance(setting, str) and setting.isidentifier()):
        return setting
    return f"<{', '.join(names_in(setting)).strip('<>')}>"


def _declared_distribution(entry: Input, model: Model) -> Any:
    """The SciPy distribution that was declared for an input, or None.

    Without a family's name, as in a file of an earlier version, it is rebuilt from the saved quantiles.
    """
    if family := model.options.families.get(entry.column.name):
        return freeze_family(family)
    if entry.distribution.n_rows or entry.distribution.is_fixed:
        return None
    table = entry.distribution.table
    if levels := entry.column.levels:
        if not (isinstance(table, Atoms) and model.assessment.evaluation):  # Version 1 lacks `n_rows`.
            return None
        return {levels[int(n)]: float(mass) for n, mass in zip(*table.atoms(), strict=True)}
    if isinstance(table, Atoms):
        return stats.rv_discrete(values=(table.values, table.masses))()
    uniform_quantiles = entry.low + table.probabilities * (entry.high - entry.low)
    if np.allclose(table.values, uniform_quantiles, rtol=1e-9, atol=0):
        return None  # The training range stood in for a distribution.
    edges = np.unique(table.values)
    return stats.rv_histogram((np.diff(table.cdf(edges)), edges), density=False)()
