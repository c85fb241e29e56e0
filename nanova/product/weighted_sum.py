"""A weighted sum of product networks as one network, though each has its own bases and features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from nanova.product.bases import Axis, Polyline, QuadratureRule
from nanova.product.input_mixture import Coordinate, InputMixture
from nanova.product.network import ProductNetwork, Weights


def sum_networks(
    networks: Sequence[ProductNetwork],
    shares: Sequence[float],
    knots: Sequence[np.ndarray],
    distributions: Sequence[QuadratureRule],
) -> ProductNetwork:
    """Every curve becomes a polyline on its input's knots. Features and units stand side by side."""
    interacting = tuple(sorted({k for network in networks for k in network.interacting}))
    axes, additive, constant, varying = [], [], [], []
    for k, (own, distribution) in enumerate(zip(knots, distributions, strict=True)):
        tables = [network.axes[k].evaluate(own, network.basis_coefficients[k]) for network in networks]
        shapes = np.hstack([table[:, 1:] for table in tables])
        axes.append(axis := Axis.from_distribution(distribution, Polyline(own), shapes))
        additive.append(axis.centred(np.transpose([table[:, :1] for table in tables], (1, 2, 0)) @ shares))
        if k in interacting:
            constants, weights = zip(*(factors_of(network, k) for network in networks), strict=True)
            constant.append(np.concatenate(constants))
            varying.append(_block_diagonal(weights))
    sizes = np.concatenate(
        [np.full(n.n_draws * n.rank, s / n.n_draws) for n, s in zip(networks, shares, strict=True)]
    )
    if interacting:
        constant[0], varying[0] = constant[0] * sizes, varying[0] * sizes
    weights = Weights(
        np.array([np.dot(shares, [network.weights.offset.mean() for network in networks])]),
        tuple(additive),
        np.reshape(constant, (len(interacting), 1, len(sizes))),
        tuple(block[:, None] for block in varying),
    )
    order = max((network.fit_order for network in networks if network.interacting), default=1)
    return ProductNetwork(tuple(axes), interacting, min(order, len(interacting) or 1), weights)


def sum_mixtures(joints: Sequence[InputMixture], shares: Sequence[float]) -> InputMixture:
    """That of `summed`, from joints that have the same components."""

    def coordinate(*parts: Coordinate) -> Coordinate:
        return replace(
            parts[0],
            feature_means=np.hstack([part.feature_means for part in parts]),
            additive_mean=np.dot(shares, [part.additive_mean for part in parts]),
            variance=np.dot(np.square(shares), [part.variance for part in parts]),
        )

    return InputMixture(
        tuple(
            replace(alike[0], coordinates=tuple(map(coordinate, *(one.coordinates for one in alike))))
            for alike in zip(*(joint.mixtures for joint in joints), strict=True)
        )
    )


def factors_of(
    network: ProductNetwork, k: int
) -> tuple[Float[np.ndarray, " units"], Float[np.ndarray, "features units"]]:
    """The constants and weights of one input, in the units of all members."""
    n_units = network.n_draws * network.rank
    if k not in network.interacting:
        return np.ones(n_units), np.zeros((0, n_units))
    n = network.interacting.index(k)
    return network.weights.constant[n].ravel(), network.weights.varying[n].reshape(-1, n_units)


def _block_diagonal(blocks: Sequence[np.ndarray]) -> np.ndarray:
    from scipy.linalg import block_diag  # SciPy would slow a prediction's start.

    return block_diag(*blocks)
