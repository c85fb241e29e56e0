"""Terms that a designed experiment cannot tell apart (Box, Hunter & Hunter 2005, chapter 6).

A term's contrasts are the products of its inputs' centred values. Two terms are aliased if, on the rows, a
contrast of one is also a contrast of the other.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import khatri_rao, orth
from scipy.sparse.csgraph import connected_components

from nanova.base.protocols import Subset
from nanova.data.column import Column
from nanova.data.rows import Rows

_MOST_LEVELS, _MOST_SETTINGS, _MOST_INPUTS = 5, 256, 32  # Of a table that counts as a design.
_TRIPLES_UP_TO = 10  # Inputs.
_WHOLLY, _PARTLY = 0.98, 0.3  # Correlations. A run that is lost or off its level leaves a little less than 1.

Contrasts = Float[np.ndarray, "settings contrasts"]


class Aliases(NamedTuple):
    # Sets of aliased terms, the largest effect first. An input twice in a term stands for its curvature.
    chains: Sequence[Sequence[Subset]] = ()
    partly_aliased: Sequence[
        Subset
    ] = ()  # Pairs that overlap main effects, where the runs are too few to undo that.

    @property
    def low_order_chains(self) -> tuple[tuple[Subset, ...], ...]:
        """The sets of main effects and pairs among the chains. Terms of three inputs are taken as nil."""
        simple = (tuple(term for term in chain if len(set(term)) == len(term) < 3) for chain in self.chains)
        return tuple(chain for chain in simple if chain[1:])


def is_designed_experiment(rows: Rows, columns: Sequence[Column]) -> bool:
    """Whether the rows look like a planned experiment: few settings, and few levels of every number."""
    numbers = (rows.observed_values(k) for k, column in enumerate(columns) if not column.levels)
    return (
        len(columns) <= _MOST_INPUTS
        and all(len(np.unique(values)) <= _MOST_LEVELS for values in numbers)
        and 1 < len(np.unique(rows.complete_cases().x, axis=0)) <= _MOST_SETTINGS
    )


def find_aliases(rows: Rows, columns: Sequence[Column]) -> Aliases:
    if not is_designed_experiment(rows, columns):
        return Aliases()
    rows = rows.complete_cases()
    settings, of_row = np.unique(rows.x, axis=0, return_inverse=True)
    n_levels = {k: count for k, values in enumerate(settings.T) if (count := len(np.unique(values))) > 1}
    orders = range(1, 4 if len(n_levels) <= _TRIPLES_UP_TO else 3)
    terms = [term for order in orders for term in combinations(n_levels, order)]
    terms += [(k, k) for k, count in n_levels.items() if count > 2 and not columns[k].levels]
    bases = {term: basis for term in terms if (basis := _contrasts(term, settings, columns)).size}
    terms, overlaps = list(bases), _overlaps(list(bases.values()))
    means = np.bincount(of_row, rows.y) / np.bincount(of_row)
    _, labels = connected_components(overlaps > _WHOLLY)
    chains = [sorted((terms[n] for n in np.flatnonzero(labels == label)), key=len) for label in set(labels)]
    chains = [chain for chain in chains if chain[1:] and len(chain[0]) < 3]
    chains.sort(key=lambda chain: -np.linalg.norm(means @ bases[chain[0]]))

    main, pairs = (
        [n for n, term in enumerate(terms) if len(set(term)) == len(term) == size] for size in (1, 2)
    )
    too_few = sum(bases[terms[n]].shape[1] for n in main + pairs) >= len(settings)
    partly = [terms[n] for n in pairs if too_few and _PARTLY < overlaps[n, main].max() <= _WHOLLY]
    return Aliases(chains, sorted(partly, key=lambda term: -np.linalg.norm(means @ bases[term])))


def _contrasts(term: Subset, settings: np.ndarray, columns: Sequence[Column]) -> Contrasts:
    """An orthonormal basis of them, without the constant."""

    def centred(k: int) -> np.ndarray:
        values = settings[:, k, None]
        features = 1.0 * (values == np.unique(values)) if columns[k].levels else values
        return orth(features - features.mean(axis=0), 1e-9).T

    products = reduce(khatri_rao, map(centred, term)).T * len(settings) ** ((len(term) - 1) / 2)
    left, sizes, _ = np.linalg.svd(products - products.mean(axis=0), full_matrices=False)
    return left[:, sizes > 1e-6]


def _overlaps(bases: Sequence[Contrasts]) -> Float[np.ndarray, "terms terms"]:
    """For each two terms, how far the smaller one's contrasts lie among the other's: 1 if they all do."""
    sizes, every = np.array([basis.shape[1] for basis in bases]), np.hstack(bases)
    starts = sizes.cumsum() - sizes
    squares = np.add.reduceat(np.add.reduceat((every.T @ every) ** 2, starts), starts, axis=1)
    return np.sqrt(squares / np.minimum.outer(sizes, sizes))
