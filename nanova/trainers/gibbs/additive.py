"""One Gibbs pass over the additive part: a_k = a line + a smooth curve + rough detail.

How large each of the three is, zero included, is drawn from a grid with the curve integrated out. The inputs
share a Pólya urn over each grid: where most of them do nothing, the next one is expected to do nothing too.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow
from nanova.trainers.gibbs.binned import LENGTHS, Bins, Knots
from nanova.trainers.gibbs.gaussian import Regression, RoughCurve

_GRID = 8
# Variances are in those of the target. A feature of degree b gets the curve's, divided by b to the decay.
_LINE = np.r_[0, np.geomspace(2e-4, 1, _GRID - 1)]
_CURVE = np.r_[0, np.geomspace(1e-4, 2, _GRID - 1)]
_DECAY = np.linspace(1, 8, _GRID)
_DETAIL = np.r_[0, np.geomspace(3e-5, 0.1, _GRID - 1)]
# Before any input is counted. With few rows these decide: a line is likely, and a curve or detail is not.
_URNS = np.array(
    [
        [0.3, 0.07, 0.07, 0.07, 0.12, 0.3, 0.55, 0.55],
        np.r_[2.5, np.full(_GRID - 1, 1 / (_GRID - 1))],
        np.ones(_GRID),
        np.r_[3, np.full(_GRID - 1, 0.5 / (_GRID - 1))],
    ]
)

Sizes = Int[np.ndarray, "*priors 4"]  # Places in the grids of the line, the curve, its decay, and the detail.


class Additive(NamedTuple):
    """One input's curve."""

    weights: Float[np.ndarray, " features"]
    detail: Float[np.ndarray, " knots"]
    sizes: Sizes
    length: int = 0  # Of the detail, as a place in LENGTHS.

    @classmethod
    def start(cls, knots: Knots) -> Self:
        return cls(np.zeros(len(knots.degree)), np.zeros(len(knots.features)), np.array([0, 0, 3, 0]))

    def at_rows(self, bins: Bins) -> PerRow:
        return (bins.features @ self.weights)[bins.of_row] + self.detail[bins.knots.of_row]


def prior_variance(sizes: Sizes, degree: np.ndarray) -> Float[np.ndarray, "*priors features"]:
    variance = _CURVE[sizes[..., 1, None]] * degree ** -_DECAY[sizes[..., 2, None]]
    variance[..., 0] = _LINE[sizes[..., 0]]
    return variance


def resample(
    inputs: Sequence[Bins],
    curves: Sequence[Additive],
    residual: PerRow,
    precision: PerRow,
    rng: np.random.Generator,
    chance: float = 1.0,
) -> tuple[list[Additive], PerRow]:
    """Draw each input's weights in turn, and by this chance its sizes and detail, which take longer.

    `precision` is one over each row's noise variance.
    """
    balls, drawn = np.eye(_GRID), []
    urns = _URNS + sum(balls[curve.sizes] for curve in curves)
    for bins, old, wholly in zip(inputs, curves, rng.random(len(inputs)) < chance, strict=True):
        if not (wholly or old.weights.any()):
            drawn.append(old)
            continue
        urns -= balls[old.sizes]
        weight, information = _likelihood(bins.of_row, bins.features @ old.weights, residual, precision)
        regression = Regression(bins.features.T * weight @ bins.features, information @ bins.features)
        sizes = (
            _smooth_sizes(regression, bins.knots, old.sizes, np.log(urns[:3]), rng) if wholly else old.sizes
        )
        new = old._replace(
            weights=regression.draw(prior_variance(sizes, bins.knots.degree), rng), sizes=sizes
        )
        residual = residual - (bins.features @ (new.weights - old.weights))[bins.of_row]
        if wholly:
            curve = RoughCurve(*_likelihood(bins.knots.of_row, old.detail, residual, precision))
            new = _with_new_detail(new, curve, bins.knots, np.log(urns[3]), rng)
            residual -= (new.detail - old.detail)[bins.knots.of_row]
        urns += balls[new.sizes]
        drawn.append(new)
    return drawn, residual


def _likelihood(
    of_row: np.ndarray, values: np.ndarray, residual: PerRow, precision: PerRow
) -> tuple[np.ndarray, np.ndarray]:
    """Λ = Σ precision and h = Σ precision · (residual + the present value), over a bin or a knot."""
    weight = np.bincount(of_row, precision, len(values))
    return weight, np.bincount(of_row, precision * residual, len(values)) + weight * values


def _smooth_sizes(
    regression: Regression, knots: Knots, sizes: Sizes, log_priors: np.ndarray, rng: np.random.Generator
) -> Sizes:
    """Draw the sizes of the line and the curve, and its decay, each given the others."""
    for n, log_prior in enumerate(log_priors):
        tried = np.where(np.arange(len(sizes)) == n, np.arange(_GRID)[:, None], sizes)
        idle = n == 2 and not sizes[1]  # Without a curve, the rows say nothing of its decay.
        evidence = 0 if idle else regression.log_evidence(prior_variance(tried, knots.degree))
        sizes = tried[_choice(evidence + log_prior, rng)]
    return sizes


def _with_new_detail(
    old: Additive, curve: RoughCurve, knots: Knots, log_prior: np.ndarray, rng: np.random.Generator
) -> Additive:
    """Draw the rough detail's size, its length, and then its values."""
    variances = knots.roughness * _DETAIL
    size = _choice(curve.log_evidence(variances, knots.correlation[[old.length]]) + log_prior, rng)
    if size:
        length = _choice(curve.log_evidence(variances[[size]], knots.correlation), rng)
        detail = curve.draw(variances[size], knots.correlation[length], rng)
    else:
        length, detail = int(rng.integers(len(LENGTHS))), np.zeros_like(old.detail)
    return Additive(old.weights, detail, np.append(old.sizes[:3], size), length)


def _choice(log_weights: np.ndarray, rng: np.random.Generator) -> int:
    """A place, drawn with chances in proportion to these weights."""
    return int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))
