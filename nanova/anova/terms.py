"""The ANOVA terms of a network, from its integrals: f_S = Σ_{U⊆S} (−1)^(|S|−|U|) · I_U."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np

from nanova.base.progress import in_progress
from nanova.base.protocols import Integrable, PerRow, Points, Subset, subsets

BySubset = Mapping[Subset, PerRow]


def integrals(network: Integrable, x: Points, max_order: int | None = None) -> BySubset:
    """I_S(x) for each S. It is also the prediction when every input outside S is missing."""
    every = subsets(network.n_inputs, max_order)
    return {subset: network.integral(x, subset) for subset in in_progress(every, "integrals", unit="term")}


def terms(integrals: BySubset) -> BySubset:
    """f_S(x) for each S. The empty set's term is the mean."""
    return {subset: _moebius(integrals.__getitem__, subset) for subset in integrals}


def truncated(terms: BySubset, max_order: int) -> PerRow:
    """The prediction from the terms of at most `max_order` inputs."""
    return np.sum([term for subset, term in terms.items() if len(subset) <= max_order], axis=0)


def term_on_grid(network: Integrable, subset: Subset, axes: Sequence[np.ndarray]) -> np.ndarray:
    """f_S on a grid, with one of `axes` for each input in S. An I_U is evaluated on its own axes only."""

    def integral(part: Subset) -> np.ndarray:
        grid = np.zeros(
            [*(len(axis) if k in part else 1 for k, axis in zip(subset, axes, strict=True)), network.n_inputs]
        )
        for k, axis in zip(subset, np.ix_(*axes), strict=True):
            if k in part:
                grid[..., k] = axis
        return network.integral(grid.reshape(-1, network.n_inputs), part).reshape(grid.shape[:-1])

    return _moebius(integral, subset)


def _moebius(integral: Callable[[Subset], np.ndarray], subset: Subset) -> np.ndarray:
    parts = (part for order in range(len(subset) + 1) for part in combinations(subset, order))
    return np.asarray(sum((-1) ** (len(subset) - len(part)) * integral(part) for part in parts))
