"""What needs numerical integration: the terms' variances, and a check on the closed-form integrals."""

import numpy as np
from jaxtyping import Float
from scipy.special import roots_sh_legendre
from scipy.stats import qmc

from nanova.anova.indices import Indices
from nanova.anova.terms import integrals, subsets, term_on_grid, terms
from nanova.base.protocols import Decomposable, Subset

_GRID_ORDER = 2
_GRID_NODES = 48
_SCRAMBLES = 8
_CHECK_ROWS, _CHECK_NODES = 4, 250


def sobol_indices(network: Decomposable, rng: np.random.Generator, max_points: int = 2**12) -> Indices:
    """Var f_S = E[f_S²]: by Gauss–Legendre grids up to pairs, and by scrambled Sobol' points beyond.

    Each scrambling is one independent estimate, so their spread is the integration error. It has at most
    `max_points` points, or 128 if that is more.
    """
    every = subsets(network.n_inputs)[1:]
    on_grids = {subset: _on_grid(network, subset) for subset in every if len(subset) <= _GRID_ORDER}
    sampled = _on_sobol_points(network, rng, max_points) if network.n_inputs > _GRID_ORDER else {}
    variances = sampled | on_grids
    estimates = [np.broadcast_to(variances[subset], _SCRAMBLES) for subset in every]
    return Indices.from_variances(every, np.column_stack(estimates))


def _on_grid(network: Decomposable, subset: Subset) -> np.ndarray:
    nodes, weights = roots_sh_legendre(_GRID_NODES)
    squares = term_on_grid(network, subset, nodes) ** 2
    for _ in subset:
        squares = squares @ weights
    return squares


def _on_sobol_points(
    network: Decomposable, rng: np.random.Generator, max_points: int
) -> dict[Subset, Float[np.ndarray, " scrambles"]]:
    affordable = 24 - 2 * network.n_inputs  # All terms at one point cost 4^K.
    log2_points = int(np.clip(min(affordable, np.log2(max_points)), 7, 12))
    x = np.vstack([qmc.Sobol(network.n_inputs, rng=rng).random_base2(log2_points) for _ in range(_SCRAMBLES)])
    return {
        subset: np.mean(term.reshape(_SCRAMBLES, -1) ** 2, axis=1)
        for subset, term in terms(integrals(network, x)).items()
    }


def integral_error(network: Decomposable, rng: np.random.Generator) -> float:
    """How far the integrals are from I_S = ∫ I_{S∪k} dx_k, along a chain of subsets from the mean up to f.

    A corner sum is a difference of nearly equal numbers when the antiderivative is far larger than f. The
    two sides round differently, and the top of the chain has no corner sum, so the gap measures the damage.
    """
    nodes, weights = roots_sh_legendre(_CHECK_NODES)
    x = rng.random((_CHECK_ROWS, network.n_inputs))

    def gap(k: int) -> float:
        lines = x.repeat(len(nodes), axis=0)
        lines[:, k] = np.tile(nodes, len(x))
        by_quadrature = network.integral(lines, tuple(range(k + 1))).reshape(len(x), -1) @ weights
        return np.abs(by_quadrature - network.integral(x, tuple(range(k)))).max()

    return float(np.max([gap(k) for k in range(network.n_inputs)]))
