"""A quick look at the rows before fitting: which inputs show an effect, and where an effect jumps.

A greedy additive fit, in which a feature must explain more than the best of as many useless ones would.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.data.basis_functions import cosine_basis, indicator_basis, rank_positions
from nanova.data.marginals import CategoricalMarginal, Marginal
from nanova.data.rows import Rows
from nanova.trainers.features import Jump
from nanova.trainers.hyperparameters import FEATURES, LIMITS

_PASSES = 4
_MAX_STEPS = 4


class EffectScreening(NamedTuple):
    evidence: Float[np.ndarray, " inputs"]  # Positive for an input whose effect is more than chance.
    jumps: list[list[Jump]]


def screen_effects(rows: Rows, marginals: Sequence[Marginal]) -> EffectScreening:
    """Every target and feature is multiplied by the root of its row's weight."""
    sample = rows.sample(LIMITS.rows)
    x, root = sample.x, np.sqrt(sample.weight)
    n_rows, n_inputs = x.shape
    smooth = [np.zeros((n_rows, 1))] * n_inputs
    known = [np.flatnonzero(~np.isnan(values)) for values in x.T]
    for k in (filled := [k for k in range(n_inputs) if len(known[k])]):
        features = np.linalg.qr(root[known[k], None] * _features(x[known[k], k], marginals[k]))[0]
        smooth[k] = np.zeros((n_rows, features.shape[1]))
        smooth[k][known[k]] = features
    residual, effects = (
        root * (sample.y - np.average(sample.y, weights=sample.weight)),
        np.zeros((n_inputs, n_rows)),
    )
    evidence, steps = np.zeros(n_inputs), [list[Jump]() for _ in range(n_inputs)]
    for _ in range(_PASSES):
        for k in filled:
            noise, partial, present = np.mean(residual**2) + 1e-12, residual + effects[k], known[k]
            effects[k, present], evidence[k], steps[k] = _effect(
                x[present, k], smooth[k][present], partial[present], root[present], noise, n_inputs
            )
            residual = partial - effects[k]
    return EffectScreening(np.maximum(evidence, _in_pairs(smooth, residual / root)), steps)


def _features(values: np.ndarray, marginal: Marginal) -> Float[np.ndarray, "rows features"]:
    """A constant, and then a line and cosines, or the indicators of categories."""
    if np.ptp(values) == 0:
        return np.ones((len(values), 1))
    if isinstance(marginal, CategoricalMarginal):
        levels = indicator_basis(values, marginal.n_levels)[values.astype(int), :-1]
        return np.column_stack([np.ones(len(values)), levels])
    distinct, u = rank_positions(values)
    count = min(FEATURES.n_cosines, len(distinct) - 2, len(values) // 4)
    waves = cosine_basis(np.interp(values, distinct, u), count + 1)[:, 1:]
    return np.column_stack([np.ones(len(values)), values, waves])


def _effect(
    values: np.ndarray,
    features: np.ndarray,
    target: np.ndarray,
    root: np.ndarray,
    noise: float,
    n_inputs: int,
) -> tuple[np.ndarray, float, list[Jump]]:
    """Steps are added while they beat the best smooth curve. Scores are χ² less a price per feature."""
    order, steps = np.argsort(values), list[Jump]()
    ordered = values[order]
    gaps = np.flatnonzero(np.diff(ordered) > 0)
    step_price = 2 * np.log(n_inputs * len(gaps) + 1) + 6
    prices = 4 * np.arange(features.shape[1])
    best = np.zeros(len(target)), -2 * np.log(n_inputs) - 2, list[Jump]()
    for n_steps in range(_MAX_STEPS + 1):
        weights = target @ features
        scores = (weights**2).cumsum()[n_steps:] / noise - prices - n_steps * step_price
        size = n_steps + 1 + np.argmax(scores)
        score = scores.max() - 2 * np.log(n_inputs) - 2
        if score > best[1]:
            best = features[:, :size] @ weights[:size], score, steps.copy()
        if len(gaps) < 2 * features.shape[1]:
            break
        # The step that adds most to a smooth curve of few features, which cannot hide one.
        few = features[:, : n_steps + 4]
        # A step s explains (sᵀr)² / ‖s − its projection on the curve‖², by cumulative sums for all s.
        left = (root * (target - few @ (target @ few)))[order].cumsum()[gaps]
        free = (root**2)[order].cumsum()[gaps] - ((root[:, None] * few)[order].cumsum(axis=0)[gaps] ** 2).sum(
            axis=1
        )
        gap = gaps[np.argmax(left**2 / np.maximum(free, 0.5))]
        steps.append((ordered[gap], ordered[gap + 1]))
        features = np.linalg.qr(np.insert(features, n_steps + 1, root * (values > ordered[gap]), axis=1))[0]
    effect, score, steps = best
    return (effect, score, steps) if score > 0 else (0 * effect, score, [])


def _in_pairs(smooth: list[np.ndarray], residual: np.ndarray) -> Float[np.ndarray, " inputs"]:
    """Each input's strongest product with another, of lines and bends. A pair may have no main effects."""
    low = np.hstack(
        [np.pad(features[:, 1:3], ((0, 0), (0, 3 - min(3, features.shape[1])))) for features in smooth]
    )
    weighted = low * residual[:, None]
    squares = (weighted.T @ low) ** 2 / ((weighted**2).T @ low**2 + 1e-300)
    by_pair = squares.reshape(len(smooth), 2, len(smooth), 2).max(axis=(1, 3))
    np.fill_diagonal(by_pair, 0)
    return by_pair.max(axis=1) - 2 * np.log(2 * len(smooth) ** 2) - 2
