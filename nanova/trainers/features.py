"""Builds the features of one input from its training values.

A feature is a function of one input that has mean zero under that input's distribution. Main effects and the
factors of products are linear in the features. The trainers use different families for a numeric input:
Legendre polynomials, or polylines (piecewise linear functions) that follow polynomials, cosines and steps. A
categorical input always gets the indicators of its levels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.data.basis_functions import choose_knots, cosine_basis, indicator_basis, rank_positions
from nanova.data.column import Column
from nanova.data.marginals import CategoricalMarginal, DeclaredMarginal, Marginal, midpoint_probabilities
from nanova.product.bases import Axis, Basis, Legendre, Polyline, QuadratureRule
from nanova.trainers.hyperparameters import FEATURES, LIMITS, BasisName

Values = Float[np.ndarray, " rows"]  # One input's training values, none of them missing.
Jump = tuple[float, float]  # The input's values on either side of a jump in its effect.

_WARPS = np.linspace(-2, 4, 25)  # The candidates for `Legendre.warp`.
_MIN_KNOTS = 64
_TRACING_KNOTS = 256  # A polyline with this many is off its polynomial by about 1e-5.
_TAIL_ROWS = 6  # The rows at either end of the range whose spacing shows how thin that tail is.


class FeatureSet(NamedTuple):
    """The features of one input, with what a prior needs to know about them.

    Attributes
    ----------
    axis
        The input's basis and distribution, and the features themselves.
    degree
        How fast each feature varies: the degree of a polynomial or the frequency of a cosine, and 1 for a
        line, a step or an indicator. The first feature of a numeric input is its line.
    ordered
        Whether neighbouring knots are alike. They are not for a categorical input.
    """

    axis: Axis
    degree: Float[np.ndarray, " features"]
    ordered: bool = True


def legendre_features(values: Values, marginal: Marginal, warp: float = 0.0) -> FeatureSet:
    """Build Legendre polynomials of degree 1 and up, which can fit a smooth function almost exactly.

    Parameters
    ----------
    values, marginal
        The input's training values and its distribution.
    warp
        Stretches the low end of the axis if positive, and the high end if negative. See `Legendre`.
    """
    if isinstance(marginal, CategoricalMarginal):
        return _indicator_features(values, marginal)
    degree = min(FEATURES.max_degree, len(np.unique(values)) - 1)
    # Thin tails need a wider margin than an even spread does. The gaps at the ends show how much wider.
    ordered = np.sort(values)
    inner = ordered.take([_TAIL_ROWS, len(values) - 1 - _TAIL_ROWS], mode="clip")
    gaps = np.abs(ordered[[0, -1]] - inner) / np.ptp(values)
    low, high = basis_domain(values, marginal, np.minimum(3 * gaps, FEATURES.max_margin))
    axis = _centred_axis(marginal, Legendre(low, high, degree + 1, warp), np.eye(degree + 1)[:, 1:])
    return FeatureSet(axis, np.arange(1.0, degree + 1))


def traced_polynomial_features(values: Values, marginal: Marginal, n_knots: int, degree: int) -> FeatureSet:
    """Build a line and polynomials, all as polylines.

    The polynomials are on the warped axis that spreads the values most evenly, and level off just outside
    the training range. The line continues far beyond it.

    Parameters
    ----------
    values, marginal
        The input's training values and its distribution.
    n_knots
        The number of knots at which the polynomials are traced.
    degree
        The highest degree. It is lower for an input with few distinct values.
    """
    if isinstance(marginal, CategoricalMarginal):
        return _indicator_features(values, marginal)
    degree = min(degree, len(np.unique(values)) - 1)
    low, high = basis_domain(values, marginal)
    warp = _evening_warp(np.sort(values), low, high)
    if isinstance(marginal, DeclaredMarginal):  # A search piles its runs up, which is no skew of the input.
        declared = marginal.quantiles(midpoint_probabilities(len(values)))
        warp = float(np.median([0, warp, _evening_warp(declared, low, high)]))
    basis = Legendre(low, high, degree + 1, warp)

    knots = np.union1d(basis.chebyshev_knots(n_knots), basis_domain(values, marginal, FEATURES.trend_margin))
    coefficients = np.eye(degree + 1)[:, 1:]
    polynomials = basis.evaluate(knots, coefficients) / basis.evaluate(values, coefficients[:, :1]).std()
    axis = _centred_axis(marginal, Polyline(knots), np.c_[knots / values.std(), polynomials])
    return FeatureSet(axis, np.r_[1.0, 1 : degree + 1])


def _evening_warp(ordered: Values, low: float, high: float) -> float:
    """The warp that spreads sorted values most evenly, so that they correlate best with their ranks."""
    warped = [Legendre(low, high, 2, warp).to_argument(ordered) for warp in _WARPS]
    evenness = np.corrcoef([np.arange(len(ordered)), *warped])[0, 1:] - FEATURES.warp_penalty * abs(_WARPS)
    return _WARPS[evenness.argmax()]


def polyline_features(
    values: Values,
    marginal: Marginal,
    basis: BasisName,
    n_knots: int,
    jumps: Sequence[Jump] = (),
    degree: int = FEATURES.n_cosines,
    margin: float | None = None,
) -> FeatureSet:
    """Build a line, a step at each jump, and then smooth functions, all as polylines.

    Parameters
    ----------
    values, marginal
        The input's training values and its distribution.
    basis
        Whether the smooth functions are cosines of the input's rank, or polynomials of its value.
    n_knots
        The most knots inside the training range, besides those at the jumps.
    jumps
        Where the input's effect jumps.
    degree
        The highest frequency or degree. It is lower for an input with few distinct values.
    margin
        How far the knots extend beyond the training range. See `basis_domain`.
    """
    if isinstance(marginal, CategoricalMarginal):
        return _indicator_features(values, marginal)
    distinct, positions = rank_positions(values)
    inner_knots, _ = choose_knots(values, n_knots)
    knots = np.unique([*inner_knots, *np.ravel(jumps), *basis_domain(values, marginal, margin)])
    degree = min(degree, len(distinct) - 1)
    if basis == "cosine":
        smooth = cosine_basis(np.interp(knots, distinct, positions), degree)
        degrees = np.arange(1, degree + 1)
    else:
        smooth = Legendre(knots[0], knots[-1], degree + 1).evaluate(knots, np.eye(degree + 1)[:, 2:])
        degrees = np.arange(2, degree + 1)
    steps = [np.interp(knots, jump, (-1, 1)) for jump in jumps]
    axis = _centred_axis(marginal, Polyline(knots), np.column_stack([knots / values.std(), *steps, smooth]))
    return FeatureSet(axis, np.r_[np.ones(1 + len(steps)), degrees])


def best_warp(axis: Axis, effect: Float[np.ndarray, "size 1"]) -> float:
    """Find the warp of an axis under which a main effect is closest to a straight line.

    Parameters
    ----------
    axis
        The input's axis. Only a Legendre basis can be warped.
    effect
        The main effect's coefficients in that basis.

    Returns
    -------
    The warp that leaves the least weight on high degrees, or 0 unless it at least halves that weight.
    """
    if not isinstance(axis.basis, Legendre):
        return 0.0
    low, high = axis.basis.breaks
    grid = np.linspace(low, high, 100)
    target = axis.evaluate(grid, effect)[:, 0]
    degree = np.arange(8)

    def roughness(warp: float) -> float:
        design = Legendre(low, high, len(degree), warp).evaluate(grid, np.eye(len(degree)))
        return np.linalg.lstsq(design, target)[0] ** 2 @ (degree * (degree - 1)) ** 2

    best = min(_WARPS, key=roughness)
    return float(best) if roughness(best) < roughness(0) / 2 else 0.0


def count_knots(columns: Sequence[Column], n_rows: int | None = None) -> int:
    """Choose the number of knots for each numeric input.

    Parameters
    ----------
    columns
        All the inputs. The numeric ones share a limit on the total number of knots.
    n_rows
        If given, there is one knot for every few rows. Otherwise there are enough to trace a polynomial.
    """
    wanted = np.clip(n_rows // FEATURES.rows_per_knot, _MIN_KNOTS, LIMITS.knots) if n_rows else _TRACING_KNOTS
    n_numeric = sum(not column.levels for column in columns)
    return min(wanted, max(LIMITS.total_knots // (n_numeric or 1), FEATURES.n_cosines))


def basis_domain(
    values: Values, marginal: Marginal, margin: float | Float[np.ndarray, " 2"] | None = None
) -> tuple[float, float]:
    """Find the interval on which an input's features vary. Outside it they are constant.

    It is the training range, with a margin that stays within the distribution's support. It also covers the
    bulk of the distribution, but goes no further for that than `FEATURES.trend_margin`.

    Parameters
    ----------
    values, marginal
        The input's training values and its distribution.
    margin
        A share of the training range, for both ends or for each. By default, the room that a few rows take.
    """
    if margin is None:
        margin = min(FEATURES.margin_rows / len(values), FEATURES.max_margin)
    ends = np.array([values.min(), values.max()])
    outward = np.ptp(values) * np.array([-1, 1])
    padded = np.clip(ends + margin * outward, *marginal.support)
    bulk = marginal.quantiles(np.array([FEATURES.tail_probability, 1 - FEATURES.tail_probability]))
    covered = np.r_[ends, padded, bulk.clip(*ends + FEATURES.trend_margin * outward)]
    return float(covered.min()), float(covered.max())


def _indicator_features(values: Values, marginal: CategoricalMarginal) -> FeatureSet:
    """Build an indicator for each of a category's frequent levels, the most frequent first."""
    indicators = np.sqrt(2) * indicator_basis(values, marginal.n_levels)
    axis = _centred_axis(marginal, Polyline(np.arange(float(marginal.n_levels))), indicators)
    return FeatureSet(axis, np.ones(indicators.shape[1]), ordered=False)


def _centred_axis(marginal: Marginal, basis: Basis, coefficients: Float[np.ndarray, "size features"]) -> Axis:
    """Make an axis whose features are these functions, less their means under the input's distribution."""
    return Axis.from_distribution(QuadratureRule(*marginal.quadrature(basis.breaks)), basis, coefficients)
