"""Predictions for rows that a fit has not seen. Every reported error and interval width comes from these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from nanova.anova.decomposition import ScaledModel
from nanova.anova.dispatch import build_scaled_model
from nanova.base.protocols import PerRow, Points, Predictor, RowMask
from nanova.data.column import Column
from nanova.data.encoding import Encoding
from nanova.data.links import IDENTITY, LOGIT, Link
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.data.screening.ridge import AdditiveRidge, max_ridge_rows
from nanova.data.screening.row_groups import effective_sample_size
from nanova.fitting.metrics import link_scores
from nanova.inference.conformal import Calibration
from nanova.inference.results import TrainResult
from nanova.product.input_mixture import InputMixture
from nanova.product.network import ProductNetwork
from nanova.trainers.missing.fit_mixture import fit_input_mixture

MIN_CALIBRATION_ROWS = 20
# A fit beats a constant if its R² is above this least one and above chance, which is some R² times the rows.
# Ranks must agree by this many standard errors.
_MIN_R2 = 0.02
_CHANCE_R2 = 6
_MIN_Z_SCORE = 3.0


class HeldOutPredictions(NamedTuple):
    """Predictions beside their rows' targets.

    Attributes
    ----------
    rows
        With the observed targets.
    predicted
        The target's mean.
    std
        The posterior's standard deviation of a new target, as `Calibration` takes it.
    """

    rows: Rows
    predicted: PerRow
    std: PerRow

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Put several folds' predictions together."""
        rows, predicted, std = zip(*parts, strict=True)
        return cls(Rows.concatenate(*rows), np.concatenate(predicted), np.concatenate(std))

    @property
    def errors(self) -> PerRow:
        """Predicted less observed."""
        return self.predicted - self.rows.y

    def take(self, chosen: RowMask) -> Self:
        """Return those of some rows."""
        return type(self)(self.rows.take(chosen), self.predicted[chosen], self.std[chosen])

    def to_interval_scale(self, link: Link) -> Self:
        """Return the same, on the scale on which intervals are calibrated."""
        rows = replace(self.rows, y=link.to_interval_scale(self.rows.y))
        return type(self)(rows, link.to_interval_scale(self.predicted), self.std)

    def calibrate(self, link: Link = IDENTITY, columns: Sequence[Column] = ()) -> Calibration:
        """Calibrate intervals on the complete rows, if those are enough. An empty cell widens one anyway.

        Their widths may follow the inputs if their `columns` are given.
        """
        is_complete = ~np.isnan(self.rows.x).any(axis=1)
        used = self.take(is_complete) if is_complete.sum() >= MIN_CALIBRATION_ROWS else self
        return Calibration.fit(*used.to_interval_scale(link), columns)

    def is_covered(self, calibration: Calibration, link: Link) -> RowMask:
        """Tell whether each target is in its interval. As for a new row, that is the one of a mean weight."""
        if link == LOGIT:
            return np.ones(len(self.rows), bool)
        rows, predicted, std = self.to_interval_scale(link)
        down, up = calibration.half_widths(predicted, rows.x, std * np.sqrt(rows.weight))
        return (predicted - down <= rows.y) & (rows.y <= predicted + up)


@dataclass(frozen=True)
class FoldFit:
    """A network, with rows that it was not fitted to.

    Attributes
    ----------
    result, encoding
        The network, and the units that it works in.
    train, test
        The rows that it has seen, and those that it has not.
    std
        Its predictive standard deviation at each test row.
    """

    result: TrainResult[Any]
    encoding: Encoding
    train: Rows
    test: Rows
    std: PerRow

    @cached_property
    def model(self) -> ScaledModel:
        """The network as a model that takes its inputs as independent."""
        return build_scaled_model(self.result.network, self.train.x.mean(axis=0), len(self.train))

    @cached_property
    def dependent_model(self) -> ScaledModel:
        """The same with a mixture of the inputs. That is fitted on first use, as only empty cells need it."""
        rows = self.train.reshuffled()
        dependence = Dependence.estimate(rows, self.encoding.inputs)
        return replace(
            self.model, input_mixture=fit_mixture(self.result.network, rows, self.encoding, dependence)
        )

    def model_for(self, x: Points) -> ScaledModel:
        """Return the simplest model that will do for these points."""
        return self.dependent_model if np.isnan(x).any() else self.model

    def predict(self, x: Points) -> PerRow:
        """Predict the target's mean, without a floor."""
        model, link = self.model_for(x), self.encoding.link
        return link.inverse(model.link_of_mean(x, model.conditional_mean(x), link))


def fit_mixture(
    network: Predictor, rows: Rows, encoding: Encoding, dependence: Dependence
) -> InputMixture | None:
    """Fit what a product network should expect of missing inputs, if some inputs depend on each other.

    A monotone input says nothing of the others: what it said could turn its effect round.
    """
    if not (isinstance(network, ProductNetwork) and dependence.groups):
        return None
    rng = np.random.default_rng(0)
    return fit_input_mixture(network, rows, encoding.inputs, dependence.groups, rng, encoding.monotone)


def predict_test_rows(fits: Sequence[FoldFit]) -> HeldOutPredictions:
    """Return each fit's predictions for its test rows, without a floor."""
    return HeldOutPredictions.concatenate(
        [HeldOutPredictions(fit.test, fit.predict(fit.test.x), fit.std) for fit in fits]
    )


@dataclass(frozen=True)
class OutOfFold:
    """The folds' predictions for their test rows, and the errors of those in the encoding's units.

    Attributes
    ----------
    fits
        Of each fold.
    population
        All the rows. A constant prediction is their mean.
    unfloored
        The networks' own predictions. These set the intervals: at a floor, most errors would be zero.
    predictions
        As the fitted model would give them.
    """

    fits: Sequence[FoldFit]
    population: Rows
    unfloored: HeldOutPredictions
    predictions: HeldOutPredictions

    @classmethod
    def collect(cls, fits: Sequence[FoldFit], population: Rows) -> Self:
        """Let each fit predict its test rows."""
        unfloored = predict_test_rows(fits)
        floored = fits[0].encoding.apply_floor(unfloored.predicted)
        return cls(fits, population, unfloored, unfloored._replace(predicted=floored))

    @property
    def encoding(self) -> Encoding:
        """That of all the fits."""
        return self.fits[0].encoding

    @property
    def rows(self) -> Rows:
        """The test rows, fold after fold."""
        return self.predictions.rows

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return self.rows.rmse(self.predictions.predicted)

    @property
    def variance(self) -> float:
        """That of the test targets, or of all the targets if those are alike."""
        return (self.rows if np.ptp(self.rows.y) else self.population).variance

    @property
    def r2(self) -> float:
        """The share of the target's variance that is explained."""
        return self._r2(self.predictions.predicted)

    @property
    def is_uninformative(self) -> bool:
        """Whether the test rows are all of one class, or all zero, and so cannot tell fits apart."""
        return self.encoding.link != IDENTITY and not np.ptp(self.rows.y)

    def scores(self) -> dict[str, float]:
        """Compute the scores that suit a link better than R² does, if there is one."""
        link = self.encoding.link
        return (
            {}
            if link == IDENTITY
            else link_scores(link, self.rows, self.predictions.predicted, self.population)
        )

    def explained(self) -> float:
        """Compute R², or under a link the share of the deviance that is explained."""
        return self.scores().get("explained", self.r2)

    def linear_r2(self) -> float:
        """Compute the R² of a linear model in the same folds."""
        columns = self.encoding.inputs

        def predict(fit: FoldFit) -> PerRow:
            rows = fit.train.reshuffled().sample(max_ridge_rows(columns))
            return AdditiveRidge.fit(rows.x, rows.y, columns, weight=rows.weight).predict(fit.test.x)

        return self._r2(self.pool(predict))

    def effective_size(self, *values: PerRow) -> float:
        """Compute the effective sample size of the test rows.

        It allows for unequal weights (Kish), and for the correlation within groups of the errors and of any
        further `values`. Of two classes, the rarer one counts.
        """
        rows = self.rows
        if self.is_uninformative:
            return 0.0
        share = rows.weight.mean() ** 2 / np.mean(rows.weight**2)
        if self.encoding.link == LOGIT:
            share *= min(rows.y.mean(), 1 - rows.y.mean())
        return share * effective_sample_size(rows.group, self.predictions.errors, *values)

    def beats_constant(self) -> bool:
        """Tell whether the fit clearly beats a constant, or the test rows cannot say.

        Ranks decide if a few rows hold all the variance.
        """
        if self.is_uninformative:
            return True
        rows, predicted, _ = self.predictions
        size = self.effective_size(predicted)
        if self.encoding.link == LOGIT:  # By chance, AUC has the variance 1 / (12 · rows · p · (1 − p)).
            scores = self.scores()
            z_score = (scores["auc"] - 1 / 2) * np.sqrt(12 * size * max(rows.y.mean(), 1 - rows.y.mean()))
            return bool(z_score > _MIN_Z_SCORE and scores["explained"] > 0)
        size = max(1, round(size))
        spearman = pd.DataFrame(np.c_[predicted, rows.y]).corr("spearman").iloc[0, 1]
        ranks_agree = spearman > max(_MIN_Z_SCORE / np.sqrt(size), (3 * _MIN_R2) ** 0.5)
        return bool(ranks_agree or self.explained() > np.clip(_CHANCE_R2 / size, _MIN_R2, 1 / 3))

    def pool(self, measure: Callable[[FoldFit], np.ndarray]) -> np.ndarray:
        """Join each fit's results for its test rows, along the last axis."""
        return np.concatenate([measure(fit) for fit in self.fits], axis=-1)

    def _r2(self, predicted: PerRow) -> float:
        return 1 - self.rows.mse(predicted) / self.variance
