"""Hooker's decomposition to order 2, under the rows' joint distribution (Hooker 2007; Li & Rabitz).

Each term has a basis that is orthogonal, on the rows, to the bases of its sub-terms. The terms are the
projection of the network's predictions on them all. A product network's ordinary term is the first
function in each basis, so that the others need only hold what dependence changes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition
from nanova.base.protocols import Points, Subset
from nanova.data.basis_functions import choose_knots, indicator_basis
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.product.bases import Polyline

_ROWS, _CELLS, _LEAST_COMPLETE = 20_000, 10_000_000, 30
_KNOTS, _MOST_MAIN_FEATURES = 129, 1500
_DEGREE, _PAIR_DEGREE, _ROWS_PER_FEATURE = 8, 6, 10
_MAX_PAIRS, _ROUNDS = 45, 3
_PRIOR = 0.1  # A first-degree feature's variance, in those of f.
_RIDGE = 2e-4  # On the terms' own sizes. It keeps near-duplicate inputs from having large, opposite terms.
_NEGLIGIBLE = 1e-6  # A share of the variance.


@dataclass(frozen=True)
class SmoothFeatures:
    """Polylines of one input that are standardised on the rows, the slowest first. 0 in an empty cell."""

    knots: Float[np.ndarray, " knots"]
    coefficients: Float[np.ndarray, "knots features"]
    degrees: Float[np.ndarray, " features"]

    @classmethod
    def of(cls, values: np.ndarray, column: Column, degree: int) -> Self:
        """Powers of the value itself suit an unbounded input, and polynomials of its position the rest."""
        if np.ptp(values) == 0:
            return cls(np.arange(2.0), np.zeros((2, 0)), np.zeros(0))
        if column.levels:
            knots, shapes = np.arange(float(len(column.levels))), indicator_basis(values, len(column.levels))
            shapes = shapes[:, : 3 * degree]
            degrees = np.ones(shapes.shape[1])
        else:
            knots, u = choose_knots(values, _KNOTS)
            z, polynomials = knots - values.mean(), legvander(2 * u - 1, _DEGREE)
            shapes = np.c_[z, polynomials[:, [2, 3, 4, 1, 5]], z**2, polynomials[:, 6:]]
            degrees = np.r_[1.0, 2, 3, 4, 2, 5, 2, 6 : _DEGREE + 1]
            shapes, degrees = shapes[:, : degree + 1], degrees[: degree + 1]
        on_rows = Polyline(knots).evaluate(values, shapes)
        varied = np.ptp(on_rows, axis=0) > 1e-9 * np.abs(on_rows).max(axis=0)
        return cls(
            knots, (shapes - on_rows.mean(axis=0))[:, varied] / on_rows.std(axis=0)[varied], degrees[varied]
        )

    def at(self, values: np.ndarray) -> Float[np.ndarray, "rows features"]:
        return np.nan_to_num(Polyline(self.knots).evaluate(values, self.coefficients))


@dataclass(frozen=True)
class TermBases:
    """The functions that each term is made of, before they are made orthogonal."""

    features: tuple[SmoothFeatures, ...]
    pair_degree: int
    pairs: tuple[Subset, ...] = ()

    @property
    def subsets(self) -> list[Subset]:
        return [*((k,) for k in range(len(self.features))), *self.pairs]

    def at(self, model: Decomposition, x: Points) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each term's functions at these rows: those of its sub-terms, and its new ones."""
        low, high = np.transpose([of_input.knots[[0, -1]] for of_input in self.features])
        x = x.clip(low, high)  # Where the features end.
        ordinary = model.quick_terms(x, self.subsets)
        mains = [np.c_[ordinary[:, k], of_input.at(x[:, k])] for k, of_input in enumerate(self.features)]
        one, slow = np.ones((len(x), 1)), slice(1, 1 + self.pair_degree)
        yield from ((one, main) for main in mains)
        for (j, k), term in zip(self.pairs, ordinary.T[len(mains) :], strict=True):
            products = mains[j][:, slow, None] * mains[k][:, None, slow]
            yield (
                np.c_[one, mains[j], mains[k]],
                np.c_[term, products.reshape(len(x), products.shape[1] * products.shape[2])],
            )

    def priors(self) -> list[np.ndarray]:
        """The prior variances of each term's functions, in those of f. The ordinary term is free."""
        mains = [_PRIOR / of_input.degrees**3 for of_input in self.features]
        slow = slice(self.pair_degree)
        pairs = [np.outer(mains[j][slow], mains[k][slow]).ravel() for j, k in self.pairs]
        return [np.r_[np.inf, variances] for variances in (*mains, *pairs)]


@dataclass(frozen=True)
class Hooker:
    bases: TermBases
    mean: float
    coefficients: tuple[np.ndarray, ...]  # For each term: of its sub-terms' functions, and then of its own.
    shares: Float[np.ndarray, " terms"]  # Cov(f_S, f) / Var f
    structural: Float[np.ndarray, " terms"]  # Var f_S / Var f
    residual_shares: Float[np.ndarray, " 2"]  # The same, of what the terms up to order 1 and 2 leave of f.

    def terms(self, model: Decomposition, x: Points) -> Float[np.ndarray, "rows terms"]:
        """A term of a missing input is zero."""
        functions = zip(self.bases.subsets, self.bases.at(model, x), self.coefficients, strict=True)
        return np.column_stack(
            [
                np.where(np.isnan(x[:, subset]).any(axis=1), 0, np.hstack(basis) @ coefficients)
                for subset, basis, coefficients in functions
            ]
        )


@threadpool_limits.wrap(1)  # As in a fit, so that the terms do not depend on the cores.
def fit_hooker(model: Decomposition, rows: Rows, columns: Sequence[Column]) -> Hooker:
    """The model's terms under these rows. With many inputs, the most promising pairs join in rounds."""
    n_inputs = len(columns)
    n_pairs = min(_MAX_PAIRS, n_inputs * (n_inputs - 1) // 2)
    degree = int(np.clip(_MOST_MAIN_FEATURES // n_inputs - 2, 1, _DEGREE))
    n_rows = min(_ROWS, _CELLS // (n_inputs * (degree + 2) + n_pairs * _PAIR_DEGREE**2))
    x = _without_gaps(rows.sample(), np.random.default_rng(0)).sample(n_rows).x
    degree = int(np.clip(len(x) // _ROWS_PER_FEATURE, 1, degree))
    pair_degree = int(np.clip(np.sqrt(len(x) / (2 * n_pairs + 1)), 1, _PAIR_DEGREE))
    bases = TermBases(
        tuple(SmoothFeatures.of(x[:, k], column, degree) for k, column in enumerate(columns)), pair_degree
    )
    f = model.predict(x)
    if n_inputs * (n_inputs - 1) // 2 <= _MAX_PAIRS:
        return _projection(replace(bases, pairs=tuple(combinations(range(n_inputs), 2))), model, x, f)[0]
    result, rest = _projection(bases, model, x, f)
    for _ in range(_ROUNDS):
        if result.residual_shares[-1] > _NEGLIGIBLE and (new := _promising_pairs(bases, x, rest)):
            bases = replace(bases, pairs=tuple(sorted([*bases.pairs, *new])))
            result, rest = _projection(bases, model, x, f)
    return result


def _without_gaps(rows: Rows, rng: np.random.Generator) -> Rows:
    """The complete rows. If those are few, an empty cell takes a random value of its column."""
    if len(complete := rows.complete_cases()) >= max(_LEAST_COMPLETE, len(rows) / 10):
        return complete
    known = map(rows.observed_values, range(rows.x.shape[1]))
    drawn = np.column_stack([rng.choice(values if len(values) else [0.0], len(rows)) for values in known])
    return replace(rows, x=np.where(np.isnan(rows.x), drawn, rows.x))


def _projection(
    bases: TermBases, model: Decomposition, x: Points, f: np.ndarray
) -> tuple[Hooker, np.ndarray]:
    """The terms that come nearest to f, and the rest of f that they leave in each row."""
    centred, variance = f - f.mean(), f.var() or 1.0
    overlaps, blocks, sizes = [], [], []
    for below, functions in bases.at(model, x):
        overlaps.append(_overlap(below, functions))
        blocks.append(functions - below @ overlaps[-1])
        sizes.append(functions.var(axis=0))
    ridge = _RIDGE * np.hstack(sizes) + 1e-12 * variance
    weights = _weights(np.hstack(blocks), centred, variance, ridge, 1 / np.hstack(bases.priors()))
    by_term = np.split(weights, np.cumsum(list(map(len, sizes)))[:-1])
    terms = np.column_stack(list(map(np.matmul, blocks, by_term)))
    rests = centred - np.array([terms[:, : x.shape[1]].sum(axis=1), terms.sum(axis=1)])
    coefficients = tuple(
        np.r_[-overlap @ part, part] for overlap, part in zip(overlaps, by_term, strict=True)
    )
    shares, structural = centred @ terms / len(x) / variance, terms.var(axis=0) / variance
    left = rests.var(axis=1) / variance
    return Hooker(bases, float(f.mean()), coefficients, shares, structural, left), rests[1]


def _overlap(below: np.ndarray, functions: np.ndarray) -> Float[np.ndarray, "below functions"]:
    """(BᵀB)⁺ Bᵀ F, so that F − B · overlap is orthogonal to B, the sub-terms' functions."""
    scale = np.linalg.norm(below, axis=0).clip(1e-12)
    normal = (below / scale).T
    return np.linalg.lstsq(normal @ normal.T, normal @ functions, rcond=1e-8)[0] / scale[:, None]


def _weights(
    design: np.ndarray, centred: np.ndarray, variance: float, ridge: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """(DᵀD/n + ridge + left · precision/n) · weights = Dᵀf/n

    `left` is the share of the variance that is left. It acts as noise, so a large one leaves less to the
    quicker functions.
    """
    n_rows, left = len(design), 0.1
    gram, moments = design.T @ design / n_rows, centred @ design / n_rows
    for _ in range(3):
        weights = np.linalg.solve(gram + np.diag(ridge + left * precision / n_rows), moments)
        left = np.var(centred - design @ weights) / variance
    return weights


def _promising_pairs(bases: TermBases, x: Points, rest: np.ndarray) -> list[Subset]:
    """The pairs whose slowest features have the products that are most correlated with the rest."""
    size, n_inputs = 3 if x.shape[1] <= 300 else 1, x.shape[1]
    padded = np.zeros((len(x), n_inputs, size))
    for k, features in enumerate(bases.features):
        padded[:, k, : features.coefficients.shape[1]] = features.at(x[:, k])[:, :size]
    slow = padded.reshape(len(x), -1)
    squares = (slow.T * rest @ slow) ** 2 / ((slow**2).T @ slow**2 + 1e-300)
    scores = np.triu(squares.reshape(n_inputs, size, n_inputs, size).sum(axis=(1, 3)), 1)
    for pair in bases.pairs:
        scores[pair] = 0
    best = np.argsort(-scores, axis=None)[: _MAX_PAIRS // _ROUNDS]
    return [divmod(int(n), n_inputs) for n in best if scores.flat[n] > 0]
