"""Keep a network's values plausible at every combination of the inputs' training values.

Where several inputs are extreme at once there is no row, and their factors multiply to anything. If a search
finds such a value in a trainer's network, each input's factors are capped where they are largest. A row in
which no input reaches the cap keeps its prediction, or nearly so under a `fit_order`. The cap is lowered step
by step. Once that would spoil the fit, the network loses weight to the other trainers' instead.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nanova.data.basis_functions import choose_knots
from nanova.data.links import LOGIT
from nanova.data.marginals import DeclaredMarginal
from nanova.product.extremes import find_extremes
from nanova.product.network import ProductNetwork
from nanova.trainers.hyperparameters import LIMITS, RESTRAINT
from nanova.trainers.postprocess.average import average_networks
from nanova.trainers.problem import Problem, rms

_SHARE_STEP = 0.5
_N_SETTINGS = 32  # Of a number: so many by its rank, and as many by its value.


def restrain(
    networks: Sequence[ProductNetwork], weights: Sequence[float], problem: Problem, error: float
) -> tuple[list[ProductNetwork], list[float]]:
    """Change the members of a weighted mean as little as it takes to keep it near the range of the targets.

    They are left as they are if that would spoil the fit. The rows then call for far values, as those of an
    exact formula do, or of a small difference between collinear inputs. Nor is anything changed over declared
    distributions, whose corners are meant to be reached, or for a probability, which cannot leave its range.

    Parameters
    ----------
    networks, weights
        The members, and their weights.
    problem, error
        What they were fitted to, and their held-out RMSE.
    """
    free = list(networks), list(weights)
    is_declared = all(isinstance(marginal, DeclaredMarginal) for marginal in problem.marginals)
    if is_declared or problem.encoding.link == LOGIT:
        return free
    grids = [_settings(problem, k) for k in range(len(problem.inputs))]
    targets = problem.likelihood.working_response(problem.rows).target
    margin = RESTRAINT.max_overshoot * np.ptp(targets)

    def excess(network: ProductNetwork) -> float:
        """How far it goes beyond what is allowed, or minus the room that it leaves."""
        low, high = find_extremes(network.packed, grids)
        return max(targets.min() - low, high - targets.max()) - margin

    # The mean's excess is at most the mean of its members'.
    members, shares = list(networks), np.array(weights)
    excesses = np.array(list(map(excess, members)))
    if not shares @ excesses > 0:
        return free

    x = problem.rows.x[: LIMITS.scoring_rows]
    original = np.array([member.predict(x) for member in members])
    values = original.copy()
    n_caps = np.zeros(len(members), int)
    while shares @ excesses > 0:
        m = int(np.argmax(shares * excesses))
        if n_caps[m] == len(RESTRAINT.caps):
            return free
        capped = _capped(
            average_networks([networks[m]], [1], problem, 0), RESTRAINT.caps[n_caps[m]], np.ptp(targets)
        )
        capped_values = capped.predict(x)
        if shares[m] * rms(capped_values - original[m]) > RESTRAINT.cap_change * error and excesses.min() < 0:
            shares[m] *= _SHARE_STEP
            shares /= shares.sum()
        else:
            members[m], values[m], excesses[m] = capped, capped_values, excess(capped)
            n_caps[m] += 1
        if rms(shares @ values - np.dot(weights, original)) > RESTRAINT.max_change * error:
            return free
    return members, list(shares)


def _settings(problem: Problem, k: int) -> np.ndarray:
    values = problem.known_values[k]
    if problem.columns[k].levels:
        return np.unique(values)
    by_rank, _ = choose_knots(values[: LIMITS.scoring_rows], _N_SETTINGS)
    return np.union1d(by_rank, np.linspace(values.min(), values.max(), _N_SETTINGS))


def _capped(network: ProductNetwork, cap: float, target_range: float) -> ProductNetwork:
    """Shrink the features at each knot where the factors' deviations exceed `cap` times their usual size.

    With m_r a factor's mean and d_r its deviation from that, the size at a knot is √Σ_r |d_r|² / E|m_r +
    d_r|². The additive part makes up what the main effects lose, up to a limit that falls with the cap. So a
    cap of 0 leaves a constant.
    """
    axes = list(network.axes)
    offset, old_additive, constant, varying = network.weights
    largest = RESTRAINT.max_effect * target_range * min(cap / RESTRAINT.cap_for_effects, 1)
    pairs = zip(old_additive, network.main_effects, strict=True)
    additive = [a - effect + effect.clip(-largest, largest) for a, effect in pairs]
    shifts = np.zeros_like(constant)
    for n, k in enumerate(network.interacting):
        axis = axes[k]
        squares = np.abs(axis.feature_coefficients @ varying[n][:, 0]) ** 2
        mean_squares = np.abs(constant[n, 0]) ** 2 + axis.mean(squares) + 1e-300
        sizes = np.sqrt((squares / mean_squares).sum(axis=1, keepdims=True))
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
