"""Aliasing: terms that a designed experiment cannot tell apart (Box, Hunter & Hunter 2005, chapter 6).

A term's contrasts are the products of its inputs' centred values. Two terms are aliased if, at the design's
settings, a contrast of one is also a contrast of the other.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import khatri_rao, orth
from scipy.sparse.csgraph import connected_components

from nanova.base.protocols import Points, Subset
from nanova.data.column import Column
from nanova.data.encoding import is_designed_experiment
from nanova.data.rows import Rows

_MAX_INPUTS_FOR_TRIPLES = 10
_FULL_OVERLAP = 0.98  # A correlation. It is below 1 to allow for a run that was lost, or is off its level.
_PARTIAL_OVERLAP = 0.3

Contrasts = Float[np.ndarray, "settings contrasts"]


class Aliases(NamedTuple):
    """The alias structure of a design.

    Attributes
    ----------
    chains
        The sets of fully aliased terms, the largest effect first. The term (k, k) is input k's curvature.
    partly_aliased
        The pairs that are correlated with a main effect, if there are too few runs to separate them.
    """

    chains: Sequence[Sequence[Subset]] = ()
    partly_aliased: Sequence[Subset] = ()

    @property
    def low_order_chains(self) -> tuple[tuple[Subset, ...], ...]:
        """The chains among main effects and pairs alone, taking curvature and higher orders to be zero."""
        reduced = (tuple(term for term in chain if len(set(term)) == len(term) < 3) for chain in self.chains)
        return tuple(chain for chain in reduced if len(chain) > 1)


def find_aliases(rows: Rows, columns: Sequence[Column]) -> Aliases:
    """Find the aliased terms. There are none unless the rows are a designed experiment."""
    if not is_designed_experiment(rows, columns):
        return Aliases()
    rows = rows.complete_cases()
    settings, setting_of_row = np.unique(rows.x, axis=0, return_inverse=True)
    means = np.bincount(setting_of_row, rows.y) / np.bincount(setting_of_row)
    contrasts = {term: _contrasts(term, settings, columns) for term in _candidate_terms(settings, columns)}
    terms = [term for term, basis in contrasts.items() if basis.size]
    effect_size = {term: np.linalg.norm(means @ contrasts[term]) for term in terms}
    overlaps = _overlaps([contrasts[term] for term in terms])

    n_chains, label = connected_components(overlaps > _FULL_OVERLAP)
    chains = [sorted((terms[n] for n in np.flatnonzero(label == c)), key=len) for c in range(n_chains)]
    chains = [chain for chain in chains if len(chain) > 1 and len(chain[0]) < 3]
    chains.sort(key=lambda chain: -effect_size[chain[0]])

    mains = [n for n, term in enumerate(terms) if len(term) == 1]
    pairs = [n for n, term in enumerate(terms) if len(term) == len(set(term)) == 2]
    if sum(contrasts[terms[n]].shape[1] for n in mains + pairs) < len(settings):
        return Aliases(chains, [])
    partial = [terms[n] for n in pairs if _PARTIAL_OVERLAP < overlaps[n, mains].max() <= _FULL_OVERLAP]
    return Aliases(chains, sorted(partial, key=lambda term: -effect_size[term]))


def _candidate_terms(settings: Points, columns: Sequence[Column]) -> list[Subset]:
    """List the main effects, the pairs, the triples if there are few inputs, and the curvatures."""
    n_levels = [len(np.unique(values)) for values in settings.T]
    varying = [k for k, count in enumerate(n_levels) if count > 1]
    orders = (1, 2, 3) if len(varying) <= _MAX_INPUTS_FOR_TRIPLES else (1, 2)
    curvatures = [(k, k) for k in varying if n_levels[k] > 2 and not columns[k].levels]
    return [term for order in orders for term in combinations(varying, order)] + curvatures


def _contrasts(term: Subset, settings: Points, columns: Sequence[Column]) -> Contrasts:
    """Return an orthonormal basis of a term's contrasts, which is orthogonal to the constant."""

    def centred(k: int) -> np.ndarray:
        values = settings[:, k, None]
        features = 1.0 * (values == np.unique(values)) if columns[k].levels else values
        return orth(features - features.mean(axis=0), 1e-9).T

    products = reduce(khatri_rao, map(centred, term)).T * len(settings) ** ((len(term) - 1) / 2)
    basis, singular_values, _ = np.linalg.svd(products - products.mean(axis=0), full_matrices=False)
    return basis[:, singular_values > 1e-6]


def _overlaps(bases: Sequence[Contrasts]) -> Float[np.ndarray, "terms terms"]:
    """Return ‖Aᵀ B‖ / √min(dim A, dim B) for each two bases. It is 1 if one's span contains the other's."""
    sizes = np.array([basis.shape[1] for basis in bases])
    starts = sizes.cumsum() - sizes
    stacked = np.hstack(bases)
    block_sums = np.add.reduceat(np.add.reduceat((stacked.T @ stacked) ** 2, starts), starts, axis=1)
    return np.sqrt(block_sums / np.minimum.outer(sizes, sizes))
