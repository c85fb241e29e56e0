"""Evaluate the additive parts and the units of a product network quickly, for one row or for millions.

For each input, one table holds the coefficients of all that a prediction needs of it:

    [additive parts | 1, the features of the real units | 1, those of the complex ones]

Real and complex units are multiplied apart, each kind with only the inputs and features that it uses. So the
kernels' units in a mean of trainers do not pay for the wave units' complex arithmetic.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Inexact, Int

from nanova.base.protocols import Points, RowMask
from nanova.base.threads import map_chunks
from nanova.product.bases import Basis, Coefficients, Polyline
from nanova.product.truncated_polynomial import Polynomial, constant_one, multiply

Factors = Inexact[np.ndarray, "1+features units"]  # Each factor's mean, and then its features' weights.
Units = Float[np.ndarray, "rows units"]

# In the running products of one chunk of rows. More would leave the cache. With fewer, threads would wait for
# their turn at Python.
_CHUNK_NUMBERS = 2**18
_MIN_CHUNK_ROWS = 512
_FEW_ROWS = 8  # Up to here, the time goes into calling NumPy, so all the inputs are looked up at once.


class _Block(NamedTuple):
    """Units of one kind.

    Attributes
    ----------
    units
        Their indices among all the units.
    dtype
        Real or complex.
    factors
        For each input whose factors are not all 1: its index, the columns of its table that these units use,
        and their weights.
    """

    units: Int[np.ndarray, " units"]
    dtype: type
    factors: list[tuple[int, slice, Factors]]


class Evaluator:
    """Some additive functions and some units, on the same bases. A missing input is integrated out.

    Parameters
    ----------
    bases
        That of each input.
    additive
        For each input, the coefficients of its part in each additive function.
    features, factors
        For each interacting input, the coefficients of its features, and its factors in all the units.
    n_orders
        The number of coefficients in a running product. See `truncated_polynomial`.
    """

    def __init__(
        self,
        bases: Sequence[Basis],
        additive: Sequence[Coefficients],
        features: Mapping[int, Coefficients],
        factors: Mapping[int, Factors],
        n_orders: int,
    ) -> None:
        self._bases = bases
        self._n_orders = n_orders
        self._n_additive = additive[0].shape[1]
        self._n_units = max((each.shape[1] for each in factors.values()), default=0)
        self._tables = list(additive)
        self._at_missing = [np.zeros(self._n_additive) for _ in bases]
        is_complex = complex_units(factors.values())
        kinds = {float: np.flatnonzero(~is_complex), complex: np.flatnonzero(is_complex)} if factors else {}
        self._blocks = [
            self._add_block(units, dtype, features, factors) for dtype, units in kinds.items() if units.size
        ]

    def __call__(self, x: Points, sum_units: Callable[[Units], np.ndarray]) -> Float[np.ndarray, "rows n"]:
        """Return the additive functions at each row, plus what `sum_units` makes of the units' real parts."""
        n_numbers = self._n_orders * sum(
            len(block.units) * (2 if block.dtype is complex else 1) for block in self._blocks
        )
        step = max(_MIN_CHUNK_ROWS, _CHUNK_NUMBERS // (n_numbers + self._n_additive + 16))

        def evaluate(rows: Points) -> np.ndarray:
            additive, values = self._look_up(rows)
            units = np.empty((len(rows), self._n_units))
            for block in self._blocks:
                units[:, _as_slice(block.units)] = self._multiply(block, values, {}).real.sum(axis=0)
            return additive + sum_units(units)

        return map_chunks(evaluate, x, step)

    def partial_products(
        self, x: Points, skipped: Bool[np.ndarray, "rows inputs"]
    ) -> tuple[Float[np.ndarray, "rows n"], Polynomial]:
        """Return the additive functions, and the units without their factors in some cells that are NaN."""
        additive, values = self._look_up(x)
        by_input = {k: skipped[:, k] for k in np.flatnonzero(skipped.any(axis=0)).tolist()}
        dtype = np.result_type(float, *(block.dtype for block in self._blocks))
        products = np.empty((self._n_orders, len(x), self._n_units), dtype)
        for block in self._blocks:
            products[..., _as_slice(block.units)] = self._multiply(block, values, by_input)
        return additive, products

    def _add_block(
        self,
        units: np.ndarray,
        dtype: type,
        features: Mapping[int, Coefficients],
        factors: Mapping[int, Factors],
    ) -> _Block:
        """Add the columns that these units need to the tables."""
        varying = []
        for k, of_all in factors.items():
            weights = of_all[:, units] if dtype is complex else of_all[:, units].real
            used = weights[1:].any(axis=1)
            if not used.any() and (weights[0] == 1).all():
                continue
            first = self._tables[k].shape[1]
            self._tables[k] = np.c_[self._tables[k], self._bases[k].constant_one, features[k][:, used]]
            self._at_missing[k] = np.r_[self._at_missing[k], 1, np.zeros(used.sum())]
            columns = slice(first, self._tables[k].shape[1])
            varying.append((k, columns, np.ascontiguousarray(weights[np.r_[True, used]])))
        return _Block(units, dtype, varying)

    def _look_up(self, x: Points) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        """Return the additive functions at the rows, and each input's whole table there."""
        if len(x) <= _FEW_ROWS and self._stacked:
            stacked = self._stacked.evaluate(x)
            return stacked[..., : self._n_additive].sum(axis=0), list(stacked)
        additive = np.zeros((len(x), self._n_additive))
        values = []
        is_missing = np.isnan(x)
        for k, is_incomplete in enumerate(is_missing.any(axis=0).tolist()):
            values.append(self._bases[k].evaluate(x[:, k], self._tables[k]))
            if is_incomplete:
                values[k][is_missing[:, k]] = self._at_missing[k]
            additive += values[k][:, : self._n_additive]
        return additive, values

    def _multiply(
        self, block: _Block, values: Sequence[np.ndarray], skipped: Mapping[int, RowMask]
    ) -> Polynomial:
        """Multiply a block's factors, but for those of some inputs in some rows."""
        products = constant_one(self._n_orders, (len(values[0]), len(block.units)), block.dtype)
        factor = np.empty_like(products[0])
        for k, columns, weights in block.factors:
            if self._n_orders > 1:
                varying = combine_features(values[k][:, columns][:, 1:], weights[1:], factor)
                constant = np.where(skipped[k][:, None], 1, weights[0]) if k in skipped else weights[0]
                products = multiply(products, (constant, varying))
                continue
            # No term is left out, so the products can be updated in place.
            combine_features(values[k][:, columns], weights, factor)
            if k in skipped:
                factor[skipped[k]] = 1
            products *= factor
        return products

    @cached_property
    def _stacked(self) -> "_StackedPolylines | None":
        if not all(isinstance(basis, Polyline) for basis in self._bases):
            return None
        return _StackedPolylines([basis.breaks for basis in self._bases], self._tables, self._at_missing)


class _StackedPolylines:
    """The tables of all the inputs, one below the other, and padded to one width."""

    def __init__(
        self, knots: Sequence[np.ndarray], tables: Sequence[Coefficients], at_missing: Sequence[np.ndarray]
    ) -> None:
        width = max(table.shape[1] for table in tables)
        self._values = np.vstack([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in tables])
        self._at_missing = np.array([np.pad(row, (0, width - len(row))) for row in at_missing])[:, None]
        self._knots = np.concatenate(knots)
        # Complex numbers sort by their real part first, so one search finds each value among its own knots.
        self._keys = np.repeat(range(len(knots)), list(map(len, knots))) + 1j * self._knots
        self._inputs = np.arange(len(knots))[:, None]
        self._lowest = np.array([each[:1] for each in knots])
        self._highest = np.array([each[-1:] for each in knots])
        self._last_segment = np.cumsum(list(map(len, knots)))[:, None] - 2

    def evaluate(self, x: Points) -> Float[np.ndarray, "inputs rows width"]:
        inside = np.fmin(np.fmax(x.T, self._lowest), self._highest)
        segment = np.minimum(
            self._keys.searchsorted(self._inputs + 1j * inside, "right") - 1, self._last_segment
        )
        t = (inside - self._knots[segment]) / (self._knots[segment + 1] - self._knots[segment])
        start = self._values[segment]
        values = start + t[..., None] * (self._values[segment + 1] - start)
        return np.where(np.isnan(x.T)[..., None], self._at_missing, values)


def complex_units(factors: Iterable[Factors]) -> Bool[np.ndarray, " units"]:
    """Mark the units that have a factor which is not real."""
    return np.any([each.imag.any(axis=0) for each in factors], axis=0)


def combine_features(
    features: Float[np.ndarray, "rows features"],
    weights: Inexact[np.ndarray, "features units"],
    out: Inexact[np.ndarray, "rows units"],
) -> Inexact[np.ndarray, "rows units"]:
    """Write features @ weights to `out`. Complex weights count as pairs of reals, which halves the work."""
    np.matmul(features, np.ascontiguousarray(weights).view(float), out=out.view(float))
    return out


def _as_slice(indices: np.ndarray) -> np.ndarray | slice:
    """A slice is much quicker to assign to, if the indices follow each other."""
    return slice(indices[0], indices[-1] + 1) if indices[-1] - indices[0] < len(indices) else indices
