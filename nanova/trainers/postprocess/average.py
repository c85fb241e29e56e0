"""Average the trainers' networks into one, and let its main effects follow their trends beyond the data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points
from nanova.data.marginals import CategoricalMarginal
from nanova.product.bases import Polyline, QuadratureRule
from nanova.product.network import ProductNetwork
from nanova.product.weighted_sum import sum_networks
from nanova.trainers.features import basis_domain, count_knots
from nanova.trainers.hyperparameters import FEATURES
from nanova.trainers.problem import Problem

_TRUNCATION_TOLERANCE = 0.008  # The RMS change that dropping an input's features may cause, over the error.
_N_POINTS = 600  # That is measured at so many rows, and at as many points whose inputs are shuffled.


def average_networks(
    networks: Sequence[ProductNetwork], weights: Sequence[float], problem: Problem, error: float
) -> ProductNetwork:
    """Return the weighted sum of several networks as one network, with no more features than it needs.

    Parameters
    ----------
    networks
        The networks. Each may have its own bases, and any number of draws.
    weights
        Their weights, which are not normalised.
    problem
        The problem that they were trained on.
    error
        The held-out RMSE. Features that matter little beside it are dropped. At 0, all are kept.

    Returns
    -------
    ProductNetwork
        A network with a single draw, and a piecewise linear basis for every input.
    """
    knots = [_pool_knots(networks, problem, k) for k in range(len(problem.marginals))]
    rules = [QuadratureRule(*marginal.quadrature(knots[k])) for k, marginal in enumerate(problem.marginals)]
    network = sum_networks(networks, weights, knots, rules)
    network = replace(network, fit_order=min(problem.fit_order, len(network.interacting) or 1))
    if not (network.interacting and error):
        return network
    x = problem.rows.x[:: math.ceil(len(problem.rows) / _N_POINTS)]
    shuffled = np.random.default_rng(0).permuted(np.resize(x, (_N_POINTS, x.shape[1])), axis=0)
    return _truncate_features(network, np.vstack([x, shuffled]), _TRUNCATION_TOLERANCE * error)


def _pool_knots(networks: Sequence[ProductNetwork], problem: Problem, k: int) -> Float[np.ndarray, " knots"]:
    """Return the knots of input k in all the networks, and those that `extrapolate_trends` will need."""
    count = count_knots(problem.columns)
    bases = [network.axes[k].basis for network in networks]
    knots = [basis.knots if isinstance(basis, Polyline) else basis.chebyshev_knots(count) for basis in bases]
    margins = () if problem.columns[k].levels else (None, FEATURES.trend_margin)
    ends = [basis_domain(problem.known_values[k], problem.marginals[k], margin) for margin in margins]
    return np.unique(np.concatenate([*knots, np.ravel(ends)]))


def _truncate_features(network: ProductNetwork, x: Points, tolerance: float) -> ProductNetwork:
    """Keep only each input's principal features, by a higher-order SVD (De Lathauwer et al. 2000).

    f is linear in one input's features. The principal ones are the leading singular vectors of its slopes in
    them, at the points x. The features are first made orthonormal over the knots, not over the rows, so that
    the approximation also holds between the rows' values.
    """
    axes = list(network.axes)
    varying = list(network.weights.varying)
    for n, (k, slopes) in enumerate(zip(network.interacting, network.feature_slopes(x), strict=True)):
        root_size = np.sqrt(axes[k].basis.size)
        orthonormal, triangle = np.linalg.qr(axes[k].feature_coefficients / root_size)
        slopes = slopes @ triangle.T
        eigenvalues, eigenvectors = np.linalg.eigh(slopes.T @ slopes / len(x))
        n_dropped = min(eigenvalues.cumsum().searchsorted(tolerance**2), len(eigenvalues) - 1)
        kept = eigenvectors[:, n_dropped:]
        axes[k] = replace(axes[k], feature_coefficients=root_size * orthonormal @ kept)
        varying[n] = np.tensordot(kept.T @ triangle, varying[n], 1)
    return replace(network, axes=tuple(axes)).with_weights(varying=tuple(varying))


def extrapolate_trends(network: ProductNetwork, problem: Problem) -> ProductNetwork:
    """Let each numeric input's main effect continue along its trend beyond the data, as far as it is linear.

    The main effect is regressed on the input over the training rows. Outside the input's domain, the effect's
    slope then moves toward the slope of that line, by the share R² of the way.

    Parameters
    ----------
    network
        A result of `average_networks`: it has one draw, and polylines that reach beyond the domain.
    problem
        The problem that it was trained on.
    """
    additive = list(network.weights.additive)
    for k, marginal in enumerate(problem.marginals):
        if isinstance(marginal, CategoricalMarginal):
            continue
        axis = network.axes[k]
        values = problem.known_values[k]
        effect = network.main_effects[k]
        (variance, covariance), (_, effect_variance) = np.cov(values, axis.evaluate(values, effect)[:, 0])
        r_squared = covariance**2 / (variance * effect_variance) if effect_variance else 0
        # Inside the domain, `continued` equals the effect.
        knots = axis.basis.breaks
        inside = knots.clip(*basis_domain(values, marginal))
        continued = axis.evaluate(inside, effect) + covariance / variance * (knots - inside)[:, None]
        additive[k] = axis.centred(additive[k] + r_squared * (continued - effect))
    return network.with_weights(additive=tuple(additive))
