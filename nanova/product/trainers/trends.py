"""Beyond the rows, a main effect carries on along its trend, as far as it is a line."""

from dataclasses import replace

import numpy as np

from nanova.data.marginals import Categories
from nanova.product.bases import Polyline
from nanova.product.network import ProductNetwork
from nanova.product.trainers.axes import domain
from nanova.product.trainers.task import Task


def continued(network: ProductNetwork, task: Task) -> ProductNetwork:
    """Outside the domain, each slope moves toward that of the effect's line by that line's R².

    The network must be of one member, with polylines that reach further than the domain.
    """
    additive = list(network.weights.additive)
    for k, (axis, values, marginal) in enumerate(zip(network.axes, task.values, task.marginals, strict=True)):
        if isinstance(marginal, Categories):
            continue
        assert isinstance(axis.basis, Polyline)
        knots, effect = axis.basis.knots, network.main_effects[k]
        edges = knots.clip(*domain(values, marginal))
        (spread, shared), (_, size) = np.cov(values, axis.curves(values, effect)[:, 0])
        line = axis.curves(edges, effect) + shared / spread * (knots - edges)[:, None]
        straightness = shared**2 / (spread * size) if size else 0
        additive[k] = axis.centred(additive[k] + straightness * (line - effect))
    return replace(network, weights=network.weights._replace(additive=tuple(additive)))
