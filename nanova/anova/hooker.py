"""Hooker's decomposition to order 2, under the rows' joint distribution (Hooker 2007; Li & Rabitz).

It replaces the ordinary ANOVA where inputs depend on each other. Each term has a basis that is orthogonal, on
the rows, to the bases of its sub-terms. The terms are the projection of the network's predictions on them
all. A product network's ordinary term is the first function in each basis, so that the others need only
describe what the dependence changes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, Terms
from nanova.anova.indices import TINY
from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.basis_functions import choose_knots, indicator_basis
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.product.bases import Polyline

_MAX_ROWS = 20_000
_MAX_DESIGN_CELLS = 10_000_000
_MIN_COMPLETE_ROWS = 30
_MAX_KNOTS = 129
_MAX_MAIN_FEATURES = 1500  # Of all the inputs together.
_MAX_DEGREE = 8
_MAX_PAIR_DEGREE = 6
_ROWS_PER_FEATURE = 10
_MAX_PAIRS = 45
_PAIR_ROUNDS = 3
_PRIOR_VARIANCE = 0.1  # Of a first-degree feature's coefficient, as a share of Var f.
_RIDGE = 2e-4  # On the terms' own sizes. It keeps near-duplicate inputs from having large, opposite terms.
_NEGLIGIBLE_SHARE = 1e-6

_Design = Float[np.ndarray, "rows functions"]


@dataclass(frozen=True)
class SmoothFeatures:
    """Piecewise linear functions of one input, standardised on the rows, roughly from the smoothest up.

    Attributes
    ----------
    knots, coefficients
        The knots, and each feature's values there.
    degrees
        How rough each feature is taken to be, as a polynomial's degree. It sets the feature's prior.
    """

    knots: Float[np.ndarray, " knots"]
    coefficients: Float[np.ndarray, "knots features"]
    degrees: Float[np.ndarray, " features"]

    @classmethod
    def from_values(cls, values: PerRow, column: Column, degree: int) -> Self:
        """Build up to `degree + 1` features of a numeric input, or `3 · degree` indicators of a category.

        Powers of the value itself suit an unbounded input, and polynomials of its rank suit the others. So a
        numeric input gets both.
        """
        if np.ptp(values) == 0:
            return cls(np.arange(2.0), np.zeros((2, 0)), np.zeros(0))
        if column.levels:
            knots = np.arange(float(len(column.levels)))
            features = indicator_basis(values, len(column.levels))[:, : 3 * degree]
            degrees = np.ones(features.shape[1])
        else:
            knots, ranks = choose_knots(values, _MAX_KNOTS)
            z = knots - values.mean()
            legendre = legvander(2 * ranks - 1, _MAX_DEGREE)
            features = np.c_[z, legendre[:, [2, 3, 4, 1, 5]], z**2, legendre[:, 6:]][:, : degree + 1]
            degrees = np.r_[1.0, 2, 3, 4, 2, 5, 2, 6 : _MAX_DEGREE + 1][: degree + 1]
        at_rows = Polyline(knots).evaluate(values, features)
        varies = np.ptp(at_rows, axis=0) > 1e-9 * np.abs(at_rows).max(axis=0)
        standardised = (features - at_rows.mean(axis=0))[:, varies] / at_rows.std(axis=0)[varies]
        return cls(knots, standardised, degrees[varies])

    def evaluate(self, values: PerRow) -> Float[np.ndarray, "rows features"]:
        """Evaluate the features. They are zero where the input is missing."""
        return np.nan_to_num(Polyline(self.knots).evaluate(values, self.coefficients))


@dataclass(frozen=True)
class TermBases:
    """The functions that each term is made of, before they are made orthogonal.

    Attributes
    ----------
    features
        The features of each input.
    pair_degree
        A pair's term uses the products of this many features of each of its inputs.
    pairs
        The pairs that have a term.
    """

    features: tuple[SmoothFeatures, ...]
    pair_degree: int
    pairs: tuple[Subset, ...] = ()

    @property
    def subsets(self) -> list[Subset]:
        """The inputs of each term: first the main effects, then the pairs."""
        return [*((k,) for k in range(len(self.features))), *self.pairs]

    def evaluate(self, model: Decomposition, x: Points) -> Iterator[tuple[_Design, _Design]]:
        """Yield two design matrices for each term: the functions of its sub-terms, and its own."""
        low, high = np.transpose([features.knots[[0, -1]] for features in self.features])
        x = x.clip(low, high)  # The ordinary terms must level off where the features do.
        ordinary = model.terms_if_cheap(x, self.subsets)
        mains = [np.c_[ordinary[:, k], self.features[k].evaluate(x[:, k])] for k in range(len(self.features))]
        intercept = np.ones((len(x), 1))
        yield from ((intercept, main) for main in mains)
        smoothest = slice(1, 1 + self.pair_degree)
        for (j, k), term in zip(self.pairs, ordinary.T[len(mains) :], strict=True):
            products = mains[j][:, smoothest, None] * mains[k][:, None, smoothest]
            products = products.reshape(len(x), products.shape[1] * products.shape[2])
            yield np.c_[intercept, mains[j], mains[k]], np.c_[term, products]

    def prior_variances(self) -> Float[np.ndarray, " functions"]:
        """Return the prior variances of all terms' own functions, over Var f. Ordinary terms are free."""
        mains = [_PRIOR_VARIANCE / features.degrees**3 for features in self.features]
        smoothest = slice(self.pair_degree)
        pairs = [np.outer(mains[j][smoothest], mains[k][smoothest]).ravel() for j, k in self.pairs]
        return np.hstack([np.r_[np.inf, variances] for variances in (*mains, *pairs)])


@dataclass(frozen=True)
class Hooker:
    """A model's main effects and pairs under the joint distribution of some rows. `fit_hooker` builds it.

    Attributes
    ----------
    bases
        The functions of each term.
    mean
        The mean of f over the rows.
    coefficients
        For each term, the coefficients of its sub-terms' functions, and then those of its own.
    shares
        Cov(f_S, f) / Var f for each term.
    structural
        Var f_S / Var f. The rest of a share is due to the term's correlation with others.
    residual_shares
        The share of Var f that the terms up to order 1, and up to order 2, leave unexplained.
    """

    bases: TermBases
    mean: float
    coefficients: tuple[np.ndarray, ...]
    shares: Float[np.ndarray, " terms"]
    structural: Float[np.ndarray, " terms"]
    residual_shares: Float[np.ndarray, " 2"]

    def terms(self, model: Decomposition, x: Points) -> Terms:
        """Evaluate the terms, for the model that they were fitted to. Those of a missing input are zero."""
        by_term = zip(self.bases.subsets, self.bases.evaluate(model, x), self.coefficients, strict=True)
        columns = [
            np.where(np.isnan(x[:, subset]).any(axis=1), 0, np.hstack(designs) @ coefficients)
            for subset, designs, coefficients in by_term
        ]
        return np.column_stack(columns)


@threadpool_limits.wrap(1)  # As in a fit, so that the terms do not depend on the number of cores.
def fit_hooker(model: Decomposition, rows: Rows, columns: Sequence[Column]) -> Hooker:
    """Decompose a model under the joint distribution of some rows.

    With few inputs, every pair has a term. With many, the most promising pairs are added in rounds.

    Parameters
    ----------
    model
        The model whose predictions are decomposed.
    rows
        The scaled rows. Their targets are not used.
    columns
        The description of each input.
    """
    n_inputs = len(columns)
    n_pairs = min(_MAX_PAIRS, math.comb(n_inputs, 2))
    # The size of the design matrix limits the degree and the rows. Few rows then limit the degrees further.
    degree = int(np.clip(_MAX_MAIN_FEATURES // n_inputs - 2, 1, _MAX_DEGREE))
    n_functions = n_inputs * (degree + 2) + n_pairs * _MAX_PAIR_DEGREE**2
    x = _without_missing(rows.sample()).sample(min(_MAX_ROWS, _MAX_DESIGN_CELLS // n_functions)).x
    degree = int(np.clip(len(x) // _ROWS_PER_FEATURE, 1, degree))
    pair_degree = int(np.clip(np.sqrt(len(x) / (2 * n_pairs + 1)), 1, _MAX_PAIR_DEGREE))
    features = tuple(SmoothFeatures.from_values(x[:, k], column, degree) for k, column in enumerate(columns))
    bases = TermBases(features, pair_degree)

    f = model.predict(x)
    if n_pairs == math.comb(n_inputs, 2):
        return _project(replace(bases, pairs=tuple(combinations(range(n_inputs), 2))), model, x, f)[0]
    hooker, residuals = _project(bases, model, x, f)
    for _ in range(_PAIR_ROUNDS):
        is_incomplete = hooker.residual_shares[-1] > _NEGLIGIBLE_SHARE
        new_pairs = _promising_pairs(bases, x, residuals) if is_incomplete else []
        if not new_pairs:
            break
        bases = replace(bases, pairs=tuple(sorted([*bases.pairs, *new_pairs])))
        hooker, residuals = _project(bases, model, x, f)
    return hooker


def _without_missing(rows: Rows) -> Rows:
    """Return the complete rows. If those are few, fill each gap with a random value of its column."""
    complete = rows.complete_cases()
    if len(complete) >= max(_MIN_COMPLETE_ROWS, len(rows) / 10):
        return complete
    rng = np.random.default_rng(0)
    observed = (rows.observed_values(k) for k in range(rows.x.shape[1]))
    drawn = np.column_stack([rng.choice(values if len(values) else [0.0], len(rows)) for values in observed])
    return replace(rows, x=np.where(np.isnan(rows.x), drawn, rows.x))


def _project(bases: TermBases, model: Decomposition, x: Points, f: PerRow) -> tuple[Hooker, PerRow]:
    """Return the terms whose sum is nearest to f, and the residual in each row."""
    centred = f - f.mean()
    variance = f.var() or 1.0
    overlaps, designs, sizes = [], [], []
    for lower, functions in bases.evaluate(model, x):
        overlaps.append(_overlap(lower, functions))
        designs.append(functions - lower @ overlaps[-1])
        sizes.append(functions.var(axis=0))
    ridge = _RIDGE * np.hstack(sizes) + 1e-12 * variance
    solution = _ridge_regression(np.hstack(designs), centred, variance, ridge, 1 / bases.prior_variances())
    weights = np.split(solution, np.cumsum([len(size) for size in sizes])[:-1])

    terms = np.column_stack([design @ w for design, w in zip(designs, weights, strict=True)])
    residuals = centred - np.array([terms[:, : x.shape[1]].sum(axis=1), terms.sum(axis=1)])
    coefficients = tuple(np.r_[-overlap @ w, w] for overlap, w in zip(overlaps, weights, strict=True))
    shares = centred @ terms / len(x) / variance
    structural = terms.var(axis=0) / variance
    residual_shares = residuals.var(axis=1) / variance
    return Hooker(bases, float(f.mean()), coefficients, shares, structural, residual_shares), residuals[1]


def _overlap(lower: _Design, functions: _Design) -> Float[np.ndarray, "lower functions"]:
    """Return (BᵀB)⁺ Bᵀ F, so that F − B · overlap is orthogonal to B, the functions of the sub-terms."""
    scale = np.linalg.norm(lower, axis=0).clip(1e-12)
    normalised = (lower / scale).T
    return np.linalg.lstsq(normalised @ normalised.T, normalised @ functions, rcond=1e-8)[0] / scale[:, None]


def _ridge_regression(
    design: _Design, centred: PerRow, variance: float, ridge: np.ndarray, precision: np.ndarray
) -> Float[np.ndarray, " functions"]:
    """Solve (DᵀD/n + ridge + noise · precision/n) · weights = Dᵀf/n.

    The noise is the share of the variance that stays unexplained, and is found by a few fixed-point steps. A
    large one shrinks the rougher functions more.
    """
    n_rows = len(design)
    gram = design.T @ design / n_rows
    moments = centred @ design / n_rows
    noise = 0.1
    for _ in range(3):
        weights = np.linalg.solve(gram + np.diag(ridge + noise * precision / n_rows), moments)
        noise = np.var(centred - design @ weights) / variance
    return weights


def _promising_pairs(bases: TermBases, x: Points, residuals: PerRow) -> list[Subset]:
    """Return the new pairs for which products of the smoothest features explain most of the residuals."""
    n_inputs = x.shape[1]
    n_features = 3 if n_inputs <= 300 else 1  # The work grows with (n_inputs · n_features)².
    padded = np.zeros((len(x), n_inputs, n_features))
    for k, features in enumerate(bases.features):
        padded[:, k, : len(features.degrees)] = features.evaluate(x[:, k])[:, :n_features]
    design = padded.reshape(len(x), -1)
    # The product p of two features explains the sum of squares (pᵀr)² / pᵀp of the residuals r.
    explained = (design.T * residuals @ design) ** 2 / ((design**2).T @ design**2 + TINY)
    scores = np.triu(explained.reshape(n_inputs, n_features, n_inputs, n_features).sum(axis=(1, 3)), 1)
    for pair in bases.pairs:
        scores[pair] = 0
    best = np.argsort(-scores, axis=None)[: _MAX_PAIRS // _PAIR_ROUNDS]
    return [divmod(int(n), n_inputs) for n in best if scores.flat[n] > 0]
