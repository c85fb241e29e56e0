"""One Gibbs pass over the additive part: a_k = a line + a smooth curve + rough detail.

How large each of the three is, zero included, is drawn from a grid with the curve integrated out. The inputs
share a Pólya urn over each grid: where most of them do nothing, the next one is expected to do nothing too.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow
from nanova.trainers.gibbs.bins import CORRELATION_LENGTHS, KnotTable, RowBins
from nanova.trainers.gibbs.gaussian import BayesianRegression, OURegression

_GRID = 8
# Variances are in those of the target. A feature of degree b gets the curve's, divided by b to the decay.
_LINE_VARIANCES = np.r_[0, np.geomspace(2e-4, 1, _GRID - 1)]
_SMOOTH_VARIANCES = np.r_[0, np.geomspace(1e-4, 2, _GRID - 1)]
_DECAYS = np.linspace(1, 8, _GRID)
_DETAIL_VARIANCES = np.r_[0, np.geomspace(3e-5, 0.1, _GRID - 1)]
# Before any input is counted. With few rows these decide: a line is likely, and a curve or detail is not.
_URN_PRIORS = np.array(
    [
        [0.3, 0.07, 0.07, 0.07, 0.12, 0.3, 0.55, 0.55],
        np.r_[2.5, np.full(_GRID - 1, 1 / (_GRID - 1))],
        np.ones(_GRID),
        np.r_[3, np.full(_GRID - 1, 0.5 / (_GRID - 1))],
    ]
)

GridIndices = Int[
    np.ndarray, "*priors 4"
]  # Places in the grids of the line, the curve, its decay, and the detail.


class ShapeFunction(NamedTuple):
    """One input's curve."""

    weights: Float[np.ndarray, " features"]
    detail: Float[np.ndarray, " knots"]
    grid_indices: GridIndices
    length_index: int = 0  # Of the detail, as a place in LENGTHS.

    @classmethod
    def zero(cls, knots: KnotTable) -> Self:
        return cls(np.zeros(len(knots.degree)), np.zeros(len(knots.features)), np.array([0, 0, 3, 0]))

    def predict(self, bins: RowBins) -> PerRow:
        return (bins.features @ self.weights)[bins.bin_of_row] + self.detail[bins.knots.knot_of_row]


def prior_variance(sizes: GridIndices, degree: np.ndarray) -> Float[np.ndarray, "*priors features"]:
    variance = _SMOOTH_VARIANCES[sizes[..., 1, None]] * degree ** -_DECAYS[sizes[..., 2, None]]
    variance[..., 0] = _LINE_VARIANCES[sizes[..., 0]]
    return variance


def sample_shape_functions(
    inputs: Sequence[RowBins],
    curves: Sequence[ShapeFunction],
    residual: PerRow,
    precision: PerRow,
    rng: np.random.Generator,
    chance: float = 1.0,
) -> tuple[list[ShapeFunction], PerRow]:
    """Draw each input's weights in turn, and by this chance its sizes and detail, which take longer.

    `precision` is one over each row's noise variance.
    """
    balls, drawn = np.eye(_GRID), []
    urns = _URN_PRIORS + sum(balls[curve.grid_indices] for curve in curves)
    for bins, old, wholly in zip(inputs, curves, rng.random(len(inputs)) < chance, strict=True):
        if not (wholly or old.weights.any()):
            drawn.append(old)
            continue
        urns -= balls[old.grid_indices]
        weight, information = _likelihood(bins.bin_of_row, bins.features @ old.weights, residual, precision)
        regression = BayesianRegression(bins.features.T * weight @ bins.features, information @ bins.features)
        sizes = (
            _smooth_sizes(regression, bins.knots, old.grid_indices, np.log(urns[:3]), rng)
            if wholly
            else old.grid_indices
        )
        new = old._replace(
            weights=regression.sample(prior_variance(sizes, bins.knots.degree), rng), grid_indices=sizes
        )
        residual = residual - (bins.features @ (new.weights - old.weights))[bins.bin_of_row]
        if wholly:
            curve = OURegression(*_likelihood(bins.knots.knot_of_row, old.detail, residual, precision))
            new = _with_new_detail(new, curve, bins.knots, np.log(urns[3]), rng)
            residual -= (new.detail - old.detail)[bins.knots.knot_of_row]
        urns += balls[new.grid_indices]
        drawn.append(new)
    return drawn, residual


def _likelihood(
    of_row: np.ndarray, values: np.ndarray, residual: PerRow, precision: PerRow
) -> tuple[np.ndarray, np.ndarray]:
    """Λ = Σ precision and h = Σ precision · (residual + the present value), over a bin or a knot."""
    weight = np.bincount(of_row, precision, len(values))
    return weight, np.bincount(of_row, precision * residual, len(values)) + weight * values


def _smooth_sizes(
    regression: BayesianRegression,
    knots: KnotTable,
    sizes: GridIndices,
    log_priors: np.ndarray,
    rng: np.random.Generator,
) -> GridIndices:
    """Draw the sizes of the line and the curve, and its decay, each given the others."""
    for n, log_prior in enumerate(log_priors):
        tried = np.where(np.arange(len(sizes)) == n, np.arange(_GRID)[:, None], sizes)
        idle = n == 2 and not sizes[1]  # Without a curve, the rows say nothing of its decay.
        evidence = 0 if idle else regression.log_evidence(prior_variance(tried, knots.degree))
        sizes = tried[_choice(evidence + log_prior, rng)]
    return sizes


def _with_new_detail(
    old: ShapeFunction, curve: OURegression, knots: KnotTable, log_prior: np.ndarray, rng: np.random.Generator
) -> ShapeFunction:
    """Draw the rough detail's size, its length, and then its values."""
    variances = knots.detail_scale * _DETAIL_VARIANCES
    size = _choice(curve.log_evidence(variances, knots.correlation[[old.length_index]]) + log_prior, rng)
    if size:
        length = _choice(curve.log_evidence(variances[[size]], knots.correlation), rng)
        detail = curve.sample(variances[size], knots.correlation[length], rng)
    else:
        length, detail = int(rng.integers(len(CORRELATION_LENGTHS))), np.zeros_like(old.detail)
    return ShapeFunction(old.weights, detail, np.append(old.grid_indices[:3], size), length)


def _choice(log_weights: np.ndarray, rng: np.random.Generator) -> int:
    """A place, drawn with chances in proportion to these weights."""
    return int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))
