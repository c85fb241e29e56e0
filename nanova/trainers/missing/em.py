"""A mixture of product distributions for a group of inputs, by expectation–maximisation.

In a component, a number's position u is Gaussian, and a category has a probability for each level. So every
log density is linear in a row's statistics: 1, u and u², or the levels' indicators.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from nanova.base.protocols import Points
from nanova.data.basis_functions import choose_knots
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.trainers.hyperparameters import MIXTURE

_KNOTS, _ROWS = 33, 4000
_PRIOR_ROWS = 0.002


class Statistics(NamedTuple):
    knots: Float[np.ndarray, " knots"]  # A category has none.
    positions: Float[np.ndarray, " knots"]
    values: Float[np.ndarray, "rows statistics"]  # 0 in an empty cell.

    @classmethod
    def of(cls, values: np.ndarray, column: Column) -> Self:
        if column.levels:
            return cls(np.zeros(0), np.zeros(0), 1.0 * (values[:, None] == np.arange(len(column.levels))))
        knots, positions = choose_knots(values[known := ~np.isnan(values)], _KNOTS)
        positions = MIXTURE.rank_share * positions + (1 - MIXTURE.rank_share) * (knots - knots[0]) / np.ptp(
            knots
        )
        powers = np.interp(values, knots, positions)[:, None] ** np.arange(3)
        return cls(knots, positions, np.where(known[:, None], powers, 0))

    def density(
        self, sums: Float[np.ndarray, "statistics components"], width: np.ndarray | float
    ) -> np.ndarray:
        """The M step. No Gaussian is narrower than `width`. That share of a category is left to chance."""
        if not self.knots.size:
            overall = (sums.sum(axis=1, keepdims=True) + 1) / (sums.sum() + len(sums))
            counts = sums + _PRIOR_ROWS * overall
            return np.log((1 - width) * counts / counts.sum(axis=0) + width * overall)
        count, first, second = sums + _PRIOR_ROWS / np.arange(1, 4)[:, None]  # The moments of a uniform u.
        mean = first / count
        variance = second / count - mean**2 + width**2
        # log N(u; mean, variance) = (−mean²/variance − log variance + 2·mean/variance · u − u²/variance) / 2
        return np.array([-(mean**2) / variance - np.log(variance), 2 * mean / variance, -1 / variance]) / 2


class Components(NamedTuple):
    densities: list[Float[np.ndarray, "statistics components"]]
    shares: Float[np.ndarray, "rows components"]  # How far each row belongs to each.
    n_fine: int  # Those before the widest fit's.


def impute_predictable(rows: Rows, columns: Sequence[Column]) -> Points:
    """The inputs, with an expected value or likeliest level in an empty cell that others clearly predict."""
    x = rows.x
    if not np.isnan(x).any():
        return x
    dependence, guessed, drawn = Dependence.estimate(rows, columns), x.copy(), rows.sample_positions(_ROWS)
    wanted = {k for pair in dependence.strong_pairs for k in pair if np.isnan(x[:, k]).any()}
    for group in filter(wanted.intersection, dependence.groups):
        inputs = {k: Statistics.of(x[:, k], columns[k]) for k in group}
        densities, shares, _ = fit_components(
            list(inputs.values()), rows, len(drawn), np.random.default_rng(0)
        )
        statistics = np.hstack([of_input.values for of_input in inputs.values()])
        density = np.vstack(densities)
        for k in wanted.intersection(group):
            # E[x_k | known] = Σ_c P(c | known) · the mean of x_k over the rows of component c
            known, empty = ~np.isnan(x[drawn, k]), np.flatnonzero(np.isnan(x[:, k]))
            values = inputs[k].values if columns[k].levels else x[:, k, None]
            counts = shares[known].sum(axis=0) + 1e-12
            means = shares[known].T @ values[drawn[known]] / counts[:, None]
            for chunk in np.array_split(empty, 1 + len(empty) // _ROWS):
                expected = softmax(np.log(counts) + statistics[chunk] @ density, axis=1) @ means
                guessed[chunk, k] = expected.argmax(axis=1) if columns[k].levels else expected[:, 0]
    return guessed


def fit_components(
    inputs: Sequence[Statistics], rows: Rows, n_rows: int, rng: np.random.Generator
) -> Components:
    """Fit a mixture to `rows.sample(n_rows)`, from the statistics of all the rows.

    Fits of several widths stand side by side: the narrow ones serve rows like those that were seen, and the
    wide ones the others. All but the last step use a smaller sample, in single precision.
    """
    statistics = np.hstack([of_input.values for of_input in inputs])
    every, some = (
        statistics[rows.sample_positions(n_rows)],
        statistics[rows.sample_positions(min(n_rows, _ROWS))].astype(np.float32),
    )
    ends = np.cumsum([of_input.values.shape[1] for of_input in inputs])[:-1]
    size = int(np.clip(n_rows // MIXTURE.rows_per_component, 2, MIXTURE.max_components))

    def maximise(sums: np.ndarray, widths: np.ndarray | float) -> list[np.ndarray]:
        return [
            of_input.density(part, widths)
            for of_input, part in zip(inputs, np.split(sums, ends), strict=True)
        ]

    def expect(sample: np.ndarray, densities: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
        """P(c | row) ∝ count_c · exp(statistics · density_c), within each width's fit"""
        logits = np.log(counts + 1e-9) + sample @ np.vstack(densities, dtype=sample.dtype)
        by_fit = logits.reshape(len(sample), len(MIXTURE.min_widths), size).astype(np.float32)
        return softmax(by_fit, axis=-1).reshape(logits.shape)

    seeds = np.concatenate([rng.choice(len(some), size, replace=False) for _ in MIXTURE.min_widths])
    densities, counts, widths = (
        maximise(some[seeds].T.astype(float), 0.1),
        np.ones(len(seeds)),
        np.repeat(MIXTURE.min_widths, size),
    )
    for _ in range(MIXTURE.iterations):
        shares = expect(some, densities, counts)
        densities, counts = maximise((some.T @ shares).astype(float), widths), shares.sum(axis=0)
    shares = expect(every, densities, counts).astype(float)
    kept = shares.sum(axis=0) > MIXTURE.min_rows  # A smaller component would give a row away.
    # So would two that differ by one row, unless each fit weighs the rows its own way.
    blur = rng.spawn(1)[0].uniform(
        1 - MIXTURE.weight_jitter, 1 + MIXTURE.weight_jitter, (len(every), len(MIXTURE.min_widths))
    )
    shares *= np.repeat(blur / blur.mean(axis=0), size, axis=1)
    return Components(
        maximise(every.T @ shares[:, kept], widths[kept]), shares[:, kept], int(kept[:-size].sum())
    )
