"""The ANOVA terms of a network, from its integrals: f_S = Σ_{U⊆S} (−1)^(|S|−|U|) · I_U."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
from jaxtyping import Float
from scipy.special import roots_sh_legendre
from scipy.stats import qmc

from nanova.anova.decomposition import Decomposition, PerInput, Terms
from nanova.anova.indices import GroupIndices, Indices
from nanova.base.progress import with_progress
from nanova.base.protocols import Integrable, PerRow, Points, Subset, subsets
from nanova.data.links import Link
from nanova.data.target_scale import TargetTransform

BySubset = Mapping[Subset, PerRow]


def compute_integrals(network: Integrable, x: Points, max_order: int | None = None) -> BySubset:
    """I_S(x) for each S. It is also the prediction when every input outside S is missing."""
    every = subsets(network.n_inputs, max_order)
    return {subset: network.integral(x, subset) for subset in with_progress(every, "integrals", unit="term")}


def terms_from_integrals(integrals: BySubset) -> BySubset:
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


# The decomposition of any network that gives its integrals: terms by sums over subsets, and their
# variances by numerical integration.

_GRID_ORDER = 2
_GRID_NODES = 48
_SCRAMBLES = 8
_FEWEST_BITS, _MOST_BITS = 7, 12  # A scrambling has 2 to this power of points.
_CHECK_ROWS, _CHECK_NODES = 4, 250


@dataclass(frozen=True, eq=False)
class Quadrature(Decomposition):
    network: Integrable
    max_points: int = field(kw_only=True)  # A fit to few rows is too rough to need a fine integral.

    def predict(self, x: Points) -> PerRow:
        missing, predictions = np.isnan(x), np.empty(len(x))
        if not missing.any():
            return self.network.predict(x)
        for pattern in np.unique(missing, axis=0):
            rows = (missing == pattern).all(axis=1)
            predictions[rows] = self.network.integral(x[rows], tuple(np.flatnonzero(~pattern).tolist()))
        return predictions

    def _compute_indices(self, max_order: int | None) -> Indices:
        return self._every_index

    def group_indices(self, groups: Sequence[Subset]) -> GroupIndices:
        return self._every_index.of_groups(groups)

    def terms(self, x: Points, listed: Sequence[Subset]) -> Terms:
        every = terms_from_integrals(compute_integrals(self.network, np.nan_to_num(x), max(map(len, listed))))
        return np.column_stack([every[subset] * ~np.isnan(x[:, subset]).any(axis=1) for subset in listed])

    def term_on_grid(self, subset: Subset, axes: Sequence[np.ndarray]) -> Float[np.ndarray, " points"]:
        return term_on_grid(self.network, subset, axes).ravel()

    def truncated_predictions(self, x: Points, max_order: int) -> list[PerRow]:
        every = terms_from_integrals(compute_integrals(self.network, x, max_order))
        return [truncated(every, order) for order in range(1, max_order + 1)]

    def shap(
        self, x: Points, losses: PerInput, transform: TargetTransform, link: Link
    ) -> Float[np.ndarray, "rows inputs"]:
        every, places = subsets(self.network.n_inputs), range(self.network.n_inputs)
        shares = [[(k in subset) / (len(subset) or 1) for k in places] for subset in every]
        return transform.difference_to_units(self.terms(x, every)) @ shares

    def integral_error(self) -> float:
        return integral_error(self.network, np.random.default_rng(0))

    @cached_property
    def _every_index(self) -> Indices:
        return quadrature_indices(self.network, np.random.default_rng(0), self.max_points)


def quadrature_indices(
    network: Integrable, rng: np.random.Generator, max_points: int = 2**_MOST_BITS
) -> Indices:
    """Var f_S = E[f_S²]: by Gauss–Legendre grids up to pairs, and by scrambled Sobol' points beyond.

    Each scrambling is one independent estimate, so their spread is the integration error. It has at most
    `max_points` points, or 128 if that is more.
    """
    every = subsets(network.n_inputs)[1:]
    variances = _on_sobol_points(network, rng, max_points) if network.n_inputs > _GRID_ORDER else {}
    for subset in with_progress(subsets(network.n_inputs, _GRID_ORDER)[1:], "variances", unit="term"):
        variances[subset] = _on_grid(network, subset)
    estimates = [np.broadcast_to(variances[subset], _SCRAMBLES) for subset in every]
    return Indices.from_variances(every, np.column_stack(estimates))


def _on_grid(network: Integrable, subset: Subset) -> np.ndarray:
    nodes, weights = roots_sh_legendre(_GRID_NODES)
    squares = term_on_grid(network, subset, [nodes] * len(subset)) ** 2
    for _ in subset:
        squares = squares @ weights
    return squares


def _on_sobol_points(
    network: Integrable, rng: np.random.Generator, max_points: int
) -> dict[Subset, Float[np.ndarray, " scrambles"]]:
    affordable = 24 - 2 * network.n_inputs  # All terms at one point cost 4^K.
    log2_points = int(np.clip(min(affordable, np.log2(max_points)), _FEWEST_BITS, _MOST_BITS))
    x = np.vstack([qmc.Sobol(network.n_inputs, rng=rng).random_base2(log2_points) for _ in range(_SCRAMBLES)])
    return {
        subset: np.mean(term.reshape(_SCRAMBLES, -1) ** 2, axis=1)
        for subset, term in terms_from_integrals(compute_integrals(network, x)).items()
    }


def integral_error(network: Integrable, rng: np.random.Generator) -> float:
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
