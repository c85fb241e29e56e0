"""Draws the centres of a kernel's units: points that are distributed like the rows, but are not rows.

A model file holds each unit's factors, from which its centre can be recovered. Training rows as centres would
therefore be disclosed. Instead the rows are split into neighbourhoods, and the centres are drawn from a
Gaussian copula of each. That follows dependent inputs, yet uses only each input's values in the neighbourhood
and their rank correlations, and not which values share a row.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr

from nanova.base.protocols import Points
from nanova.data.rows import RowPositions
from nanova.trainers.hyperparameters import GP

_Features = Float[np.ndarray, "rows features"]

_POWER_ITERATIONS = 3


def sample_centres(
    x: Points, features: _Features, is_category: Sequence[bool], count: int, rng: np.random.Generator
) -> Points:
    """Draw points that are distributed like the rows.

    Parameters
    ----------
    x
        The rows, without missing values. A repeated row counts once, so that its copies cannot make up a
        neighbourhood.
    features
        The coordinates in which rows that are close count as neighbours.
    is_category
        For each input, whether it takes only the values in `x`, and none between them.
    count
        The number of points. They are shared evenly among the neighbourhoods.
    rng
        The source of randomness.
    """
    _, distinct = np.unique(x, axis=0, return_index=True)
    neighbourhoods = _split_into_neighbourhoods(np.sort(distinct), features)
    shares = zip(neighbourhoods, np.array_split(range(count), len(neighbourhoods)), strict=True)
    return np.vstack([_sample_copula(x[rows], is_category, len(share), rng) for rows, share in shares])


def _split_into_neighbourhoods(rows: RowPositions, features: _Features) -> list[RowPositions]:
    """Halve the rows along their first principal component, for as long as the halves are large enough."""
    if len(rows) < 2 * GP.min_neighbourhood:
        return [rows]
    centred = features[rows] - features[rows].mean(axis=0)
    direction = centred[0]
    for _ in range(_POWER_ITERATIONS):
        direction = centred @ direction @ centred
        direction /= np.linalg.norm(direction) or 1
    order = np.argsort((centred @ direction).astype(np.float32), kind="stable")
    lower, upper = np.array_split(rows[order], 2)
    return _split_into_neighbourhoods(lower, features) + _split_into_neighbourhoods(upper, features)


def _sample_copula(x: Points, is_category: Sequence[bool], count: int, rng: np.random.Generator) -> Points:
    """Draw from the Gaussian copula of these rows. A numeric input is interpolated between its values."""
    n_rows, n_inputs = x.shape
    ranks = x.argsort(axis=0, kind="stable").argsort(axis=0) - (n_rows - 1) / 2
    ranks /= np.linalg.norm(ranks, axis=0).clip(1e-300)
    # With ranks = U S Vᵀ, the symmetric root of the rank correlations is V S Vᵀ. The ranks themselves are a
    # root too, but whoever has the seed could undo a random mixture of the rows.
    _, singular_values, vt = np.linalg.svd(ranks, full_matrices=False)
    uniform = ndtr(rng.normal(size=(count, n_inputs)) @ vt.T * singular_values @ vt)
    index = np.where(is_category, np.floor(uniform * n_rows), uniform * (n_rows - 1))
    return np.transpose([np.interp(index[:, k], range(n_rows), np.sort(x[:, k])) for k in range(n_inputs)])
