"""Centres for a kernel's units, which lie where the rows do and are no rows.

A unit's factors spell out its centre, and a model file holds them. So the rows are cut into neighbourhoods,
and the centres are drawn from a Gaussian copula of each one. That follows dependent inputs, and knows only
each input's values in the neighbourhood and their rank correlations. It does not know which values share a
row.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr

from nanova.base.protocols import Points
from nanova.data.rows import RowPositions
from nanova.trainers.hyperparameters import GP

_POWER_ITERATIONS = 3


def sample_centres(
    x: Points,
    features: Float[np.ndarray, "rows features"],
    is_category: Sequence[bool],
    count: int,
    rng: np.random.Generator,
) -> Points:
    """Draw `count` points like the complete rows `x`. Rows are neighbours if their `features` are close.

    A row that is repeated counts once, so that its copies cannot make up a neighbourhood.
    """
    distinct = np.sort(np.unique(x, axis=0, return_index=True)[1])
    neighbourhoods = list(_halved(distinct, features))
    counts = map(len, np.array_split(range(count), len(neighbourhoods)))
    return np.vstack(
        [_drawn(x[rows], is_category, n, rng) for rows, n in zip(neighbourhoods, counts, strict=True)]
    )


def _halved(rows: RowPositions, features: Float[np.ndarray, "rows features"]) -> Iterator[RowPositions]:
    """The rows, cut in two across their longest direction for as long as the halves are large enough."""
    if len(rows) < 2 * GP.min_neighbourhood:
        yield rows
        return
    centred = features[rows] - features[rows].mean(axis=0)
    direction = centred[0]
    for _ in range(_POWER_ITERATIONS):
        direction = centred @ direction @ centred
        direction /= np.linalg.norm(direction) or 1
    for half in np.array_split(np.argsort((centred @ direction).astype(np.float32), kind="stable"), 2):
        yield from _halved(rows[half], features)


def _drawn(x: Points, is_category: Sequence[bool], count: int, rng: np.random.Generator) -> Points:
    """From the Gaussian copula of these rows. A number falls between two of its values."""
    ranks = x.argsort(axis=0, kind="stable").argsort(axis=0) - (len(x) - 1) / 2
    ranks /= np.linalg.norm(ranks, axis=0).clip(1e-300)
    # The symmetric root of the correlations. Mixing the rows themselves could be undone by whoever has the
    # seed.
    _, sizes, directions = np.linalg.svd(ranks, full_matrices=False)
    shares = ndtr(rng.normal(size=(count, x.shape[1])) @ directions.T * sizes @ directions)
    places = np.where(is_category, np.floor(shares * len(x)), shares * (len(x) - 1))
    return np.transpose(
        [np.interp(own, range(len(x)), np.sort(values)) for own, values in zip(places.T, x.T, strict=True)]
    )
