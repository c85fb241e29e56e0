"""The trials' predictions for rows that they have not seen. Every reported error comes from these."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from nanova.anova.decomposition import ScaledModel
from nanova.anova.dispatch import build_scaled_model
from nanova.base.protocols import PerRow, Points
from nanova.data.links import IDENTITY, LOGIT, Link
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.data.screening.ridge import AdditiveRidge, max_ridge_rows
from nanova.data.screening.row_groups import effective_sample_size
from nanova.fitting.cross_validate import Stages, Trial
from nanova.fitting.metrics import link_scores
from nanova.inference.conformal import Calibration

_FEWEST_SCORES, _OWN_ROWS = 20, 1000
# A fit explains something if R² is above both a share and a gain over chance, or the ranks clearly agree.
_LEAST_R2, _CHANCE_R2, _CLEAR = 0.02, 6, 3.0


class Outcome(NamedTuple):
    """What was predicted for unseen rows."""

    rows: Rows
    predicted: PerRow  # The target's mean.
    spread: PerRow  # As `Calibration` takes it.

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        rows, predicted, spread = zip(*parts, strict=True)
        return cls(Rows.concatenate(*rows), np.concatenate(predicted), np.concatenate(spread))

    @property
    def errors(self) -> PerRow:
        return self.predicted - self.rows.y

    def take(self, chosen: Bool[np.ndarray, " rows"]) -> Self:
        return type(self)(self.rows.take(chosen), self.predicted[chosen], self.spread[chosen])

    def evened(self, link: Link) -> Self:
        """The same on the scale of the intervals."""
        rows = replace(self.rows, y=link.to_interval_scale(self.rows.y))
        return type(self)(rows, link.to_interval_scale(self.predicted), self.spread)

    def is_inside(self, calibration: Calibration, link: Link) -> Bool[np.ndarray, " rows"]:
        """Whether each target is in its interval. As for a new row, that is the one of an average weight."""
        if link == LOGIT:
            return np.ones(len(self.rows), bool)
        rows, predicted, spread = self.evened(link)
        down, up = calibration.half_widths(predicted, spread * np.sqrt(rows.weight))
        return (predicted - down <= rows.y) & (rows.y <= predicted + up)

    def calibration(self) -> Calibration:
        """From the rows without an empty cell, if those are enough. An interval widens for one anyway."""
        whole = ~np.isnan(self.rows.x).any(axis=1)
        rows, predicted, spread = self.take(whole) if whole.sum() >= _FEWEST_SCORES else self
        return Calibration.fit(predicted, rows.y, spread)


@dataclass(frozen=True)
class Judge:
    """A trial, as a model that can be asked."""

    trial: Trial
    stages: Stages

    @cached_property
    def plain(self) -> ScaledModel:
        """The model that takes its inputs as independent."""
        training, rows, _ = self.trial
        return build_scaled_model(training.network, rows.x.mean(axis=0), len(rows), training.uncertainty)

    @cached_property
    def informed(self) -> ScaledModel:
        """The model with what its own rows say of missing inputs."""
        rows, encoding = self.trial.fitted.reshuffled(), self.stages.splits.encoding
        groups = Dependence.estimate(rows, encoding.inputs).groups
        return replace(
            self.plain,
            input_mixture=self.stages.recipe.model.joint(self.trial.training.network, rows, encoding, groups),
        )

    def asked(self, x: Points) -> ScaledModel:
        """The simplest model that will do for these rows."""
        return self.informed if np.isnan(x).any() else self.plain

    def predicted(self, x: Points) -> PerRow:
        model, link = self.asked(x), self.stages.splits.encoding.link
        return link.inverse(model.link_of_mean(x, model.conditional_mean(x), link))

    def outcome(self, rows: Rows) -> Outcome:
        return Outcome(rows, self.predicted(rows.x), self.asked(rows.x).predictive_std(rows.x, rows.weight))


@dataclass(frozen=True)
class Judging:
    stages: Stages

    @cached_property
    def judges(self) -> list[Judge]:
        return [Judge(trial, self.stages) for trial in self.stages.trials]

    @cached_property
    def outcome(self) -> Outcome:
        return self.unfloored._replace(
            predicted=self.stages.splits.encoding.apply_floor(self.unfloored.predicted)
        )

    @cached_property
    def unfloored(self) -> Outcome:
        """The networks' own predictions. These set the intervals: at a floor, most errors would be zero."""
        return Outcome.joined(*(judge.outcome(judge.trial.test) for judge in self.judges))

    @property
    def link(self) -> Link:
        return self.stages.splits.encoding.link

    @cached_property
    def scores(self) -> dict[str, float]:
        return (
            {}
            if self.link == IDENTITY
            else link_scores(self.link, self.outcome.rows, self.outcome.predicted, self.stages.splits.all)
        )

    @property
    def is_blind(self) -> bool:
        """Whether the judged rows are all of one class, or all zero, and so cannot tell fits apart."""
        return self.link != IDENTITY and not np.ptp(self.outcome.rows.y)

    @property
    def explained(self) -> float:
        """R², or its counterpart under a link."""
        return self.scores.get("explained", self.r2)

    @property
    def rmse(self) -> float:
        return self.outcome.rows.rmse(self.outcome.predicted)

    @property
    def r2(self) -> float:
        return self._r2(self.outcome.predicted)

    @property
    def linear_r2(self) -> float:
        """R² of a linear model in the same folds."""
        columns = self.stages.splits.encoding.inputs

        def predictions(judge: Judge) -> PerRow:
            rows = judge.trial.fitted.reshuffled().sample(max_ridge_rows(columns))
            return AdditiveRidge.fit(rows.x, rows.y, columns, weight=rows.weight).predict(judge.trial.test.x)

        return self._r2(self.pooled(predictions))

    @property
    def n_independent(self) -> int:
        """What the judged rows are worth, given that those of a group may err alike, and that some weigh
        little. Of two classes, the rarer one counts."""
        rows = self.outcome.rows
        return round(self._worth * effective_sample_size(rows.group, self.outcome.errors))

    @property
    def _worth(self) -> float:
        rows = self.outcome.rows
        kish = rows.weight.mean() ** 2 / np.mean(rows.weight**2)
        return (
            kish * (not self.is_blind) * (min(rows.y.mean(), 1 - rows.y.mean()) if self.link == LOGIT else 1)
        )

    @cached_property
    def explains(self) -> bool:
        """Whether the fit clearly beats a constant, as far as can be told. Ranks decide if a few rows hold
        all the variance."""
        if self.is_blind:
            return True
        rows, predicted, _ = self.outcome
        n_rows = effective_sample_size(rows.group, self.outcome.errors, predicted)
        if self.link == LOGIT:  # By chance, AUC has the variance 1 / (12 · rows · p · (1 − p)).
            clearness = (self.scores["auc"] - 1 / 2) * np.sqrt(
                12 * n_rows * self._worth * max(rows.y.mean(), 1 - rows.y.mean())
            )
            return bool(clearness > _CLEAR and self.explained > 0)
        n_rows = max(1, round(n_rows * self._worth))
        agreement = pd.DataFrame(np.c_[predicted, rows.y]).corr("spearman").iloc[0, 1]
        by_ranks = agreement > max(_CLEAR / np.sqrt(n_rows), (3 * _LEAST_R2) ** 0.5)
        return bool(self.explained > np.clip(_CHANCE_R2 / n_rows, _LEAST_R2, 1 / 3) or by_ranks)

    def pooled(self, measure: Callable[[Judge], np.ndarray]) -> np.ndarray:
        """Each judge's results for its test rows, joined along the last axis."""
        return np.concatenate(list(map(measure, self.judges)), axis=-1)

    def calibration(self, delivered: ScaledModel) -> Calibration:
        """That of the delivered network. It cannot err less on new rows than it does on its own."""
        if self.link == LOGIT:
            return Calibration.normal()
        parts = [self.unfloored] * self.stages.splits.refit + ([self._validated] if self._validated else [])
        calibration = Outcome.joined(*parts).evened(self.link).calibration()
        calibration = replace(calibration, lower_limit=None if self.link == IDENTITY else 0.0)
        if len(rows := self.stages.fitted.complete_cases()) < _FEWEST_SCORES:
            return calibration
        rows = rows.reshuffled().sample(_OWN_ROWS)
        own = Outcome(
            rows, self.link.inverse(delivered.predict(rows.x)), delivered.predictive_std(rows.x, rows.weight)
        )
        return calibration.widened_to(own.evened(self.link).calibration())

    @property
    def noise(self) -> float:
        """The variance of the noise that the trials have found."""
        doubts = (trial.training.uncertainty for trial in self.stages.trials)
        return float(np.median([doubt.noise if doubt else 0 for doubt in doubts]))

    def coverage(self) -> tuple[float, float]:
        """The share of the test rows in their intervals, and those intervals' mean width. Other rows set the
        widths: the validation rows, or else the other half of the groups."""
        if self._validated:
            pairs = [(self._validated, self.unfloored)]
        else:
            half = np.unique(self.outcome.rows.group, return_inverse=True)[1] % 2 == 0
            half = half if not half.all() else np.arange(len(half)) % 2 == 0
            pairs = [(self.unfloored.take(side), self.unfloored.take(~side)) for side in (half, ~half)]
        link, judged = self.link, Outcome.joined(*(other for _, other in pairs))
        evened = [(one.evened(link), other.evened(link)) for one, other in pairs]
        reach = np.hstack(
            [one.calibration().half_widths(other.predicted, other.spread) for one, other in evened]
        )
        low, high = link.from_interval_scale(link.to_interval_scale(judged.predicted) + reach * [[-1], [1]])
        return float(np.mean((low <= judged.rows.y) & (judged.rows.y <= high))), float(np.mean(high - low))

    @cached_property
    def _validated(self) -> Outcome | None:
        """If a single hold-out judges the first fit, its validation rows help to set the widths."""
        splits, (judge, *others) = self.stages.splits, self.judges
        if judge.trial.training.network is not self.stages.first.network:
            if others or len(splits.test) >= _FEWEST_SCORES:
                return None
            judge = Judge(Trial(self.stages.first, splits.train, splits.test), self.stages)
        return judge.outcome(splits.validation)

    def _r2(self, predicted: PerRow) -> float:
        rows = self.outcome.rows
        return 1 - rows.mse(predicted) / (rows if np.ptp(rows.y) else self.stages.splits.all).variance
