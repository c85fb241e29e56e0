"""Hooker's decomposition to order 2, under the rows' joint distribution (Hooker 2007; Li & Rabitz).

Each term has a basis that is orthogonal, on the rows, to the bases of its sub-terms. The terms are the
projection of the network's predictions on them all. A separable network's ordinary term is the first
function in each basis, so that the others need only hold what dependence changes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import Predictor, Separable, Subset
from nanova.data.dataset import Column
from nanova.data.features import indicators, knots_of
from nanova.product.bases import Polyline

Inputs = Float[np.ndarray, "rows inputs"]

_ROWS, _CELLS, _LEAST_COMPLETE = 20_000, 10_000_000, 30
_KNOTS, _MOST_MAIN_FEATURES = 129, 1500
_DEGREE, _PAIR_DEGREE, _ROWS_PER_FEATURE = 8, 6, 10
_MAX_PAIRS, _ROUNDS = 45, 3
_PRIOR = 0.1  # A first-degree feature's variance, in those of f.
_RIDGE = 2e-4  # On the terms' own sizes. It keeps near-duplicate inputs from having large, opposite terms.
_NEGLIGIBLE = 1e-6  # A share of the variance.


@dataclass(frozen=True)
class Features:
    """Of one input: polylines that are standardised on the rows, the slowest first. 0 in an empty cell."""

    knots: Float[np.ndarray, " knots"]
    shapes: Float[np.ndarray, "knots features"]
    degrees: Float[np.ndarray, " features"]

    @classmethod
    def of(cls, values: np.ndarray, column: Column, degree: int) -> Self:
        """Powers of the value itself suit an unbounded input, and polynomials of its position the rest."""
        if np.ptp(values) == 0:
            return cls(np.arange(2.0), np.zeros((2, 0)), np.zeros(0))
        if column.levels:
            knots, shapes = np.arange(float(len(column.levels))), indicators(values, len(column.levels))
            shapes = shapes[:, : 3 * degree]
            degrees = np.ones(shapes.shape[1])
        else:
            knots, u = knots_of(values, _KNOTS)
            z, polynomials = knots - values.mean(), legvander(2 * u - 1, _DEGREE)
            shapes = np.c_[z, polynomials[:, [2, 3, 4, 1, 5]], z**2, polynomials[:, 6:]]
            degrees = np.r_[1.0, 2, 3, 4, 2, 5, 2, 6 : _DEGREE + 1]
            shapes, degrees = shapes[:, : degree + 1], degrees[: degree + 1]
        on_rows = Polyline(knots).curves(values, shapes)
        varied = np.ptp(on_rows, axis=0) > 1e-9 * np.abs(on_rows).max(axis=0)
        return cls(
            knots, (shapes - on_rows.mean(axis=0))[:, varied] / on_rows.std(axis=0)[varied], degrees[varied]
        )

    def at(self, values: np.ndarray) -> Float[np.ndarray, "rows features"]:
        return np.nan_to_num(Polyline(self.knots).curves(values, self.shapes))


@dataclass(frozen=True)
class Bases:
    """Before they are made orthogonal."""

    features: tuple[Features, ...]
    pair_degree: int
    pairs: tuple[Subset, ...] = ()

    @property
    def subsets(self) -> list[Subset]:
        return [*((k,) for k in range(len(self.features))), *self.pairs]

    def at(self, network: Predictor, x: Inputs) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each term: its sub-terms' functions, and its own."""
        x = x.clip(*np.transpose([own.knots[[0, -1]] for own in self.features]))  # Where the features end.
        ordinary = (
            network.terms(x, self.subsets)
            if isinstance(network, Separable)
            else np.zeros((len(x), len(self.subsets)))
        )
        mains = [np.c_[ordinary[:, k], own.at(x[:, k])] for k, own in enumerate(self.features)]
        one, slow = np.ones((len(x), 1)), slice(1, 1 + self.pair_degree)
        yield from ((one, main) for main in mains)
        for (j, k), own in zip(self.pairs, ordinary.T[len(mains) :], strict=True):
            products = mains[j][:, slow, None] * mains[k][:, None, slow]
            yield (
                np.c_[one, mains[j], mains[k]],
                np.c_[own, products.reshape(len(x), products.shape[1] * products.shape[2])],
            )

    def priors(self) -> list[np.ndarray]:
        """For each term, its functions' variances in those of f. The ordinary term is free."""
        mains = [_PRIOR / own.degrees**3 for own in self.features]
        slow = slice(self.pair_degree)
        pairs = [np.outer(mains[j][slow], mains[k][slow]).ravel() for j, k in self.pairs]
        return [np.r_[np.inf, variances] for variances in (*mains, *pairs)]


@dataclass(frozen=True)
class Hooker:
    bases: Bases
    mean: float
    coefficients: tuple[np.ndarray, ...]  # For each term: of its sub-terms' functions, and then of its own.
    shares: Float[np.ndarray, " terms"]  # Cov(f_S, f) / Var f
    structural: Float[np.ndarray, " terms"]  # Var f_S / Var f
    left: Float[np.ndarray, " 2"]  # The same, of what the terms up to order 1 and 2 leave of f.

    def terms(self, network: Predictor, x: Inputs) -> Float[np.ndarray, "rows terms"]:
        """A term of a missing input is zero."""
        functions = zip(self.bases.subsets, self.bases.at(network, x), self.coefficients, strict=True)
        return np.column_stack(
            [
                np.where(np.isnan(x[:, subset]).any(axis=1), 0, np.hstack(own) @ c)
                for subset, own, c in functions
            ]
        )


def hooker(network: Predictor, x: Inputs, columns: Sequence[Column], rng: np.random.Generator) -> Hooker:
    """With many inputs, pairs join in rounds: those that would explain most of what is left."""
    n_inputs = x.shape[1]
    n_pairs = min(_MAX_PAIRS, n_inputs * (n_inputs - 1) // 2)
    degree = int(np.clip(_MOST_MAIN_FEATURES // n_inputs - 2, 1, _DEGREE))
    n_rows = min(_ROWS, _CELLS // (n_inputs * (degree + 2) + n_pairs * _PAIR_DEGREE**2))
    x = _without_gaps(x, rng)[:n_rows]
    degree = int(np.clip(len(x) // _ROWS_PER_FEATURE, 1, degree))
    pair_degree = int(np.clip(np.sqrt(len(x) / (2 * n_pairs + 1)), 1, _PAIR_DEGREE))
    bases = Bases(tuple(Features.of(*own, degree) for own in zip(x.T, columns, strict=True)), pair_degree)
    f = network.predict(x)
    if n_inputs * (n_inputs - 1) // 2 <= _MAX_PAIRS:
        return _projection(replace(bases, pairs=tuple(combinations(range(n_inputs), 2))), network, x, f)[0]
    result, rest = _projection(bases, network, x, f)
    for _ in range(_ROUNDS):
        if result.left[-1] > _NEGLIGIBLE and (new := _promising_pairs(bases, x, rest)):
            bases = replace(bases, pairs=tuple(sorted([*bases.pairs, *new])))
            result, rest = _projection(bases, network, x, f)
    return result


def _without_gaps(x: Inputs, rng: np.random.Generator) -> Inputs:
    """The complete rows. If those are few, an empty cell takes a random value of its column."""
    complete = x[~np.isnan(x).any(axis=1)]
    if len(complete) >= max(_LEAST_COMPLETE, len(x) / 10):
        return complete
    known = (values[~np.isnan(values)] for values in x.T)
    drawn = np.column_stack([rng.choice(values if len(values) else [0.0], len(x)) for values in known])
    return np.where(np.isnan(x), drawn, x)


def _projection(bases: Bases, network: Predictor, x: Inputs, f: np.ndarray) -> tuple[Hooker, np.ndarray]:
    """With the rest on the rows. It acts as noise, so a large one leaves less to the quicker functions."""
    centred, variance = f - f.mean(), f.var() or 1.0
    overlaps, blocks, sizes = [], [], []
    for below, own in bases.at(network, x):
        scale = np.linalg.norm(below, axis=0).clip(1e-12)
        normal = (below / scale).T
        overlaps.append(np.linalg.lstsq(normal @ normal.T, normal @ own, rcond=1e-8)[0] / scale[:, None])
        blocks.append(own - below @ overlaps[-1])
        sizes.append(own.var(axis=0))
    design, ends = np.hstack(blocks), np.cumsum(list(map(len, sizes)))[:-1]
    gram, moments = design.T @ design / len(x), centred @ design / len(x)
    ridge, precision, left = _RIDGE * np.hstack(sizes) + 1e-12 * variance, 1 / np.hstack(bases.priors()), 0.1
    for _ in range(3):
        weights = np.linalg.solve(gram + np.diag(ridge + left * precision / len(x)), moments)
        left = np.var(centred - design @ weights) / variance
    by_term = np.split(weights, ends)
    terms = np.column_stack(list(map(np.matmul, blocks, by_term)))
    rests = centred - np.array([terms[:, : x.shape[1]].sum(axis=1), terms.sum(axis=1)])
    coefficients = tuple(np.r_[-overlap @ own, own] for overlap, own in zip(overlaps, by_term, strict=True))
    shares, structural = centred @ terms / len(x) / variance, terms.var(axis=0) / variance
    return Hooker(
        bases, float(f.mean()), coefficients, shares, structural, rests.var(axis=1) / variance
    ), rests[1]


def _promising_pairs(bases: Bases, x: Inputs, rest: np.ndarray) -> list[Subset]:
    """By the correlation of the rest with products of their slowest features."""
    size, n_inputs = 3 if x.shape[1] <= 300 else 1, x.shape[1]
    padded = np.zeros((len(x), n_inputs, size))
    for k, own in enumerate(bases.features):
        padded[:, k, : own.shapes.shape[1]] = own.at(x[:, k])[:, :size]
    slow = padded.reshape(len(x), -1)
    squares = (slow.T * rest @ slow) ** 2 / ((slow**2).T @ slow**2 + 1e-300)
    scores = np.triu(squares.reshape(n_inputs, size, n_inputs, size).sum(axis=(1, 3)), 1)
    for pair in bases.pairs:
        scores[pair] = 0
    best = np.argsort(-scores, axis=None)[: _MAX_PAIRS // _ROUNDS]
    return [divmod(int(n), n_inputs) for n in best if scores.flat[n] > 0]
