"""Which inputs depend on each other, in a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.polynomial.legendre import legvander
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from nanova.base.protocols import Subset
from nanova.data.column import Column
from nanova.data.features import indicators
from nanova.data.rows import Rows

_ROWS, _FEATURES = 5000, 4
_CHANCE = 1e-3  # That any two of a table's independent inputs are taken for dependent.
_USEFUL, _CLEAR = 0.1, 0.3
_DUPLICATE = 0.98  # A rank correlation.
_LEAST_ROWS = 5  # Behind a feature, or for each input of a regression.


@dataclass(frozen=True)
class Dependence:
    # The largest correlation between smooth functions of two inputs, or 0 where that may be chance.
    strength: Float[np.ndarray, "inputs inputs"]

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[Column]) -> Self:
        """Make three tests for each pair: of any smooth relation, of a monotone one, and of a monotone one
        with the other inputs held fixed. The last one finds parts that sum to a whole."""
        x, n_inputs = rows.sample(_ROWS).x, len(columns)
        features = np.hstack(list(map(_orthonormal, x.T, columns)))
        known = (~np.isnan(x)).astype(float)
        together = np.maximum(known.T @ known, 1)
        sums = (features.T @ features).reshape(n_inputs, _FEATURES, n_inputs, _FEATURES).swapaxes(1, 2)
        correlations, sizes = (
            sums / together[..., None, None],
            features.any(axis=0).reshape(n_inputs, -1).sum(1),
        )

        def beyond_chance(squares: np.ndarray, n_rows: np.ndarray, degrees: np.ndarray | int) -> np.ndarray:
            """For independent inputs, n_rows · Σ correlation² is χ² with one degree for each correlation."""
            return chdtrc(np.maximum(degrees, 1), n_rows * squares) < _CHANCE / (1.5 * n_inputs**2)

        found = beyond_chance((correlations**2).sum(axis=(2, 3)), together, np.outer(sizes, sizes))
        found |= beyond_chance(correlations[..., 0, 0] ** 2, together, 1)
        strength = np.zeros((n_inputs, n_inputs))
        strength[found] = np.linalg.norm(correlations[found], 2, axis=(1, 2))
        if len(x) >= _LEAST_ROWS * n_inputs:
            # partial_jk = P_jk² / (P_jj · P_kk), for P the inverse of the correlation matrix
            precision = np.linalg.inv(sums[..., 0, 0] / len(x) + 1e-6 * np.eye(n_inputs))
            partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
            hidden = beyond_chance(partial, together - np.minimum(together, n_inputs), 1) & (
                strength < _CLEAR
            )
            strength[hidden] = np.maximum(strength, np.sqrt(partial))[hidden]
        np.fill_diagonal(strength, 0)
        return cls(strength.clip(max=1))

    @property
    def groups(self) -> list[Subset]:
        """The sets of inputs that say something about each other, and nothing about those outside."""
        return _connected(self.strength >= _USEFUL)

    @property
    def clear_pairs(self) -> list[tuple[int, int]]:
        """The pairs that are worth reporting, the strongest first."""
        pairs = ((j, k) for j, k in np.argwhere(np.triu(self.strength >= _CLEAR)).tolist())
        return sorted(pairs, key=lambda pair: -self.strength[pair])


def near_duplicates(rows: Rows, columns: Sequence[Column]) -> list[Subset]:
    """Groups of inputs that rise and fall together, or whose categories differ only in their names. The rows
    cannot say which of them has the effect."""
    table = pd.DataFrame(rows.sample(_ROWS).x)
    ordered = np.array([len(column.levels) <= 2 for column in columns])
    correlation = table.rank().corr(min_periods=max(_LEAST_ROWS, len(table) // 4)).abs().to_numpy()
    linked = (correlation >= _DUPLICATE) & np.outer(ordered, ordered)
    n_values = table.nunique().to_numpy()
    for j in np.flatnonzero(~ordered & (n_values > 1) & (n_values <= len(table) / 2)):
        for k in np.flatnonzero((n_values == n_values[j]) & (np.arange(len(columns)) != j)):
            linked[j, k] = _are_renamed(table[j].to_numpy(), table[k].to_numpy())
    return _connected(linked)


def _are_renamed(these: np.ndarray, those: np.ndarray) -> bool:
    """Whether either column tells the other, in nearly all the rows that its commonest value does not."""
    known = ~np.isnan(these) & ~np.isnan(those)
    (first, a), (second, b) = (np.unique(values[known], return_inverse=True) for values in (these, those))
    counts = np.bincount(a * len(second) + b, minlength=len(first) * len(second)).reshape(
        len(first), len(second)
    )
    missed = known.sum() - min(counts.max(axis=axis, initial=0).sum() for axis in (0, 1))
    return bool(known.mean() > 1 / 4 and missed < (1 - _DUPLICATE) * (known.sum() - counts.max(initial=0)))


def _connected(linked: np.ndarray) -> list[Subset]:
    n_groups, group = connected_components(linked)
    groups = (tuple(np.flatnonzero(group == n).tolist()) for n in range(n_groups))
    return [inputs for inputs in groups if len(inputs) > 1]


def _orthonormal(values: np.ndarray, column: Column) -> Float[np.ndarray, "rows features"]:
    """Polynomials of the rank, or indicators of the most frequent categories. They are 0 in an empty cell."""
    features, known = np.zeros((len(values), _FEATURES)), ~np.isnan(values)
    values = values[known]
    counts = np.sort(np.unique(values, return_counts=True)[1])[::-1]
    size = min(_FEATURES, (len(values) - counts.cumsum() >= _LEAST_ROWS).sum())
    if size:
        if column.levels:
            raw = np.c_[
                np.ones(len(values)), indicators(values, len(column.levels))[values.astype(int), :size]
            ]
        else:
            raw = legvander(2 * pd.Series(values).rank(pct=True).to_numpy() - 1, size)
        features[known, :size] = np.linalg.qr(raw)[0][:, 1:] * np.sqrt(len(values))
    return features
