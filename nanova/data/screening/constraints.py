"""Find the equations that hold among a table's inputs in every row, such as fractions that sum to 1."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.linalg import solve_triangular

from nanova.base.protocols import Points
from nanova.data.column import Column
from nanova.data.constraint import InputConstraint
from nanova.data.rows import Rows

_MAX_CONSTRAINT_ROWS = 2000
_MAX_CONSTRAINT_TERMS = 12
_MIN_DEGREES_OF_FREEDOM = 4
_TOLERANCE = 0.07  # The residual that rounding may leave in an equation, in standard deviations of an input.


def find_constraints(
    rows: Rows, columns: Sequence[Column], excluded: Collection[int] = ()
) -> list[InputConstraint]:
    """Find the sums and products of three or more numeric inputs that are the same in every row.

    Parameters
    ----------
    rows, columns
        The data, and the descriptions of its inputs.
    excluded
        Inputs to ignore. So are those that are missing in a fifth of the rows.
    """
    x = rows.sample(_MAX_CONSTRAINT_ROWS).x
    inputs = [k for k, column in enumerate(columns) if not column.levels and k not in excluded]
    inputs = [k for k in inputs if np.isnan(x[:, k]).mean() < 0.2]
    x = np.unique(x[~np.isnan(x[:, inputs]).any(axis=1)], axis=0)
    if len(x) <= _MIN_DEGREES_OF_FREEDOM:
        return []
    sums = list(_constraints_among(x[:, inputs], inputs, is_product=False))
    in_sums = {k for constraint in sums for k in constraint.inputs}
    positive = [k for k in inputs if k not in in_sums and x[:, k].min() > 0]
    return sums + list(_constraints_among(np.log(x[:, positive]), positive, is_product=True))


def _constraints_among(x: Points, inputs: Sequence[int], *, is_product: bool) -> Iterator[InputConstraint]:
    """Yield the linear relations among these columns (logarithms, for products), in round numbers."""
    for terms, factors in _linear_relations(x):
        if not (2 < len(terms) <= _MAX_CONSTRAINT_TERMS and np.std(x[:, terms] @ factors) <= 2 * _TOLERANCE):
            continue
        factors = np.array([_round_within(factor, 0.03 * abs(factor)) for factor in factors / factors[0]])
        totals = np.exp(x[:, terms] @ factors) if is_product else x[:, terms] @ factors
        round_off = 0 if is_product else 1e-9 * (abs(x.mean(axis=0)[terms]) @ abs(factors))
        total = _round_within(totals.mean(), totals.std() + round_off)
        yield InputConstraint(tuple(inputs[j] for j in terms), factors, total, is_product)


def _linear_relations(x: Points) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield columns and coefficients for which x[:, columns] @ coefficients is nearly constant.

    Each column is regressed on the linearly independent ones before it. The Cholesky factor of their
    correlation matrix grows by a row whenever another column turns out to be independent.
    """
    n_rows, n_columns = x.shape
    stds = x.std(axis=0)
    z_scores = (x - x.mean(axis=0)) / np.where(stds > 0, stds, 1)
    correlations = z_scores.T @ z_scores / n_rows
    cholesky = np.zeros((n_columns, n_columns))
    independent: list[int] = []
    for j in np.flatnonzero(np.ptp(x, axis=0) > 0).tolist():
        rank = len(independent)
        degrees_of_freedom = n_rows - 1 - rank
        if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
            return
        lower = cholesky[:rank, :rank]
        with_earlier = correlations[independent, j]
        projection = solve_triangular(lower, with_earlier, lower=True) if rank else np.zeros(0)
        unexplained = max(1 - projection @ projection, 0)  # 1 − R²
        if unexplained * n_rows / degrees_of_freedom > _TOLERANCE**2:
            cholesky[rank, : rank + 1] = np.r_[projection, unexplained**0.5]
            independent.append(j)
        else:
            slopes = solve_triangular(lower, projection, lower=True, trans="T")
            needed = np.abs(slopes) > max(5 * unexplained**0.5, 1e-4)
            terms = [*np.compress(needed, independent), j]
            yield terms, np.r_[slopes[needed], -1] / stds[terms]


def _round_within(value: float, tolerance: float) -> float:
    """Round to the fewest digits, from none to six, that keep the value within a tolerance."""
    candidates = [0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 7))]
    return next((rounded for rounded in candidates if abs(rounded - value) <= tolerance), candidates[-1])
