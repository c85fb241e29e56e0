"""Dependence among a table's inputs: correlations and near duplicates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.polynomial.legendre import legvander
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from nanova.base.protocols import PerRow, Subset
from nanova.data.basis_functions import indicator_basis
from nanova.data.column import Column
from nanova.data.rows import Rows

_MAX_ROWS = 5000
_N_FEATURES = 4  # Of each input.
_MIN_ROWS = 5  # Behind a feature, or for each input of a regression.
_MIN_SETTINGS = 12  # Replicates are dropped only if this many distinct rows remain,
_MAX_SETTINGS_SHARE = 0.9  # and no more than this share of all.
_FALSE_ALARM_RATE = 1e-3  # The chance that any two of a table's independent inputs are called dependent.

# Correlations from which two inputs are modelled jointly, are reported, and are near duplicates.
_USEFUL = 0.1
_STRONG = 0.3
_DUPLICATE = 0.98


@dataclass(frozen=True)
class Dependence:
    """The pairwise dependence of inputs.

    Attributes
    ----------
    strength
        The largest correlation between smooth functions of two inputs (their first canonical correlation), or
        their partial correlation if only that is strong. It is 0 where neither is significant.
    """

    strength: Float[np.ndarray, "inputs inputs"]

    @classmethod
    def estimate(cls, rows: Rows, columns: Sequence[Column]) -> Self:
        """Estimate the dependence from a sample of the rows.

        Each pair is tested for any smooth relation, for a monotone one, and for a monotone one with the other
        inputs held fixed. The last test finds parts that sum to a whole.
        """
        x = drop_replicates(rows.sample(_MAX_ROWS)).x
        n_inputs = len(columns)
        features = np.hstack([_orthonormal_features(x[:, k], column) for k, column in enumerate(columns)])
        n_features = features.any(axis=0).reshape(n_inputs, -1).sum(axis=1)
        observed = (~np.isnan(x)).astype(float)
        n_shared = np.maximum(observed.T @ observed, 1)
        # The axes are: input, input, feature, feature. An input's first feature is linear in its rank.
        gram = (features.T @ features).reshape(n_inputs, _N_FEATURES, n_inputs, _N_FEATURES).swapaxes(1, 2)
        correlations = gram / n_shared[..., None, None]

        def is_significant(squares: np.ndarray, n_rows: np.ndarray, degrees: np.ndarray | int) -> np.ndarray:
            """Test n_rows · Σ correlation² against χ², with Bonferroni's correction for all the tests."""
            return chdtrc(np.maximum(degrees, 1), n_rows * squares) < _FALSE_ALARM_RATE / (1.5 * n_inputs**2)

        n_correlations = np.outer(n_features, n_features)
        related = is_significant((correlations**2).sum(axis=(2, 3)), n_shared, n_correlations)
        related |= is_significant(correlations[..., 0, 0] ** 2, n_shared, 1)
        strength = np.zeros((n_inputs, n_inputs))
        strength[related] = np.linalg.norm(correlations[related], 2, axis=(1, 2))
        if len(x) >= _MIN_ROWS * n_inputs:
            # The squared partial correlation is P_jk² / (P_jj · P_kk), for P the inverse correlation matrix.
            precision = np.linalg.inv(gram[..., 0, 0] / len(x) + 1e-6 * np.eye(n_inputs))
            partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
            hidden = is_significant(partial, np.maximum(n_shared - n_inputs, 0), 1) & (strength < _STRONG)
            strength[hidden] = np.maximum(strength, np.sqrt(partial))[hidden]
        np.fill_diagonal(strength, 0)
        return cls(strength.clip(max=1))

    @property
    def groups(self) -> list[Subset]:
        """The sets of two or more inputs that depend on each other, and on no input outside the set."""
        return _connected_sets(self.strength >= _USEFUL)

    @property
    def strong_pairs(self) -> list[tuple[int, int]]:
        """The pairs that are worth reporting, the strongest first."""
        pairs = ((j, k) for j, k in np.argwhere(np.triu(self.strength >= _STRONG)).tolist())
        return sorted(pairs, key=lambda pair: -self.strength[pair])


def _orthonormal_features(values: PerRow, column: Column) -> Float[np.ndarray, "rows features"]:
    """Return standardised polynomials of the rank, or indicators of frequent levels. Missing rows get 0."""
    features = np.zeros((len(values), _N_FEATURES))
    observed = ~np.isnan(values)
    values = values[observed]
    # A j-th feature needs enough rows outside the j most frequent values.
    counts = np.sort(np.unique(values, return_counts=True)[1])[::-1]
    size = min(_N_FEATURES, (len(values) - counts.cumsum() >= _MIN_ROWS).sum())
    if not size:
        return features
    if column.levels:
        indicators = indicator_basis(values, len(column.levels))[values.astype(int), :size]
        basis = np.c_[np.ones(len(values)), indicators]
    else:
        basis = legvander(2 * pd.Series(values).rank(pct=True).to_numpy() - 1, size)
    features[observed, :size] = np.linalg.qr(basis)[0][:, 1:] * np.sqrt(len(values))
    return features


def _connected_sets(linked: Bool[np.ndarray, "inputs inputs"]) -> list[Subset]:
    """Return the connected components that have more than one input."""
    n_components, label = connected_components(linked)
    components = (tuple(np.flatnonzero(label == n).tolist()) for n in range(n_components))
    return [inputs for inputs in components if len(inputs) > 1]


def find_near_duplicates(rows: Rows, columns: Sequence[Column]) -> list[Subset]:
    """Find the groups of inputs that are so alike that the data cannot say which of them has the effect.

    They have a rank correlation near ±1, or categories that differ only in their names.
    """
    table = pd.DataFrame(rows.sample(_MAX_ROWS).x)
    is_ordered = np.array([len(column.levels) <= 2 for column in columns])
    correlation = table.rank().corr(min_periods=max(_MIN_ROWS, len(table) // 4)).abs().to_numpy()
    linked = (correlation >= _DUPLICATE) & np.outer(is_ordered, is_ordered)
    n_values = table.nunique().to_numpy()
    for j in np.flatnonzero(~is_ordered & (n_values > 1) & (n_values <= len(table) / 2)):
        for k in np.flatnonzero(n_values == n_values[j]):
            linked[j, k] = j != k and _is_relabelling(table[j].to_numpy(), table[k].to_numpy())
    return _connected_sets(linked)


def _is_relabelling(first: PerRow, second: PerRow) -> bool:
    """Return whether each column determines the other, in nearly all rows outside their commonest pair."""
    observed = ~np.isnan(first) & ~np.isnan(second)
    first_levels, first_codes = np.unique(first[observed], return_inverse=True)
    second_levels, second_codes = np.unique(second[observed], return_inverse=True)
    counts = np.zeros((len(first_levels), len(second_levels)), int)
    np.add.at(counts, (first_codes, second_codes), 1)
    n_errors = observed.sum() - min(counts.max(axis=axis, initial=0).sum() for axis in (0, 1))
    n_informative = observed.sum() - counts.max(initial=0)
    return bool(observed.mean() > 1 / 4 and n_errors < (1 - _DUPLICATE) * n_informative)


def drop_replicates(rows: Rows) -> Rows:
    """Keep one row of each setting, if the settings are repeated and one input tells most of them apart.

    Replicates are no further evidence of how the inputs combine, and a mixture's component that held those of
    one setting would disclose it. Inputs with few values repeat by chance, and those repeats are evidence.
    """
    table = pd.DataFrame(rows.x)
    is_first = ~table.duplicated().to_numpy()
    n_settings = is_first.sum()
    is_replicated = _MIN_SETTINGS <= n_settings <= len(rows) * _MAX_SETTINGS_SHARE
    return rows.take(is_first) if is_replicated and table.nunique().max() >= n_settings / 2 else rows
