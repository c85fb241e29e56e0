"""Each input's basis and features, from its training values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.data.basis_functions import choose_knots, cosine_basis, indicator_basis, rank_positions
from nanova.data.column import Column
from nanova.data.marginals import CategoricalMarginal, Marginal
from nanova.product.bases import Axis, Basis, Legendre, Polyline, QuadratureRule
from nanova.trainers.hyperparameters import FEATURES, LIMITS, BasisName

Jump = tuple[float, float]  # The values on either side of a jump.

_WARPS = np.linspace(-2, 4, 25)
_FEWEST_KNOTS, _TRACING_KNOTS = 64, 256  # A polyline with the latter is off its polynomial by about 1e-5.


class FeatureSet(NamedTuple):
    """An input's axis, with what a prior needs to know of its features."""

    axis: Axis
    degree: Float[np.ndarray, " features"]  # How fast each feature varies. The first one is a line.
    ordered: bool = True  # Whether neighbouring knots are alike.
    n_rare: int = 0  # The last features, each of a level that has under half its share of the rows.


def _categories(values: np.ndarray, marginal: CategoricalMarginal) -> FeatureSet:
    shapes, knots = (
        np.sqrt(2) * indicator_basis(values, marginal.n_levels),
        np.arange(float(marginal.n_levels)),
    )
    counts = np.bincount(values.astype(int), minlength=marginal.n_levels) @ (shapes > 0)
    n_rare = np.count_nonzero(counts < counts.mean() / 2)
    return FeatureSet(_axis(marginal, Polyline(knots), shapes), np.ones(len(counts)), False, int(n_rare))


def legendre_features(values: np.ndarray, marginal: Marginal, warp: float = 0.0) -> FeatureSet:
    if isinstance(marginal, CategoricalMarginal):
        return _categories(values, marginal)
    degree, ordered = min(FEATURES.max_degree, len(np.unique(values)) - 1), np.sort(values)
    # Thin tails need more room than an even spread, and the gaps at the ends show how much.
    gaps = np.abs(ordered[[0, -1]] - ordered.take([6, len(values) - 7], mode="clip")) / np.ptp(values)
    basis = Legendre(
        *basis_domain(values, marginal, np.minimum(3 * gaps, FEATURES.max_margin)), degree + 1, warp
    )
    return FeatureSet(_axis(marginal, basis, np.eye(degree + 1)[:, 1:]), np.arange(1.0, degree + 1))


def best_warp(axis: Axis, effect: Float[np.ndarray, "size 1"]) -> float:
    """The warp that leaves this curve the least in high degrees, if that is clearly less than none does."""
    if not isinstance(axis.basis, Legendre):
        return 0.0
    low, high = axis.basis.breaks
    x = np.linspace(low, high, 100)
    curve, degree = axis.evaluate(x, effect)[:, 0], np.arange(8)

    def roughness(warp: float) -> float:
        design = Legendre(low, high, len(degree), warp).evaluate(x, np.eye(len(degree)))
        return np.linalg.lstsq(design, curve)[0] ** 2 @ (degree * (degree - 1)) ** 2

    best = min(_WARPS, key=roughness)
    return float(best) if roughness(best) < roughness(0) / 2 else 0.0


def count_knots(columns: Sequence[Column], n_rows: int | None = None) -> int:
    """One for every few rows, or without rows enough to trace a polynomial. The inputs share a limit."""
    wanted = (
        np.clip(n_rows // FEATURES.rows_per_knot, _FEWEST_KNOTS, LIMITS.knots) if n_rows else _TRACING_KNOTS
    )
    return min(
        wanted,
        max(LIMITS.total_knots // (sum(not column.levels for column in columns) or 1), FEATURES.n_cosines),
    )


def traced_polynomial_features(values: np.ndarray, marginal: Marginal, count: int, degree: int) -> FeatureSet:
    """A line that reaches far, and polynomials on the axis that spreads the values most evenly: all as
    polylines with `count` knots."""
    if isinstance(marginal, CategoricalMarginal):
        return _categories(values, marginal)
    degree, ordered = min(degree, len(np.unique(values)) - 1), np.sort(values)
    shapes, ends = np.eye(degree + 1)[:, 1:], basis_domain(values, marginal)

    warped = [Legendre(*ends, 2, warp).evaluate(ordered, np.eye(2)[:, 1]) for warp in _WARPS]
    evenness = np.corrcoef([np.arange(len(values)), *warped])[0, 1:] - FEATURES.warp_penalty * abs(_WARPS)
    basis = Legendre(*ends, degree + 1, _WARPS[evenness.argmax()])
    knots = np.union1d(basis.chebyshev_knots(count), basis_domain(values, marginal, FEATURES.trend_margin))
    smooth = basis.evaluate(knots, shapes) / basis.evaluate(values, shapes[:, :1]).std()
    axis = _axis(marginal, Polyline(knots), np.c_[knots / values.std(), smooth])
    return FeatureSet(axis, np.r_[1.0, 1 : degree + 1])


def polyline_features(
    values: np.ndarray,
    marginal: Marginal,
    basis: BasisName,
    count: int,
    steps: Sequence[Jump] = (),
    degree: int = FEATURES.n_cosines,
    reach: float | None = None,
) -> FeatureSet:
    """A line, the steps, and then the basis: all as polylines with about `count` knots."""
    if isinstance(marginal, CategoricalMarginal):
        return _categories(values, marginal)
    (distinct, u), (inner, _) = rank_positions(values), choose_knots(values, count)
    knots = np.unique([*inner, *np.ravel(steps), *basis_domain(values, marginal, reach)])
    degree = min(degree, len(distinct) - 1)
    if basis == "cosine":
        smooth, degrees = cosine_basis(np.interp(knots, distinct, u), degree), np.arange(1, degree + 1)
    else:
        smooth = Legendre(knots[0], knots[-1], degree + 1).evaluate(knots, np.eye(degree + 1)[:, 2:])
        degrees = np.arange(2, degree + 1)
    jumps = [np.interp(knots, step, (-1, 1)) for step in steps]
    shapes = np.column_stack([knots / values.std(), *jumps, smooth])
    return FeatureSet(_axis(marginal, Polyline(knots), shapes), np.r_[np.ones(1 + len(steps)), degrees])


def _axis(marginal: Marginal, basis: Basis, shapes: np.ndarray) -> Axis:
    return Axis.from_distribution(QuadratureRule(*marginal.quadrature(basis.breaks)), basis, shapes)


def basis_domain(
    values: np.ndarray, marginal: Marginal, margin: float | Float[np.ndarray, " 2"] | None = None
) -> tuple[float, float]:
    """The training range with a margin, as a share of it. Within reach, it takes in the bulk of the input's
    distribution too."""
    margin = min(FEATURES.margin_rows / len(values), FEATURES.max_margin) if margin is None else margin
    ends, outward = np.array([values.min(), values.max()]), np.ptp(values) * np.array([-1, 1])
    bulk = marginal.quantiles(np.array([FEATURES.tail_probability, 1 - FEATURES.tail_probability])).clip(
        *ends + FEATURES.trend_margin * outward
    )
    every = np.r_[ends, bulk, np.clip(ends + margin * outward, *marginal.support)]
    return float(every.min()), float(every.max())
