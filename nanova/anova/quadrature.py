"""The decomposition of any network that gives its integrals I_S(x) = E[f | x_S], on the unit cube.

The terms follow by inclusion and exclusion, f_S = Σ_{U⊆S} (−1)^(|S|−|U|) · I_U, and their variances by
numerical integration. The work grows exponentially with the number of inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
from jaxtyping import Float
from scipy.special import roots_sh_legendre
from scipy.stats import qmc

from nanova.anova.decomposition import Decomposition, PerInput, RowsByInput, Terms
from nanova.anova.indices import GroupIndices, Indices, subset_masks
from nanova.base.progress import with_progress
from nanova.base.protocols import Integrable, PerRow, Points, Subset, subsets
from nanova.data.links import Link
from nanova.data.target_scale import TargetTransform

_GRID_ORDER = 2  # Terms up to this order are integrated on a grid, and higher ones at Sobol' points.
_GRID_NODES = 48
_SCRAMBLES = 8
_MIN_LOG2_POINTS = 7  # These two limit the points of one scrambling.
_MAX_LOG2_POINTS = 12
_LOG2_WORK = 24  # Between those limits, a scrambling gets as many points as this much work allows.
_CHECK_ROWS = 4
_CHECK_NODES = 250

BySubset = Mapping[Subset, PerRow]


@dataclass(frozen=True, eq=False)
class Quadrature(Decomposition):
    """The decomposition of an `Integrable` network. The base classes document the methods in full.

    Attributes
    ----------
    max_points
        A limit on the points of each Sobol' sequence. A fit to few rows is too rough to need a fine integral.
    """

    network: Integrable
    max_points: int = field(kw_only=True)

    def predict(self, x: Points) -> PerRow:
        """Return f, with the missing inputs integrated out, for one pattern of them at a time."""
        missing = np.isnan(x)
        if not missing.any():
            return self.network.predict(x)
        predictions = np.empty(len(x))
        for pattern in np.unique(missing, axis=0):
            rows = (missing == pattern).all(axis=1)
            predictions[rows] = self.network.integral(x[rows], tuple(np.flatnonzero(~pattern).tolist()))
        return predictions

    @cached_property
    def _all_indices(self) -> Indices:
        return quadrature_indices(self.network, np.random.default_rng(0), self.max_points)

    def _compute_indices(self, max_order: int | None) -> Indices:
        return self._all_indices

    def group_indices(self, groups: Sequence[Subset]) -> GroupIndices:
        """Add up the shares of all the terms, for each group."""
        return self._all_indices.for_groups(groups)

    def terms(self, x: Points, listed: Sequence[Subset]) -> Terms:
        """Return f_S for each listed subset, from all the integrals up to the highest order among them."""
        terms = terms_from_integrals(compute_integrals(self.network, np.nan_to_num(x), max(map(len, listed))))
        return np.column_stack([terms[subset] * ~np.isnan(x[:, subset]).any(axis=1) for subset in listed])

    def term_on_grid(self, subset: Subset, axes: Sequence[np.ndarray]) -> Float[np.ndarray, " points"]:
        """Return f_S on a grid."""
        return term_on_grid(self.network, subset, axes).ravel()

    def truncated_predictions(self, x: Points, max_order: int) -> list[PerRow]:
        """Add up the terms, up to each order."""
        terms = terms_from_integrals(compute_integrals(self.network, x, max_order))
        orders = range(1, max_order + 1)
        return [np.sum([terms[subset] for subset in terms if len(subset) <= n], axis=0) for n in orders]

    def shap(self, x: Points, losses: PerInput, transform: TargetTransform, link: Link) -> RowsByInput:
        """Return the SHAP values, from all the terms. That of a missing input is zero."""
        listed = subsets(self.network.n_inputs)
        masks = subset_masks(listed, self.network.n_inputs)
        weights = masks / masks.sum(axis=1, keepdims=True).clip(1)
        return transform.difference_to_units(self.terms(x, listed)) @ weights

    def integral_error(self) -> float:
        """Check the network's integrals against quadrature."""
        return integral_error(self.network, np.random.default_rng(0))


def compute_integrals(network: Integrable, x: Points, max_order: int | None = None) -> BySubset:
    """Return I_S(x) for each subset S up to `max_order`: the prediction if all other inputs are missing."""
    listed = with_progress(subsets(network.n_inputs, max_order), "integrals", unit="term")
    return {subset: network.integral(x, subset) for subset in listed}


def terms_from_integrals(integrals: BySubset) -> BySubset:
    """Return f_S(x) for each subset S that has an integral. The term of the empty set is the mean."""
    return {subset: _inclusion_exclusion(integrals.__getitem__, subset) for subset in integrals}


def term_on_grid(network: Integrable, subset: Subset, axes: Sequence[np.ndarray]) -> np.ndarray:
    """Return f_S on a grid, which has one of `axes` for each input in S.

    Each integral I_U is evaluated on the axes of U alone, and broadcast along the others.
    """
    coordinates = dict(zip(subset, np.ix_(*axes), strict=True))

    def integral(part: Subset) -> np.ndarray:
        shape = [coordinates[k].size if k in part else 1 for k in subset]
        grid = np.zeros([*shape, network.n_inputs])
        for k in part:
            grid[..., k] = coordinates[k]
        return network.integral(grid.reshape(-1, network.n_inputs), part).reshape(shape)

    return _inclusion_exclusion(integral, subset)


def _inclusion_exclusion(integral: Callable[[Subset], np.ndarray], subset: Subset) -> np.ndarray:
    """f_S = Σ_{U⊆S} (−1)^(|S|−|U|) · I_U"""
    parts = (part for order in range(len(subset) + 1) for part in combinations(subset, order))
    return np.asarray(sum((-1) ** (len(subset) - len(part)) * integral(part) for part in parts))


def quadrature_indices(
    network: Integrable, rng: np.random.Generator, max_points: int = 2**_MAX_LOG2_POINTS
) -> Indices:
    """Compute the indices from Var f_S = E[f_S²], for every term.

    Terms up to pairs are integrated on Gauss–Legendre grids, and the others at scrambled Sobol' points. Each
    scrambling is an independent estimate, so their spread gives the integration error.

    Parameters
    ----------
    network
        The network.
    rng
        The source of the scramblings.
    max_points
        A scrambling has at most this many points, or 128 if that is more.
    """
    variances = _variances_at_sobol_points(network, rng, max_points) if network.n_inputs > _GRID_ORDER else {}
    nodes, weights = roots_sh_legendre(_GRID_NODES)
    for subset in with_progress(subsets(network.n_inputs, _GRID_ORDER)[1:], "variances", unit="term"):
        squares = term_on_grid(network, subset, [nodes] * len(subset)) ** 2
        variances[subset] = reduce(np.matmul, [weights] * len(subset), squares)
    listed = subsets(network.n_inputs)[1:]
    estimates = [np.broadcast_to(variances[subset], _SCRAMBLES) for subset in listed]
    return Indices.from_variances(listed, np.column_stack(estimates))


def _variances_at_sobol_points(
    network: Integrable, rng: np.random.Generator, max_points: int
) -> dict[Subset, Float[np.ndarray, " scrambles"]]:
    affordable = _LOG2_WORK - 2 * network.n_inputs  # All the terms at one point cost 4^K.
    log2_points = int(np.clip(min(affordable, np.log2(max_points)), _MIN_LOG2_POINTS, _MAX_LOG2_POINTS))
    x = np.vstack([qmc.Sobol(network.n_inputs, rng=rng).random_base2(log2_points) for _ in range(_SCRAMBLES)])
    terms = terms_from_integrals(compute_integrals(network, x))
    return {subset: np.mean(term.reshape(_SCRAMBLES, -1) ** 2, axis=1) for subset, term in terms.items()}


def integral_error(network: Integrable, rng: np.random.Generator) -> float:
    """Return the largest violation of I_S = ∫ I_{S∪k} dx_k, along a chain of subsets from the mean up to f.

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
