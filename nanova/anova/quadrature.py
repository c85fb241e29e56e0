"""The decomposition of any network that gives its integrals I_S(x) = E[f | x_S], on the unit cube.

The terms follow by inclusion and exclusion, f_S = Σ_{U⊆S} (−1)^(|S|−|U|) · I_U, and their variances by
numerical integration. The work grows exponentially with the number of inputs.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import roots_sh_legendre
from scipy.stats import qmc, sem

from nanova.anova.decomposition import Decomposition, PerInput, RowsByInput, Terms, grid_points, with_missing
from nanova.anova.indices import GroupIndices, Indices, subset_masks
from nanova.base.progress import with_progress
from nanova.base.protocols import Integrable, PerRow, Points, Subset, subsets
from nanova.base.threads import map_threads
from nanova.data.links import Link
from nanova.data.target_scale import TargetTransform

_GRID_NODES = 48
_TRIPLE_NODES = (7, 10)
_TOLERANCE = 3e-5  # Of an integral, as a share of the variance.
_SCRAMBLES = 8
_MIN_POINTS = 128  # These two limit the points of one scrambling.
_MAX_POINTS = 4096
_LOG2_WORK = 24  # Between those limits, a scrambling gets no more points than this much work allows.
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
    _last_integrals
        Those of the rows that `truncated_predictions` had last. The errors with missing inputs reuse them.
    """

    network: Integrable
    max_points: int = field(kw_only=True)
    _last_integrals: dict[bytes, BySubset] = field(default_factory=dict, kw_only=True, repr=False)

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

    def predict_without(self, x: Points, missing: Sequence[Subset]) -> Iterator[PerRow]:
        """Take the integrals that `truncated_predictions` has left, if it had the same rows."""
        known = self._last_integrals.get(x.tobytes(), {})
        for subset in missing:
            kept = tuple(k for k in range(x.shape[1]) if k not in subset)
            yield known[kept] if kept in known else self.predict(with_missing(x, subset))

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
        self._last_integrals.clear()
        integrals = self._last_integrals[x.tobytes()] = compute_integrals(self.network, x, max_order)
        terms = terms_from_integrals(integrals)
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
    return {subset: inclusion_exclusion(integrals.__getitem__, subset) for subset in integrals}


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

    return inclusion_exclusion(integral, subset)


def inclusion_exclusion(integral: Callable[[Subset], Any], subset: Subset) -> Any:
    """Return f_S = Σ_{U⊆S} (−1)^(|S|−|U|) · I_U, as an array of the integrals' kind."""
    parts = (part for order in range(len(subset) + 1) for part in combinations(subset, order))
    return sum((-1) ** (len(subset) - len(part)) * integral(part) for part in parts)


def quadrature_indices(
    network: Integrable, rng: np.random.Generator, max_points: int = _MAX_POINTS
) -> Indices:
    """Compute the indices from Var f_S = E[f_S²], for every term.

    Terms up to pairs are integrated on Gauss–Legendre grids, and so is a triple on which two grids agree. The
    others take scrambled Sobol' points. Each scrambling is an independent estimate, so their spread gives the
    integration error, and the points are doubled until that is negligible.

    Parameters
    ----------
    network
        The network.
    rng
        The source of the scramblings.
    max_points
        A scrambling has at most this many points, or 128 if that is more.
    """

    def on_grids(order: int, n_nodes: int) -> dict[Subset, Any]:
        listed = list(combinations(range(network.n_inputs), order))
        return dict(
            zip(listed, map_threads(partial(_variance_on_grid, network, n_nodes), listed), strict=True)
        )

    variances = on_grids(1, _GRID_NODES) | on_grids(2, _GRID_NODES)
    tolerance = _TOLERANCE * sum(variances.values())
    coarse, fine = (on_grids(3, n_nodes) for n_nodes in _TRIPLE_NODES)
    variances |= {subset: fine[subset] for subset in fine if abs(fine[subset] - coarse[subset]) <= tolerance}
    listed = subsets(network.n_inputs)[1:]
    if remaining := [subset for subset in listed if subset not in variances]:
        variances |= _variances_at_sobol_points(network, remaining, rng, max_points, tolerance)
    estimates = [np.broadcast_to(variances[subset], _SCRAMBLES) for subset in listed]
    return Indices.from_variances(listed, np.column_stack(estimates))


def _variance_on_grid(network: Integrable, n_nodes: int, subset: Subset) -> float:
    nodes, weights = roots_sh_legendre(n_nodes)
    x = np.nan_to_num(grid_points(network.n_inputs, subset, [nodes] * len(subset)))
    return float(term_variance(network.integral(x, subset), [weights] * len(subset)))


def term_variance(integral: Any, weights: Sequence[np.ndarray]) -> Any:
    """Return Var f_S from I_S at the `grid_points` of a quadrature rule, with these weights on each axis.

    f_S is I_S less its mean along each input in turn, so no other integral is needed.
    """
    term = integral.reshape([len(each) for each in weights])
    for each in reversed(weights):
        term = term - (term @ each)[..., None]
        term = term.transpose(np.roll(range(term.ndim), 1))
    return reduce(operator.matmul, reversed(weights), term**2)


def _variances_at_sobol_points(
    network: Integrable, listed: Sequence[Subset], rng: np.random.Generator, max_points: int, tolerance: float
) -> dict[Subset, Float[np.ndarray, " scrambles"]]:
    affordable = 2 ** (_LOG2_WORK - 2 * network.n_inputs)  # All the terms at one point cost 4^K.
    limit = np.clip(min(affordable, max_points), _MIN_POINTS, _MAX_POINTS)
    engines = [qmc.Sobol(network.n_inputs, rng=rng) for _ in range(_SCRAMBLES)]
    sums = np.zeros((len(listed), _SCRAMBLES))
    n_points = 0
    while 2 * n_points <= limit:
        n_new = n_points or _MIN_POINTS
        integrals = compute_integrals(network, np.vstack([engine.random(n_new) for engine in engines]))
        terms = np.array([inclusion_exclusion(integrals.__getitem__, subset) for subset in listed])
        sums += np.sum(terms.reshape(len(listed), _SCRAMBLES, n_new) ** 2, axis=2)
        n_points += n_new
        if sem(sums.sum(axis=0) / n_points) <= tolerance:
            break
    return dict(zip(listed, sums / n_points, strict=True))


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

    return float(np.max(map_threads(gap, range(network.n_inputs))))
