"""Which inputs depend on each other, in a table's rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.polynomial.legendre import legvander
from scipy.linalg import solve_triangular
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from nanova.base.protocols import Subset
from nanova.data.basis_functions import indicator_basis
from nanova.data.column import Column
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
    def estimate(cls, rows: Rows, columns: Sequence[Column]) -> Self:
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
    def strong_pairs(self) -> list[tuple[int, int]]:
        """The pairs that are worth reporting, the strongest first."""
        pairs = ((j, k) for j, k in np.argwhere(np.triu(self.strength >= _CLEAR)).tolist())
        return sorted(pairs, key=lambda pair: -self.strength[pair])


def find_near_duplicates(rows: Rows, columns: Sequence[Column]) -> list[Subset]:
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
                np.ones(len(values)), indicator_basis(values, len(column.levels))[values.astype(int), :size]
            ]
        else:
            raw = legvander(2 * pd.Series(values).rank(pct=True).to_numpy() - 1, size)
        features[known, :size] = np.linalg.qr(raw)[0][:, 1:] * np.sqrt(len(values))
    return features


# Inputs that are tied by an equation, such as fractions that sum to 1. None of them can vary alone.

_CONSTRAINT_ROWS, _SPARE_ROWS = 2000, 4
_SLACK = 0.07  # What rounding may leave of an equation, in standard deviations of an input.
_MOST_TERMS = 12


class InputConstraint(NamedTuple):
    """Σ factor · x = total, or for a product Π x^factor = total."""

    inputs: Subset
    factors: Float[np.ndarray, " terms"]  # The first is 1.
    total: float
    is_product: bool

    def describe(self, columns: Sequence[Column]) -> str:
        text = ""
        for k, factor in zip(self.inputs, self.factors, strict=True):
            name, size = repr(columns[k].name), f"{abs(factor):g}"
            term = name if size == "1" else f"{name}^{size}" if self.is_product else f"{size} · {name}"
            sign = ("×/" if self.is_product else "+−")[int(factor < 0)]
            text += f" {sign} {term}" if text else term
        return f"{text} = {self.total:g}"


def find_constraints(
    rows: Rows, columns: Sequence[Column], spared: Collection[int] = ()
) -> list[InputConstraint]:
    """The sums and products of three numbers or more that are the same in every row."""
    x = rows.sample(_CONSTRAINT_ROWS).x
    places = [k for k, column in enumerate(columns) if not column.levels and k not in spared]
    places = [k for k in places if np.isnan(x[:, k]).mean() < 0.2]
    x = np.unique(x[~np.isnan(x[:, places]).any(axis=1)], axis=0)
    if len(x) <= _SPARE_ROWS:
        return []
    sums = list(_equations(x[:, places], places, product=False))
    taken = {k for found in sums for k in found.inputs}
    positive = [k for k in places if k not in taken and x[:, k].min() > 0]
    return sums + list(_equations(np.log(x[:, positive]), positive, product=True))


def _equations(x: np.ndarray, places: Sequence[int], *, product: bool) -> Iterator[InputConstraint]:
    """Each column is regressed on the free ones before it, by a Cholesky factor that grows as it goes."""
    n_rows, means, spreads = len(x), x.mean(axis=0), x.std(axis=0)
    z = (x - means) / np.where(spreads > 0, spreads, 1)
    correlations, root, free = z.T @ z / n_rows, np.zeros((len(places), len(places))), list[int]()
    for n in np.flatnonzero(np.ptp(x, axis=0) > 0).tolist():
        if (n_spare := n_rows - 1 - (size := len(free))) < _SPARE_ROWS:
            return
        along = (
            solve_triangular(root[:size, :size], correlations[free, n], lower=True) if free else np.zeros(0)
        )
        if (left := max(1 - along @ along, 0)) * n_rows / n_spare > _SLACK**2:
            root[size, : size + 1] = np.r_[along, left**0.5]
            free.append(n)
            continue
        slopes = solve_triangular(root[:size, :size], along, lower=True, trans="T")
        needed = np.abs(slopes) > max(5 * left**0.5, 1e-4)
        terms = [*np.compress(needed, free), n]
        factors = np.r_[slopes[needed], -1] / spreads[terms]
        if 2 < len(terms) <= _MOST_TERMS and np.std(x[:, terms] @ factors) <= 2 * _SLACK:
            factors = np.array([_plain(factor, 0.03 * abs(factor)) for factor in factors / factors[0]])
            totals = np.exp(x[:, terms] @ factors) if product else x[:, terms] @ factors
            total = _plain(
                totals.mean(), totals.std() + 1e-9 * (not product) * (abs(means[terms]) @ abs(factors))
            )
            yield InputConstraint(tuple(places[j] for j in terms), factors, total, product)


def _plain(value: float, doubt: float) -> float:
    """The number with the fewest digits that is as near as the doubt."""
    rounded = [0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 7))]
    return next((near for near in rounded if abs(near - value) <= doubt), rounded[-1])
