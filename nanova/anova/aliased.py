"""Intervals on indices where a design leaves terms aliased: any term of a set may hold the whole effect."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Subset


def leeway(
    chains: Sequence[Sequence[Subset]],
    shares: Sequence[Float[np.ndarray, " terms"]],
    part_of: Callable[[Subset], Float[np.ndarray, "*indices"]],
) -> Float[np.ndarray, "2 *indices"]:
    """How far some indices could fall and rise, if each set's effect were moved to one of its terms.

    An index is Σ_S part_of(S) · share_S. Aliased terms' coefficients add up, and so do their shares' roots.
    """
    ends = np.zeros((2, *np.shape(part_of((0,)))))
    for chain, of_chain in zip(chains, shares, strict=True):
        parts = np.array(list(map(part_of, chain)), float)
        changes = np.sqrt(of_chain).sum() ** 2 * parts - of_chain @ parts
        ends += [changes.min(axis=0).clip(max=0), changes.max(axis=0).clip(min=0)]
    return ends
