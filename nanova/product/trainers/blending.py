"""A weighted mean of product networks as one network, though each has its own bases and features."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag

from nanova.product.bases import Axis, Basis, Polyline, Rule
from nanova.product.network import ProductNetwork, Weights
from nanova.product.trainers.axes import domain, n_knots
from nanova.product.trainers.task import Task
from nanova.product.trainers.tuning import AXES

_NEGLIGIBLE = 0.01  # Of the held-out error.


def blended(
    networks: Sequence[ProductNetwork], shares: Sequence[float], task: Task, error: float
) -> ProductNetwork:
    """Every curve becomes a polyline, and the features that matter little beside `error` are left out."""
    interacting = tuple(sorted({k for network in networks for k in network.interacting}))
    axes, additive, constant, varying = [], [], [], []
    for k, marginal in enumerate(task.marginals):
        knots = _knots([network.axes[k].basis for network in networks], task, k)
        tables = [network.axes[k].curves(knots, network.tables[k]) for network in networks]
        shapes = np.hstack([table[:, 1:] for table in tables])
        axes.append(axis := Axis.under(Rule(*marginal.points(knots)), Polyline(knots), shapes))
        additive.append(axis.centred(np.transpose([table[:, :1] for table in tables], (1, 2, 0)) @ shares))
        if k in interacting:
            constants, weights = zip(*(_factors(network, k) for network in networks), strict=True)
            constant.append(np.concatenate(constants))
            varying.append(block_diag(*weights))
    sizes = np.concatenate(
        [np.full(n.n_members * n.rank, s / n.n_members) for n, s in zip(networks, shares, strict=True)]
    )
    if interacting:
        constant[0], varying[0] = constant[0] * sizes, varying[0] * sizes
        fewer = _principal([axes[k] for k in interacting], constant, varying, _NEGLIGIBLE * error)
        for n, k in enumerate(interacting):
            axes[k], varying[n] = fewer[n]
    offset = np.dot(shares, [network.weights.offset.mean() for network in networks])
    weights = Weights(
        np.array([offset]),
        tuple(additive),
        np.reshape(constant, (len(interacting), 1, len(sizes))),
        tuple(block[:, None] for block in varying),
    )
    return ProductNetwork(tuple(axes), interacting, min(task.fit_order, len(interacting) or 1), weights)


def _knots(bases: Sequence[Basis], task: Task, k: int) -> np.ndarray:
    """Those of all the bases. A number also gets those that its trend will need."""
    knots = [one.knots if isinstance(one, Polyline) else one.spaced(n_knots(task.columns)) for one in bases]
    margins = () if task.columns[k].levels else (None, AXES.reach)
    ends = [domain(task.values[k], task.marginals[k], margin) for margin in margins]
    return np.unique(np.concatenate([*knots, np.ravel(ends)]))


def _factors(
    network: ProductNetwork, k: int
) -> tuple[Float[np.ndarray, " units"], Float[np.ndarray, "features units"]]:
    """The constants and weights of one input, in the units of all members."""
    n_units = network.n_members * network.rank
    if k not in network.interacting:
        return np.ones(n_units), np.zeros((0, n_units))
    n = network.interacting.index(k)
    return network.weights.constant[n].ravel(), network.weights.varying[n].reshape(-1, n_units)


def _principal(
    axes: Sequence[Axis], constant: Sequence[np.ndarray], varying: Sequence[np.ndarray], tolerance: float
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
        shapes, root = np.linalg.qr(axis.shapes / np.sqrt(axis.basis.size))
        weights = root @ weights
        energies, directions = np.linalg.eigh(weights @ (before * afters.pop()) @ weights.T)
        kept = directions[:, min(energies.cumsum().searchsorted(tolerance**2), len(energies) - 1) :]
        result.append((replace(axis, shapes=np.sqrt(axis.basis.size) * shapes @ kept), kept.T @ weights))
        before = before * gram
    return result
