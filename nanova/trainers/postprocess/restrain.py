"""Keep a network's values plausible at every combination of the inputs' training values.

Where several inputs are extreme at once there is no row, and their factors multiply to anything. If a search
finds such a value in a trainer's network, each input's factors are capped where they are largest. A row in
which no input reaches the cap keeps its prediction. The cap is lowered step by step. Once that would spoil
the fit, the network loses weight to the other trainers' instead.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from nanova.data.basis_functions import choose_knots
from nanova.data.links import LOGIT
from nanova.data.marginals import DeclaredMarginal
from nanova.data.screening.dependence import Dependence
from nanova.data.screening.ridge import AdditiveRidge, max_ridge_rows
from nanova.product.extremes import find_extremes
from nanova.product.network import ProductNetwork
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS, RESTRAINT
from nanova.trainers.postprocess.average import average_networks
from nanova.trainers.problem import Problem, rms

_CAPS = (5, 3, 2, 1.4, 1, 0.7, 0.4, 0.2, 0)  # In root mean squares of what is capped.
_RIDGE_SLACK = 0.05  # A line that gains less by reaching far is no reason to.
_N_SETTINGS = 32  # Of a number: so many by its rank, and as many by its value.


def restrain(
    networks: Sequence[ProductNetwork], weights: Sequence[float], problem: Problem, error: float
) -> tuple[list[ProductNetwork], list[float]]:
    """Change the members of a weighted mean as little as it takes to keep it near the range of the targets.

    The mean is left free where far values may be true: over declared distributions, for an exact formula of
    independent inputs, and if a linear model reaches far too. A probability cannot leave its range.

    Parameters
    ----------
    networks, weights
        The members, and their weights.
    problem, error
        What they were fitted to, and their held-out RMSE.
    """
    members, shares = list(networks), np.array(weights)
    is_declared = all(isinstance(marginal, DeclaredMarginal) for marginal in problem.marginals)
    if is_declared or problem.encoding.link == LOGIT:
        return members, list(shares)
    grids = [_settings(problem, k) for k in range(len(problem.inputs))]
    targets = problem.likelihood.working_response(problem.rows).target

    def overshoot(extremes: Float[np.ndarray, "*members 2"]) -> np.ndarray:
        return ((extremes - [targets.min(), targets.max()]) * [-1, 1]).max(axis=-1) / np.ptp(targets)

    # The mean's extremes lie within the mean of its members' extremes.
    extremes = np.array([find_extremes(member.packed, grids) for member in members])
    if not overshoot(shares @ extremes) > RESTRAINT.max_overshoot or _is_formula(problem, error):
        return members, list(shares)
    if overshoot(_linear_extremes(problem, grids)) > RESTRAINT.linear_overshoot:
        return members, list(shares)

    x = problem.rows.x[: LIMITS.scoring_rows]
    caps = [list(_CAPS) for _ in members]
    while overshoot(shares @ extremes) > RESTRAINT.max_overshoot:
        excess = overshoot(extremes) - RESTRAINT.max_overshoot
        m = np.argmax(shares * excess)
        polylines = average_networks([networks[m]], [1], problem, 0)
        capped = _capped(polylines, caps[m][0], np.ptp(targets))
        harm = shares[m] * rms(capped.predict(x) - networks[m].predict(x))
        if harm > RESTRAINT.max_change * error and excess.min() < 0:
            # Give the others just enough of its weight.
            room = -np.delete(shares * excess, m).sum()
            shares[m] = min(shares[m] / 2, room / excess[m]) if room > 0 else shares[m] / 2
            shares /= shares.sum()
        else:
            members[m] = capped
            extremes[m] = find_extremes(capped.packed, grids)
            del caps[m][0]
    return members, list(shares)


def _settings(problem: Problem, k: int) -> np.ndarray:
    values = problem.known_values[k]
    if problem.columns[k].levels:
        return np.unique(values)
    by_rank, _ = choose_knots(values[: LIMITS.scoring_rows], _N_SETTINGS)
    return np.union1d(by_rank, np.linspace(values.min(), values.max(), _N_SETTINGS))


def _is_formula(problem: Problem, error: float) -> bool:
    """Whether the fit is all but exact, and the inputs independent. It then holds in the corners too."""
    return error < ENSEMBLE.noise_free_rmse and not Dependence.estimate(problem.rows, problem.columns).groups


def _linear_extremes(problem: Problem, grids: list[np.ndarray]) -> Float[np.ndarray, "2"]:
    """Those of ridge regression. If they are far, the target is a small difference of collinear inputs."""
    rows = problem.rows.sample(max_ridge_rows(problem.columns))
    target, precision = problem.likelihood.working_response(rows)
    ridge = AdditiveRidge.fit(rows.x, target, problem.columns, weight=precision, slack=_RIDGE_SLACK)
    effects = [ridge.effect(k, grid) for k, grid in enumerate(grids)]
    return ridge.intercept + np.sum([(effect.min(), effect.max()) for effect in effects], axis=0)


def _capped(network: ProductNetwork, cap: float, target_range: float) -> ProductNetwork:
    """Shrink the features at each knot where the factors' deviations exceed `cap` times their usual size.

    The main effects stay, up to a size that falls with the cap. So a cap of 0 leaves a constant.
    """
    axes = list(network.axes)
    offset, additive, constant, varying = network.weights
    effects = [
        effect.clip(*np.array([-1, 1]) * min(2 * cap, 1.5) * target_range) for effect in network.main_effects
    ]
    additive = [a + new - old for a, new, old in zip(additive, effects, network.main_effects, strict=True)]
    shifts = np.zeros_like(constant)
    for n, k in enumerate(network.interacting):
        axis = axes[k]
        deviations = axis.feature_coefficients @ varying[n][:, 0]
        usual = axis.mean(np.abs(deviations) ** 2)
        sizes = np.sqrt(np.abs(deviations) ** 2 @ (1 / (np.abs(constant[n, 0]) ** 2 + usual + 1e-300)))[
            :, None
        ]
        limit = cap * np.sqrt(axis.mean(sizes**2))
        features = axis.feature_coefficients * np.minimum(1, limit / sizes.clip(1e-300))
        slopes = (varying[n] * network.weights.other_constants(n)).real.sum(axis=-1)
        additive[k] = additive[k] + (axis.feature_coefficients - features) @ slopes
        shifts[n] = np.tensordot(axis.mean(features), varying[n], 1)
        axes[k] = replace(axis, feature_coefficients=axis.centred(features))
    offset = offset + sum(axis.mean(a) for axis, a in zip(axes, additive, strict=True))
    centred = tuple(axis.centred(a) for axis, a in zip(axes, additive, strict=True))
    return replace(network, axes=tuple(axes)).with_weights(
        offset=offset, additive=centred, constant=constant + shifts
    )
