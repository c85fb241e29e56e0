"""Each input's basis and features, from its training values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.data.dataset import Column
from nanova.data.features import cosines, indicators, knots_of, position
from nanova.data.marginals import Categories, Marginal
from nanova.product.bases import Axis, Basis, Legendre, Polyline, Rule
from nanova.product.trainers.tuning import BasisName

Jump = tuple[float, float]  # The values on either side of a jump.

N_COSINES = 11
_MAX_DEGREE = 32
_KNOTS = (64, 1024)
_ROWS_PER_KNOT, _ALL_KNOTS = 3, 8000
_TAIL, _PRICE_OF_WARP, _REACH = 1e-4, 0.005, 1.0
NEAR, FENCE, WMAX = 10, 0, 4
_RARE = 20  # Rows of a level.
_WARPS = np.linspace(-2, 4, 25)


class FeatureSet(NamedTuple):
    """An input's axis, with what a prior needs to know of its features."""

    axis: Axis
    degree: Float[np.ndarray, " features"]  # How fast each feature varies. The first one is a line.
    ordered: bool = True  # Whether neighbouring knots are alike.
    n_rare: int = 0  # The last features, each of a level that has few rows and far fewer than most.


def _categories(values: np.ndarray, marginal: Categories) -> FeatureSet:
    shapes, knots = np.sqrt(2) * indicators(values, marginal.n_levels), np.arange(float(marginal.n_levels))
    counts = np.bincount(values.astype(int), minlength=marginal.n_levels) @ (shapes > 0)
    n_rare = np.count_nonzero(counts < min(_RARE, counts.mean() / 2))
    return FeatureSet(_axis(marginal, Polyline(knots), shapes), np.ones(len(counts)), False, int(n_rare))


def polynomials(
    values: np.ndarray, marginal: Marginal, warp: float = 0.0, most: int = _MAX_DEGREE
) -> FeatureSet:
    if isinstance(marginal, Categories):
        return _categories(values, marginal)
    degree = min(most, len(np.unique(values)) - 1)
    basis = Legendre(*_domain(values, marginal), degree + 1, warp)
    return FeatureSet(_axis(marginal, basis, np.eye(degree + 1)[:, 1:]), np.arange(1.0, degree + 1))


def straightening_warp(axis: Axis, effect: Float[np.ndarray, "size 1"]) -> float:
    """The warp that leaves this curve the least in high degrees, if that is clearly less than none does."""
    if not isinstance(axis.basis, Legendre):
        return 0.0
    low, high = axis.basis.breaks
    x = np.linspace(low, high, 100)
    curve, degree = axis.curves(x, effect)[:, 0], np.arange(8)

    def roughness(warp: float) -> float:
        design = Legendre(low, high, len(degree), warp).curves(x, np.eye(len(degree)))
        return np.linalg.lstsq(design, curve)[0] ** 2 @ (degree * (degree - 1)) ** 2

    best = min(_WARPS, key=roughness)
    return float(best) if roughness(best) < roughness(0) / 2 else 0.0


def most_knots(columns: Sequence[Column]) -> int:
    """All the numeric inputs share a limit, which bounds the model file."""
    return max(_ALL_KNOTS // (sum(not column.levels for column in columns) or 1), 16)


def knots_for(n_rows: int, columns: Sequence[Column]) -> int:
    return min(np.clip(n_rows // _ROWS_PER_KNOT, *_KNOTS), most_knots(columns))


def traced(values: np.ndarray, marginal: Marginal, n_knots: int, most: int) -> FeatureSet:
    """A line, and then polylines that trace polynomials, on the axis that spreads the values most evenly."""
    if isinstance(marginal, Categories):
        return _categories(values, marginal)
    degree, ordered = min(most, len(np.unique(values)) - 1), np.sort(values)
    first = np.eye(degree + 1)[:, 1:2]

    def evenness(basis: Legendre) -> float:
        correlation = np.corrcoef(basis.curves(ordered, first).T, range(len(values)))[0, 1]
        return correlation - _PRICE_OF_WARP * abs(basis.warp)

    domain = _domain(values, marginal, NEAR)
    basis = max(
        (Legendre(*domain, degree + 1, warp) for warp in np.arange(-2, WMAX + 0.1, 0.25)), key=evenness
    )
    knots = np.union1d(basis.spaced(n_knots), _reach(values, marginal))
    smooth = basis.curves(knots, np.eye(degree + 1)[:, 1:]) / basis.curves(values, first).std()
    shapes = np.c_[knots / values.std(), smooth]
    return FeatureSet(_axis(marginal, Polyline(knots), shapes), np.r_[1.0, 1 : degree + 1])


def tabulated(
    values: np.ndarray,
    marginal: Marginal,
    basis: BasisName,
    n_knots: int,
    steps: Sequence[Jump] = (),
    most: int = N_COSINES,
    far: bool = False,
) -> FeatureSet:
    """A line, the steps, and then the basis: all as polylines."""
    if isinstance(marginal, Categories):
        return _categories(values, marginal)
    distinct, u = position(values)
    inner, _ = knots_of(values, n_knots)
    knots = np.unique(
        [
            *inner,
            *np.ravel(steps),
            *(domain := _domain(values, marginal, NEAR)),
            *(_reach(values, marginal) if far else ()),
        ]
    )
    count = min(most, len(distinct) - 1)
    if basis == "cosine":
        smooth, degree = cosines(np.interp(knots, distinct, u), count), np.arange(1, count + 1)
    else:
        smooth = Legendre(*domain, count + 1).curves(knots, np.eye(count + 1)[:, 2:])
        degree = np.arange(2, count + 1)
    a, b = np.quantile(values, [0.1, 0.9])
    m, w = (a + b) / 2, FENCE * (b - a)
    line = (
        (lambda v: v)
        if far or not w
        else (
            lambda v: np.where(
                abs(v - m) < w, v - m, np.sign(v - m) * w * (1 + np.log(np.maximum(abs(v - m) / w, 1)) / 3)
            )
        )
    )
    jumps = [np.interp(knots, step, (-1, 1)) for step in steps]
    shapes = np.column_stack([(line(knots) / line(values).std()), *jumps, smooth])
    return FeatureSet(_axis(marginal, Polyline(knots), shapes), np.r_[np.ones(1 + len(steps)), degree])


def _axis(marginal: Marginal, basis: Basis, shapes: np.ndarray) -> Axis:
    return Axis.under(Rule(*marginal.points(basis.breaks)), basis, shapes)


def _reach(values: np.ndarray, marginal: Marginal) -> np.ndarray:
    """How far a line carries on."""
    low, high = values.min(), values.max()
    return np.clip([low - _REACH * (high - low), high + _REACH * (high - low)], *marginal.support)


def _domain(values: np.ndarray, marginal: Marginal, near=0) -> tuple[float, float]:
    """The training range, and as much more as new values are likely to need, by the gaps at its ends."""
    ordered = np.sort(values)
    ends, nearby = ordered[[0, -1]], ordered.take([6, len(values) - 7], mode="clip")
    most = np.ptp(ends) * (min(1 / 4, near / len(values)) if near else 1 / 4)
    low, high = np.clip(ends + np.clip(3 * (ends - nearby), -most, most), *marginal.support)
    first, last = marginal.quantiles(np.array([_TAIL, 1 - _TAIL]))
    return float(min(low, first, ends[0])), float(max(high, last, ends[1]))
