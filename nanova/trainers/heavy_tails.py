"""Fits under Student's t: when it suits the noise, and how a fit under it is brought back to the mean.

Student's t guards against wrong entries. But it fits something like the median, and a prediction should be
the mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import huber

from nanova.base.protocols import PerRow, Points, Predictor
from nanova.data.column import Column
from nanova.data.screening.outliers import find_extreme_regime, find_outliers
from nanova.data.target_scale import TargetTransform
from nanova.inference.noise_scale import fit_noise_scale
from nanova.inference.results import TrainResult
from nanova.trainers.hyperparameters import LIMITS, ROBUST
from nanova.trainers.interface import Budget, Trainer
from nanova.trainers.problem import Problem, rms

_GAP_STDERR = 0.76  # The standard error of mean − median, times √rows / σ, for normal errors.
_DEGREES_OF_FREEDOM = 3
_MEDIAN_SIZE = 0.765  # Of a draw from that t distribution.


@dataclass(frozen=True)
class RobustTrainer:
    """A trainer under Student's t, by iteratively reweighted least squares (Lange, Little & Taylor 1989).

    A row whose error is z times the noise's scale gets the weight (ν + 1) / (ν + z²).

    Attributes
    ----------
    trainer
        It makes the last fit.
    pilot
        It makes the fit before that, whose errors give the weights. With a wrong entry, it makes two.
    """

    trainer: Trainer
    pilot: Trainer

    @property
    def prefers_threads(self) -> bool:
        """As the trainer does."""
        return self.trainer.prefers_threads

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[Any]] = (),
    ) -> TrainResult[Any]:
        """Find the weights, fit with them, and move the fit to the mean."""
        rows = problem.rows
        # A wrong entry must weigh little from the start, or a fit would meet it with a spike.
        is_wrong = find_outliers(rows.y, rows.x, problem.columns)
        deviations = rows.y - np.median(rows.y)
        weighted = _discount(problem, np.where(is_wrong, deviations, np.median(np.abs(deviations))))
        for _ in range(2 if is_wrong.any() else 1):
            pilot = self.pilot.fit(replace(weighted, monitored={}), replace(budget.reduced(), n_draws=2), rng)
            weighted = _discount(
                problem, problem.residuals(pilot.network, rows) / np.sqrt(rows.relative_variance)
            )
        result = self.trainer.fit(weighted, budget, rng, warm_starts)
        assert result.uncertainty
        correction = mean_correction(result.network, problem)
        return replace(
            result,
            network=result.network.to_units(correction),
            uncertainty=result.uncertainty.map_networks(lambda networks: networks.to_units(correction)),
            choices={**result.choices, "tails": "student"},
        )


def _discount(problem: Problem, errors: PerRow) -> Problem:
    """Raise the noise of each row by as much as Student's t would for its error."""
    scale = max(np.median(np.abs(errors)) / _MEDIAN_SIZE, ROBUST.min_scale * rms(errors), 1e-300)
    factor = (_DEGREES_OF_FREEDOM + (errors / scale) ** 2) / (_DEGREES_OF_FREEDOM + 1)
    return replace(
        problem, rows=replace(problem.rows, relative_variance=problem.rows.relative_variance * factor)
    )


def suits_student(errors: PerRow, predicted: PerRow, x: Points, columns: Sequence[Column]) -> bool:
    """Tell whether a fit's errors have heavy tails that Student's t could discount without a bias.

    It would be biased if the errors are skewed, at low, middle or high predictions, or if the rows that it
    gives up on lie together. But a wrong entry that is far out would do more harm than that.

    Parameters
    ----------
    errors, predicted
        Of each row, in standard deviations of the target.
    x, columns
        The rows' inputs.
    """
    is_outlier = find_outliers(errors, x, columns)
    if np.abs(errors[is_outlier]).max(initial=0) > ROBUST.outlier_error:
        return True
    standardised = errors / fit_noise_scale(predicted, errors)(predicted)  # Uneven noise is no heavy tail.
    if rms(standardised) <= ROBUST.heavy_tail_ratio * np.median(np.abs(standardised)):
        return False
    ordered = errors[~is_outlier][np.argsort(predicted[~is_outlier])]
    parts = [ordered, *np.array_split(ordered, 3)]
    return not any(map(_is_skewed, parts)) and not find_extreme_regime(errors, x, columns)


def _is_skewed(errors: PerRow) -> bool:
    chance = 3 * _GAP_STDERR / np.sqrt(len(errors))
    return bool(abs(errors.mean() - np.median(errors)) > max(chance, ROBUST.max_skew) * errors.std())


def huber_gain(errors: PerRow, rival: PerRow) -> float:
    """Return by how many standard errors one fit's held-out loss is below a rival's.

    The loss is Huber's, so that the held-out rows' own outliers do not decide.
    """
    scale = 10 * np.median(np.abs(errors))
    gains = huber(scale, rival) - huber(scale, errors)
    return float(gains.mean() / (gains.std() or 1) * np.sqrt(len(gains)))


def mean_correction(network: Predictor, problem: Problem) -> TargetTransform:
    """Return the line that takes a fit under Student's t to the mean of the rows, wrong entries aside.

    The gap is in proportion to the size of the noise, which may follow the prediction.
    """
    rows = problem.rows.sample(LIMITS.scoring_rows)
    predicted = network.predict(rows.x)
    errors = rows.y - predicted
    kept = ~find_outliers(errors, rows.x, problem.columns)
    errors, predicted = errors[kept], predicted[kept]
    scales = fit_noise_scale(predicted, errors)(predicted)
    gap = np.average(errors / scales, weights=rows.weight[kept])
    design = np.c_[1 / scales, predicted / scales]
    shift, slope = np.linalg.lstsq(design, np.full(len(scales), gap), rcond=1e-3)[0]
    return TargetTransform(shift, 1 + slope)
