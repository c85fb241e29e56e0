"""The ANOVA terms of a network, from its integrals: f_S = Σ_{U⊆S} (−1)^(|S|−|U|) · I_U."""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Decomposable, Subset

BySubset = Mapping[Subset, Float[np.ndarray, " rows"]]


def subsets(n_inputs: int, max_order: int | None = None) -> list[Subset]:
    """By size, from the empty set up."""
    orders = range(1 + (n_inputs if max_order is None else max_order))
    return [subset for order in orders for subset in combinations(range(n_inputs), order)]


def integrals(
    network: Decomposable, x: Float[np.ndarray, "rows inputs"], max_order: int | None = None
) -> BySubset:
    """I_S(x) for each S. It is also the prediction when every input outside S is missing."""
    return {subset: network.integral(x, subset) for subset in subsets(network.n_inputs, max_order)}


def terms(integrals: BySubset) -> BySubset:
    """f_S(x) for each S. The empty set's term is the mean."""
    return {subset: _moebius(integrals.__getitem__, subset) for subset in integrals}


def truncated(terms: BySubset, max_order: int) -> Float[np.ndarray, " rows"]:
    """The prediction from the terms of at most `max_order` inputs."""
    return np.sum([term for subset, term in terms.items() if len(subset) <= max_order], axis=0)


def term_on_grid(network: Decomposable, subset: Subset, nodes: Float[np.ndarray, " nodes"]) -> np.ndarray:
    """f_S with one axis per input in S, each at `nodes`. An I_U is evaluated on its own axes only."""

    def integral(part: Subset) -> np.ndarray:
        grid = np.zeros([*(len(nodes) if k in part else 1 for k in subset), network.n_inputs])
        for k, axis in zip(subset, np.ix_(*[nodes] * len(subset)), strict=True):
            if k in part:
                grid[..., k] = axis
        return network.integral(grid.reshape(-1, network.n_inputs), part).reshape(grid.shape[:-1])

    return _moebius(integral, subset)


def _moebius(integral: Callable[[Subset], np.ndarray], subset: Subset) -> np.ndarray:
    parts = (part for order in range(len(subset) + 1) for part in combinations(subset, order))
    return np.asarray(sum((-1) ** (len(subset) - len(part)) * integral(part) for part in parts))
