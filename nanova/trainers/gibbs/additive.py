"""One Gibbs pass over the additive part of the network, which has a shape function for each input.

    shape function = a line + a smooth part + rough detail

The prior variance of each of the three, which may be zero, is drawn from a grid with the weights integrated
out. The inputs share a Pólya urn over each grid: if most of them have no effect, the next one is expected to
have none either.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow
from nanova.trainers.gibbs.bins import CORRELATION_LENGTHS, KnotTable, RowBins
from nanova.trainers.gibbs.gaussian import BayesianRegression, OURegression, Vector

GridIndices = Int[np.ndarray, "*priors 4"]  # An index into each of the four grids, in this order:
_LINE, _SMOOTH, _DECAY, _DETAIL = range(4)

# Variances are shares of the target's. A smooth feature of degree b has the variance smooth / b ** decay.
_GRID_SIZE = 8
_LINE_VARIANCES = np.r_[0, np.geomspace(2e-4, 1, _GRID_SIZE - 1)]
_SMOOTH_VARIANCES = np.r_[0, np.geomspace(1e-4, 2, _GRID_SIZE - 1)]
_DECAYS = np.linspace(1, 8, _GRID_SIZE)
_DETAIL_VARIANCES = np.r_[0, np.geomspace(3e-5, 0.1, _GRID_SIZE - 1)]

# The urns before any input is counted. With few rows these decide: a line is likely, and the rest is not.
_URN_PRIORS = np.array(
    [
        [0.3, 0.07, 0.07, 0.07, 0.12, 0.3, 0.55, 0.55],
        np.r_[2.5, np.full(_GRID_SIZE - 1, 1 / (_GRID_SIZE - 1))],
        np.ones(_GRID_SIZE),
        np.r_[3, np.full(_GRID_SIZE - 1, 0.5 / (_GRID_SIZE - 1))],
    ]
)


class ShapeFunction(NamedTuple):
    """One draw of an input's additive effect, and of its prior.

    Attributes
    ----------
    weights
        The weight of each feature. The first counts as the line, and the rest as the smooth part.
    detail
        The rough detail at each knot.
    grid_indices
        The prior: the variance of the line, the variance and the decay of the smooth part, and the variance
        of the detail, each as an index into its grid.
    length_index
        The detail's correlation length, as an index into `CORRELATION_LENGTHS`.
    """

    weights: Float[np.ndarray, " features"]
    detail: Float[np.ndarray, " knots"]
    grid_indices: GridIndices
    length_index: int = 0

    @classmethod
    def zero(cls, knots: KnotTable) -> Self:
        """Return the zero function, with prior variances of zero and a middling decay."""
        return cls(np.zeros(len(knots.degree)), np.zeros(len(knots.features)), np.array([0, 0, 3, 0]))

    def predict(self, bins: RowBins) -> PerRow:
        """Evaluate the function at the binned training rows."""
        return (bins.features @ self.weights)[bins.bin_of_row] + self.detail[bins.knots.knot_of_row]


def prior_variance(indices: GridIndices, degree: Vector) -> Float[np.ndarray, "*priors features"]:
    """Compute the prior variances of the weights of features with these degrees, for one prior or several."""
    variance = _SMOOTH_VARIANCES[indices[..., _SMOOTH, None]] * degree ** -_DECAYS[indices[..., _DECAY, None]]
    variance[..., 0] = _LINE_VARIANCES[indices[..., _LINE]]
    return variance


def sample_shape_functions(
    inputs: Sequence[RowBins],
    shape_functions: Sequence[ShapeFunction],
    residual: PerRow,
    precision: PerRow,
    rng: np.random.Generator,
    full_update_probability: float = 1.0,
) -> tuple[list[ShapeFunction], PerRow]:
    """Draw each input's shape function in turn, given all the rest.

    Parameters
    ----------
    inputs
        Each input's binned rows.
    shape_functions
        The current draws.
    residual
        The target less the whole current fit.
    precision
        One over each row's noise variance.
    rng
        The source of randomness.
    full_update_probability
        The probability that an input's prior and detail are drawn too, which takes longer than its weights.

    Returns
    -------
    The new shape functions, and the residual that they leave.
    """
    one_hot = np.eye(_GRID_SIZE)
    urns = _URN_PRIORS + sum(one_hot[function.grid_indices] for function in shape_functions)
    full_updates = rng.random(len(inputs)) < full_update_probability
    updated = list(shape_functions)
    for k, (bins, old, is_full) in enumerate(zip(inputs, shape_functions, full_updates, strict=True)):
        if not is_full and not old.weights.any():
            continue  # Its prior variances are zero, so its weights would stay zero.
        knots = bins.knots
        indices = old.grid_indices
        urns -= one_hot[indices]

        weight, information = _pool_rows(bins.bin_of_row, bins.features @ old.weights, residual, precision)
        regression = BayesianRegression(bins.features.T * weight @ bins.features, information @ bins.features)
        if is_full:
            indices = _sample_smooth_prior(regression, knots.degree, indices, np.log(urns[:_DETAIL]), rng)
        weights = regression.sample(prior_variance(indices, knots.degree), rng)
        residual = residual - (bins.features @ (weights - old.weights))[bins.bin_of_row]
        new = old._replace(weights=weights, grid_indices=indices)

        if is_full:
            rough = OURegression(*_pool_rows(knots.knot_of_row, old.detail, residual, precision))
            new = _sample_detail(new, rough, knots, np.log(urns[_DETAIL]), rng)
            residual -= (new.detail - old.detail)[knots.knot_of_row]
        urns += one_hot[new.grid_indices]
        updated[k] = new
    return updated, residual


def _pool_rows(
    group: Int[np.ndarray, " rows"], current: Vector, residual: PerRow, precision: PerRow
) -> tuple[Vector, Vector]:
    """Sum the likelihood over each bin or knot: Λ = Σ precision, h = Σ precision · (residual + current)."""
    weight = np.bincount(group, precision, len(current))
    return weight, np.bincount(group, precision * residual, len(current)) + weight * current


def _sample_smooth_prior(
    regression: BayesianRegression,
    degree: Vector,
    indices: GridIndices,
    log_priors: Float[np.ndarray, "3 grid"],
    rng: np.random.Generator,
) -> GridIndices:
    """Draw the line's variance, the smooth part's variance and its decay, each given the others."""
    for grid, log_prior in enumerate(log_priors):
        candidates = np.where(np.arange(len(indices)) == grid, np.arange(_GRID_SIZE)[:, None], indices)
        # Without a smooth part, the rows say nothing about its decay.
        is_identified = grid != _DECAY or indices[_SMOOTH] > 0
        log_evidence = regression.log_evidence(prior_variance(candidates, degree)) if is_identified else 0
        indices = candidates[_sample_index(log_evidence + log_prior, rng)]
    return indices


def _sample_detail(
    old: ShapeFunction, rough: OURegression, knots: KnotTable, log_prior: Vector, rng: np.random.Generator
) -> ShapeFunction:
    """Draw the rough detail's variance, then its correlation length, and then its values."""
    variances = knots.detail_scale * _DETAIL_VARIANCES
    log_evidence = rough.log_evidence(variances, knots.correlation[[old.length_index]])
    variance_index = _sample_index(log_evidence + log_prior, rng)
    if variance_index > 0:
        length_index = _sample_index(rough.log_evidence(variances[[variance_index]], knots.correlation), rng)
        detail = rough.sample(variances[variance_index], knots.correlation[length_index], rng)
    else:
        length_index = int(rng.integers(len(CORRELATION_LENGTHS)))
        detail = np.zeros_like(old.detail)
    grid_indices = np.append(old.grid_indices[:_DETAIL], variance_index)
    return ShapeFunction(old.weights, detail, grid_indices, length_index)


def _sample_index(log_weights: Vector, rng: np.random.Generator) -> int:
    """Draw an index with a probability in proportion to its weight, by the Gumbel-max trick."""
    return int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))
