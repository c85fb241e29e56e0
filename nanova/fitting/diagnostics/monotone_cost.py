"""What making inputs monotone has cost on held-out rows, and whether those rows speak against it."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import isotonic_regression

from nanova.base.defaults import DIRECTION_NAMES
from nanova.base.diagnostics import Diagnostic
from nanova.data.links import LOGIT
from nanova.data.marginals import midpoint_probabilities
from nanova.fitting.out_of_fold import FoldFit, OutOfFold

_MAX_ROWS = 2000  # Of each fold.
_GRID_POINTS = 64
# A gain counts if it has this many standard errors, and is this share of the loss.
_MIN_Z_SCORE = 2.0
_MIN_GAIN = 0.005
_MAX_COST = 0.02  # Of the variance.


def check_monotone(constrained: OutOfFold) -> tuple[dict[str, float], list[Diagnostic]]:
    """Compare the folds' fits with what they were before the constraints.

    Returns
    -------
    scores
        `unconstrained_rmse`, and for two classes `unconstrained_log_loss`. Empty without a constraint.
    diagnostics
        For each constraint that the rows contradict, or else if the constraints cost much.
    """
    encoding = constrained.encoding
    if not encoding.monotone:
        return {}, []
    fits = [
        replace(fit, result=replace(fit.result, network=fit.result.unconstrained)) for fit in constrained.fits
    ]
    free = OutOfFold.collect(fits, constrained.population)
    scores = {"unconstrained_rmse": encoding.transform.difference_to_units(free.rmse)}
    if encoding.link == LOGIT:
        scores["unconstrained_log_loss"] = free.scores()["log_loss"]

    diagnostics = []
    for k, sign in encoding.monotone.items():
        if _contradicts(free, k):
            message = (
                f"The rows contradict the constraint that {encoding.target.name!r} is "
                f"{DIRECTION_NAMES[sign]} in {encoding.names[k]!r}: held-out rows are predicted clearly "
                "better where the effect may go the other way. The model obeys the constraint all the same, "
                "and its shares are distorted. Check the direction, or fit without it."
            )
            diagnostics.append(
                Diagnostic.severe("monotone_contradicted", message, ["shares", "effects", "guarantees"])
            )
    cost = free.explained() - constrained.explained()
    if cost > _MAX_COST and not diagnostics:
        message = (
            f"Holding inputs monotone costs {cost:.0%} of the variation, though the rows do not contradict "
            "it. A monotone input keeps only its pairs, so the shares lack its interactions with two or more "
            "others. If the effects multiply, the log link avoids that."
        )
        diagnostics.append(Diagnostic.severe("monotone_costly", message, ["shares"]))
    return scores, diagnostics


def _contradicts(free: OutOfFold, k: int) -> bool:
    """Whether the free fit's departures from monotony in input k help on held-out rows, beyond chance."""
    losses, isotonic_losses = free.pool(partial(_losses, k))
    gains = isotonic_losses - losses
    stderr = gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > max(_MIN_Z_SCORE * stderr, _MIN_GAIN * losses.mean()))


def _losses(k: int, fit: FoldFit) -> np.ndarray:
    """Each row's, as predicted and once the prediction along input k is made monotone."""
    encoding, network = fit.encoding, fit.result.network
    rows = fit.test.reshuffled().sample(_MAX_ROWS)
    grid = encoding.marginals[k].quantiles(midpoint_probabilities(_GRID_POINTS))
    changes = [
        np.interp(value, grid, isotonic_regression(effect, increasing=encoding.monotone[k] > 0).x - effect)
        for value, effect in zip(rows.x[:, k], network.effect_along(rows.x, k, grid), strict=True)
    ]
    f = network.predict(rows.x)
    errors = np.array(
        [encoding.link.comparison_errors(rows.y, each) for each in (f, f + np.nan_to_num(changes))]
    )
    return rows.weight * (errors - errors[0].mean()) ** 2
