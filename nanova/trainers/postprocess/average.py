"""The weighted mean of a task's members, as one network with no more features than it needs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from nanova.data.marginals import CategoricalMarginal
from nanova.product.bases import Axis, Basis, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork
from nanova.product.weighted_sum import sum_networks
from nanova.trainers.features import basis_domain, count_knots
from nanova.trainers.hyperparameters import FEATURES
from nanova.trainers.problem import Problem

_NEGLIGIBLE = 0.01  # Of the held-out error.


def average_networks(
    networks: Sequence[ProductNetwork], shares: Sequence[float], task: Problem, error: float
) -> ProductNetwork:
    """The features that matter little beside `error` are left out."""
    knots = [_knots([one.axes[k].basis for one in networks], task, k) for k in range(len(task.marginals))]
    rules = [
        QuadratureRule(*marginal.quadrature(own)) for marginal, own in zip(task.marginals, knots, strict=True)
    ]
    network = sum_networks(networks, shares, knots, rules)
    network = replace(network, fit_order=min(task.fit_order, len(network.interacting) or 1))
    if not (network.interacting and error):
        return network
    axes, (_, _, constant, varying) = list(network.axes), network.weights
    fewer = _principal(
        [axes[k] for k in network.interacting],
        constant[:, 0],
        [block[:, 0] for block in varying],
        _NEGLIGIBLE * error,
    )
    for k, (axis, _) in zip(network.interacting, fewer, strict=True):
        axes[k] = axis
    weights = network.weights._replace(varying=tuple(block[:, None] for _, block in fewer))
    return replace(network, axes=tuple(axes), weights=weights)


def _knots(bases: Sequence[Basis], task: Problem, k: int) -> np.ndarray:
    """Those of all the bases. A number also gets those that its trend will need."""
    knots = [
        one.knots if isinstance(one, Polyline) else one.chebyshev_knots(count_knots(task.columns))
        for one in bases
    ]
    margins = () if task.columns[k].levels else (None, FEATURES.trend_margin)
    ends = [basis_domain(task.known_values[k], task.marginals[k], margin) for margin in margins]
    return np.unique(np.concatenate([*knots, np.ravel(ends)]))


def _principal(
    axes: Sequence[Axis], constant: np.ndarray, varying: Sequence[np.ndarray], tolerance: float
) -> list[tuple[Axis, np.ndarray]]:
    """Each input's principal features, and their weights: a higher-order SVD (De Lathauwer et al. 2000).

    They are orthonormal over the knots, so that they hold between the rows' values too.
    """
    grams = [
        (np.outer(means, means) + weights.T @ axis.covariance @ weights)
        for axis, means, weights in zip(axes, constant, varying, strict=True)
    ]
    afters, before, result = list(accumulate([np.ones(1), *grams[:0:-1]], np.multiply)), np.ones(1), []
    for axis, weights, gram in zip(axes, varying, grams, strict=True):
        shapes, root = np.linalg.qr(axis.feature_coefficients / np.sqrt(axis.basis.size))
        weights = root @ weights
        energies, directions = np.linalg.eigh(weights @ (before * afters.pop()) @ weights.T)
        kept = directions[:, min(energies.cumsum().searchsorted(tolerance**2), len(energies) - 1) :]
        result.append(
            (replace(axis, feature_coefficients=np.sqrt(axis.basis.size) * shapes @ kept), kept.T @ weights)
        )
        before = before * gram
    return result


# Beyond the rows, a main effect carries on along its trend, as far as it is a line.


def extrapolate_trends(network: ProductNetwork, task: Problem) -> ProductNetwork:
    """Outside the domain, each slope moves toward that of the effect's line by that line's R².

    The network must be of one member, with polylines that reach further than the domain.
    """
    additive = list(network.weights.additive)
    for k, (axis, values, marginal) in enumerate(
        zip(network.axes, task.known_values, task.marginals, strict=True)
    ):
        if isinstance(marginal, CategoricalMarginal):
            continue
        assert isinstance(axis.basis, Polyline)
        knots, effect = axis.basis.knots, network.main_effects[k]
        edges = knots.clip(*basis_domain(values, marginal))
        (spread, shared), (_, size) = np.cov(values, axis.evaluate(values, effect)[:, 0])
        line = axis.evaluate(edges, effect) + shared / spread * (knots - edges)[:, None]
        straightness = shared**2 / (spread * size) if size else 0
        additive[k] = axis.centred(additive[k] + straightness * (line - effect))
    return replace(network, weights=network.weights._replace(additive=tuple(additive)))
