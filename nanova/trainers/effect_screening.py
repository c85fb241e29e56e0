"""A quick screening before the fit: which inputs show an effect, and where an effect jumps.

It backfits an additive model, with forward selection of each input's features. A feature must explain more
than the best of as many useless ones would. Scores are χ² statistics less a penalty for that selection.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.data.basis_functions import cosine_basis, indicator_basis, rank_positions
from nanova.data.marginals import CategoricalMarginal, Marginal
from nanova.data.rows import Rows
from nanova.trainers.features import Jump
from nanova.trainers.hyperparameters import FEATURES, LIMITS

_Design = Float[np.ndarray, "rows features"]

_BACKFITTING_PASSES = 4
_MAX_JUMPS = 4  # Of one input.
_FEATURE_PENALTY = 4  # On χ², for each smooth feature.


class EffectScreening(NamedTuple):
    """What the screening found for each input.

    Attributes
    ----------
    evidence
        The penalised χ² of its main effect or of its strongest pair, whichever is larger. It is positive if
        the effect is more than chance.
    jumps
        Where its main effect jumps.
    """

    evidence: Float[np.ndarray, " inputs"]
    jumps: list[list[Jump]]


def screen_effects(rows: Rows, marginals: Sequence[Marginal]) -> EffectScreening:
    """Score each input's effect on the target, and locate the jumps in it.

    Parameters
    ----------
    rows
        The training rows. An input is screened on those in which it is not missing.
    marginals
        The inputs' distributions, which tell the categorical inputs from the numeric ones.
    """
    rows = rows.sample(LIMITS.rows)
    n_rows, n_inputs = rows.x.shape
    # Targets and features are multiplied by this, which turns weighted least squares into ordinary.
    root_weight = np.sqrt(rows.weight)
    designs = [_orthonormal_design(rows.x[:, k], marginals[k], root_weight) for k in range(n_inputs)]
    is_known = ~np.isnan(rows.x.T)

    residual = root_weight * (rows.y - np.average(rows.y, weights=rows.weight))
    effects = np.zeros((n_inputs, n_rows))
    evidence = np.zeros(n_inputs)
    jumps: list[list[Jump]] = [[] for _ in range(n_inputs)]
    for _ in range(_BACKFITTING_PASSES):
        for k in np.flatnonzero(is_known.any(axis=1)):
            known = np.flatnonzero(is_known[k])
            noise = np.mean(residual**2) + 1e-12
            partial = residual + effects[k]
            effects[k, known], evidence[k], jumps[k] = _fit_main_effect(
                rows.x[known, k], designs[k][known], partial[known], root_weight[known], noise, n_inputs
            )
            residual = partial - effects[k]
    return EffectScreening(np.maximum(evidence, _pair_evidence(designs, residual / root_weight)), jumps)


def _orthonormal_design(values: PerRow, marginal: Marginal, root_weight: PerRow) -> _Design:
    """Orthonormalise an input's weighted features, in their order. They are zero where it is missing."""
    known = ~np.isnan(values)
    if not known.any():
        return np.zeros((len(values), 1))
    orthonormal = np.linalg.qr(root_weight[known, None] * _features(values[known], marginal)).Q
    design = np.zeros((len(values), orthonormal.shape[1]))
    design[known] = orthonormal
    return design


def _features(values: PerRow, marginal: Marginal) -> _Design:
    """Evaluate a constant, and then either a line and cosines or the indicators of a category's levels."""
    constant = np.ones((len(values), 1))
    if np.ptp(values) == 0:
        return constant
    if isinstance(marginal, CategoricalMarginal):
        return np.c_[constant, indicator_basis(values, marginal.n_levels)[values.astype(int), :-1]]
    distinct, positions = rank_positions(values)
    n_cosines = min(FEATURES.n_cosines, len(distinct) - 2, len(values) // 4)
    cosines = cosine_basis(np.interp(values, distinct, positions), n_cosines + 1)
    return np.c_[constant, values, cosines[:, 1:]]  # The line stands in for the first cosine.


def _fit_main_effect(
    values: PerRow, design: _Design, target: PerRow, root_weight: PerRow, noise: float, n_inputs: int
) -> tuple[PerRow, float, list[Jump]]:
    """Choose how many steps and smooth features one input needs.

    Steps are inserted into the orthonormal design one by one, after its constant. Each time, the best number
    of leading columns is scored. Returns the best fit, its evidence, and its jumps. Without positive evidence
    the fit is zero.
    """
    order = np.argsort(values)
    ordered = values[order]
    cuts = np.flatnonzero(np.diff(ordered) > 0)  # A step may follow these sorted rows.
    step_penalty = 2 * np.log(n_inputs * len(cuts) + 1) + 6
    penalties = _FEATURE_PENALTY * np.arange(design.shape[1])

    jumps: list[Jump] = []
    best_score, best_fit, best_n_jumps = 0.0, np.zeros(len(target)), 0
    for n_jumps in range(_MAX_JUMPS + 1):
        weights = target @ design
        scores = (weights**2).cumsum()[n_jumps:] / noise - penalties - n_jumps * step_penalty
        if scores.max() > best_score:
            size = n_jumps + 1 + scores.argmax()
            best_score, best_fit, best_n_jumps = scores.max(), design[:, :size] @ weights[:size], n_jumps
        if n_jumps == _MAX_JUMPS or len(cuts) < 2 * design.shape[1]:
            break
        # Look for the step beside only three smooth features, since more of them could imitate it.
        cut = cuts[_step_gains(design[:, : n_jumps + 4], target, root_weight, order)[cuts].argmax()]
        jumps.append((ordered[cut], ordered[cut + 1]))
        step = root_weight * (values > ordered[cut])
        design = np.linalg.qr(np.insert(design, n_jumps + 1, step, axis=1)).Q

    evidence = best_score - 2 * np.log(n_inputs) - 2
    return (best_fit, evidence, jumps[:best_n_jumps]) if evidence > 0 else (0 * best_fit, evidence, [])


def _step_gains(design: _Design, target: PerRow, root_weight: PerRow, order: np.ndarray) -> PerRow:
    """Compute the sum of squares that a step after each sorted row would explain, beside the design.

    With Q the orthonormal design and r the residual, a step s explains (sᵀr)² / (‖s‖² − ‖Qᵀs‖²). Cumulative
    sums give these three terms for all the steps at once.
    """
    residual = target - design @ (target @ design)
    covariance = (root_weight * residual)[order].cumsum()
    projection = (root_weight[:, None] * design)[order].cumsum(axis=0)
    variance = (root_weight**2)[order].cumsum() - (projection**2).sum(axis=1)
    return covariance**2 / np.maximum(variance, 0.5)


def _pair_evidence(designs: Sequence[_Design], residual: PerRow) -> Float[np.ndarray, " inputs"]:
    """Score each input's strongest interaction with another, since a pair may have no main effects.

    Each input enters with its first two features after the constant, a line and a bend. A product c of two
    features has the robust score statistic (Σ c · residual)² / Σ (c · residual)².
    """
    n_inputs = len(designs)
    leading = np.hstack([np.pad(design[:, 1:3], ((0, 0), (0, 2)))[:, :2] for design in designs])
    weighted = leading * residual[:, None]
    scores = (weighted.T @ leading) ** 2 / ((weighted**2).T @ leading**2 + 1e-300)
    by_pair = scores.reshape(n_inputs, 2, n_inputs, 2).max(axis=(1, 3))
    np.fill_diagonal(by_pair, 0)
    return by_pair.max(axis=1) - 2 * np.log(2 * n_inputs**2) - 2
