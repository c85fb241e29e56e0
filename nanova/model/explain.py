"""The predictions of one target, split into terms or into SHAP values on the link's scale."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.decomposition import Decomposition
from nanova.anova.hooker import Hooker
from nanova.anova.naming import term_name
from nanova.anova.tables import hooker_table
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points
from nanova.model.model import Model


def term_values(
    model: Model, x: Points, max_order: int | None, total: PerRow, *, dependent: bool = False
) -> pd.DataFrame:
    """Tabulate the value of each term in each row.

    Parameters
    ----------
    model
        Of one target.
    x
        The rows.
    max_order
        The most inputs in a listed term. Of very many interactions, only the strongest are listed.
    total
        What each row is to sum to, on the link's scale.
    dependent
        Whether to use Hooker's terms, in place of those for independent inputs.

    Returns
    -------
    The column `mean`, a column for each term, and `rest`, which makes up the total.
    """
    order = len(model.inputs) if max_order is None else min(max_order, len(model.inputs))
    scaled = model.component.to_scaled(x)
    if dependent:
        hooker, decomposition = _hooker(model, max_order)
        listed = [subset for subset in [(), *hooker.bases.subsets] if len(subset) <= order]
        values = np.c_[np.full(len(x), hooker.mean), hooker.terms(decomposition, scaled)][:, : len(listed)]
    else:
        listed = model.decomposition.listed_terms(order)
        values = model.decomposition.terms(scaled, listed)
    transform = model.target.transform
    values = np.c_[transform.to_units(values[:, 0]), transform.difference_to_units(values[:, 1:])]
    names = [term_name(subset, model.names) if subset else "mean" for subset in listed]
    return pd.DataFrame(np.c_[values, total - values.sum(axis=1)], columns=[*names, "rest"])


def shap_values(model: Model, x: Points) -> Float[np.ndarray, "rows inputs"]:
    """Compute the exact SHAP values of a model of one target.

    Where the floor holds a prediction up, the inputs that pull it down share the difference.
    """
    weights = model.weights[:, 0]
    losses = model.assessment.losses
    by_component = []
    for component, decomposition, weight in zip(model.components, model.decompositions, weights, strict=True):
        transform = replace(model.target.transform, scale=weight)
        by_component.append(decomposition.shap(component.to_scaled(x), losses, transform, model.link))
    values = reduce(np.add, by_component)
    if model.target.floor is None:
        return values
    f = [component.linear_predictor(x, model.link) for component in model.components]
    unfloored = model.intercepts + weights @ f
    lift = np.maximum(model.target.floor - unfloored, 0)
    pulls = np.minimum(values, -1e-300)
    return values + lift[:, None] * (pulls / pulls.sum(axis=1, keepdims=True))


def dependent_shares(model: Model, max_order: int | None) -> pd.DataFrame:
    """Tabulate the share of each of Hooker's terms in the variance of a model of one target."""
    hooker, _ = _hooker(model, max_order)
    return hooker_table(hooker, model.names, max_order)


def _hooker(model: Model, max_order: int | None) -> tuple[Hooker, Decomposition]:
    if (max_order or 0) > 2:
        raise InputError(f"max_order={max_order} is too high: dependent=True has terms up to order 2.")
    decomposition = model.decomposition
    if model.component.hooker:
        return model.component.hooker.value, decomposition
    if model.removed or model.space.conditions:
        raise InputError(
            "The terms for dependent inputs refer to the training rows. Ask the model as it was fitted, "
            "without conditions and with all its terms."
        )
    raise InputError("A curve has no terms for dependent inputs. Fit the sample as a target of its own.")
