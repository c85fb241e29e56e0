"""Monte Carlo intervals for the indices of sums of networks, whose draws have no units in common.

The closed forms would take too long over every pair of networks in every draw. So a draw's indices are
estimated at random points, with the fitted networks as a control variate: only the difference from their
estimate at the same points is used.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from jaxtyping import Float

from nanova.anova.indices import TINY, GroupMasks
from nanova.base.protocols import Points
from nanova.data.marginals import midpoint_probabilities
from nanova.inference.posterior import Uncertainty, thin_draws
from nanova.product.gp_draws import NetworkDraws
from nanova.product.network import ProductNetwork

# The variance of a function is Σ form[c, d] · Cov(f_c, f_d), over the networks f.
Forms = Float[np.ndarray, "functions networks networks"]
_DrawnForms = Float[np.ndarray, "functions draws networks networks"]
_Effects = Float[np.ndarray, "effects points draws"]

_N_POINTS = 500


def sampled_bounds(
    networks: Sequence[ProductNetwork],
    posteriors: Sequence[Uncertainty[NetworkDraws]],
    forms: Forms,
    groups: GroupMasks,
    values: Mapping[str, Float[np.ndarray, "groups functions"]],
    drawn_forms: _DrawnForms | None = None,
) -> dict[str, Float[np.ndarray, "2 groups functions"]]:
    """Return credible intervals for the first-order, total and Shapley indices of some groups of inputs.

    A Shapley effect is taken to move as the mean of the other two indices does, which is exact up to pairs.

    Parameters
    ----------
    networks, posteriors
        The fitted networks, and the posterior of each.
    forms
        For each function, the quadratic form that gives its variance from the networks' covariances.
    groups
        The inputs of each group.
    values
        The exact indices of the fitted functions, by kind.
    drawn_forms
        The forms in each draw, if they are uncertain too.
    """
    effects = partial(_effects, x=_latin_hypercube(networks[0]), groups=groups)
    of_fits = [effects(network).mean(axis=-1, keepdims=True) for network in networks]
    of_draws = [thin_draws(posterior.evaluate_draws(effects)) for posterior in posteriors]
    if drawn_forms is None:
        drawn_forms = forms[:, None]
    first, total = _estimate_indices(of_draws, drawn_forms) - _estimate_indices(of_fits, forms[:, None])
    changes = {"first": first, "total": total, "shapley": (first + total) / 2}
    return {
        kind: posteriors[0].credible_interval(values[kind], values[kind][..., None] + change).clip(0, 1)
        for kind, change in changes.items()
    }


def _effects(draws: NetworkDraws, x: Points, groups: GroupMasks) -> _Effects:
    """Return f − E[f], then E[f | group] − E[f] for each group, and then f − E[f | the others] for each."""
    f = draws.predict_draws(x)
    mean = draws.term(x[:1], ())

    def closed_effect(group: np.ndarray) -> np.ndarray:
        if group.sum() == 1:
            return draws.term(x, (int(group.argmax()),))
        return draws.predict_draws(np.where(group, x, np.nan)) - mean

    total_effects = (f - draws.predict_draws(np.where(group, np.nan, x)) for group in groups)
    return np.array([f - mean, *map(closed_effect, groups), *total_effects])


def _estimate_indices(
    by_network: Sequence[_Effects], forms: _DrawnForms
) -> Float[np.ndarray, "2 groups functions draws"]:
    """Estimate the first-order and the total indices, as the effects' sums of squares over that of f."""
    stacked = np.transpose(by_network, (1, 3, 0, 2))  # (effects, draws, networks, points)
    variances = np.einsum("pmcd,fmcd->pfm", stacked @ stacked.mT, forms, optimize=True)
    return np.array(np.split(variances[1:] / variances[0].clip(TINY), 2))


def _latin_hypercube(network: ProductNetwork) -> Points:
    rules = (axis.positive_rule for axis in network.axes)
    probabilities = midpoint_probabilities(_N_POINTS)
    quantiles = [nodes[masses.cumsum().searchsorted(probabilities)] for nodes, masses in rules]
    return np.random.default_rng(0).permuted(np.transpose(quantiles), axis=0)
