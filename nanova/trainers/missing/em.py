"""Fit a mixture model to a group of dependent inputs, by expectation–maximisation (EM).

Within a component the inputs are independent. A numeric input is mapped to a position u in [0, 1], which is
Gaussian, and a categorical input has a probability for each level. So every log density is linear in a row's
sufficient statistics: 1, u and u², or the levels' indicators.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from nanova.base.protocols import PerRow, Points
from nanova.data.basis_functions import choose_knots
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.trainers.hyperparameters import MIXTURE

ByComponent = Float[np.ndarray, "statistics components"]

_MAX_KNOTS = 33
_MAX_ROWS = 4000  # That the EM iterations use, and that are imputed at a time.
_PRIOR_ROWS = 0.002  # The weight of each component's prior, in rows.
_INITIAL_WIDTH = 0.1


class SufficientStatistics(NamedTuple):
    """One input's values, in the form in which its log density is linear.

    Attributes
    ----------
    knots, positions
        The piecewise linear map from a numeric input to u. They are empty for a categorical input.
    values
        Each row's statistics. They are all 0 in an empty cell, which therefore has no influence.
    """

    knots: Float[np.ndarray, " knots"]
    positions: Float[np.ndarray, " knots"]
    values: Float[np.ndarray, "rows statistics"]

    @classmethod
    def from_values(cls, values: PerRow, column: Column) -> Self:
        """Compute the statistics of one input. Its position u is a blend of its rank and its value."""
        if column.levels:
            return cls(np.zeros(0), np.zeros(0), 1.0 * (values[:, None] == np.arange(len(column.levels))))
        known = ~np.isnan(values)
        knots, ranks = choose_knots(values[known], _MAX_KNOTS)
        positions = MIXTURE.rank_share * ranks + (1 - MIXTURE.rank_share) * (knots - knots[0]) / np.ptp(knots)
        powers = np.interp(values, knots, positions)[:, None] ** np.arange(3)
        return cls(knots, positions, np.where(known[:, None], powers, 0))

    def fit_density(self, sums: ByComponent, width: np.ndarray | float) -> ByComponent:
        """Take the M step for this input.

        Parameters
        ----------
        sums
            The statistics, summed over the rows with each component's responsibilities as weights.
        width
            Each component's smoothing. No Gaussian's standard deviation is below it. For a categorical input,
            this share of the probability follows the levels' overall frequencies.

        Returns
        -------
        ndarray
            The coefficients of the statistics in each component's log density, up to a shared constant.
        """
        if not self.knots.size:
            overall = (sums.sum(axis=1, keepdims=True) + 1) / (sums.sum() + len(sums))
            counts = sums + _PRIOR_ROWS * overall
            return np.log((1 - width) * counts / counts.sum(axis=0) + width * overall)
        # The prior is a uniform u, whose moments are 1, 1/2 and 1/3.
        count, total, total_squares = sums + _PRIOR_ROWS / np.arange(1, 4)[:, None]
        mean = total / count
        variance = total_squares / count - mean**2 + width**2
        # log N(u; mean, variance) = (−mean²/variance − log variance + 2·mean/variance · u − u²/variance) / 2
        return np.array([-(mean**2) / variance - np.log(variance), 2 * mean / variance, -1 / variance]) / 2


class MixtureFit(NamedTuple):
    """The result of EM.

    Attributes
    ----------
    densities
        For each input, the coefficients of its statistics in each component's log density.
    responsibilities
        The degree to which each fitted row belongs to each component.
    n_fine
        The number of leading components, which come from all but the widest of the pooled mixtures.
    """

    densities: list[ByComponent]
    responsibilities: Float[np.ndarray, "rows components"]
    n_fine: int


def fit_components(
    inputs: Sequence[SufficientStatistics], rows: Rows, n_rows: int, rng: np.random.Generator
) -> MixtureFit:
    """Fit one mixture for each of several minimum widths, and pool their components.

    The narrow mixtures serve new rows that resemble the fitted ones, and the wide mixtures serve the others.
    All but the last iteration use a smaller sample, in single precision.

    Parameters
    ----------
    inputs
        The statistics of each input of the group, at all the rows.
    rows
        The rows that the statistics belong to.
    n_rows
        The mixtures are fitted to `rows.sample(n_rows)`.
    rng
        Source of the starting points, and of the jitter in the rows' weights.
    """
    statistics = np.hstack([of_input.values for of_input in inputs])[rows.sample_positions(n_rows)]
    subsample = statistics[:_MAX_ROWS].astype(np.float32)
    ends = np.cumsum([of_input.values.shape[1] for of_input in inputs])[:-1]
    n_mixtures = len(MIXTURE.min_widths)
    n_components = int(np.clip(n_rows // MIXTURE.rows_per_component, 2, MIXTURE.max_components))
    widths = np.repeat(MIXTURE.min_widths, n_components)

    def m_step(sums: ByComponent, widths: np.ndarray | float) -> list[ByComponent]:
        parts = np.split(sums, ends)
        return [of_input.fit_density(part, widths) for of_input, part in zip(inputs, parts, strict=True)]

    def e_step(sample: np.ndarray, densities: list[ByComponent], counts: np.ndarray) -> np.ndarray:
        # Within each mixture, P(c | row) ∝ count_c · exp(statistics · density_c).
        logits = np.log(counts + 1e-9) + sample @ np.vstack(densities, dtype=sample.dtype)
        by_mixture = logits.reshape(len(sample), n_mixtures, n_components).astype(np.float32)
        return softmax(by_mixture, axis=-1).reshape(logits.shape)

    # Each component starts at a random row.
    seeds = np.ravel([rng.choice(len(subsample), n_components, replace=False) for _ in range(n_mixtures)])
    densities = m_step(subsample[seeds].T.astype(float), _INITIAL_WIDTH)
    counts = np.ones(len(seeds))
    for _ in range(MIXTURE.iterations):
        responsibilities = e_step(subsample, densities, counts)
        densities = m_step((subsample.T @ responsibilities).astype(float), widths)
        counts = responsibilities.sum(axis=0)
    responsibilities = e_step(statistics, densities, counts).astype(float)

    # The model must not disclose a training row. A small component would, so it is dropped. So would two
    # components that differ by one row, so each mixture gives the rows its own random weights.
    kept = responsibilities.sum(axis=0) > MIXTURE.min_rows
    jitter = MIXTURE.weight_jitter
    weights = rng.spawn(1)[0].uniform(1 - jitter, 1 + jitter, (len(statistics), n_mixtures))
    responsibilities *= np.repeat(weights / weights.mean(axis=0), n_components, axis=1)
    densities = m_step(statistics.T @ responsibilities[:, kept], widths[kept])
    return MixtureFit(densities, responsibilities[:, kept], int(kept[:-n_components].sum()))


def impute_predictable(rows: Rows, columns: Sequence[Column]) -> Points:
    """Fill the empty cells of those inputs that depend strongly on another input.

    Parameters
    ----------
    rows
        The training rows. Their targets are not read.
    columns
        The inputs.

    Returns
    -------
    ndarray
        The rows' inputs, with the conditional mean or the most probable level in each such cell. The other
        empty cells stay NaN.
    """
    x = rows.x
    missing = np.isnan(x)
    if not missing.any():
        return x
    dependence = Dependence.estimate(rows, columns)
    predictable = {k for pair in dependence.strong_pairs for k in pair if missing[:, k].any()}
    sample = rows.sample_positions(_MAX_ROWS)
    imputed = x.copy()
    for group in filter(predictable.intersection, dependence.groups):
        inputs = {k: SufficientStatistics.from_values(x[:, k], columns[k]) for k in group}
        fit = fit_components(list(inputs.values()), rows, len(sample), np.random.default_rng(0))
        statistics = np.hstack([of_input.values for of_input in inputs.values()])
        density = np.vstack(fit.densities)
        for k in predictable.intersection(group):
            # E[x_k | the other inputs] = Σ_c P(c | the other inputs) · E[x_k | c]
            known = ~missing[sample, k]
            values = inputs[k].values if columns[k].levels else x[:, k, None]
            counts = fit.responsibilities[known].sum(axis=0) + 1e-12
            means = fit.responsibilities[known].T @ values[sample[known]] / counts[:, None]
            empty = np.flatnonzero(missing[:, k])
            for chunk in np.array_split(empty, 1 + len(empty) // _MAX_ROWS):
                expected = softmax(np.log(counts) + statistics[chunk] @ density, axis=1) @ means
                imputed[chunk, k] = expected.argmax(axis=1) if columns[k].levels else expected[:, 0]
    return imputed
