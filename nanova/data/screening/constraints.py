"""Inputs that are tied by an equation, such as fractions that sum to 1. None of them can vary alone."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular

from nanova.base.protocols import Subset
from nanova.data.column import Column
from nanova.data.rows import Rows

_ROWS, _SPARE_ROWS = 2000, 4
_SLACK = 0.07  # What rounding may leave of an equation, in standard deviations of an input.
_MOST_TERMS = 12


class Constraint(NamedTuple):
    """Σ factor · x = total, or for a product Π x^factor = total."""

    places: Subset
    factors: Float[np.ndarray, " terms"]  # The first is 1.
    total: float
    product: bool

    def in_words(self, columns: Sequence[Column]) -> str:
        text = ""
        for k, factor in zip(self.places, self.factors, strict=True):
            name, size = repr(columns[k].name), f"{abs(factor):g}"
            term = name if size == "1" else f"{name}^{size}" if self.product else f"{size} · {name}"
            sign = ("×/" if self.product else "+−")[int(factor < 0)]
            text += f" {sign} {term}" if text else term
        return f"{text} = {self.total:g}"


def constraints(rows: Rows, columns: Sequence[Column], spared: Collection[int] = ()) -> list[Constraint]:
    """The sums and products of three numbers or more that are the same in every row."""
    x = rows.sample(_ROWS).x
    places = [k for k, column in enumerate(columns) if not column.levels and k not in spared]
    places = [k for k in places if np.isnan(x[:, k]).mean() < 0.2]
    x = np.unique(x[~np.isnan(x[:, places]).any(axis=1)], axis=0)
    if len(x) <= _SPARE_ROWS:
        return []
    sums = list(_equations(x[:, places], places, product=False))
    taken = {k for found in sums for k in found.places}
    positive = [k for k in places if k not in taken and x[:, k].min() > 0]
    return sums + list(_equations(np.log(x[:, positive]), positive, product=True))


def _equations(x: np.ndarray, places: Sequence[int], *, product: bool) -> Iterator[Constraint]:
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
            yield Constraint(tuple(places[j] for j in terms), factors, total, product)


def _plain(value: float, doubt: float) -> float:
    """The number with the fewest digits that is as near as the doubt."""
    rounded = [0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 7))]
    return next((near for near in rounded if abs(near - value) <= doubt), rounded[-1])
