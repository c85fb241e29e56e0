"""Write a weighted sum of product networks as one network, though each has its own bases and features."""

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
    knots: Sequence[Float[np.ndarray, " knots"]],
    distributions: Sequence[QuadratureRule],
) -> ProductNetwork:
    """Return Σ share · network, as a network with one draw that has the features and units of them all.

    Parameters
    ----------
    networks
        Networks of the same inputs. Each stands for the mean of its draws.
    shares
        The weight of each network.
    knots
        For each input, the knots of the polylines that replace its shape functions.
    distributions
        The distribution of each input.
    """
    interacting = tuple(sorted({k for network in networks for k in network.interacting}))
    axes, additive, constant, varying = [], [], [], []
    for k, distribution in enumerate(distributions):
        at_knots = [network.axes[k].evaluate(knots[k], network.basis_coefficients[k]) for network in networks]
        features = np.hstack([values[:, 1:] for values in at_knots])
        axes.append(Axis.from_distribution(distribution, Polyline(knots[k]), features))
        additive_parts = np.transpose([values[:, :1] for values in at_knots], (1, 2, 0))
        additive.append(axes[k].centred(additive_parts @ shares))
        if k in interacting:
            from scipy.linalg import block_diag  # SciPy would slow a prediction's start.

            constants, blocks = zip(*(flat_factors(network, k) for network in networks), strict=True)
            constant.append(np.concatenate(constants))
            varying.append(block_diag(*blocks)[:, None].astype(constant[-1].dtype))

    draw_shares = np.divide(shares, [network.n_draws for network in networks])
    unit_shares = draw_shares.repeat([network.n_draws * network.rank for network in networks])
    offset = np.dot(shares, [network.weights.offset.mean() for network in networks])
    shape = (len(interacting), 1, len(unit_shares))
    weights = Weights(np.array([offset]), tuple(additive), np.reshape(constant, shape), tuple(varying))
    order = max((network.fit_order for network in networks if network.interacting), default=1)
    order = min(order, len(interacting) or 1)
    return ProductNetwork(tuple(axes), interacting, order, weights.scale_units(unit_shares))


def sum_mixtures(input_mixtures: Sequence[InputMixture], shares: Sequence[float]) -> InputMixture:
    """Return the input mixture of `sum_networks`, from those of its networks, which share all components."""

    def add_up(first: Coordinate) -> Coordinate:
        parts = [input_mixture.coordinates[first.index] for input_mixture in input_mixtures]
        return replace(
            first,
            feature_means=np.hstack([part.feature_means for part in parts]),
            additive_mean=np.dot(shares, [part.additive_mean for part in parts]),
            variance=np.dot(np.square(shares), [part.variance for part in parts]),
        )

    return input_mixtures[0].map_coordinates(add_up)


def flat_factors(
    network: ProductNetwork, k: int
) -> tuple[Float[np.ndarray, " units"], Float[np.ndarray, "features units"]]:
    """Return the constant and varying weights of input k, with the units of all draws along one axis.

    An input that does not interact has the factor 1 in every unit.
    """
    n_units = network.n_draws * network.rank
    if k not in network.interacting:
        dtype = network.weights.constant.dtype
        return np.ones(n_units, dtype), np.zeros((0, n_units), dtype)
    n = network.interacting.index(k)
    return network.weights.constant[n].ravel(), network.weights.varying[n].reshape(-1, n_units)
