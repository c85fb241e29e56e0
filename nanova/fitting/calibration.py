"""From the folds' errors to the final network's: its prediction intervals, and the RMSE that is reported."""

from dataclasses import replace

import numpy as np

from nanova.anova.decomposition import PerInput, ScaledModel
from nanova.data.links import IDENTITY, LOGIT
from nanova.data.marginals import DeclaredMarginal, midpoint_probabilities
from nanova.fitting.out_of_fold import MIN_CALIBRATION_ROWS, HeldOutPredictions, predict_test_rows
from nanova.fitting.training import Trained
from nanova.inference.conformal import Calibration
from nanova.trainers.features import basis_domain
from nanova.trainers.problem import rms

_SAMPLE_ROWS = 1000
# The posterior of a logit takes its tuned prior for certain, and is too narrow by about this factor.
_LOGIT_WIDENING = 1.2
# Cells of probability that reach far into a tail.
_TAIL_EDGES = np.geomspace(1e-10, 0.5, 200)


def calibrate(trained: Trained, final: ScaledModel) -> Calibration:
    """Scale the final network's intervals by the held-out errors (split conformal prediction).

    They are never narrower than its errors on its own rows.
    """
    link = trained.splits.encoding.link
    if link == LOGIT:
        return Calibration.normal(_LOGIT_WIDENING)
    # The test rows of the paper's split only test.
    parts = [trained.out_of_fold.unfloored] if trained.splits.refit else []
    if trained.validated:
        parts.append(predict_test_rows(trained.validated))
    calibration = HeldOutPredictions.concatenate(parts).calibrate(link, trained.splits.encoding.inputs)
    calibration = replace(calibration, lower_limit=None if link == IDENTITY else 0.0)
    rows = trained.rows.complete_cases().reshuffled().sample(_SAMPLE_ROWS)
    if len(rows) < MIN_CALIBRATION_ROWS:
        return calibration
    std = final.predictive_std(rows.x, rows.weight) * calibration.noise_scale.of_inputs(rows.x)
    in_sample = HeldOutPredictions(rows, link.inverse(final.predict(rows.x)), std)
    return calibration.widened_to(in_sample.calibrate(link))


def interval_coverage(trained: Trained) -> tuple[float, float]:
    """Measure the share of the test rows in their 90% intervals, and those intervals' mean width.

    Other rows set the widths: the validation rows, or else the other half of the groups.
    """
    link, tested = trained.splits.encoding.link, trained.out_of_fold.unfloored
    if trained.validated:
        pairs = [(predict_test_rows(trained.validated), tested)]
    else:
        half = np.unique(tested.rows.group, return_inverse=True)[1] % 2 == 0
        if half.all():
            half = np.arange(len(half)) % 2 == 0
        pairs = [(tested.take(side), tested.take(~side)) for side in (half, ~half)]
    bounds = []
    for calibrating, measured in pairs:
        rows, centre, std = measured.to_interval_scale(link)
        calibration = calibrating.calibrate(link, trained.splits.encoding.inputs)
        half_widths = calibration.half_widths(centre, rows.x, std)
        bounds.append(link.from_interval_scale(centre + half_widths * [[-1], [1]]))
    low, high = np.hstack(bounds)
    y = np.concatenate([measured.rows.y for _, measured in pairs])
    return float(np.mean((low <= y) & (y <= high))), float(np.mean(high - low))


def expected_rmse(trained: Trained, final: ScaledModel, losses: PerInput) -> float:
    """Estimate the final network's RMSE on new rows, in the encoding's units.

    It is the out-of-fold RMSE, with two corrections where new rows can be drawn from independent inputs:

    - A smooth function's error falls steeply with the last rows, which a fold lacks. The posterior knows how
      steeply, but not the errors' scale. So the final posterior's standard deviation at new points is scaled
      by the out-of-fold errors in their own posteriors' units, as the intervals are. This can only lower it.
    - No held-out row lies in a declared distribution's far tail, where the network levels off. The effect is
      taken to go on there as steeply as it has on average.

    Parameters
    ----------
    trained, final
        The fit, and its final network with the posterior.
    losses
        The root mean square of each input's total effect.
    """
    splits, oof = trained.splits, trained.out_of_fold
    encoding, rows = splits.encoding, trained.rows
    is_plain = encoding.link == IDENTITY and encoding.floor is None and not encoding.narrow_marginals
    are_rows_iid = splits.split_rule.kind == "rows" and not rows.is_weighted and not np.isnan(rows.x).any()
    if not (final.posterior and is_plain and are_rows_iid) or final.input_mixture or splits.holdout:
        return oof.rmse

    rmse = oof.rmse
    if len(oof.fits) > 1:
        rng = np.random.default_rng(0)
        probabilities = midpoint_probabilities(_SAMPLE_ROWS)
        x = np.transpose(
            [marginal.quantiles(rng.permutation(probabilities)) for marginal in encoding.marginals]
        )
        scale = rms(oof.predictions.errors / oof.predictions.std)
        rmse = min(rmse, scale * rms(final.predictive_std(x)))

    tails = np.sqrt(_TAIL_EDGES[1:] * _TAIL_EDGES[:-1])
    masses = np.tile(np.diff(_TAIL_EDGES), 2)
    mse = rmse**2
    for values, marginal, loss in zip(rows.x.T, encoding.marginals, losses, strict=True):
        if isinstance(marginal, DeclaredMarginal) and loss:
            points = marginal.quantiles(np.r_[tails, 1 - tails])
            beyond = points - points.clip(*basis_domain(values, marginal))
            mse += loss**2 * (masses @ beyond**2) / values.var()
    return float(np.sqrt(mse))
